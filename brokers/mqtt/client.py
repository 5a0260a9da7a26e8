"""The harness's own MQTT 5 client. Each job gets a new connection, so none can go stale."""

import socket
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from uuid import uuid4

from conformance.brokers.mqtt.packets import (
    NO_PROPERTIES,
    REFUSED,
    V5,
    Fields,
    Kind,
    Packet,
    Property,
    Publish,
    Splitter,
    connect_packet,
    encode,
    prefixed,
    sized,
)
from conformance.sdk import Broker, BrokerError, InputError, Message, ProtocolError

TIMEOUT = 15.0
KEEP_ALIVE = 60
MAX_WINDOW = 100
LONGEST_FIELD = 65_535
PROPERTIES = {"response_topic": Property.RESPONSE_TOPIC, "correlation_data": Property.CORRELATION_DATA}


@contextmanager
def connect(
    broker: Broker, client_id: str = "", *, clean: bool = True, expiry: int = 0, timeout: float = TIMEOUT
) -> Iterator["Client"]:
    try:
        with socket.create_connection(broker.address, timeout) as link:
            link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            yield Client(link, _hello(broker.url, client_id or uuid4().hex[:23], clean, expiry))
            with suppress(OSError):
                link.sendall(encode(Kind.DISCONNECT))
    except (OSError, ProtocolError) as error:
        raise BrokerError(f"could not talk to the MQTT broker at {broker.address}: {error}") from None


def _hello(url: str, client_id: str, clean: bool, expiry: int) -> bytes:
    properties = bytes([Property.SESSION_EXPIRY]) + expiry.to_bytes(4)
    return connect_packet(url, client_id, clean, KEEP_ALIVE, properties)


class Client:
    def __init__(self, link: socket.socket, hello: bytes) -> None:
        self._link = link
        self._splitter = Splitter()
        self._packets: deque[Packet] = deque()
        self._received: list[Publish] = []
        link.sendall(hello)
        answer = self._await(Kind.CONNACK)
        self.session_present = bool(answer.number(1) & 1)
        if reason := answer.number(1):
            raise BrokerError(
                f"the MQTT broker refused the harness with reason {reason:#04x}; "
                "it must speak MQTT 5, and accept the credentials in its URL"
            )
        self._window = min(
            answer.properties(V5).numbers.get(Property.RECEIVE_MAXIMUM, MAX_WINDOW), MAX_WINDOW
        )

    def subscribe(self, topic: str) -> None:
        self._link.sendall(encode(Kind.SUBSCRIBE, b"\0\1" + NO_PROPERTIES + prefixed(topic) + b"\1"))
        if (granted := self._await(Kind.SUBACK).rest()[-1]) != 1:
            raise BrokerError(f"the MQTT broker answered a QoS 1 subscription to {topic} with {granted:#04x}")

    def publish(self, topic: str, messages: Sequence[Message]) -> None:
        """At QoS 2, so that the subscription alone decides the QoS of a delivery."""
        for first in range(0, len(messages), self._window):
            batch = {n.to_bytes(2): m for n, m in enumerate(messages[first : first + self._window], 1)}
            bodies = (prefixed(topic) + number + _properties(m) + m.body for number, m in batch.items())
            self._link.sendall(b"".join(encode(Kind.PUBLISH, body, flags=4) for body in bodies))
            self._accepted(Kind.PUBREC, len(batch))
            self._link.sendall(b"".join(encode(Kind.PUBREL, number) for number in batch))
            self._accepted(Kind.PUBCOMP, len(batch))

    def read_all(self, marker_topic: str) -> list[Publish]:
        """Consumes what the session holds. A marker, which queues behind all that, shows the end."""
        self.subscribe(marker_topic)
        marker = uuid4().bytes
        body = prefixed(marker_topic) + b"\0\1" + NO_PROPERTIES + marker
        self._link.sendall(encode(Kind.PUBLISH, body, flags=2))
        self._accepted(Kind.PUBACK, 1)
        self.await_message(marker)
        # The acks must have landed before the next connection, or it would be given the same again.
        self.ping()
        return [publish for publish in self._received if publish.topic != marker_topic]

    def take(self) -> list[Publish]:
        """What it has received, which it then forgets."""
        received, self._received = self._received, []
        return received

    def await_message(self, part: bytes) -> None:
        checked = 0
        while not any(part in publish.body for publish in self._received[checked:]):
            checked = len(self._received)
            self._next()

    def ping(self) -> None:
        self._link.sendall(encode(Kind.PINGREQ))
        self._await(Kind.PINGRESP)

    def _accepted(self, kind: Kind, times: int) -> None:
        for _ in range(times):
            answer = self._await(kind)
            answer.take(2)
            if (reason := answer.reason()) >= REFUSED:
                raise BrokerError(f"the MQTT broker refused a publish with reason {reason:#04x}")

    def _await(self, kind: Kind) -> Fields:
        while (packet := self._next()).kind is not kind:
            pass
        return packet.fields()

    def _next(self) -> Packet:
        while not self._packets:
            if not (data := self._link.recv(1 << 16)):
                raise ConnectionError("it closed the connection")
            self._packets.extend(self._splitter.feed(data))
        packet = self._packets.popleft()
        if packet.kind is Kind.PUBLISH:
            self._received.append(publish := Publish.read(packet, V5))
            if publish.qos:
                ack = Kind.PUBACK if publish.qos == 1 else Kind.PUBREC
                self._link.sendall(encode(ack, publish.number.to_bytes(2)))
        elif packet.kind is Kind.PUBREL:
            self._link.sendall(encode(Kind.PUBCOMP, packet.fields().take(2)))
        elif packet.kind is Kind.DISCONNECT:
            raise ConnectionError(f"it sent DISCONNECT with reason {packet.fields().reason():#04x}")
        return packet


def _properties(message: Message) -> bytes:
    headers = (
        bytes([Property.USER]) + prefixed(name) + prefixed(value) for name, value in message.headers.items()
    )
    own = (_property(name, text) for name, text in message.properties.items())
    return sized(bytes([Property.CONTENT_TYPE]) + prefixed(message.content_type) + b"".join((*own, *headers)))


def _property(name: str, text: str) -> bytes:
    if name not in PROPERTIES:
        raise InputError(f"MQTT has no property {name!r}, only {' and '.join(PROPERTIES)}")
    if len(text.encode()) > LONGEST_FIELD:
        raise InputError(f"the property {name} has more than {LONGEST_FIELD} bytes")
    if name == "response_topic" and not (text and text.isprintable() and {"+", "#"}.isdisjoint(text)):
        raise InputError(f"the property response_topic must be one topic, with no wildcard, not {text!r}")
    return bytes([PROPERTIES[name]]) + prefixed(text)
