"""What the wire has shown of one stream's consumers, over all connections of a scenario."""

import threading
from dataclasses import dataclass, field
from itertools import count
from typing import Any

from msgspec import Struct

from conformance.brokers.nats.limits import ack_waits
from conformance.brokers.nats.pings import Pings
from conformance.sdk import Plan


class AckSubject(Struct, frozen=True):
    stream: str
    consumer: str
    attempt: int
    seq: int

    @classmethod
    def parse(cls, subject: bytes) -> "AckSubject | None":
        tokens = subject.decode(errors="replace").split(".") if subject.startswith(b"$JS.ACK.") else []
        if len(tokens) < 9:
            return None
        # The longer form has a domain and an account hash in front.
        stream, consumer, attempt, seq = tokens[2:6] if len(tokens) == 9 else tokens[4:8]
        try:
            return cls(stream, consumer, int(attempt), int(seq))
        except ValueError:
            return None


@dataclass(eq=False)
class Connection:
    instance: int
    consuming: bool = False
    closed: bool = False
    # The process that made it has ended.
    dead: bool = False
    pings: Pings = field(default_factory=Pings)


@dataclass
class Delivery:
    """The latest delivery of a message whose ack is not confirmed."""

    subject: bytes
    attempt: int
    connection: Connection
    # False once it has been handed back with a NAK.
    in_hand: bool = True
    orphaned: bool = False


@dataclass
class Sightings:
    plan: Plan
    stream: str
    subject: str
    dead_letter: str
    output: str | None = None
    # The stream's, as the server last reported it to the consumer.
    retention: str = "limits"
    library: str = ""
    # What else the consumer has asked to read.
    others: set[str] = field(default_factory=set)
    # The subjects whose stream it has asked for.
    looked_up: set[str] = field(default_factory=set)
    lock: threading.Lock = field(default_factory=threading.Lock)
    numbers: "count[int]" = field(default_factory=count)
    connections: list[Connection] = field(default_factory=list)
    # Each JetStream consumer's config, as the server reported it.
    configs: dict[str, dict[str, Any]] = field(default_factory=dict)
    # The JetStream consumer that was last used; None with core NATS.
    current: str | None = None
    ids: dict[int, str] = field(default_factory=dict)
    # The publisher's ids, by stream and sequence.
    published: dict[tuple[str, int], str] = field(default_factory=dict)
    unconfirmed: dict[tuple[str, int], Delivery] = field(default_factory=dict)
    # For each pin id of a priority group, the connection over which it was last handed out.
    pins: dict[str, Connection] = field(default_factory=dict)

    def ack_wait(self, attempt: int) -> float:
        """Seconds for a message on its nth delivery."""
        waits = ack_waits(self.config())
        return waits[min(attempt, len(waits)) - 1] / 1e9

    def config(self, consumer: str | None = None) -> dict[str, Any]:
        return self.configs.get(consumer or self.current or "", {})
