"""An outcome is kept as what has changed since the story began, so that its size does not depend on the seed."""

from collections import Counter
from collections.abc import Mapping

from msgspec import Struct

from conformance.interfaces.services import Part


class Change(Struct):
    """Of one table, topic or the like. Rows are JSON objects, and one that was updated is in both lists."""

    added: list[str] = []
    removed: list[str] = []
    key: tuple[str, ...] = ()
    # Its rows are publishes or requests.
    output: bool = False


class Outcome(Struct):
    """`parked` are the lines that have a dead letter. `numbers` are the ranges from which its sequences count."""

    parts: dict[str, Change] = {}
    parked: set[int] = set()
    numbers: list[tuple[int, int]] = []


def changes(before: Mapping[str, Part], now: Mapping[str, Part]) -> dict[str, Change]:
    found = {}
    for name in sorted({*before, *now}):
        old, new = before.get(name), now.get(name)
        if old is new or not (part := new or old):
            continue
        then, by_now = Counter(old.rows if old else ()), Counter(new.rows if new else ())
        added, removed = ([*map(part.as_json, each.elements())] for each in (by_now - then, then - by_now))
        if added or removed:
            found[name] = Change(added, removed, part.key, part.output)
    return found
