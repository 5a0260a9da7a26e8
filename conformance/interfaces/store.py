"""What every effect store is, and the way of one write through the holds."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from copy import copy
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Protocol, runtime_checkable

from conformance.config.schema import EffectConfig
from conformance.errors import ConformanceError
from conformance.history import events as ev
from conformance.history.recorder import Recorder
from conformance.history.traits import StoreAbility
from conformance.interfaces.holds import FAILURES, Decision, Holding, Point
from conformance.interfaces.services import Service
from conformance.interfaces.transport import Source
from conformance.system.loop import Loop

_USUAL: dict[Decision, ev.Outcome] = {Decision.FAIL: "failed", Decision.REFUSE: "refused"}


@dataclass
class Writer:
    """One start of one instance. A killed process's write can arrive late, so each has its own address."""

    instance: int
    variables: Mapping[str, str] = field(default_factory=dict)
    dead: bool = False
    held: set["asyncio.Future[Decision]"] = field(default_factory=set)
    # The same start at the other stores.
    elsewhere: Sequence["Writer"] = ()

    def cut_off(self) -> None:
        """Its processes have ended: nothing of theirs commits from here on."""
        self.dead = True
        for other in self.elsewhere:
            other.cut_off()
        for decided in self.held:
            if not decided.done():
                decided.set_result(Decision.DROP)


class Store(ABC):
    """Its coroutines run on the scenario's loop, and its other methods on the scenario's thread."""

    # Completes "it was given a message, but did not ...".
    expectation: str
    # The ways in which its writes can fail that a consumer can tell apart. The first is the commonest.
    failures: tuple[ev.Failure, ...] = (503, "reset", 429, 500, 502, 504, 408)
    # It cannot answer with an error, so whatever fails or refuses a write resets the connection.
    only_resets = False

    def __init__(self, recorder: Recorder, holds: Holding, beside: str | None = None) -> None:
        """`beside` is its effect's name, if the scenario aims at another. It then holds and fails nothing."""
        self.recorder = recorder
        self.holds = holds
        self.beside = beside
        # The messages that have had an effect here.
        self.applied: set[str] = set()
        self.requests = count(1)
        # Where it can tell: has the consumer ever connected, and which messages have its statements named?
        self.visited: bool | None = None
        self.named: set[str] = set()

    async def open(self) -> None:  # noqa: B027 - optional
        pass

    async def writer(self, instance: int) -> Writer:
        return Writer(instance)

    @abstractmethod
    def written(self) -> list[object]:
        """For an invariant: the committed bodies, or the query's rows. Raises `QueryError`."""

    def routes_of(self, id: str) -> Sequence[str]:
        """Where the store tells a message's writes apart by itself: the kinds that it has seen."""
        return ()

    def objection(self) -> ConformanceError | None:
        """Why no verdict could rest on this store, as far as calibration has shown."""
        return None

    def tend(self, *, final: bool = False) -> None:  # noqa: B027 - optional
        """On the scenario's thread, whenever it waits; and once more when the last consumer has ended."""

    def take_stock(self) -> None:  # noqa: B027 - optional
        """On the scenario's thread, before the first publish: what is there by now is no effect."""

    def ageing(self) -> AbstractContextManager[None]:
        """On the scenario's thread, with no consumer running: an effect that vanishes meanwhile has expired."""
        return nullcontext()

    async def close(self) -> None:  # noqa: B027 - optional
        pass

    @property
    def overwrites(self) -> bool:
        """Is it known to keep only one effect of each key?"""
        return False

    def commits_of(self, id: str) -> int:
        """How many commits have concerned the message, where the store can tell them from its effect."""
        return 0

    def blocked(self) -> bool:
        """On the scenario's thread: does another instance wait for a lock that instance 0 has in the store?"""
        return False

    async def through(self, point: Point, ids: Sequence[str], writer: Writer, port: int) -> Decision:
        if writer.dead:
            return Decision.DROP
        decided = self.holds.stop(point, ids, writer.instance, port)
        if decided is None:
            return Decision.PASS
        writer.held.add(decided)
        try:
            return await decided
        except asyncio.CancelledError:
            # The client hung up. Committing its write anyway would hide the loss if it acks regardless.
            return Decision.DROP
        finally:
            writer.held.discard(decided)


@runtime_checkable
class HasPort(Protocol):
    """A store with the ability `port`."""

    async def refuse_connections(self) -> None:
        """Stops listening, also for writers that are still to come, and resets every open connection."""

    async def accept_connections(self) -> None: ...


class Recognizer(Protocol):
    """Finds the scenario's messages in what a consumer writes."""

    def identify(self, body: bytes) -> str | None: ...

    def mentioned(self, data: bytes) -> Iterator[str]: ...

    def resolve(self, text: str) -> str: ...


@dataclass(frozen=True)
class StorePlan:
    """What one scenario's store is made from. `folder` is the config's, and `beside` as for a `Store`.

    `variables` lead to all side services. `service` is the one that holds the effect, under `service_name`.
    """

    effect: EffectConfig
    folder: Path
    beside: str | None
    variables: Mapping[str, str]
    service: Service | None
    service_name: str
    source: Source
    messages: Recognizer
    recorder: Recorder
    holds: Holding
    loop: Loop
    services: Mapping[str, Service] = field(default_factory=dict)


class StoreKind(ABC):
    """Registered in the `conformance.stores` entry-point group, under the name that `effect.kind` gives."""

    # The keys of [effect] that go with it.
    keys: frozenset[str]
    abilities: tuple[StoreAbility, ...] = ()
    # The kind of side service that holds it, which is started if `effect.service` names none.
    database: str | None = None

    def check(self, effect: EffectConfig) -> None:  # noqa: B027 - optional
        """Raises `ValueError` if a key that it needs is missing."""

    def output(self, effect: EffectConfig) -> str | None:
        """`Plan.output`, for a store at the broker."""
        return None

    @abstractmethod
    def create(self, plan: StorePlan) -> Store: ...


class Write:
    """One transaction with effects for `ids`. `port` is the sender's, to find its process by.

    With `beside`, as for a `Store`, only its commit is recorded.
    """

    def __init__(
        self, store: Store, writer: Writer, ids: Sequence[str], port: int, beside: str | None = None
    ) -> None:
        self.ids = ids
        self._store = store
        self._writer = writer
        self._port = port
        self._beside = beside or store.beside
        self._request = next(store.requests)
        self._aimed_at = store.holds.aimed_at()
        self._note(ev.Attempted(id, self._request) for id in ids)

    @classmethod
    def unseen(cls, store: Store, ids: Sequence[str]) -> "Write":
        """One that only a reading of the store has shown. Its writer is unknown, and taken for instance 0."""
        return cls(store, Writer(0), ids, 0)

    def part(self, ids: Sequence[str]) -> "Write":
        """For a store that can commit some of a request's messages and not the others."""
        part = copy(self)
        part.ids = ids
        return part

    async def admitted(self) -> Decision:
        """May it commit? If not, that is recorded; else call `record` once the outcome is known."""
        decision = await self.through(Point.EFFECT)
        if decision is Decision.PASS:
            decision = await self.through(Point.EXPOSED)
        if decision is not Decision.PASS:
            self.stopped(decision)
        return decision

    def stopped(self, decision: Decision) -> None:
        """Records that it was not let through."""
        if self._store.only_resets and decision is not Decision.DROP:
            self.record("failed", failure="reset")
        elif decision in _USUAL:
            self.record(_USUAL[decision], provoked=True)
        elif decision in FAILURES:
            self.record("failed", failure=FAILURES[decision])
        else:
            self.record("discarded")

    def record(
        self, outcome: ev.Outcome, *, provoked: bool = False, failure: ev.Failure | None = None
    ) -> None:
        abandoned = outcome == "discarded" and not self._writer.dead
        if outcome == "committed":
            self._store.applied.update(self.ids)
            if self._beside:
                others = (ev.OtherEffect(id, self._beside) for id in self.ids)
                self._store.recorder.record_all(others, self._writer.instance)
        self._note(
            ev.Effect(id, self._request, outcome, provoked and id not in self._aimed_at, failure, abandoned)
            for id in self.ids
        )

    async def answerable(self) -> bool:
        """After the commit: may the consumer hear of it?"""
        if not (passed := await self.through(Point.ANSWER) is Decision.PASS):
            self.unanswered()
        return passed

    def unanswered(self) -> None:
        self._note(ev.Unanswered(id, self._request) for id in self.ids)

    async def through(self, point: Point) -> Decision:
        if self._beside:
            return Decision.DROP if self._writer.dead else Decision.PASS
        return await self._store.through(point, self.ids, self._writer, self._port)

    def _note(self, events: Iterable[ev.Event]) -> None:
        if not self._beside:
            self._store.recorder.record_all(events, self._writer.instance)
