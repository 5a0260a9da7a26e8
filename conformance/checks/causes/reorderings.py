"""Why a message took effect after a later one of its key."""

import math

from conformance.checks.causes import catalogue as causes
from conformance.checks.causes.explanation import (
    Explanation,
    Surroundings,
    Write,
    last,
    last_write,
    writes_of,
)
from conformance.history import events as ev
from conformance.history.index import Entry


def reordering(around: Surroundings, entry: Entry, newer: Entry) -> Explanation:
    writes, deliveries = writes_of(entry), entry.of(ev.Delivered)
    ahead = _committing(writes_of(newer), 0)
    late = _committing(writes, ahead.ended_at)
    delivery = last(deliveries, late.begin.n)
    before = [write for write in writes if write.begin.n < ahead.ended_at and write != late]
    passing = last(newer.of(ev.Delivered), ahead.begin.n)
    steps: list[ev.Event | None] = [delivery, passing, ahead.end, *late]
    pair = f"{newer.id}, which was published after {entry.id} on key {entry.first.key}, took effect first."
    if late.begin.request == ahead.begin.request and delivery and passing and delivery.n < passing.n:
        return Explanation(causes.BATCH_REORDERED, f"{pair} One request had both, in that order.", steps)
    early = last(entry.of(ev.Acked), min(entry.committed_at, ahead.ended_at))
    resent = bool(delivery and delivery.n > ahead.begin.n)
    if late.begin.instance != ahead.begin.instance and not resent:
        if early:
            seen = (
                f"{entry.id} was acknowledged before it was written, which let another instance go on. {pair}"
            )
            return Explanation(causes.ACK_BEFORE_EFFECT, seen, [*steps, early])
        seen = f"{pair} Two instances had them at the same time."
        return Explanation(
            causes.KEY_SHARED, seen, steps, (causes.NO_ACKS, causes.KEY_IN_PARALLEL, causes.BATCH_REORDERED)
        )
    # One that was acknowledged too soon is no longer held in line by the broker.
    others = (causes.ACK_BEFORE_EFFECT,) if early and not entry.of(ev.Republished) else ()
    own = [write for write in before if around.same_process(write.begin, ahead.begin)]
    if own and own[-1].end and own[-1].end.outcome in ("failed", "refused"):
        seen = f"The write of {entry.id} failed, and was tried again later. {pair}"
        return Explanation(causes.RETRY_OVERTAKEN, seen, [*steps, *deliveries[:1], *own[-1]], others)
    in_hand = last(deliveries, ahead.begin.n)
    resent_behind = in_hand and in_hand.redelivered and passing and passing.n < in_hand.n
    had_both = in_hand and not resent_behind and around.same_process(in_hand, ahead.begin)
    if in_hand and had_both and (not resent or _worked_on(entry, in_hand)):
        seen = f"{pair} The same process had both in hand."
        if not own and ahead.ended_at < late.begin.n:
            return Explanation(causes.OUT_OF_TURN, seen, [*steps, in_hand], (*others, causes.BATCH_REORDERED))
        return Explanation(causes.KEY_IN_PARALLEL, seen, [*steps, in_hand, *last_write(own)], others)
    seen = f"{pair} The broker had sent {entry.id} before, and sent it again only behind the later one."
    if not in_hand:
        seen = f"{pair} The broker sent them in that order."
    steps += [in_hand, *last_write(before)]
    return Explanation(
        causes.REDELIVERED_LATE, seen, steps, (*others, causes.KEY_IN_PARALLEL, causes.KEY_SHARED)
    )


def _committing(writes: list[Write], after: float) -> Write:
    applied = [w for w in writes if w.end and w.end.outcome in ev.APPLIED]
    return next((write for write in applied if write.ended_at > after), applied[-1])


def _worked_on(entry: Entry, delivery: ev.Delivered) -> bool:
    """Did a write follow from this delivery? If not, it may have been dropped with a connection's buffer."""
    until = next((each.n for each in entry.of(ev.Delivered) if each.n > delivery.n), math.inf)
    return any(delivery.n < write.begin.n < until for write in writes_of(entry))
