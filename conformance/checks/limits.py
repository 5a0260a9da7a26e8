"""The broker's limits against the claims. Each breaks the property that reaching it breaks."""

from collections.abc import Iterator

from conformance.checks.case import Case, Observation
from conformance.checks.delivery_limits import delivery_limit
from conformance.history import events as ev
from conformance.history.limits import Limit, duration


def limits_of(case: Case) -> list[Limit]:
    return list(dict.fromkeys(event.limit for event in case.index.of(ev.Limited)))


def within_limits(case: Case) -> Iterator[Observation]:
    for limit in limits_of(case):
        if limit.bounds in ("absence", "age"):
            yield from _expiry(case, limit)
        elif limit.bounds == "deliveries":
            yield from delivery_limit(case, limit)
        elif limit.bounds == "effect":
            yield from _effect_limit(case, limit)
    if case.index.of(ev.RestartSupposed) and case.claims.delivery != "at-most-once":
        yield from _volatile_outputs(case)


def _volatile_outputs(case: Case) -> Iterator[Observation]:
    """The harness reads each output at once, so no restart would show that the broker had it only in memory."""
    for entry in case.index.stored():
        outputs = [each for each in entry.of(ev.Republished) if each.output]
        if outputs and all(each.volatile for each in outputs):
            text = "would be lost in a restart of the broker: it was published as a transient message"
            yield Observation("no-loss", entry.id, text, "volatile")


def _expiry(case: Case, limit: Limit) -> Iterator[Observation]:
    outage = case.claims.outage
    if limit.provisioned or limit.value >= outage or not case.index.of(ev.OutageSupposed):
        return
    text = f"{limit}, but claims.outage is {duration(outage)}"
    if limit.then == "replays":
        yield Observation("bounded-duplicates", None, text, "expiry")
    elif limit.then == "discards" and case.claims.delivery != "at-most-once":
        yield Observation("no-loss", None, text, "expiry" if limit.value else "nothing kept")


def _effect_limit(case: Case, limit: Limit) -> Iterator[Observation]:
    """Names the cause of a stall that the history shows."""
    stalls = case.index.of(ev.Stalled)
    if not (stalls and case.claims.long_effects):
        return
    for id in case.index.held():
        entry = case.index.entries[id]
        slow = entry.commits_slower_than(limit.value)
        if len(slow) > 1 and slow[0].n < stalls[-1].n:
            text = (
                f"outlasted a limit {len(slow)} times, and the consumer stalled although claims.long_effects "
                f"is set. {limit}"
            )
            yield Observation("progress", id, text, "slow effect")
