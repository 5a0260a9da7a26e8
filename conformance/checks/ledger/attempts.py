"""When a consumer has the right to give a message up. Until then, the message is healthy."""

import math
from dataclasses import dataclass

from conformance.config.schema import Claims
from conformance.history.events import Fault


@dataclass(slots=True)
class Attempts:
    """What has gone wrong with one message since it was last published."""

    # The store refused it for good, or its body cannot be decoded.
    malformed: bool = False
    refused: bool = False
    # Those that failed, were cut short, went unanswered or outlasted their lease.
    spent: int = 0
    # The kills that cut one short.
    crashes: int = 0
    last_crash: int = 0
    # The store failed it in another way than 503, so another attempt may be of no use.
    troubled: bool = False
    # The store was down while the consumer had it. A circuit breaker then does not even try.
    met_outage: bool = False
    # When the first attempt that the store failed began, and whether it failed the last one.
    first_failed_at: float = math.inf
    last_failed: bool = False
    acked_at: float = math.inf
    # The harness has waited for its effect in vain.
    overdue: bool = False

    def meet(self, fault: Fault) -> None:
        self.met_outage |= bool(fault.outage)
        # Attempts at a closed port leave no trace.
        if fault.outage == "refusal":
            self.fail(fault.n, troubled=True)

    def fail(self, begun: int, *, troubled: bool) -> None:
        self.first_failed_at, self.last_failed = min(self.first_failed_at, begun), True
        self.troubled |= troubled

    def healthy(self, claims: Claims) -> bool:
        return not (self._hopeless(claims) or self.refused or self.spent >= claims.max_attempts)

    def may_park(self, claims: Claims) -> bool:
        """A dead letter keeps the message, so any trouble with the store is reason enough for one."""
        return self.troubled or self.met_outage or not self.healthy(claims)

    def may_skip(self, claims: Claims, *, acks_first: bool) -> bool:
        """A skip destroys the message, so the store has to have failed it before it was let go."""
        failed = self.last_failed and (acks_first or self.first_failed_at < self.acked_at)
        return self._hopeless(claims) or (failed and (self.troubled or not self.healthy(claims)))

    def _hopeless(self, claims: Claims) -> bool:
        return self.malformed or self.crashes >= (claims.crash_limit or math.inf)
