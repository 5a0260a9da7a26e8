"""The book of what is not written yet: what has gone wrong with it, and who answers for it."""

import math
from collections import defaultdict

from conformance.checks.ledger.accounts import Account, Exposure
from conformance.checks.ledger.attempts import Attempts
from conformance.checks.ledger.book import Setting, enters
from conformance.history import events as ev


class Custody:
    def __init__(self, now: Setting) -> None:
        # Under `abort`: a message that was given up, and one that was published and written after that.
        self.went_on: tuple[Account, Account] | None = None
        self._now = now
        self._halted: tuple[Account, int] | None = None
        # For each key, when the newest message that has taken effect was published.
        self._newest: dict[str, int] = {}
        # Under at-most-once: what no fault has met since it was published or first delivered.
        self._unstruck: set[Account] = set()
        # By instance: the exposed messages that it has had, when it last connected, and was last under a signal.
        self._exposed: defaultdict[int | None, set[Account]] = defaultdict(set)
        self._connected: dict[int | None, int] = {}
        self._signalled: dict[int | None, float] = {}
        # How often the consumer may have lost count of its attempts: so far, and before each message.
        self._recounts = self._interrupted_at = 0
        self._recounts_before: dict[Account, int] = {}

    def overtaken(self, account: Account) -> bool:
        return self._newest.get(account.entry.first.key, 0) > account.entry.first.n

    @enters(ev.Published)
    def published(self, account: Account, event: ev.Published) -> None:
        lasting = self._now.lasting.values()
        self._recounts_before.setdefault(
            account, self._recounts - sum(f.category != "effect" for f in lasting)
        )
        account.attempts = Attempts(event.malformed)
        account.exposure, account.latest, account.dropped_at = None, None, 0
        self._set_out(account)
        if not account.handled:
            self._now.unwritten.add(account)

    @enters(ev.Delivered)
    def delivered(self, account: Account, event: ev.Delivered) -> None:
        first, account.latest = not account.latest, event
        # Over an older connection, it may have left the broker before the drop.
        if account.dropped_at < self._connected.get(event.instance, 0):
            account.dropped_at = 0
        # With long_effects claimed, only a fault excuses a lease that runs out.
        if event.redelivered and account.writes and (self._recounts or not self._now.claims.long_effects):
            account.attempts.spent += 1
        if account not in self._now.unwritten:
            return
        if first:
            self._set_out(account)
        for fault in self._now.lasting.values():
            account.attempts.meet(fault)
        # A crash has tested nothing if the broker then brought the message back of its own accord.
        if not (event.settled or any(c.state == "gone" and event.ref in c.refs for c in account.copies)):
            account.crashed_in = None
        account.exposure = None
        if event.settled:
            self._expose(account, event)

    @enters(ev.Acked)
    def acked(self, account: Account, event: ev.Acked) -> None:
        account.attempts.acked_at = event.n
        disturbed_at = max(self._now.last.get("fault", 0), self._interrupted_at)
        account.acked_undisturbed |= disturbed_at < account.entry.delivered_at and not self._now.lasting
        if account in self._now.unwritten and (not account.latest or account.latest.ref == event.ref):
            self._expose(account, event)

    def _expose(self, account: Account, since: ev.Acked | ev.Delivered) -> None:
        redelivered = bool(account.latest and account.latest.n > account.entry.delivered_at)
        account.exposure = account.exposure or Exposure(since, (bool(account.attempts.spent), redelivered))
        self._exposed[since.instance].add(account)

    @enters(ev.Attempted)
    def attempted(self, account: Account, event: ev.Attempted) -> None:
        if account.exposure:
            self._exposed[event.instance].add(account)

    @enters(ev.Effect)
    def ended(self, account: Account, end: ev.Effect) -> None:
        if end.outcome == "inert":
            return
        attempts, begun = account.attempts, account.writes.get(end.request, (end,))[0]
        outages = {fault.outage for fault in self._now.lasting.values()} - {None}
        attempts.last_failed &= "refusal" in outages
        if end.outcome in ev.APPLIED:
            self._written(account, end)
            return
        # One that is abandoned has failed too, unless a signal from the harness cut it short.
        if end.outcome != "discarded" or (end.abandoned and self._signalled.get(end.instance, 0) < begun.n):
            attempts.fail(begun.n, troubled=bool(end.failure or outages))
        elif begun.n < (kill := self._now.last.get("kill", 0)):
            attempts.crashes += kill != attempts.last_crash
            attempts.last_crash = kill
        if account.exposure and account in self._now.unwritten:
            account.exposure = Exposure(account.exposure.since, (True, account.exposure.circumstances[1]))
        if end.bystander:
            return
        attempts.spent += 1
        attempts.refused |= end.outcome == "refused"
        if end.outcome != "discarded" and not (end.failure or outages):
            account.failures += 1
            account.recounts = self._recounts - self._recounts_before[account]
        if (
            end.outcome != "discarded"
            and account in self._now.unwritten
            and not attempts.healthy(self._now.claims)
        ):
            self._halted = self._halted or (account, end.n)

    def _written(self, account: Account, end: ev.Effect) -> None:
        if end.outcome == "committed" and account in self._now.unwritten:
            self._now.unwritten.remove(account)
            first = account.entry.first
            self._newest[first.key] = max(self._newest.get(first.key, 0), first.n)
            if self._halted and self._halted[0] is account:
                self._halted = None
            elif self._halted and self._halted[1] < first.n:
                self.went_on = self.went_on or (self._halted[0], account)

    @enters(ev.Unanswered)
    def unanswered(self, account: Account, event: ev.Unanswered) -> None:
        account.attempts.spent += 1

    @enters(ev.DeadLettered)
    def parked(self, account: Account, event: ev.DeadLettered) -> None:
        account.parked_healthy |= not account.attempts.may_park(self._now.claims)

    @enters(ev.Forgot, ev.Rewound)
    def forgotten(self, account: Account, event: ev.Forgot | ev.Rewound) -> None:
        if account in self._now.unwritten:
            account.exposure = None
        if isinstance(event, ev.Forgot) and event.what == "message":
            # An ack relieves the broker of it, unless that may have left a retry or a dead letter there.
            relieved = account.copies[-1].state == "gone" or bool(account.latest and account.latest.settled)
            passed_on = account.attempts.malformed or account.attempts.spent or account.handled
            account.dropped_at = 0 if relieved and not passed_on else event.n

    @enters(ev.Fault)
    def struck(self, fault: ev.Fault) -> None:
        self._recounts += fault.category != "effect"
        if self._may_cost(fault):
            self._endanger()
        for account in self._now.unwritten if fault.outage else ():
            if account.latest:
                account.attempts.meet(fault)
        if fault.category in ("kill", "terminate"):
            self._signalled[fault.instance] = math.inf
        if fault.category == "kill":
            for account in self._exposed.pop(fault.instance, set()) & self._now.unwritten:
                account.crashed_in = account.exposure or account.crashed_in

    @enters(ev.Healed)
    def healed(self, event: ev.Healed) -> None:
        if (fault := self._now.lasting.get(event.fault)) and fault.category in ("kill", "terminate"):
            self._signalled[fault.instance] = event.n

    @enters(ev.Revoked, ev.Exited, ev.StoodStill)
    def interrupted(self, event: ev.Revoked | ev.Exited | ev.StoodStill) -> None:
        # Exiting is how `abort` gives up. Under any other policy, a crash loop is just a way to retry.
        exited, self._interrupted_at = isinstance(event, ev.Exited), event.n
        self._recounts += not exited or self._now.claims.on_error == "abort"
        if isinstance(event, ev.StoodStill) or (exited and "blank" in self._now.last):
            self._endanger()

    @enters(ev.Started, ev.Connected, ev.Subscribed)
    def arrived(self, event: ev.Event) -> None:
        self._connected[event.instance] = event.n
        if type(event) is ev.Started:
            self._halted = None

    @enters(ev.Stalled)
    def stalled(self, event: ev.Stalled) -> None:
        for id in event.ids if event.owed == "effect" else ():
            self._now.accounts[id].attempts.overdue = True

    def _may_cost(self, fault: ev.Fault) -> bool:
        """A producer must flush at SIGTERM."""
        return not (self._now.traits.producer and fault.category == "terminate")

    def _set_out(self, account: Account) -> None:
        if self._now.claims.delivery == "at-most-once":
            account.struck = any(map(self._may_cost, self._now.lasting.values()))
            self._unstruck.add(account)

    def _endanger(self) -> None:
        """Not what was waited for in vain, or has missed its turn on its key: that was gone already."""
        ordered = self._now.claims.ordering != "none"
        while self._unstruck:
            account = self._unstruck.pop()
            account.struck |= not (account.attempts.overdue or (ordered and self.overtaken(account)))
