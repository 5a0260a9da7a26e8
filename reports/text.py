"""Makes text safe to show, and short enough."""

import re

_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
_RUNNER_COMMAND = re.compile(r"^[^\S\n]*:(?=:)|#(?=#(?:vso|teamcity)?\[)", re.MULTILINE)


def printable(text: str) -> str:
    """Control characters become escapes that can be seen; newlines and tabs stay. No line commands a CI runner."""
    text = _UNPRINTABLE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)
    return _RUNNER_COMMAND.sub(r"\g<0>\\", text)


def shortened(text: str, most: int, around: int = 0) -> str:
    """With the character at `around`."""
    if len(text) <= most:
        return text
    start = max(0, min(around - most // 2, len(text) - most))
    before, after = "…" * bool(start), "…" * (start + most < len(text))
    return f"{before}{text[start : start + most]}{after} ({len(text) - most:,} more characters)"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def some(names: list[str], most: int = 8) -> list[str]:
    return [*names[:most], f"and {len(names) - most} more"] if len(names) > most else names
