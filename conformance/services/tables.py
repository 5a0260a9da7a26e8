"""Reads all the tables of a SQL database, but each only when it has changed."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from conformance.interfaces.services import Part


class Table(NamedTuple):
    """`as_json` is the expression for a row of `source`, and `checksum` a cheap one for all of them."""

    source: str
    as_json: str
    checksum: str
    key: tuple[str, ...]


class Tables:
    def __init__(self, ask: Callable[[str], Sequence[Sequence[object]]]) -> None:
        self._ask = ask
        self._read: dict[str, tuple[object, Part]] = {}

    def parts(self, tables: Mapping[str, Table]) -> dict[str, Part]:
        if not tables:
            return {}
        sums = (
            f"select {n}, count(*), {each.checksum} from {each.source} t"
            for n, each in enumerate(tables.values())
        )
        marks = sorted(self._ask(" union all ".join(sums)), key=lambda row: int(str(row[0])))
        for (name, table), (_, *mark) in zip(tables.items(), marks, strict=True):
            if name not in self._read or self._read[name][0] != (table, mark):
                rows = self._ask(f"select {table.as_json} from {table.source} t") if mark[0] else []
                self._read[name] = (table, mark), Part([row[0] for row in rows], table.key)
        return {name: self._read[name][1] for name in tables}
