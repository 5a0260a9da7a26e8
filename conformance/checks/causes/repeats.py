"""Why a message was handled again."""

from collections.abc import Sequence

from conformance.checks.causes import catalogue as causes
from conformance.checks.causes.catalogue import Cause
from conformance.checks.causes.explanation import Surroundings, expiry, last, retraction, writes_of
from conformance.history import events as ev
from conformance.history.index import Entry


def repeat(around: Surroundings, entry: Entry, usual: Cause) -> tuple[Cause, str, Sequence[ev.Event]]:
    """The most exact cause that the history shows, with a sentence and the events that show it."""
    case, commits = around.case, entry.effects("committed")
    if usual is causes.NOT_IDEMPOTENT:
        if len(commits) > 1 and (forgot := expiry(case, entry, commits[0], commits[-1])):
            return causes.EXPIRED, *forgot
        return causes.RACING_REPEATS if _overlapping(entry) else usual, "", ()
    replay = next(
        (each.replay for each in case.account(entry).repeats if each.needless and each.replay), None
    )
    # From a store of its own, a message comes again without a delivery.
    again = replay or next((each.write for each in case.account(entry).repeats if each.needless), None)
    if again and (rested := last(case.index.of(ev.Rested), again.n)):
        return causes.NO_POSITION, "The consumer had been given timing.ack to save its position.", [rested]
    if not replay:
        return _in_place(around, entry, again) if again else (usual, "", ())
    if undone := last(entry.of(ev.Retracted), replay.n):
        return retraction(entry, undone), "The consumer had taken its ack back.", ()
    if last(entry.of(ev.Confirmed), replay.n):
        return usual, "The broker had confirmed its ack.", ()
    if last(entry.of(ev.Nacked), replay.n):
        return causes.HANDED_BACK, "The consumer had handed it back after writing it.", ()
    return causes.REPEATED, "It had not been acknowledged.", ()


def _in_place(around: Surroundings, entry: Entry, write: ev.Event) -> tuple[Cause, str, Sequence[ev.Event]]:
    """No delivery led to the write. A cut link counts only if nothing was repeated until then."""
    index, delivery, cut = (
        around.case.index,
        last(entry.of(ev.Delivered), write.n),
        around.cut_before_the_repeats,
    )
    if delivery and entry.delivered_at < delivery.n and around.repeats_only_redeliveries:
        return causes.DOUBLED_WHEN_REDELIVERED, "No message that came only once was repeated.", ()
    if not (cut and delivery and around.outlived(cut, write)):
        return causes.REPEATED, "", ()
    if entry.committed_at < cut.n and delivery.n < cut.n:
        held = any(entry.id in hold.ids and entry.acked_at < hold.n < cut.n for hold in index.of(ev.Reached))
        if entry.confirmed_at < cut.n and not held:
            return causes.REDONE_AT_RECONNECT, "Its ack had been confirmed before the link failed.", [cut]
        return (
            causes.REDONE_FOR_THE_ACK,
            "The link failed between its write and the answer to its ack.",
            [cut],
        )
    if again := last(index.of(ev.Connected), delivery.n) if cut.n < delivery.n else None:
        return causes.DOUBLED_BY_RECONNECT, "Nothing was repeated until the link had failed.", [cut, again]
    return causes.REPEATED, "", ()


def _overlapping(entry: Entry) -> bool:
    writes = [write for write in writes_of(entry) if write.end and write.end.outcome == "committed"]
    if len(writes) < 2:
        return False
    first, second, *_ = writes
    return second.begin.n < first.ended_at and first.begin.instance != second.begin.instance
