"""Finds the config, lays the command line over it, and words what is wrong with it."""

import re
import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError

from conformance.config import words
from conformance.config.redaction import redact
from conformance.config.schema import FORMS, Config, KnownFailure, Project, Written
from conformance.errors import InputError, suggest

MAX_CONFIG_BYTES = 1024 * 1024

Model = TypeVar("Model", bound=BaseModel)
Table = dict[str, Any]


def load(
    folders: Sequence[Path], file: Path | None, overrides: Sequence[str], command: str | None
) -> Project:
    """Reads `file`, else the first config in `folders`, whose first entry is the current folder."""
    file, table = (file, _read(file)) if file else _find(folders)
    for override in overrides:
        key, equals, value = override.partition("=")
        if not equals or not key.strip():
            raise InputError(
                f"--conformance-set {override!r} should be KEY=VALUE, as in claims.ordering=none"
            )
        _set(table, key.strip(), _value(value))
    if command is not None:
        _set(table, "consumer.command", command)
    config = validate(Config, table, origin=f"{file}" if file else "--conformance-set")
    if not (config.consumer.command or config.consumer.image or "").strip():
        raise InputError(
            'no consumer to test: pass --consumer "python worker.py", or set command under [consumer] '
            "in conformance.toml. --consumer reference tries a bundled one."
        )
    words.split(config.consumer.command or "", "the consumer's command")
    return Project(config=config, folder=file.absolute().parent if file else folders[0])


def without_image(project: Project) -> Project:
    """`--consumer` stands in for the config's image too."""
    if not (project.config.consumer.command or "").strip():
        raise InputError('--consumer needs a command, as in --consumer "python worker.py"')
    consumer = project.config.consumer.model_copy(update={"image": None})
    return project.model_copy(update={"config": project.config.model_copy(update={"consumer": consumer})})


def validate(model: type[Model], table: Table, origin: str) -> Model:
    try:
        return model.model_validate(table)
    except ValidationError as error:
        problems = "\n  ".join(_worded(model, problem) for problem in error.errors())
        raise InputError(redact(f"bad config ({origin}): {problems}")) from None


def _worded(model: type[BaseModel], problem: Mapping[str, Any]) -> str:
    path = [str(part) for part in problem["loc"] if part not in (*FORMS, "[key]")]
    key = ".".join(path) or "the config"
    if problem["type"] == "extra_forbidden":
        return f"unknown key {key}; {_nearest(model, path)}"
    complaint = problem["msg"].removeprefix("Value error, ").removeprefix("Input ")
    if problem["type"] == "model_type":
        complaint = "should be a table"
    # The value may be a secret.
    if isinstance(problem["input"], dict) or not {"env", "headers", "command"}.isdisjoint(path):
        return f"{key}: {complaint}"
    return f"{key} = {problem['input']!r:.80}: {complaint}"


def _nearest(model: type[BaseModel], path: list[str]) -> str:
    if path[0] == "known_failures":
        return suggest(path[-1], KnownFailure.model_fields)
    sections = {name: _keys(field.annotation) for name, field in model.model_fields.items()}
    if path[0] == "source" and "message" in path[:-1]:
        return suggest(path[-1], sections["message"])
    for section, keys in sections.items():
        if path[-1] in keys:
            return f"it belongs under [{section}]"
    return suggest(path[-1], sections[path[0]] if len(path) > 1 else sections)


def _keys(annotation: object) -> list[str]:
    """Of its table, also where that stands in an array, or under a name."""
    inner = (key for argument in get_args(annotation) for key in _keys(argument))
    return list(getattr(annotation, "model_fields", inner))


def _find(folders: Sequence[Path]) -> tuple[Path | None, Table]:
    for folder in folders:
        for file in (folder / "conformance.toml", folder / "pyproject.toml"):
            if file.is_file() and ((table := _read(file)) or file.name == "conformance.toml"):
                return file, table
    return None, {}


def _read(file: Path) -> Table:
    try:
        with file.open("rb") as stream:
            content = stream.read(MAX_CONFIG_BYTES + 1)
        if len(content) > MAX_CONFIG_BYTES:
            raise InputError(f"{file} is over the limit of 1 MiB for a config")
        table = tomllib.loads(content.decode("utf-8-sig"), parse_float=Written)
    except OSError as error:
        raise InputError(f"cannot read the config {file}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{file} is not UTF-8, as TOML must be: save it again as UTF-8") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        bare = re.search(rb"(?m)= *(\d+(?:\.\d+){2,})\s*$", content)
        hint = f"; write {bare[1].decode()} in quotes" if bare else ""
        raise InputError(f"{file} is not valid TOML: {error}{hint}") from None
    if file.name == "pyproject.toml" or "tool" in table:
        for key in ("tool", "conformance"):
            table = table.get(_spelling(table, key), {})
            if not isinstance(table, dict):
                raise InputError(f"{file}: [tool.conformance] should be a table")
    return table


def _spelling(table: Table, key: str) -> str:
    return key if key in table else next((known for known in table if known.lower() == key.lower()), key)


def _value(text: str) -> object:
    """Lists, tables and quoted text are TOML. The rest stays as typed, for its key's type to read."""
    try:
        value = tomllib.loads(f"value = {text}", parse_float=Written)["value"]
    except tomllib.TOMLDecodeError:
        return text
    return value if isinstance(value, list | dict | str) else text


def _set(table: Table, key: str, value: object) -> None:
    """The tables of an array are counted from 0, as in `source.1.name`."""
    *parents, last = key.split(".")
    inner: Any = table
    for parent in parents:
        if isinstance(inner, dict):
            inner = inner.setdefault(_spelling(inner, parent), {})
        elif parent.isdecimal() and int(parent) < len(inner):
            inner = inner[int(parent)]
        else:
            break
        if not isinstance(inner, dict | list):
            raise InputError(f"cannot set {key}: {parent} is not a table")
    if isinstance(inner, list):
        raise InputError(f"cannot set {key}: in an array, number the table from 0, as in source.0.name")
    inner[_spelling(inner, last)] = value
