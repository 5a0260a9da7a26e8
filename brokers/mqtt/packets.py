"""The packet format of MQTT 3.1.1 and 5: framing, and the fields that packets are made of."""

from collections.abc import Iterator
from enum import IntEnum
from functools import cache
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from msgspec import Struct

from conformance.sdk import MAX_FRAME_BYTES, ProtocolError

V5 = 5
# Reason codes from here up are refusals.
REFUSED = 0x80
NEVER_EXPIRES = 0xFFFFFFFF
NO_PROPERTIES = b"\0"


class Kind(IntEnum):
    CONNECT = 1
    CONNACK = 2
    PUBLISH = 3
    PUBACK = 4
    PUBREC = 5
    PUBREL = 6
    PUBCOMP = 7
    SUBSCRIBE = 8
    SUBACK = 9
    UNSUBSCRIBE = 10
    UNSUBACK = 11
    PINGREQ = 12
    PINGRESP = 13
    DISCONNECT = 14
    AUTH = 15


class Property(IntEnum):
    CONTENT_TYPE = 0x03
    RESPONSE_TOPIC = 0x08
    CORRELATION_DATA = 0x09
    SESSION_EXPIRY = 0x11
    ASSIGNED_CLIENT_ID = 0x12
    SERVER_KEEP_ALIVE = 0x13
    RECEIVE_MAXIMUM = 0x21
    TOPIC_ALIAS = 0x23
    USER = 0x26


_FIXED_FLAGS = {Kind.PUBREL: 2, Kind.SUBSCRIBE: 2, Kind.UNSUBSCRIBE: 2}
_NUMBER_WIDTHS = {
    **dict.fromkeys((0x01, 0x17, 0x19, 0x24, 0x25, 0x28, 0x29, 0x2A), 1),
    **dict.fromkeys((0x13, 0x21, 0x22, 0x23), 2),
    **dict.fromkeys((0x02, 0x11, 0x18, 0x27), 4),
}
_PREFIXED = frozenset((0x03, 0x08, 0x09, 0x12, 0x15, 0x16, 0x1A, 0x1C, 0x1F))
_SUBSCRIPTION_ID = 0x0B


class Properties(NamedTuple):
    """Of a property that is repeated, only the last is kept."""

    numbers: dict[int, int]
    strings: dict[int, bytes]


class Fields:
    """Reads a packet from left to right."""

    def __init__(self, data: bytes, at: int = 0) -> None:
        self.data = data
        self.at = at

    @property
    def more(self) -> bool:
        return self.at < len(self.data)

    def take(self, size: int) -> bytes:
        start, end = self.at, self.at + size
        if end > len(self.data):
            raise ProtocolError("an MQTT packet ends in the middle of a field")
        self.at = end
        return self.data[start:end]

    def rest(self) -> bytes:
        return self.take(len(self.data) - self.at)

    def number(self, width: int) -> int:
        return int.from_bytes(self.take(width))

    def varint(self) -> int:
        value = 0
        for shift in (0, 7, 14, 21):
            [byte] = self.take(1)
            value |= (byte & 0x7F) << shift
            if byte < 0x80:
                return value
        raise ProtocolError("an MQTT length has more than four bytes")

    def prefixed(self) -> bytes:
        return self.take(self.number(2))

    def text(self) -> str:
        try:
            return self.prefixed().decode()
        except UnicodeDecodeError:
            raise ProtocolError("an MQTT string is not UTF-8") from None

    def reason(self) -> int:
        """A reason code, which is left out when it means success."""
        return self.number(1) if self.more else 0

    def properties(self, version: int) -> Properties:
        found = Properties({}, {})
        block = Fields(self.take(self.varint()) if version == V5 and self.more else b"")
        while block.more:
            name = block.varint()
            if name in _NUMBER_WIDTHS:
                found.numbers[name] = block.number(_NUMBER_WIDTHS[name])
            elif name in _PREFIXED:
                found.strings[name] = block.prefixed()
            elif name == Property.USER:
                found.strings[name] = block.prefixed() + b"=" + block.prefixed()
            elif name == _SUBSCRIPTION_ID:
                found.numbers[name] = block.varint()
            else:
                raise ProtocolError(f"{name:#04x} is no MQTT property")
        return found


class Packet(Struct, frozen=True):
    kind: Kind
    data: bytes
    body_at: int

    def fields(self) -> Fields:
        return Fields(self.data, self.body_at)


class Publish(Struct, frozen=True):
    """`number` is the packet identifier, and 0 at QoS 0."""

    topic: str
    qos: int
    dup: bool
    number: int
    properties: Properties
    body: bytes

    @classmethod
    def read(cls, packet: Packet, version: int) -> "Publish":
        flags, fields = packet.data[0], packet.fields()
        qos = flags >> 1 & 3
        topic = fields.text()
        number = fields.number(2) if qos else 0
        return cls(topic, qos, bool(flags & 8), number, fields.properties(version), fields.rest())


class Splitter:
    """Cuts one direction of a connection into packets."""

    def __init__(self) -> None:
        self._buffer = bytearray()

    def feed(self, data: bytes) -> Iterator[Packet]:
        buffer = self._buffer
        buffer += data
        while buffer:
            kind = _kind(buffer[0])
            if len(buffer) > 1 and buffer[1] < 0x80:
                size, body_at = buffer[1] + 2, 2
            elif len(buffer) < 5 and all(byte & 0x80 for byte in buffer[1:]):
                return
            else:
                header = Fields(bytes(buffer[:5]), 1)
                size, body_at = header.varint() + header.at, header.at
            if size > MAX_FRAME_BYTES:
                raise ProtocolError(f"an MQTT packet of {size} bytes is over the limit of {MAX_FRAME_BYTES}")
            if len(buffer) < size:
                return
            packet = Packet(kind, bytes(buffer[:size]), body_at)
            del buffer[:size]
            yield packet


@cache
def _kind(first: int) -> Kind:
    if first >> 4:
        kind, flags = Kind(first >> 4), first & 15
        # MQTT 3.1 sets DUP on whatever it sends again.
        if kind is not Kind.PUBLISH and flags & 7 == _FIXED_FLAGS.get(kind, 0):
            return kind
        if kind is Kind.PUBLISH and flags >> 1 & 3 != 3:  # There is no QoS 3.
            return kind
    raise ProtocolError(f"no MQTT packet begins with {first:#04x}; TLS and WebSockets are not supported")


def varint(value: int) -> bytes:
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + varint(value >> 7)


def prefixed(value: str | bytes) -> bytes:
    data = value.encode() if isinstance(value, str) else value
    return len(data).to_bytes(2) + data


def sized(data: bytes) -> bytes:
    return varint(len(data)) + data


def encode(kind: Kind, body: bytes = b"", flags: int = 0) -> bytes:
    return bytes([kind << 4 | _FIXED_FLAGS.get(kind, flags)]) + sized(body)


def connect_packet(url: str, client_id: str, clean: bool, keep_alive: int, properties: bytes) -> bytes:
    """For MQTT 5, with the URL's credentials."""
    parts = urlsplit(url)
    flags, payload = 2 * clean, prefixed(client_id)
    for flag, value in ((0x80, parts.username), (0x40, parts.password)):
        if value:
            flags, payload = flags | flag, payload + prefixed(unquote(value))
    head = prefixed("MQTT") + bytes([V5, flags]) + keep_alive.to_bytes(2)
    return encode(Kind.CONNECT, head + sized(properties) + payload)
