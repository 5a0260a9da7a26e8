"""Takes a row apart into named fields, down into the JSON and the Protobuf that its values hold."""

import base64
import re
from collections.abc import Iterator
from contextlib import suppress
from uuid import UUID

import msgspec

Fields = tuple[tuple[str, str], ...]

_JSON = msgspec.json.Decoder(float_hook=str)
_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f]")
# As PostgreSQL and MySQL put bytes into JSON.
_BYTES = re.compile(r"\\x((?:[0-9a-f]{2})*)|base64:type\d+:([\w+/=\n]*)")
_FIXED_SIZES = {1: 8, 5: 4}
MOST_DEPTH = 32


def as_text(data: bytes) -> str:
    """For a row's JSON: the text that they are, or else as PostgreSQL writes bytes."""
    with suppress(UnicodeDecodeError):
        if not _CONTROL.search(text := data.decode()):
            return text
    return f"\\x{data.hex()}"


def generalised(name: str) -> str:
    """A key, a topic or a path, with a * for each segment that tells one of its kind from another."""
    return re.sub(r"[^:/.|]+", lambda segment: "*" if _varies(segment[0]) else segment[0], name)


def _varies(segment: str) -> bool:
    return bool(re.search(r"\d|^(?=.*[a-z][A-Z].*[A-Z]{2}).{16}", segment)) and not re.fullmatch(
        r"v\d", segment
    )


def fields_of(row: str) -> Fields:
    """Of a JSON object. A field's name is its path, as in `payload.items.0.sku`."""
    return tuple((path[1:], text) for path, text in _flat(row, "", 0))


def _flat(value: object, path: str, depth: int) -> Iterator[tuple[str, str]]:
    if isinstance(value, str) and depth < MOST_DEPTH:
        value = _opened(value)
    if value and isinstance(value, dict | list):
        for name, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _flat(inner, f"{path}.{name}", depth + 1)
    else:
        yield path, value if isinstance(value, str) else msgspec.json.encode(value).decode()


def _opened(text: str) -> object:
    if encoded := _BYTES.fullmatch(text):
        with suppress(ValueError):
            data = bytes.fromhex(encoded[1]) if encoded[2] is None else base64.b64decode(encoded[2])
            text = as_text(data)
            if text.startswith("\\x"):
                return _uuid(data) or _protobuf(data) or text
    if text.lstrip().startswith(("{", "[")):
        with suppress(msgspec.DecodeError, RecursionError):
            return _JSON.decode(text)
    return text


def _uuid(data: bytes) -> str | None:
    """Going by its size, its version and its variant."""
    return str(UUID(bytes=data)) if len(data) == 16 and 0 < data[6] >> 4 <= 8 and data[8] >> 6 == 2 else None


def _protobuf(data: bytes) -> dict[str, object] | None:
    """By field number, with no schema. None if it is no such message."""
    found: dict[int, list[object]] = {}
    at = 0
    try:
        while at < len(data):
            tag, at = _varint(data, at)
            number, kind = divmod(tag, 8)
            if not number or kind not in (0, 2, *_FIXED_SIZES):
                return None
            size, at = (_FIXED_SIZES[kind], at) if kind in _FIXED_SIZES else _varint(data, at)
            content = data[at : at + size] if kind else b""
            value = size if not kind else as_text(content) if kind == 2 else content.hex()
            found.setdefault(number, []).append(value)
            at += size if kind else 0
    except IndexError:
        return None
    return (
        {f"#{n}": each[0] if len(each) == 1 else each for n, each in found.items()}
        if at == len(data)
        else None
    )


def _varint(data: bytes, at: int) -> tuple[int, int]:
    value = 0
    for shift in range(0, 70, 7):
        value |= (data[at] & 0x7F) << shift
        at += 1
        if data[at - 1] < 0x80:
            return value, at
    raise IndexError
