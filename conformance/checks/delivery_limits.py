"""A limit on deliveries against `claims.outage`: how long do they last while the store is down?"""

import math
from collections.abc import Iterator
from itertools import pairwise
from statistics import linear_regression

from conformance.checks.case import Case, Observation
from conformance.history import events as ev
from conformance.history.index import Entry
from conformance.history.limits import Limit, duration

# Seconds of failing writes. A few quick retries say nothing of the pace in a long outage.
SHORTEST_EVIDENCE = 20.0
# Pauses that grow by this factor over the later half of the evidence are taken to grow exponentially.
STEEP = 1.5


def delivery_limit(case: Case, limit: Limit) -> Iterator[Observation]:
    if limit.then != "discards":
        return
    outage = f"claims.outage is {duration(case.claims.outage)}"
    # A consumer that claims to give a message up does so by its own count, and is judged by that.
    keeps_trying = case.claims.on_error is None and case.claims.delivery != "at-most-once"
    for entry in case.index.stored():
        if not entry.setbacks:
            continue
        if case.fate(entry) == "lost":
            if not (entry.acked or case.waived(entry)) and len(entry.of(ev.Delivered)) >= limit.value:
                yield Observation(
                    "no-loss",
                    entry.id,
                    f"was lost to a limit, although {outage}. {limit}",
                    "deliveries",
                )
        elif keeps_trying and not (limit.provisioned or entry.dead_lettered):
            lasts = _seconds_to_use_up(limit, entry)
            if lasts < case.claims.outage:
                text = f"would be lost after about {lasts:.0f} s of failing writes, but {outage}. {limit}"
                yield Observation("no-loss", entry.id, text, "deliveries")


def _seconds_to_use_up(limit: Limit, entry: Entry) -> float:
    """From the first delivery to the last that is allowed. Infinite where the history does not show it."""
    pauses = _pauses_after_failures(entry)
    if sum(pauses) < SHORTEST_EVIDENCE:
        return math.inf
    # The harness may have cut the broker's timer short, which must not count against the consumer.
    timer = None if entry.of(ev.Nacked) else limit.timer
    if len(pauses) == 1:
        return math.inf if timer is None or entry.of(ev.Renewed) else timer
    return max(timer or 0, sum(pauses) + _still_to_come(pauses, int(limit.value) - 1 - len(pauses)))


def _pauses_after_failures(entry: Entry) -> list[float]:
    """The seconds from each delivery whose write failed to the next."""
    failures = [effect.n for effect in entry.effects("failed", "discarded")]
    return [
        later.t - earlier.t
        for earlier, later in pairwise(entry.of(ev.Delivered))
        if any(earlier.n < failure < later.n for failure in failures)
    ]


def _still_to_come(pauses: list[float], count: int) -> float:
    """The sum of so many more pauses. It errs towards longer ones, since a backoff may go on growing."""
    if count <= 0:
        return 0.0
    recent = pauses[-max(2, len(pauses) // 2) :]
    longest, half = max(recent), len(recent) // 2
    earlier, later = sum(recent[:half]), sum(recent[-half:])
    if 0 < STEEP * earlier < later:
        factor = (later / earlier) ** (1 / (len(recent) - half))
        try:
            return float(longest * factor * (factor**count - 1) / (factor - 1))
        except OverflowError:
            return math.inf
    growth = max(0.0, linear_regression(range(len(recent)), recent).slope)
    return count * longest + growth * count * (count + 1) / 2
