"""Publishes to a stream. Its sequence is the confirmation: a core subscriber could answer a reply subject."""

import time
from collections import defaultdict
from collections.abc import Sequence

from conformance.brokers.nats.admin import TIMEOUT, Admin
from conformance.sdk import BrokerError, Message

# Well below the number of messages that a stream queues up before it drops them.
BATCH = 1000
MESSAGE_ID = "Nats-Msg-Id"
# The server allows no shorter duplicate window.
SHORTEST_WINDOW = 0.1
# A stream says nothing when it drops a duplicate.
DROPPED_AFTER = 1.0
_NOT_STORED = "could not publish on NATS: the stream did not store the messages"


class Publisher:
    def __init__(self, admin: Admin) -> None:
        # By stream and sequence, for deliveries that come without their body.
        self.ids: dict[tuple[str, int], str] = {}
        self._admin = admin
        self._used: defaultdict[str, set[str | None]] = defaultdict(set)

    def publish(self, stream: str, subject: str, messages: Sequence[Message]) -> None:
        used = self._used[stream]
        batch: list[Message] = []
        for message in messages:
            id = message.headers.get(MESSAGE_ID)
            repeated = id and id in used
            used.add(id)
            if repeated or len(batch) == BATCH:
                self._store(stream, subject, batch)
                batch = []
            if repeated:
                self._store_again(stream, subject, message)
            else:
                batch.append(message)
        self._store(stream, subject, batch)

    def _store(self, stream: str, subject: str, batch: Sequence[Message]) -> None:
        target = self._expect(stream, batch)
        self._admin.send(subject, batch)
        if not self._reaches(stream, target, TIMEOUT):
            raise BrokerError(_NOT_STORED)

    def _store_again(self, stream: str, subject: str, message: Message) -> None:
        """As a relay that repeats it after the duplicate window. The consumer may rely on the header, so it stays."""
        target, deadline = self._expect(stream, [message]), time.monotonic() + TIMEOUT
        while time.monotonic() < deadline:
            # The server forgets ids on a timer, which nothing shows.
            with self._admin.duplicate_window(stream, SHORTEST_WINDOW):
                time.sleep(2 * SHORTEST_WINDOW)
            if self._admin.last_sequence(stream) < target:
                self._admin.send(subject, [message])
            if self._reaches(stream, target, DROPPED_AFTER):
                return
        raise BrokerError(_NOT_STORED)

    def _expect(self, stream: str, batch: Sequence[Message]) -> int:
        """The sequence that the last of them is going to have."""
        last = self._admin.last_sequence(stream)
        self.ids |= {(stream, n): each.id for n, each in enumerate(batch, last + 1) if each.body}
        return last + len(batch)

    def _reaches(self, stream: str, sequence: int, seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        while self._admin.last_sequence(stream) < sequence:
            if time.monotonic() > deadline:
                return False
            time.sleep(0.002)
        return True
