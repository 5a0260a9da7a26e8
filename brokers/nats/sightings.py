"""What the wire has shown of one stream's consumers, over all connections of a scenario."""

import threading
from dataclasses import dataclass, field
from itertools import count
from typing import Any, NamedTuple

from msgspec import Struct

from conformance.brokers.nats.limits import ack_waits
from conformance.brokers.nats.pings import Pings
from conformance.brokers.nats.publications import Publication
from conformance.brokers.nats.subjects import selects
from conformance.sdk import Plan


class Reader(NamedTuple):
    """A JetStream consumer."""

    stream: str
    name: str


class AckSubject(Struct, frozen=True):
    reader: Reader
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
            return cls(Reader(stream, consumer), int(attempt), int(seq))
        except ValueError:
            return None


@dataclass(eq=False)
class Connection:
    instance: int
    # The sources that it reads through JetStream, and those that it has subscribed to in core NATS.
    reads: set[str] = field(default_factory=set)
    hears: set[str] = field(default_factory=set)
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
    # The first of those that its reader is given.
    source: str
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
    configs: dict[Reader, dict[str, Any]] = field(default_factory=dict)
    # The one that was last used for each source; none with core NATS.
    readers: dict[str, Reader] = field(default_factory=dict)
    # The stream of each live source, which is empty until it is known.
    live: dict[str, str] = field(default_factory=dict)
    publications: list[Publication] = field(default_factory=list)
    # The subjects of the publishes that nobody was there to answer.
    unanswered: set[str] = field(default_factory=set)
    # Of what was delivered, by stream and sequence.
    ids: dict[tuple[str, int], str] = field(default_factory=dict)
    # The publisher's ids, by stream and sequence.
    published: dict[tuple[str, int], str] = field(default_factory=dict)
    unconfirmed: dict[tuple[Reader, int], Delivery] = field(default_factory=dict)
    # For each pin id of a priority group, the connection over which it was last handed out.
    pins: dict[str, Connection] = field(default_factory=dict)

    @property
    def sources(self) -> dict[str, str]:
        """The stream of each."""
        return {self.subject: self.stream, **self.live}

    @property
    def dead_letters(self) -> list[str]:
        live = (each.dead_letter for each in self.plan.live_sources if each.dead_letter)
        return list(dict.fromkeys((self.dead_letter, *live)))

    @property
    def current(self) -> str | None:
        """The name of the first source's reader."""
        return self.readers[self.subject].name if self.subject in self.readers else None

    def sources_of(self, reader: Reader) -> list[str]:
        config = self.config(reader)
        return [s for s, stream in self.sources.items() if stream == reader.stream and selects(config, s)]

    def ref(self, stream: str, seq: int) -> str:
        return str(seq) if stream == self.stream else f"{seq} in {stream}"

    def ack_wait(self, attempt: int, source: str | None = None) -> float:
        """Seconds for a message on its nth delivery."""
        waits = ack_waits(self.config(self.readers.get(source or self.subject)))
        return waits[min(attempt, len(waits)) - 1] / 1e9

    def config(self, reader: Reader | None = None) -> dict[str, Any]:
        reader = reader or self.readers.get(self.subject)
        return self.configs.get(reader, {}) if reader else {}
