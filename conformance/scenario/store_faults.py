"""What a scenario can do to the effect store. Each fault begins at a write that is held, which proves that it fired."""

import math
import re
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager

from conformance.checks.case import Case
from conformance.engine.feed import Feed
from conformance.engine.hold_control import HoldControl
from conformance.engine.stores import Stores
from conformance.engine.waiting import Waiter
from conformance.errors import InputError
from conformance.history import events as ev
from conformance.history.fault_log import FaultLog
from conformance.history.index import Entry
from conformance.interfaces.holds import Decision, Point
from conformance.interfaces.services import Expiring, Lapsed, Service
from conformance.interfaces.store import HasPort
from conformance.scenario.holds import Hold
from conformance.system.loop import Loop

LONGEST = 60.0
# A consumer that retries without a pause would otherwise fill the history.
ERROR_DELAY = 0.01
# These waits are long, and each look is a request to the broker.
LETTER_POLL = 0.4
# With nothing to lose, an at-most-once consumer only has to show that it gets over the fault.
AT_MOST_ONCE = 1.0
MOST_EXPIRIES, LONGEST_NAME = 5, 200
# Two names that differ only in numbers, ids or hashes are of one kind.
_SERIAL = re.compile(r"[0-9a-f-]*[0-9][0-9a-f-]*")


class StoreFaults:
    """A write's fault takes a hold on effects that has been reached, and leaves it holding the writes that follow."""

    def __init__(
        self,
        stores: Stores,
        services: Iterable[Service],
        holds: HoldControl,
        waiter: Waiter,
        case: Case,
        feed: Feed,
        faults: FaultLog,
        loop: Loop,
    ) -> None:
        self._stores = stores
        self._store = stores.aimed
        self._expiring = [each for each in services if isinstance(each, Expiring)]
        self._holds = holds
        self._waiter = waiter
        self._case = case
        self._feed = feed
        self._faults = faults
        self._loop = loop
        self._letters_read = 0.0

    @property
    def failures(self) -> tuple[ev.Failure, ...]:
        """The ways in which its writes can fail. The first is the commonest."""
        return self._store.failures

    def fail(self, effect: Hold, how: ev.Failure = 503) -> None:
        """Answers the held writes with this status, or resets their connection, and lets the consumer react."""
        self._held(effect)
        self._answer(effect, Decision.failing(how))
        self._waiter.calm()

    def retried(self, effect: Hold) -> bool:
        """Waits until the next attempt is held. False if the consumer gives the messages up instead."""
        claims = self._case.claims
        if claims.delivery == "at-most-once":
            self._waiter.within(AT_MOST_ONCE, lambda: effect._arrived() or effect._given_up())
        elif claims.on_error == "abort":
            # It may stand still until an operator restarts it.
            self._waiter.patiently(lambda: effect._arrived() or effect._given_up())
        else:
            return effect.reached_again()
        return effect._arrived() and effect.reached_again()

    def hang(self, effect: Hold) -> bool:
        """Answers nothing until the client gives up. False if it never does, whereupon its write is reset."""
        open_requests = self._case.index.open_requests
        requests = {each.request for entry in self._held(effect) for each in entry.of(ev.Attempted)}
        requests &= open_requests

        def hung_up() -> bool:
            return not requests or not requests <= open_requests

        with self._down("hang", "the store hangs"):
            self._waiter.within(self._longest, lambda: hung_up() or self._parked(effect))
            if not (timed_out := hung_up()):
                # Committing the write after all would hide the loss, if the client has moved on without it.
                self._answer(effect, Decision.RESET)
        return timed_out

    def outage(
        self,
        effect: Hold,
        *,
        refusing: bool = False,
        seconds: float = LONGEST,
        attempts: float = math.inf,
        until_acked: bool = False,
    ) -> bool:
        """Fails every write of the messages, or refuses all connections, until they are given up.

        It ends sooner after `seconds`, `claims.outage` or so many `attempts`. Returns whether it was `until_acked`
        that ended it: the messages were all acknowledged, with no dead letter or claimed skip to account for that.
        """
        entries, arrivals = self._held(effect), effect._hold.arrivals
        # The ack of a consumer that acks first says nothing, and nor does one that follows a retry publish.
        heed_acks = not self._case.traits.acks_first
        skips = self._case.claims.on_error == "skip"

        def let_go() -> bool:
            return heed_acks and all(entry.acked and not entry.of(ev.Republished) for entry in entries)

        def over() -> bool:
            if self._parked(effect) or effect._hold.arrivals - arrivals >= attempts:
                return True
            return (until_acked or skips) and let_go()

        with self._refusal(effect) if refusing else self._errors(effect):
            ended_early = self._waiter.within(min(seconds, self._longest), over)
        return ended_early and until_acked and let_go() and not effect._given_up()

    def age(self) -> None:
        """With the consumer down: every side service loses now what would expire within `claims.outage`."""
        recorder = self._store.recorder
        with ExitStack() as stack:
            for _, store in self._stores:
                stack.enter_context(store.ageing())
            # What was given just that long to live has already used some of it.
            seconds = self._case.claims.outage - recorder.now()
            lapsed = [each for service in self._expiring for each in service.age(seconds)]
        kinds: dict[str, Lapsed] = {}
        for each in sorted(lapsed, key=self._relevance):
            kinds.setdefault(_SERIAL.sub("", each.what), each)
        shown = list(kinds.values())[:MOST_EXPIRIES]
        recorder.record_all(ev.Expired(each.what[:LONGEST_NAME], math.ceil(each.seconds)) for each in shown)

    def _relevance(self, lapsed: Lapsed) -> tuple[bool, bool, str]:
        """First comes what names a message that the consumer is not yet done with."""
        ids = self._feed.workload.mentioned(f"{lapsed.what} {lapsed.content}".encode(errors="replace"))
        entries = list(filter(None, map(self._case.index.entries.get, ids)))
        return all(entry.confirmed and entry.complete for entry in entries), not entries, lapsed.what

    @property
    def _longest(self) -> float:
        claims = self._case.claims
        return min(AT_MOST_ONCE if claims.delivery == "at-most-once" else LONGEST, claims.outage)

    @contextmanager
    def _errors(self, effect: Hold) -> Iterator[None]:
        decision = Decision.failing(self.failures[0])
        with self._down("errors", "the store fails every write"):
            self._holds.answer(effect._hold, decision, again_after=ERROR_DELAY)
            try:
                yield
            finally:
                self._answer(effect, decision)

    @contextmanager
    def _refusal(self, effect: Hold) -> Iterator[None]:
        if not isinstance(store := self._store, HasPort):
            raise InputError('this store cannot refuse connections; mark the scenario needs("store_port")')
        with self._down("refusal", "the store refuses connections"):
            self._loop.run(store.refuse_connections())
            try:
                self._answer(effect, Decision.RESET)
                yield
            finally:
                self._loop.run(store.accept_connections())

    @contextmanager
    def _down(self, how: ev.Outage, what: str) -> Iterator[None]:
        now, pace = self._store.recorder.now, self._waiter.pace
        heal, began = self._faults.begin("effect", what, outage=how), now()
        try:
            yield
        finally:
            heal("the store is back")
            if how != "hang":
                # A backoff that doubles may now pause for as long as the outage has lasted.
                pace.allowance += now() - began

    def _answer(self, effect: Hold, decision: Decision) -> None:
        effect._hold.seen = self._holds.answer(effect._hold, decision)

    def _parked(self, effect: Hold) -> bool:
        if (now := self._store.recorder.now()) - self._letters_read > LETTER_POLL:
            self._letters_read = now
            self._feed.collect_dead_letters()
        return all(self._case.index.entries[id].dead_lettered for id in effect._hold.ids)

    def _held(self, effect: Hold) -> list[Entry]:
        hold = effect._hold
        if hold.point is not Point.EFFECT or hold.decision or not (hold.ids and hold.arrivals):
            raise ValueError("a fault of the store begins at a hold from hold_effect() that has been reached")
        return [self._case.index.entries[id] for id in hold.ids]
