"""Fits a script for psql to a database with another name, on a shared server. Lines keep their numbers."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from conformance.interfaces.services import Setup
from conformance.services.setup_files import blanked

_COMMENT = r"--[^\n]*|/\*(?:/\*.*?\*/|.)*?\*/"
_BLANK = re.compile(rf"(?:\s+|{_COMMENT})*+", re.DOTALL)
_TOKEN = re.compile(
    rf"""{_COMMENT} | [eE]'(?:[^'\\]++|\\.|'')*+' | '[^']*+' | "[^"]*+" | (\$(?:[^\W\d]\w*)?\$).*?\1 | \w[\w$]*+
      | (?P<end>;|\\[^\n]*|\Z)""",
    re.VERBOSE | re.DOTALL,
)
_FLAGS = re.IGNORECASE | re.DOTALL
_NAME = r'(?:"(?:[^"]|"")+"|[\w$]+)'
_ROWS_FOLLOW = re.compile(r"\\?copy\b.*\bfrom\s+stdin\b", _FLAGS)
_END_OF_ROWS = re.compile(r"^\\\.\r?$|\Z", re.MULTILINE)
_CONNECT = re.compile(r"""\\c(?:onnect)?(?:\s+-reuse\S+)?(?:\s+"?(?:dbname=)?'?([^\s"';]+).*|\s*)""", _FLAGS)
_OTHER_FILES = re.compile(r"\\(?:ir?\s|include|!|copy\b(?!.*\bfrom\s+stdin\b))", _FLAGS)
_LIFE_OF_DATABASE = re.compile(r"(?:create|drop)\s+database\b", _FLAGS)
_ABOUT_DATABASE = re.compile(
    rf"^(alter\s+|alter\s+(?:role|user)\s+{_NAME}\s+in\s+|(?:comment|grant|revoke)\b[\w\s,]*?\bon\s+)database\s+{_NAME}",
    _FLAGS,
)
_MAY_EXIST = re.compile(r"create\s+(?:role|user|group)\b|create\s+schema\s+\"?public\"?\s*;", _FLAGS)
_CLEANING = re.compile(r"drop\b|alter\s+(?:foreign\s+)?table\b[^;']*\bdrop\b", _FLAGS)
_OWN_TRANSACTIONS = re.compile(r"(?:begin|start|commit|end|rollback|abort)\b", _FLAGS)
_DUMP = re.compile(r"^-- PostgreSQL database (?:cluster )?dump", re.MULTILINE)
_ALWAYS_THERE = {"postgres", "template1", "-", None}


class _Statement(NamedTuple):
    """The rows of a COPY lie between `end` and `rows_end`."""

    start: int
    end: int
    rows_end: int


class Script:
    """`databases` are those that it connects to. One that is `divided` cannot run as one transaction."""

    def __init__(self, setup: Setup) -> None:
        setup.require_text()
        self.setup = setup
        self.databases: set[str] = set()
        self._statements = list(_statements(setup.text))
        self._is_dump = bool(_DUMP.search(setup.text, 0, 1000))
        self.divided = self._is_dump
        for start, end, _ in self._statements:
            statement = setup.text[start:end]
            if _OTHER_FILES.match(statement):
                raise setup.failure(
                    f"{statement.split()[0]} reaches outside this file, which a setup cannot. "
                    "To run several files, name their folder",
                    setup.line_at(start),
                )
            connect = _CONNECT.fullmatch(statement)
            if connect and connect[1] not in _ALWAYS_THERE:
                self.databases.add(connect[1])
            self.divided |= bool(connect or _OWN_TRANSACTIONS.match(statement))

    def aimed_at(self, database: str) -> bytes:
        text, position, parts = self.setup.text, 0, []
        for start, end, _ in self._statements:
            parts += [text[position:start], self._fitted(text[start:end], database)]
            position = end
        return "".join([*parts, text[position:]]).encode(errors="surrogateescape")

    def first_line(self, last: int) -> int:
        """psql names the line in which a statement ends."""
        line, position = 1, 0
        for start, _, rows_end in self._statements:
            line += self.setup.text.count("\n", position, start)
            position = start
            if line + self.setup.text.count("\n", start, rows_end) >= last:
                break
        return min(line, last)

    def _fitted(self, statement: str, database: str) -> str:
        if _CONNECT.fullmatch(statement):
            return r"\connect"
        if _LIFE_OF_DATABASE.match(statement):
            return blanked(statement)
        if _MAY_EXIST.match(statement):
            return _tolerating("duplicate_object or duplicate_schema", statement)
        # `pg_dump --clean` drops what a new database does not have.
        if self._is_dump and _CLEANING.match(statement):
            return _tolerating("others", statement)
        return _ABOUT_DATABASE.sub(lambda about: f"{about[1]}database {database}", statement)


def _tolerating(errors: str, statement: str) -> str:
    return f"do $setup$ begin {statement.removesuffix(';')}; exception when {errors} then null; end $setup$;"


def _statements(text: str) -> Iterator[_Statement]:
    position = 0
    while (blank := _BLANK.match(text, position)) and (start := blank.end()) < len(text):
        end = position = next(each for each in _TOKEN.finditer(text, start) if each["end"] is not None).end()
        if _ROWS_FOLLOW.match(text, start, end):
            position = next(_END_OF_ROWS.finditer(text, end)).end()
        yield _Statement(start, end, position)
