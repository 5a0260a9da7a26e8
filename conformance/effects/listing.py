"""What `effect.query` has listed so far, and what each new reading adds to that."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from conformance.effects.overwrites import Overwrites
from conformance.errors import InputError
from conformance.history import events as ev
from conformance.history.recorder import Recorder
from conformance.interfaces.services import QueryError
from conformance.interfaces.store import Store


class Listing:
    """Rows are counted by the id that they name, else by their text."""

    def __init__(self, recorder: Recorder, *, overwrites: bool) -> None:
        self.rows: Counter[str] = Counter()
        self.overwrites = Overwrites(recorder.index, known=overwrites)
        self._worked = False
        self._failure: QueryError | None = None
        self._recorder = recorder
        self._in_doubt = False
        self._expired: set[str] | None = None

    @property
    def counting(self) -> bool:
        """Until the query has worked and a message is published, migrations may still make and seed its tables."""
        return self._worked and bool(self._recorder.index.entries)

    def failed(self, error: QueryError, *, final: bool = False) -> None:
        migrating = error.early and not self.counting
        if migrating:
            self._worked = False
        if not self._worked:
            self._failure = error
        if final or not migrating:
            self._doubt(f"effect.query failed: {error}")

    def require_sound(self) -> None:
        """After the first reading. Raises `InputError` for a query that no migration could make work."""
        if self._failure and not self._failure.early:
            raise InputError(f"effect.query failed: {self._failure}")

    def objection(self) -> InputError | None:
        if self._worked or not self._failure:
            return None
        return InputError(
            f"effect.query failed, also after the consumer had started: {self._failure}. "
            "The setup or the consumer's own migrations must create what it reads"
        )

    def news(self, rows: Counter[str]) -> list[str]:
        """Takes a reading, and returns the new effects. Rows that appear together are in publish order."""
        entries = self._recorder.index.entries
        if not self.counting:
            # What the setup and the migrations have put there. In place, since a `Tally` shares the rows.
            seeds = Counter({text: count for text, count in rows.items() if text not in entries})
            self.rows.clear()
            self.rows.update(seeds)
        self._worked = True
        vanished, new = surplus(self.rows, rows), surplus(rows, self.rows)
        if replaced := self.overwrites.replaced(vanished, new):
            self.rows -= replaced
            vanished -= replaced
        if self._expired is not None:
            self._expired.update(vanished)
            self.rows -= vanished
        elif vanished:
            self._doubt(f"effect.query no longer lists a committed effect of {min(vanished)[:200]}")
        self.rows.update(new)
        for text in sorted(text for text in new if text not in entries):
            self._recorder.record(ev.Rejected.phantom(text))
            del new[text]
        self.overwrites.listed(new)
        return self.in_order(new)

    @contextmanager
    def ageing(self, store: Store) -> Iterator[None]:
        """What vanishes meanwhile has expired: it is no doubt, and an invariant is not told to look for it."""
        store.take_stock()
        self._expired = expired = set[str]()
        try:
            yield
            store.take_stock()
        finally:
            self._expired = None
        store.applied -= expired - self.rows.keys()

    def in_order(self, rows: Counter[str]) -> list[str]:
        return sorted(rows.elements(), key=lambda id: self._recorder.index.entries[id].first.n)

    def _doubt(self, reason: str) -> None:
        if not self._in_doubt:
            self._in_doubt = True
            self._recorder.record(ev.Doubt(reason))


def surplus(these: Counter[str], those: Counter[str]) -> Counter[str]:
    """`these - those`, without a step of Python for each of the many rows that they share."""
    return +Counter({text: count - those[text] for text, count in these.items() - those.items()})
