"""Recognises the values that differ from one play to the next by their nature: times, and generated ids."""

import re
import time
from collections.abc import Callable, Collection, Sequence
from datetime import date, timedelta

TIME, GENERATED, OWN_NAME = "<time>", "<generated>", "<name>"
MASKS = (TIME, GENERATED, OWN_NAME)
DAY = 86400

_VALUE = re.compile(
    r"(?P<name>conformance[-_]?[0-9a-f]{12})"
    r"|(?<![0-9A-Za-z])(?P<id>(?i:[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{32}|[0-9a-f]{24})"
    r"|0[0-9A-HJKMNP-TV-Z]{25})(?![0-9A-Za-z])"
    r"|(?P<day>\d{4}-\d\d-\d\d)(?:[T ](?P<clock>\d\d:\d\d(?::\d\d)?)(?:[.,]\d+)?(?: ?(?:Z|[+-]\d\d(?::?\d\d)?))?)?"
    r"|(?<![\d.])(?P<number>\d{6,})(?:\.\d+)?"
)


def constants_in(text: str) -> set[str]:
    """All in it that could be taken for a time or a generated id."""
    found = (each.group("id", "day", "clock", "number") for each in _VALUE.finditer(text))
    return {_plain(value) for values in found for value in values if value}


def _plain(value: str) -> str:
    return value.lower().replace("-", "")


class Masks:
    """`told` are the constants of the story's own text, and `stable` those that two clean plays have in common."""

    def __init__(
        self,
        told: Collection[str] = (),
        stable: Collection[str] = (),
        numbers: Sequence[tuple[int, int]] = (),
    ) -> None:
        self._told, self._stable, self._numbers = told, stable, numbers
        self._now = time.time()
        self._earliest, self._tomorrow = (str(date.today() + timedelta(days)) for days in (-2, 1))

    def masked(self, text: str, name_of: Callable[[str], str | None] = lambda _: None) -> str:
        """`name_of` may give something more telling for a generated id."""

        def mask(found: re.Match[str]) -> str:
            if found["name"]:
                return OWN_NAME
            if self._is_time(found):
                return TIME
            if id := self._generated(found):
                return name_of(id) or GENERATED
            return found[0]

        return _VALUE.sub(mask, text)

    def generated(self, text: str) -> str | None:
        """The id, if the whole of the text is a generated one."""
        return self._generated(found) if (found := _VALUE.fullmatch(text)) else None

    def _generated(self, found: re.Match[str]) -> str | None:
        number = found["number"] if found["number"] == found[0] and len(found[0]) < 20 else None
        counted = number and any(low <= int(number) < high for low, high in self._numbers)
        id = _plain(found["id"] or "") or (str(int(number)) if number and counted else None)
        return None if id in self._told or id in self._stable else id

    def _is_time(self, found: re.Match[str]) -> bool:
        """Two plays can fall into one second, or one day, so being the same in both proves nothing."""
        if day := found["day"]:
            about_now = day <= self._tomorrow and found["clock"]
            from_the_story = _plain(day) in self._told and not (
                about_now and found["clock"] not in self._told
            )
            return day >= self._earliest and not from_the_story
        digits = found["number"] or ""
        in_range = len(digits) in (10, 13, 16, 19) and -2 * DAY < int(digits[:10]) - self._now < 400 * DAY
        return in_range and digits not in self._told
