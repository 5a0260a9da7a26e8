"""Splits a command of the config into words, as a shell would."""

import re
import shlex

from conformance.errors import InputError

_QUOTED_OR_ESCAPED = re.compile(r"""'[^']*'|"(?:\\.|[^"\\])*"|\\.""", re.DOTALL)


def split(command: str, key: str) -> list[str]:
    try:
        return shlex.split(_QUOTED_OR_ESCAPED.sub(_continued, command.replace("\\\r\n", "\\\n")))
    except ValueError as error:
        raise InputError(f"cannot split {key}: {error}") from None


def _continued(part: re.Match[str]) -> str:
    """Outside single quotes, a backslash joins two lines."""
    if part[0].startswith("'"):
        return part[0]
    return re.sub(r"(?s)\\.", lambda escape: "" if escape[0] == "\\\n" else escape[0], part[0])
