"""The messages that each instance has taken and not finished, event by event."""

import math
from collections import defaultdict
from collections.abc import Iterator

from conformance.checks.case import Case
from conformance.history import events as ev

# An event that changes what an instance holds, and the ids which that instance then holds.
Change = tuple[ev.Event, set[str]]


def in_flight(case: Case) -> Iterator[Change]:
    """Where the consumer has no say in how much it is sent, deliveries show only prefetch."""
    return _delivered_and_unacknowledged(case) if case.traits.windowed else _effects_begun(case)


def _effects_begun(case: Case) -> Iterator[Change]:
    held: defaultdict[int | None, set[str]] = defaultdict(set)
    for event in case.index.events:
        if type(event) is ev.Attempted:
            held[event.instance].add(event.id)
        elif type(event) is ev.Effect:
            held[event.instance].discard(event.id)
        else:
            continue
        yield event, held[event.instance]


def _delivered_and_unacknowledged(case: Case) -> Iterator[Change]:
    held: defaultdict[int | None, set[str]] = defaultdict(set)
    # Without an ack to end it, a message is in flight until its effect.
    without_ack: set[str] = set()
    # Neither a failed write nor the kill of an earlier process is a reason to hang up.
    reasons = (fault.n for fault in case.index.of(ev.Fault) if fault.category not in ("effect", "kill"))
    first_reason = next(reasons, math.inf)
    for event in case.index.events:
        if type(event) is ev.Delivered:
            # Whichever instance had it before has it no longer.
            for ids in held.values():
                ids.discard(event.id)
            held[event.instance].add(event.id)
            if event.settled:
                without_ack.add(event.id)
        elif type(event) is ev.Acked or type(event) is ev.Nacked:
            held[event.instance].discard(event.id)
        elif type(event) is ev.Effect:
            if event.id not in without_ack:
                continue
            held[event.instance].discard(event.id)
        elif type(event) is ev.Disconnected:
            # Locks can outlive connections, so one that the consumer closes unprovoked frees nothing.
            unprovoked = event.by == "consumer" and event.n < first_reason
            if not unprovoked:
                held[event.instance].clear()
        elif type(event) is ev.Revoked or type(event) is ev.Started:
            held[event.instance].clear()
        elif type(event) is ev.Fault and event.category == "broker":
            for instance in list(held) if event.instance is None else [event.instance]:
                held[instance].clear()
        else:
            continue
        yield event, held[event.instance]
