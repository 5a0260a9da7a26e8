"""Lets a report give the command that repeats a failure, without the values that were typed into it.

Each value stays in a file of the user's own, and the command has a mark such as `***3fa9c2d1` in its place.
"""

import json
import re
import secrets
import shlex
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from filelock import FileLock
from platformdirs import user_state_path

from conformance.config.disclosure import hidden_texts, shown_command
from conformance.config.redaction import MASK
from conformance.config.schema import Project
from conformance.errors import InputError
from conformance.interfaces import registry

MOST_KEPT = 500
_MARK = re.compile(re.escape(MASK) + r"[0-9a-f]{8}\b")


def marked_command(command: str, project: Project) -> str:
    return shown_command(command, project.folder, lambda value, _: _mark(shlex.quote(value)))


def marked_settings(settings: Sequence[str], project: Project) -> list[str]:
    """Of `--conformance-set`. A value is marked if any hidden text is at its key, or below it."""
    options = {
        name: registry.options_of(project, registry.transport(name)) for name in project.config.transport
    }
    config = project.config.model_copy(update={"transport": options})
    hidden = [".".join(key).lower() + "." for _, key in hidden_texts(config, project.folder)]
    marked = []
    for key, _, value in (setting.partition("=") for setting in settings):
        hides = any(each.startswith(key.strip().lower() + ".") for each in hidden)
        marked.append(f"{key}={_mark(value) if hides else value}")
    return marked


def restored(option: str) -> str:
    def value_of(mark: re.Match[str]) -> str:
        if mark[0] not in (kept := _kept()):
            raise InputError(
                f"{mark[0]} stands for a value that was typed on another machine, or by another user. "
                "Reports leave those out, so type it in the place of that mark"
            )
        return kept[mark[0]]

    return _MARK.sub(value_of, option)


def _mark(value: str) -> str:
    new = MASK + secrets.token_hex(4)
    # Without a home to write to, the mark still says that a value has to be typed again.
    with suppress(OSError):
        _file().parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with FileLock(_file().with_suffix(".lock")):
            kept = _kept()
            if mark := next((mark for mark, each in kept.items() if each == value), None):
                return mark
            (draft := _file().with_suffix(".new")).touch(mode=0o600)
            draft.write_text(json.dumps(dict([*kept.items(), (new, value)][-MOST_KEPT:])))
            draft.replace(_file())
    return new


def _kept() -> dict[str, str]:
    try:
        return dict(json.loads(_file().read_bytes()))
    except (OSError, ValueError):
        return {}


def _file() -> Path:
    # Not in the cache, which CI jobs upload.
    return user_state_path("conformance") / "typed-values.json"
