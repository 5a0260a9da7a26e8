"""Plants one fault in a recorded history that passes. Each planter yields every variant that it can make."""

from itertools import pairwise

from msgspec.structs import replace

from conformance.checks.case import Case
from conformance.history import events as ev
from conformance.history.index import Index

UNUSED_REQUEST = 10**9


def rewritten(case, events):
    index = Index(case.traits.beside)
    for n, event in enumerate(events, 1):
        index.add(replace(event, n=n))
    return Case(case.header, case.claims, index)


def repeats(case, *, single=False):
    """One write too many, by the same instance, straight after a message has been written and acknowledged.

    A process that has been given a message twice may write it twice. Unless `single`, it then gets two more, and
    a write whose answer was lost gets none, as that may be made again.
    """
    events = case.index.events
    for entry in (each for each in case.index.stored() if each.committed):
        acks = [ack for ack in entry.of(ev.Acked) if ack.n > entry.committed_at]
        unanswered = {each.request for each in entry.of(ev.Unanswered)}
        for at in acks or entry.effects("committed")[:1]:
            if not single and isinstance(at, ev.Effect) and at.request in unanswered:
                continue
            stamp = {"t": at.t, "instance": at.instance}
            times = 1 if single else 1 + max(0, _deliveries_in_hand(case, entry, at))
            writes = [
                event
                for request in range(UNUSED_REQUEST, UNUSED_REQUEST + times)
                for event in (
                    ev.Attempted(entry.id, request, **stamp),
                    ev.Effect(entry.id, request, "committed", **stamp),
                )
            ]
            yield lambda at=at, writes=writes: [*events[: at.n], *writes, *events[at.n :]]


def _deliveries_in_hand(case, entry, at):
    """How many more deliveries than writes its process has had by then. A store of its own outlasts a restart."""
    starts = [each.n for each in case.index.of(ev.Started) if each.instance == at.instance and each.n < at.n]
    since = 0 if case.traits.acks_first else starts[-1]

    def count(events):
        return sum(
            since < each.n <= at.n and (case.traits.acks_first or each.instance == at.instance)
            for each in events
        )

    return count(entry.of(ev.Delivered)) - count(entry.effects(*ev.APPLIED))


def losses(case):
    """A message loses its writes. Not one that its claims or its broker would let go."""
    for entry in case.index.stored():
        dispensable = case.claims.delivery == "at-most-once" and not entry.first.probe
        given_up = entry.dead_lettered or (case.claims.on_error == "skip" and entry.setbacks)
        if entry.committed and not (dispensable or given_up or entry.forgotten or entry.unpromised):
            writes = {each.request for each in entry.effects(*ev.APPLIED)}
            yield lambda entry=entry, writes=writes: [
                e
                for e in case.index.events
                if not (getattr(e, "request", None) in writes and e.id == entry.id)
            ]


def reorderings(case):
    """A message's first write commits only after that of the next on its key."""
    if case.claims.ordering == "none":
        return
    events, by_key = case.index.events, {}
    for entry in case.index.stored():
        if entry.committed and not (entry.id in case.index.given_up or entry.unpromised):
            by_key.setdefault(entry.first.key, []).append(entry)
    for earlier, later in (pair for entries in by_key.values() for pair in pairwise(entries)):
        a, b = int(earlier.committed_at), int(later.committed_at)
        if len(earlier.effects("committed")) == 1:
            yield lambda a=a, b=b: [*events[: a - 1], *events[a:b], events[a - 1], *events[b:]]


# By the property that has to find it.
PLANTERS = {"bounded-duplicates": repeats, "no-loss": losses, "key-order": reorderings}


def planted(case, planter, random, most):
    variants = list(planter(case))
    return (rewritten(case, make()) for make in random.sample(variants, min(most, len(variants))))
