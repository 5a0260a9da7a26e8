"""Just enough SQL to tell where a transaction begins and ends."""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

# `end` rolls back; `resume` rolls back to a savepoint, or into a new transaction.
Kind = Literal[
    "begin",
    "commit",
    "commit and chain",
    "prepare",
    "commit prepared",
    "end",
    "resume",
    "write",
    "read",
    "other",
]
COMMITS = ("commit", "commit and chain", "prepare", "commit prepared")

_TOKEN = re.compile(
    rb"""(?P<comment>--[^\n]*|/\*)
      | [eE]'(?:[^'\\]|\\.|'')*+' | '[^']*+' | "[^"]*+"
      | (?P<tag>\$(?:[A-Za-z_]\w*)?\$).*?(?P=tag)
      | (?P<word>[A-Za-z_][\w$]*) | ;""",
    re.VERBOSE | re.DOTALL,
)
_COMMENT_EDGE = re.compile(rb"/\*|\*/")
_LEADING_WORDS = 5


class Statement(NamedTuple):
    kind: Kind
    text: bytes

    @property
    def prepared_as(self) -> bytes:
        """The name that `prepare` gives its transaction, and by which `commit prepared` finds it."""
        quoted = (token[0] for token in _TOKEN.finditer(self.text) if token[0].endswith(b"'"))
        return next(quoted, b"").lstrip(b"eE")


def statements(text: bytes) -> Iterator[Statement]:
    start = position = 0
    words: list[bytes] = []
    previous = b""
    while token := _TOKEN.search(text, position):
        position = _comment_end(text, token.start()) if token[0] == b"/*" else token.end()
        if token["word"]:
            word = token["word"].lower()
            if (previous, word) == (b"begin", b"atomic"):
                # The semicolons and the END of a function's body are not the session's.
                yield Statement("other", text[start:])
                return
            previous = word
            if len(words) < _LEADING_WORDS:
                words.append(word)
        elif token[0] == b";" and words:
            yield Statement(_kind(words), text[start:position])
            start, words = position, []
    if words:
        yield Statement(_kind(words), text[start:])


def _comment_end(text: bytes, start: int) -> int:
    depth = 0
    for edge in _COMMENT_EDGE.finditer(text, start):
        depth += 1 if edge[0] == b"/*" else -1
        if not depth:
            return edge.end()
    return len(text)


def _kind(words: list[bytes]) -> Kind:
    chain = b"chain" in words and b"no" not in words
    match words:
        case [b"commit", b"prepared", *_]:
            return "commit prepared"
        case [b"rollback", b"prepared", *_]:
            return "other"
        case [b"begin" | b"start", *_]:
            return "begin"
        case [b"commit" | b"end", *_]:
            return "commit and chain" if chain else "commit"
        case [b"rollback" | b"abort", *_]:
            return "resume" if chain or b"to" in words else "end"
        case [b"prepare", b"transaction", *_]:
            return "prepare"
        case [b"insert" | b"update" | b"delete" | b"merge" | b"with" | b"copy", *_]:
            return "write"
        case [b"select" | b"execute" | b"call" | b"do", *_]:
            return "read"
    return "other"
