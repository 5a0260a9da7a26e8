"""A database at which the scenario does not aim. The consumer reaches it directly, and the harness only reads it."""

import asyncio
from contextlib import AbstractContextManager

from conformance.effects.listing import Listing
from conformance.effects.query import Query
from conformance.errors import ConformanceError
from conformance.interfaces.services import QueryError
from conformance.interfaces.store import Store, StorePlan, Write

BUSY_POLL, IDLE_POLL = 0.02, 0.5
# How much longer than a reading takes it rests after one.
REST = 3


class Watched(Store):
    expectation = "write what effect.query lists"

    def __init__(self, plan: StorePlan, query: Query) -> None:
        super().__init__(plan.recorder, plan.holds, plan.beside)
        self._query = query
        self._listing = Listing(plan.recorder)
        self._read_at = self._took = 0.0

    async def open(self) -> None:
        await asyncio.to_thread(self._read)
        self._listing.require_sound()

    def tend(self, *, final: bool = False) -> None:
        pause = BUSY_POLL if self.recorder.index.incomplete else IDLE_POLL
        if final or self.recorder.now() - self._read_at > max(pause, REST * self._took):
            self._read(final=final)

    def take_stock(self) -> None:
        self._read()

    def ageing(self) -> AbstractContextManager[None]:
        return self._listing.ageing(self)

    def written(self) -> list[object]:
        return self._query.rows()

    def objection(self) -> ConformanceError | None:
        return self._listing.objection()

    def _read(self, *, final: bool = False) -> None:
        began = self.recorder.now()
        try:
            if ids := self._listing.news(self._query.count()):
                Write.unseen(self, ids).record("committed")
        except QueryError as error:
            self._listing.failed(error, final=final)
        self._read_at = self.recorder.now()
        self._took = self._read_at - began
