"""Subjects and their wildcards."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any


# Each pull asks again about the same few subjects.
@lru_cache(maxsize=256)
def matches(pattern: str, subject: str) -> bool:
    wanted, tokens = pattern.split("."), subject.split(".")
    if wanted[-1] == ">" and len(tokens) >= len(wanted):
        wanted, tokens = wanted[:-1], tokens[: len(wanted) - 1]
    return len(wanted) == len(tokens) and all(w in ("*", t) for w, t in zip(wanted, tokens, strict=True))


def is_literal(subject: str) -> bool:
    """It has no wildcard and no empty token, so it can be published to."""
    return not {"", "*", ">"} & set(subject.split("."))


def is_protocol(subject: str) -> bool:
    """Of the server's own interfaces and of replies, and so of no message of the application."""
    return subject.startswith(("$JS.", "$SYS.", "$SRV.", "_INBOX"))


def filters(config: Mapping[str, Any]) -> list[str]:
    """Those of a JetStream consumer; with none, it is given its whole stream."""
    return list(filter(None, config.get("filter_subjects") or [config.get("filter_subject")]))


def selects(config: Mapping[str, Any], subject: str) -> bool:
    return any(matches(pattern, subject) for pattern in filters(config) or [">"])
