"""What the ledger keeps for each message."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from conformance.checks.ledger.attempts import Attempts
from conformance.checks.ledger.model import Copy, Permits
from conformance.history import events as ev
from conformance.history.index import Entry

# The holder of the permits that lie in a store of the service's own, where any of its processes can use them.
SHARED = -1


class Repeat(NamedTuple):
    """`fault` is the number of the last one before it. `replay` is the delivery of finished work that led to it."""

    write: ev.Effect
    fault: int
    needless: bool
    replay: ev.Delivered | None


class Exposure(NamedTuple):
    """The broker will not send the message again after `since`, and it is not written yet."""

    since: ev.Acked | ev.Delivered
    # After a failed write, and after a redelivery: a consumer may keep a message safe only without them.
    circumstances: tuple[bool, bool]


@dataclass(slots=True, eq=False)
class Account:
    entry: Entry
    attempts: Attempts = field(default_factory=Attempts)
    copies: list[Copy] = field(default_factory=list)
    permits: defaultdict[int | None, Permits] = field(default_factory=lambda: defaultdict(Permits))
    latest: ev.Delivered | None = None
    # The writes that are open, each with whether it had a permit.
    writes: dict[int, tuple[ev.Attempted, bool]] = field(default_factory=dict)
    # It was acknowledged before it was written, so the consumer keeps it in a store of its own, if anywhere.
    kept: bool = False
    # How many more processes may take it from that store, each for one write.
    rivals: int = 0
    # How often it was to be handled, by publishes and rewinds, and how often it was.
    owed: int = 0
    handled: int = 0
    repeats: tuple[Repeat, ...] = ()
    exposure: Exposure | None = None
    # The exposure in which a process that had it was killed.
    crashed_in: Exposure | None = None
    # The event at which the broker itself dropped it; and whether at-most-once lets a fault cost it.
    dropped_at: int = 0
    struck: bool = False
    parked_healthy: bool = False
    # It was acknowledged with no fault, exit or revocation since its delivery.
    acked_undisturbed: bool = False
    # Its answers 503 and 422, and how many faults until the last may have made the consumer lose count.
    failures: int = 0
    recounts: int = 0

    def take_permit(self, write: ev.Attempted | ev.Effect) -> bool:
        own = self.permits[write.instance]
        if self.rivals and not (own.unused or own.spent or self.permits[SHARED].unused):
            self.rivals, own.unused = self.rivals - 1, 1
        if not (source := own if own.unused else self.permits[SHARED]).unused:
            return False
        source.unused -= 1
        own.spent.append(write.request)
        return True

    def share_permits(self, holder: int | None) -> None:
        self.permits[SHARED].unused += self.permits[holder].unused
        self.permits[holder].unused = 0
