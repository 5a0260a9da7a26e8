"""The effect rows known to be committed, and by which transaction."""

from collections import Counter
from typing import NamedTuple

from conformance.effects.listing import surplus


class Change(NamedTuple):
    gained: Counter[str]
    lost: Counter[str]


class Tally:
    def __init__(self, rows: Counter[str]) -> None:
        self.rows = rows
        self._by_transaction: dict[int, Change] = {}

    def add(self, change: Change, transaction: int) -> None:
        self.rows.update(change.gained)
        if change.lost:
            self.rows -= change.lost
        self._by_transaction[transaction] = change

    def own(self, seen: Counter[str], snapshot: str) -> Change:
        """How the rows that a transaction sees under `snapshot` differ from what the others committed."""
        _, horizon, running = snapshot.split(":")
        first_unseen, unseen = int(horizon), {int(each) for each in running.split(",") if each}
        others = self.rows.copy()
        for transaction, change in self._by_transaction.items():
            if transaction >= first_unseen or transaction in unseen:
                others.subtract(change.gained)
                others.update(change.lost)
        return Change(surplus(seen, others), surplus(others, seen))
