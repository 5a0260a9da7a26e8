"""Turns the rows that only one play has into differences that a reader can take in."""

from collections import Counter
from collections.abc import Iterator
from itertools import islice

from conformance.history.replays import Difference
from conformance.outcome.changes import Change
from conformance.outcome.fields import Fields
from conformance.outcome.masks import MASKS

# Rows can be private, so little is kept of each.
MOST_FIELDS, MOST_CHARACTERS = 4, 80
# Pairing takes the square of this.
MOST_ROWS = 50


def differences_in(
    part: str, missing: Counter[Fields], extra: Counter[Fields], repeated: Counter[Fields], change: Change
) -> Iterator[Difference]:
    """A row that is missing and one that is extra are one that has changed, if they are alike enough."""
    unpaired = dict(islice(extra.items(), MOST_ROWS))
    for clean, times in islice(missing.items(), MOST_ROWS):
        rivals = (each for each in unpaired if _is_same_row(clean, each, change.key))
        if (got := max(rivals, key=lambda each: len({*each} & {*clean}), default=None)) is None:
            yield Difference(part, "missing", _shown(clean, change.key), times=times, output=change.output)
            continue
        del unpaired[got]
        then, now = dict(clean), dict(got)
        names = [name for name in then | now if then.get(name) != now.get(name)][:MOST_FIELDS]
        changes = tuple((_cut(n), _cut(now.get(n, "absent")), _cut(then.get(n, "absent"))) for n in names)
        shared = tuple(each for each in clean if each in got)
        row = _shown(_identity(clean, change.key) or shared, change.key)
        yield Difference(part, "changed", row, changes, output=change.output)
    for row_fields, times in unpaired.items():
        yield Difference(part, "extra", _shown(row_fields, change.key), times=times, output=change.output)
    for row_fields, times in islice(repeated.items(), MOST_ROWS):
        yield Difference(part, "repeated", _shown(row_fields, change.key), times=times, output=change.output)


def _identity(row: Fields, key: tuple[str, ...]) -> Fields:
    """Its key, unless that is generated."""
    return tuple(each for each in row if each[0] in key and not each[1].startswith((*MASKS, "the id of")))


def _is_same_row(one: Fields, other: Fields, key: tuple[str, ...]) -> bool:
    if identity := _identity(one, key):
        return identity == _identity(other, key)
    return len(one) == 1 or 2 * len({*one} & {*other}) >= len(one)


def _shown(row: Fields, key: tuple[str, ...]) -> str:
    telling = sorted((each for each in row if each[1] not in MASKS), key=lambda each: each[0] not in key)
    shown = ", ".join(f"{_cut(path)} {_cut(value)}" for path, value in telling[:MOST_FIELDS])
    return shown + ", ..." * (len(telling) > MOST_FIELDS) or ("a row of noise alone" if row else "")


def _cut(text: str) -> str:
    text = text.replace("\n", "\\n")
    return text if len(text) <= MOST_CHARACTERS else f"{text[:MOST_CHARACTERS]}..."
