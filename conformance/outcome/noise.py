"""Learns from two clean plays what differs by itself, and what is left to compare."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from conformance.outcome.changes import Change, Outcome
from conformance.outcome.comparison import Comparison, Noise, Surplus, field_name
from conformance.outcome.fields import Fields, fields_of
from conformance.outcome.masks import MASKS, Masks, constants_in


def learn(told: str, first: Sequence[Outcome], second: Sequence[Outcome], ignore: Sequence[str]) -> Noise:
    """`told` is the story's text. Each play has an outcome for each line."""
    noise = Noise(constants_in(told), _constants(first) & _constants(second))
    pairs = list(zip(first, second, strict=True))
    for names_of in (_differing_fields, _whole_part):
        comparison = Comparison(noise, ignore)
        surpluses = [each for pair in pairs for each in comparison.surpluses(*pair).items()]
        noise.names |= {name for part, surplus in surpluses for name in names_of(part, surplus)}
    comparison = Comparison(noise, ignore)
    noise.references = not any(comparison.of(*pair).differences for pair in pairs)
    return noise


def _constants(play: Iterable[Outcome]) -> set[str]:
    rows = {
        row for each in play for change in each.parts.values() for row in (*change.added, *change.removed)
    }
    return constants_in(" ".join(text for row in rows for field in fields_of(row) for text in field))


def _differing_fields(part: str, surplus: Surplus) -> Iterator[str]:
    """Only as many rows on each side tell which field it is."""
    more = surplus.extra + surplus.repeated
    if surplus.missing.total() == more.total() or (surplus.change.output and surplus.missing and more):
        one, other = (
            Counter(each for row in rows.elements() for each in row) for rows in (surplus.missing, more)
        )
        differing = {*one} ^ {*other} if surplus.change.output else (one - other) + (other - one)
        yield from (field_name(part, path) for path, _ in differing)


def _whole_part(part: str, surplus: Surplus) -> Iterator[str]:
    if surplus.missing or surplus.extra or (surplus.repeated and not surplus.change.output):
        yield part


def left_out(comparison: Comparison, play: Sequence[Outcome]) -> list[str]:
    """The names of all that is noise in this play."""
    names = set(comparison.noise.names)
    for outcome in play:
        masks = Masks(comparison.noise.told, comparison.noise.stable, outcome.numbers)
        for part, change in outcome.parts.items():
            fields = (each for row in change.added[:1000] for each in fields_of(row))
            names |= {
                field_name(part, masks.masked(path)) for path, value in fields if masks.masked(value) != value
            }
    return sorted(names)


def compared(comparison: Comparison, play: Sequence[Outcome]) -> list[str]:
    """The parts in which this play has changed something that is no noise."""
    surpluses = (each for outcome in play for each in comparison.surpluses(Outcome(), outcome).items())
    return sorted({part for part, each in surpluses if any(map(_tells, (*each.missing, *each.extra)))})


def _tells(row: Fields) -> bool:
    return any(path != "index" and value not in MASKS for path, value in row)


def only_times(change: Change) -> bool:
    """Has nothing changed but times, as with a heartbeat?"""
    if len(change.added) != len(change.removed):
        return False
    masks = Masks(stable=_Anything())
    return Counter(map(masks.masked, change.added)) == Counter(map(masks.masked, change.removed))


class _Anything(frozenset[str]):
    def __contains__(self, _: object) -> bool:
        return True
