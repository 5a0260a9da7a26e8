"""Reads a `setup`: one file as a tool has saved it, or a folder of migrations in the order of their versions."""

import bz2
import codecs
import gzip
import io
import lzma
import re
import zlib
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import zstandard

from conformance.errors import InputError
from conformance.interfaces.services import Setup

MAX_BYTES = 256 * 1024 * 1024
_PACKINGS: dict[bytes, Callable[[io.BytesIO], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
    b"\x28\xb5\x2f\xfd": zstandard.open,
}
_SQL = re.compile(r"\.sql(\.(gz|bz2|xz|zst))?$", re.IGNORECASE)
_CODE = re.compile(r"(?!.*_test\.go)([VR]?\d|R__).*\.(go|java|kt|py|[cm]?js|ts|rb|php|cs|exs)|.*\.sh")
_FLYWAY = re.compile(r"([VUB])\d[\d._]*?(__|\.sql)|(R)__")
_VERSION = re.compile(r"[VvB]?(\d+(?:[._-]\d+)*)")
# As goose, sql-migrate, dbmate and tern mark it. It lasts until the next part that goes up.
_DOWN_SECTION = re.compile(
    r"^--(?: *(?:\+goose +|\+migrate +|migrate:)down\b|-- create above / drop below)"
    r".*?(?=^-- *(?:\+goose +|\+migrate +|migrate:)up\b|\Z)",
    re.IGNORECASE | re.MULTILINE | re.DOTALL,
)


class _Migration(NamedTuple):
    """`flyway` is its prefix there. `version` is that of its name, else of its folder's; `home` is what holds that."""

    path: Path
    flyway: str
    version: tuple[int, ...]
    home: Path


def read_setup(folder: Path, name: str, key: str) -> list[Setup]:
    path = folder / name
    return [Setup(_text(file, key), f"{key} ({name / file.relative_to(path)})") for file in _files(path, key)]


def _files(path: Path, key: str) -> list[Path]:
    if not path.is_dir():
        return [path]
    if (path / "toc.dat").exists():
        raise InputError(
            f"{path} ({key}) is in pg_dump's directory format. Convert it: pg_restore --file schema.sql {path}"
        )
    found = [file.relative_to(path) for file in sorted(path.rglob("*")) if file.is_file()]
    found = [file for file in found if not any(part.startswith(".") for part in file.parts)]
    try:
        return [path / each.path for each in _in_order(found)]
    except ValueError as error:
        raise InputError(f"{path} ({key}) {error}") from None


def _in_order(files: list[Path]) -> list[_Migration]:
    if code := next((file for file in files if _CODE.fullmatch(file.name)), None):
        raise ValueError(f"holds {code}, but only SQL can be run. Use a dump of the database that it makes")
    scripts = [_migration(file) for file in files if _SQL.search(file.name) and not _undoes(file, files)]
    if not scripts:
        raise ValueError("holds no .sql file to run")
    if any(each.flyway for each in scripts):
        if other := next((each for each in scripts if not each.flyway), None):
            raise ValueError(f"holds Flyway's migrations and {other.path}, whose place among them is unclear")
        # A baseline stands for all versions up to its own.
        if baselines := [each for each in scripts if each.flyway == "B"]:
            base = max(baselines, key=lambda each: each.version)
            scripts = [base, *(each for each in scripts if each.flyway == "R" or each.version > base.version)]
    scripts.sort(key=lambda each: (not each.version, each.version, _natural(each)))
    for one, other in pairwise(scripts):
        if one.version and one.version == other.version and (one.flyway or one.home != other.home):
            raise ValueError(
                f"holds {one.path} and {other.path} with the same version, so their order is unclear"
            )
    return scripts


def _undoes(file: Path, files: list[Path]) -> bool:
    # `scale_down.sql` alone is a migration like any other.
    paired = "_down." in file.name and file.with_name(file.name.replace("_down.", "_up.")) in files
    return paired or bool(re.search(r"^U\d[\d._]*?(__|\.sql)|^U__|(^|\.)(down|undo)\.", file.name))


def _migration(file: Path) -> _Migration:
    flyway = (named[1] or named[3]) if (named := _FLYWAY.match(file.name)) else ""
    for part in (file, *file.parents) if flyway != "R" else ():
        if version := _VERSION.match(part.name):
            return _Migration(file, flyway, tuple(map(int, re.findall(r"\d+", version[1]))), part.parent)
    return _Migration(file, flyway, (), file.parent)


def _natural(migration: _Migration) -> str:
    # Flyway goes by the bare description, wherever the file is.
    if migration.flyway:
        return migration.path.stem.replace("_", " ")
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(migration.path))


def _text(file: Path, key: str) -> str:
    try:
        with file.open("rb") as source:
            data = source.read(MAX_BYTES + 1)
        for magic, unpack in _PACKINGS.items():
            if data.startswith(magic) and len(data) <= MAX_BYTES:
                data = unpack(io.BytesIO(data)).read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise InputError(f"{file} ({key}) is over the limit of 256 MiB")
        # Windows PowerShell saves a program's output so.
        if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            data = data.decode("utf-16").encode()
    except (OSError, EOFError, UnicodeError, zlib.error, lzma.LZMAError, zstandard.ZstdError) as error:
        raise InputError(f"cannot read {file} ({key}): {getattr(error, 'strerror', None) or error}") from None
    text = data.removeprefix(codecs.BOM_UTF8).decode(errors="surrogateescape")
    if "\0" in text:
        return text  # An archive, or a file that its database will turn down.
    # In a file whose own lines end in LF, a CRLF is data.
    if text.partition("\n")[0].endswith("\r"):
        text = text.replace("\r\n", "\n")
    return _DOWN_SECTION.sub(lambda section: blanked(section[0]), text)


def blanked(text: str) -> str:
    """Only its line ends, so that what follows keeps its line numbers."""
    return "\n" * text.count("\n")
