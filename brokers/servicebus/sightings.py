"""A scenario's entities, and what the wire has shown of them over all its connections."""

import re
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from urllib.parse import unquote

from conformance.brokers.servicebus.sections import ANNOTATIONS, HEADER, Sections
from conformance.sdk import Delivered, Event, Republished


def path_of(address: str) -> str:
    """The entity in a link's address, which may be a URL. Service Bus ignores letter case."""
    return unquote(re.sub(r"^\w+://[^/]*", "", address)).strip("/").lower()


@dataclass(eq=False)
class Lock:
    """One delivery in peek-lock mode. `token` is None if the broker gave none."""

    id: str
    ref: str
    token: bytes | None
    instance: int
    link: "Link | None" = None


@dataclass(eq=False)
class Link:
    """`receives`: messages go to the consumer. `granted`: when its session's lock last began."""

    instance: int
    address: str
    receives: bool
    wants_session: bool = False
    deletes: bool = False
    session: str | None = None
    granted: float = 0.0
    ended: bool = False
    # The deliveries that it has not answered yet.
    held: set[Lock] = field(default_factory=set)

    @property
    def path(self) -> str:
        return path_of(self.address)


@dataclass
class Sightings:
    """Entities are in the form of `path_of`."""

    identify: Callable[[bytes], str | None]
    source: str
    dead_letter: str
    sessions: bool
    lock_duration: float
    output: str | None = None
    retry: tuple[str, ...] = ()
    identify_output: Callable[[bytes], Sequence[str]] = lambda _: ()
    guard: threading.Lock = field(default_factory=threading.Lock)
    # Sequence numbers start over when the source is made anew.
    generation: int = 0
    receive_and_delete: bool = False
    # Seconds of silence after which the consumer gives a connection up; 0 if it names none.
    idle_timeout: float = 0.0
    # The entities that the consumer has opened a sender to, and the others that it has asked to read.
    written: set[str] = field(default_factory=set)
    others: set[str] = field(default_factory=set)
    # The further sources, those of them that the consumer has read, and their own dead-letter queues.
    live: tuple[str, ...] = ()
    read: set[str] = field(default_factory=set)
    live_dead_letters: tuple[str, ...] = ()
    # The entities that it could not send to.
    not_found: set[str] = field(default_factory=set)
    # The open links that receive from a source.
    receivers: set[Link] = field(default_factory=set)
    # By token. A lock may be settled or renewed over another connection than it came by.
    locks: dict[bytes, Lock] = field(default_factory=dict)

    @property
    def sources(self) -> tuple[str, ...]:
        return (self.source, *self.live)

    def carries_work(self, path: str) -> bool:
        return path in self.sources or path in self.retry

    def delivered(
        self, path: str, message: Sections, token: bytes | None, instance: int, *, settled: bool
    ) -> tuple[list[Event], Lock | None]:
        if not (id := self.identify(message.body)):
            return [], None
        ref = str(message[ANNOTATIONS].get("x-opt-sequence-number").number)
        ref = f"{ref} in {path}" if path != self.source else ref
        ref += f" after {self.generation} deletion(s)" * bool(self.generation)
        event = Delivered(id, ref, redelivered=bool(message[HEADER].at(4).number), settled=settled)
        lock = None if settled else Lock(id, ref, token, instance)
        if lock and token:
            self.locks[token] = lock
        return [event], lock

    def republished(self, path: str, body: bytes, *, at_once: bool = True) -> list[Event]:
        if not (id := self.identify(body)):
            return []
        output = path == self.output
        ids = (output and self.identify_output(body)) or [id]
        dead_letter = path in (self.dead_letter, *self.live_dead_letters)
        return [Republished(each, path, dead_letter, at_once and output) for each in ids]

    def holds_session(self, link: Link, slack: float = 0.0) -> bool:
        return link.session is not None and time.monotonic() < link.granted + self.lock_duration + slack

    def answered(self, lock: Lock) -> None:
        if lock.link:
            lock.link.held.discard(lock)

    def released(self, lock: Lock) -> None:
        """The broker has ended the lock."""
        self.locks.pop(lock.token or b"", None)
