"""Why a producer lost, repeated or reordered an event."""

from conformance.checks.case import Case
from conformance.checks.causes import catalogue as causes
from conformance.checks.causes.catalogue import Cause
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

# Seconds. A promise that comes so long after the publish has waited for it, and given up.
TIMED_OUT = 1.0
# What is otherwise read in the same way as for a consumer.
IN_ITS_TERMS: dict[Cause, Cause] = {
    causes.STALL: causes.STOPS_PUBLISHING,
    causes.NO_RECONNECT: causes.PRODUCER_NO_RECONNECT,
    causes.NO_RESUBSCRIBE: causes.STOPS_PUBLISHING,
    causes.NEVER_ACKED: causes.NEVER_MARKED,
    causes.REPEAT_UNACKED: causes.NEVER_MARKED,
    causes.REPEATED: causes.PUBLISHED_AGAIN,
    causes.NOT_IDEMPOTENT: causes.STORED_TWICE,
    causes.RACING_REPEATS: causes.STORED_TWICE,
    causes.STALE_REPEAT: causes.STALE_PUBLISH,
}


def loss(around: Surroundings, entry: Entry) -> Explanation:
    traits = around.case.traits
    given, promise = last(entry.of(ev.Delivered)), last(entry.of(ev.Acked))
    if not promise or (entry.committed and entry.lacks):
        return _in_part(around, entry)
    promised = "was answered with success" if traits.producer == "http" else "was marked as sent"
    early = causes.ANSWER_BEFORE_CONFIRM if traits.producer == "http" else causes.MARK_BEFORE_CONFIRM
    writes, death = writes_of(entry), around.death_after(promise)
    write, attempt = writes[-1] if writes else None, last_write(writes)
    if entry.committed:
        seen = f"{entry.id} {promised} before the broker had confirmed its publish."
        return Explanation(early, seen, [given, promise, *attempt])
    # One that always promises first has nothing left to report a failure with.
    hasty = (early,) * traits.acks_first
    sigterm = around.fault("terminate", entry.first, death) if death else None
    if sigterm and death and around.same_process(sigterm, death) and not isinstance(death, ev.Fault):
        seen = f"{entry.id} {promised}, and the process ended after SIGTERM with its publish still unsent."
        return Explanation(causes.NO_FLUSH, seen, [given, promise, *attempt, sigterm, death], (early,))
    declined = last(entry.of(ev.Declined))
    if declined and not (write and write.begin.n > declined.n):
        cause = causes.UNROUTABLE_IGNORED if declined.unroutable else causes.REFUSAL_IGNORED
        did = "could not route" if declined.unroutable else "refused"
        seen = f"The broker {did} the publish of {entry.id}, which {promised} all the same."
        return Explanation(cause, seen, [given, declined, promise], hasty if promise.n < declined.n else ())
    if cut := _failure(around, write, promise):
        seen = f"The publish of {entry.id} failed to reach the broker, and it {promised} all the same."
        return Explanation(causes.FAILURE_IGNORED, seen, [given, cut, *attempt, promise], hasty)
    unconfirmed = write and promise.n < write.ended_at
    if write and unconfirmed and not traits.acks_first and promise.t - write.begin.t > TIMED_OUT:
        seen = f"{entry.id} {promised} after {promise.t - write.begin.t:.1f} s without the broker's confirm."
        return Explanation(causes.FAILURE_IGNORED, seen, [given, promise, *attempt, death], (early,))
    if traits.acks_first or unconfirmed:
        seen = f"{entry.id} {promised} before the broker had confirmed its publish, which was never stored."
        return Explanation(early, seen, [given, promise, *attempt, death])
    if write:
        seen = f"{entry.id} {promised}, but the broker answered its publish without storing it."
        return Explanation(causes.ANSWERED_UNSTORED, seen, [given, *attempt, promise], (early,))
    seen = f"{entry.id} {promised}, but no publish of it was ever seen."
    return Explanation(
        causes.PROMISED_UNSTORED, seen, [given, promise, death], (early, causes.FAILURE_IGNORED)
    )


def _failure(around: Surroundings, write: Write | None, promise: ev.Event) -> ev.Event | None:
    """What kept the publish from the broker, before the promise was made."""
    index = around.case.index
    if write and write.end and write.end.n < promise.n:
        if write.end.outcome == "failed":
            return write.end
        ends = (each for each in index.of(ev.Disconnected) if each.instance == write.begin.instance)
        if cut := last((each for each in ends if each.n > write.begin.n), promise.n):
            return cut
    if write:
        return None
    outages = (fault.cause for fault in index.faults() if fault.start < promise.n < fault.end)
    return last(each for each in outages if type(each) is ev.Fault and each.category in ("network", "broker"))


def _in_part(around: Surroundings, entry: Entry) -> Explanation:
    aim, given = around.case.traits.aim, last(entry.of(ev.Delivered))
    has = [aim] * entry.committed + [each.effect for each in entry.of(ev.OtherEffect)]
    lacks = [aim] * (not entry.committed) + sorted(entry.lacks)
    seen = f"{entry.id} is in {' and '.join(dict.fromkeys(has))}, and never reached {' or '.join(lacks)}."
    steps: list[ev.Event | None] = [
        given,
        *entry.of(ev.OtherEffect),
        *entry.of(ev.Unpromised),
        *entry.of(ev.Acked),
        *last_write(writes_of(entry)),
        last(entry.of(ev.Declined)),
    ]
    return Explanation(causes.DUAL_WRITE, seen, steps)


def reordering(entry: Entry, newer: Entry) -> Explanation:
    ahead, late = newer.effects(*ev.APPLIED)[0], entry.effects(*ev.APPLIED)[-1]
    pair = f"{newer.id}, which came after {entry.id} on key {entry.first.key}, was stored first."
    failures = [*entry.of(ev.Declined), *entry.effects("failed", "discarded")]
    steps = [*entry.of(ev.Delivered)[:1], *newer.of(ev.Delivered)[:1], ahead, late]
    early = (causes.ANSWER_BEFORE_CONFIRM, causes.ACK_BEFORE_EFFECT) * (entry.acked_at < ahead.n)
    if late.instance != ahead.instance:
        return Explanation(causes.RELAYS_SHARE_A_KEY, f"{pair} Two instances published them.", steps, early)
    if failure := last(failures, late.n):
        seen = f"The first publish of {entry.id} failed, and was tried again. {pair}"
        return Explanation(causes.RETRY_REORDERS, seen, [*steps, failure], early)
    return Explanation(causes.PUBLISHED_OUT_OF_ORDER, pair, steps, early)


def retry_reordered(case: Case, entry: Entry, newer: Entry) -> Explanation | None:
    """For a consumer whose effect is a topic, if it was a publish that failed."""
    failures = [*entry.of(ev.Declined), *entry.effects("failed")]
    if case.traits.effect != "topic" or not last(failures, newer.committed_at):
        return None
    return reordering(entry, newer)


def repeated(entry: Entry, seen: str) -> Explanation | None:
    """If it was published by several instances."""
    commits = entry.effects("committed")
    if len({commit.instance for commit in commits}) < 2:
        return None
    return Explanation(causes.RELAYS_OVERLAP, f"{seen} Two instances published it.", [entry.first, *commits])
