"""Finds what lies inside a period of a history, without looking at all of it. Moments are event numbers."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence


def between(moments: Sequence[int], after: float, before: float) -> Sequence[int]:
    """`moments` are in order."""
    return moments[bisect_right(moments, after) : bisect_left(moments, before)]


def next_after(moments: Sequence[int], moment: float) -> int | None:
    """`moments` are in order."""
    place = bisect_right(moments, moment)
    return moments[place] if place < len(moments) else None


def last_before(moments: Sequence[int], moment: float) -> int | None:
    """`moments` are in order."""
    place = bisect_left(moments, moment)
    return moments[place - 1] if place else None
