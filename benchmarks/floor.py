"""The least time that a crash scenario could have taken, from its history."""

from collections.abc import Iterable, Iterator

from conformance.checks.case import Case
from conformance.history import events as ev

# These hold the effect until a commit timer must have fired. The others kill as soon as their hold is reached.
OUTWAITING = ("crash_before_effect", "crash_with_gap", "crash_repeatedly")


def floor(case: Case) -> float:
    """The time that is covered by a consumer's start, a hold, or a broker's timer."""
    spans = list(starts_and_leases(case))
    if case.header.scenario in OUTWAITING:
        kills = [fault for fault in case.index.of(ev.Fault) if fault.category == "kill"]
        # After several kills, the last is that of the recovery.
        spans += [(kill.t - case.header.traits.hold, kill.t) for kill in kills[:-1] or kills]
    return covered(spans)


def covered(spans: Iterable[tuple[float, float]]) -> float:
    total = reached = 0.0
    for begin, end in sorted(spans):
        total += max(0.0, end - max(begin, reached))
        reached = max(reached, end)
    return total


def starts_and_leases(case: Case) -> Iterator[tuple[float, float]]:
    index = case.index
    for started in index.of(ev.Started):
        # A start lasts until every partition is being read.
        lanes = {each.lane: each.t for each in reversed(index.of(ev.Subscribed)) if each.n > started.n}
        yield started.t, max(lanes.values(), default=started.t)
    for entry in index.entries.values():
        # A broker that waits for a dead consumer's lease to end sends it a good while after the restart.
        for again in entry.of(ev.Delivered)[1:]:
            previous = index.events[again.n - 2]
            if again.t - previous.t > (case.header.traits.lease or float("inf")) / 20:
                yield previous.t, again.t
