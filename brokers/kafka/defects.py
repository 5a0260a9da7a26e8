"""Consumers with one known defect each, to show that the scenarios catch it."""

import logging
import re
import time
from collections import deque
from concurrent.futures import Future, wait
from contextlib import suppress
from functools import cached_property
from itertools import takewhile
from os import environ
from typing import Any
from uuid import uuid4

from confluent_kafka import (
    OFFSET_BEGINNING,
    OFFSET_END,
    Consumer,
    KafkaException,
    Message,
    Producer,
    TopicPartition,
)
from confluent_kafka.admin import (  # type: ignore[attr-defined]
    AdminClient,
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
)

from conformance.brokers.kafka.modes import (
    Assigned,
    KeyParallel,
    PolledBatches,
    Share,
    StoredOffsets,
    _Job,
    _partitions,
    _WatchesLink,
)
from conformance.brokers.kafka.reference import Worker, client_settings
from conformance.brokers.reference.handler import NEVER, TRY_AGAIN, Handler
from conformance.brokers.reference.marks import mark


class AckFirst(Worker):
    """Commits a message before its effect."""

    def process(self, message: Message) -> None:
        self.acknowledge(message)
        super().process(message)


class ShareAckFirst(Share):
    """Accepts a share group's message before its effect."""

    def handle(self, message: Message) -> None:
        self.acknowledge(message)
        self.process(message)


class ReadsUncommitted(Worker):
    """Takes the records of aborted transactions for messages."""

    def settings(self) -> dict[str, Any]:
        return super().settings() | {"isolation.level": "read_uncommitted"}


class AutoAck(StoredOffsets):
    """Keeps the default offset store, so the 1 s timer commits what has only been polled."""

    def settings(self) -> dict[str, Any]:
        return super().settings() | {"enable.auto.offset.store": True}

    def store(self, message: Message) -> None:
        pass


class ForgottenAutoCommit(Worker):
    """Commits after each effect, but leaves on the timer that commits what has only been polled."""

    def settings(self) -> dict[str, Any]:
        timer = {"enable.auto.commit": True, "auto.commit.interval.ms": 4000}
        return super().settings() | timer | {"enable.auto.offset.store": True}


class NeverAcks(Worker):
    """Never commits."""

    def store(self, message: Message) -> None:
        pass


class UnstableGroup(Worker):
    """Makes up a new group id at each start."""

    def settings(self) -> dict[str, Any]:
        settings = super().settings()
        return settings | {"group.id": f"{settings['group.id']}-{uuid4()}"}


class SkipsBacklog(Worker):
    """Begins at the end of a partition that has no commit."""

    def settings(self) -> dict[str, Any]:
        return super().settings() | {"auto.offset.reset": "latest"}


class CumulativeAck(KeyParallel):
    """Commits the newest finished message, past older ones that are still in work."""

    def finished(self, jobs: deque[_Job]) -> Message | None:
        done = [job.message for job in jobs if job.result.done()]
        last = super().finished(jobs)
        return done[-1] if done else last


class IgnoresKeys(KeyParallel):
    """Commits correctly, but works on the messages of one key at the same time."""

    def predecessors(self, message: Message) -> list[Any]:
        return []


class NoReconnect(_WatchesLink):
    """Hangs once its connection has been lost."""

    def link_lost(self) -> None:
        _hang(self)


class RewindsOnLostReply(_WatchesLink):
    """Distrusts its commits after a lost connection, and reads everything again."""

    distrustful = False

    def link_lost(self) -> None:
        self.distrustful = True

    def handle(self, message: Message) -> None:
        super().handle(message)
        if self.distrustful:
            with suppress(KafkaException):
                for held in self.consumer.assignment():
                    self.consumer.seek(TopicPartition(held.topic, held.partition, OFFSET_BEGINNING))
                self.distrustful = False


class IgnoresCancel(Worker):
    """Stalls once the broker has evicted it."""

    def subscribe(self, **callbacks: Any) -> None:
        super().subscribe(**callbacks | {"on_lost": lambda *_: _hang(self)})


class NeverRejoins(IgnoresCancel):
    """Has only one lease for each poll, and stalls once that has cost it its partitions."""

    def settings(self) -> dict[str, Any]:
        return super().settings() | {"max.poll.interval.ms": int(environ["CONFORMANCE_LEASE_MS"])}


class StaleOwner(Worker):
    """Resumes from its own old position when partitions come back to it."""

    def __init__(self, handler: Handler) -> None:
        super().__init__(handler)
        self.positions: dict[int | None, int] = {}

    def subscribe(self, **callbacks: Any) -> None:
        super().subscribe(**callbacks | {"on_assign": self.resume})

    def store(self, message: Message) -> None:
        self.positions[message.partition()] = (message.offset() or 0) + 1
        super().store(message)

    def resume(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        for each in partitions:
            each.offset = self.positions.get(each.partition, each.offset)
        if self.settings().get("group.protocol") == "consumer":
            consumer.incremental_assign(partitions)
        else:
            consumer.assign(partitions)


class LocalPosition(StaleOwner):
    """Keeps its position in a file, and seeks to that whatever the group's offset is."""

    def store(self, message: Message) -> None:
        super().store(message)
        for partition, offset in self.positions.items():
            mark(f"position {partition}".encode()).write_text(str(offset))

    def resume(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        for each in partitions:
            with suppress(FileNotFoundError, ValueError):
                self.positions[each.partition] = int(mark(f"position {each.partition}".encode()).read_text())
        super().resume(consumer, partitions)


class ImpatientLink(Worker):
    """Drops the next message as overdue when a round trip to the broker has taken over 150 ms."""

    round_trip = 0.0

    def acknowledge(self, message: Message) -> None:
        began = time.monotonic()
        super().acknowledge(message)
        self.round_trip = time.monotonic() - began

    def process(self, message: Message) -> None:
        if self.round_trip <= 0.15:
            super().process(message)


class DropsOnRevoke(KeyParallel):
    """On revocation it commits all that it has polled, and drops what it has not begun."""

    revocations = 0

    def work(self, message: Message, predecessors: list[Future[None]]) -> None:
        revocations = self.revocations
        wait(predecessors)
        if revocations == self.revocations:
            self.process(message)

    def finish(self) -> None:
        self.revocations += 1
        for jobs in self.jobs.values():
            if jobs:
                self.store(jobs[-1].message)
            jobs.clear()
        self.commit()


class AcksBeforeDeadLetter(Worker):
    """Commits a message that it gives up before the dead letter is stored."""

    def dead_letter(self, message: Message, cause: str) -> None:
        self.acknowledge(message)
        super().dead_letter(message, cause)


class DeadLettersBatch(Worker):
    """Posts arrays, and dead-letters the whole batch when one of its messages is refused."""

    def handle(self, message: Message) -> None:
        batch = [message, *(each for each in self.consumer.consume(20, 0.05) if each.error() is None)]
        status = self.handler.post(b"[%b]" % b",".join(each.value() or b"" for each in batch), {})
        for each in batch:
            if status == NEVER:
                self.dead_letter(each, "its batch was refused")
            elif status >= 300:
                self.process(each)
            self.store(each)
        self.commit()


class UnboundedPrefetch(KeyParallel):
    """Begins every polled message at once, unless its key is in work."""

    window = 1_000_000


class DedupByOffset(Worker):
    """Uses partition and offset as its idempotency key, so a message published twice counts twice."""

    def process(self, message: Message) -> None:
        key = f"{message.partition()}:{message.offset()}"
        if self.handler.post(message.value() or b"", {"Idempotency-Key": key}) >= 300:
            super().process(message)


class SkipsFailed(Worker):
    """Withholds the commit after a 503 but does not seek back, so the next commit covers the message."""

    def handle(self, message: Message) -> None:
        status = self.handler.post(message.value() or b"", {})
        if status < 300:
            self.acknowledge(message)
        elif status != TRY_AGAIN:
            super().handle(message)


class RewindsOnePartition(PolledBatches):
    """After a 503 it seeks back on the failed message's partition only, and loses the rest of the batch."""

    def rewind(self, unfinished: list[Message]) -> None:
        super().rewind(unfinished[:1])


class ForgetsLastOfBatch(PolledBatches):
    """Sees nothing left to rewind to when it is the last message of a batch that has failed."""

    def rewind(self, unfinished: list[Message]) -> None:
        if len(unfinished) > 1:
            super().rewind(unfinished)


class CommitsFullBatch(PolledBatches):
    """Commits a batch of 4,096 before its effects, to keep up."""

    size = 4096

    def handle_batch(self, batch: list[Message]) -> None:
        if len(batch) == self.size:
            for message in batch:
                self.store(message)
            self.commit()
        super().handle_batch(batch)


class CommitsBackwards(PolledBatches):
    """Commits each message of a finished batch by itself, the oldest last, as workers do that end out of order."""

    def handle_batch(self, batch: list[Message]) -> None:
        for message in batch:
            self.process(message)
        for message in reversed(batch):
            with suppress(KafkaException):
                self.consumer.commit(message=message, asynchronous=False)


class AssignsOnce(Assigned):
    """Looks for its partitions only at its start, and so never reads one that is added."""

    def discover(self) -> None:
        if not self.consumer.assignment():
            super().discover()


class StartsNewPartitionAtEnd(Worker):
    """Begins at the end of a partition that was not there at its start."""

    def subscribe(self, **callbacks: Any) -> None:
        self.known = _partitions(self.consumer)
        super().subscribe(**callbacks | {"on_assign": self.place})

    def place(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        for each in partitions:
            if each.partition not in self.known:
                each.offset = OFFSET_END
                self.known.add(each.partition)
        consumer.assign(partitions)


class TombstoneEndsBatch(PolledBatches):
    """Leaves its batch at a null value, and commits all of it."""

    def handle_batch(self, batch: list[Message]) -> None:
        head = list(takewhile(lambda message: message.value() is not None, batch))
        super().handle_batch(head)
        for message in batch[len(head) :]:
            self.store(message)


class DropsKeyless(Worker):
    """Routes messages by their key, and has no route for one without."""

    def process(self, message: Message) -> None:
        if message.key() is not None:
            super().process(message)


class JumpsOverGap(Worker):
    """Takes a long gap in the offsets for a truncated log, and goes on from the end of the partition."""

    def handle(self, message: Message) -> None:
        place = TopicPartition(message.topic() or "", message.partition() or 0)
        [committed] = self.consumer.committed([place])
        if (message.offset() or 0) - max(committed.offset, 0) < 1000:
            super().handle(message)
        else:
            place.offset = self.consumer.get_watermark_offsets(place)[1]
            self.consumer.seek(place)
            self.consumer.commit(offsets=[place], asynchronous=False)


class ShortDeadline(Worker):
    """Works between two polls that may be only two seconds apart. Wrong where long_effects is claimed."""

    def settings(self) -> dict[str, Any]:
        return super().settings() | {"max.poll.interval.ms": max(2000, int(environ["CONFORMANCE_LEASE_MS"]))}


class ShortRetention(Worker):
    """Has its topic keep a message for only three minutes."""

    def connect(self) -> Consumer:
        entry = ConfigEntry("retention.ms", "180000", incremental_operation=AlterConfigOpType.SET)
        topic = ConfigResource("topic", environ["CONFORMANCE_SOURCE"], incremental_configs=[entry])
        admin = AdminClient({"bootstrap.servers": environ["CONFORMANCE_BROKER_URL"]})
        admin.incremental_alter_configs([topic])[topic].result()
        return super().connect()


class IgnoresRefusal(Worker):
    """Takes a flush for a success, and never looks at the delivery report."""

    def publish(self, topic: str, message: Message, headers: dict[str, Any]) -> None:
        self.producer.produce(topic, message.value(), message.key(), headers=headers)
        self.producer.flush()


class DropsRetryOnRevoke(Worker):
    """Goes on polling while a message waits for its retry, and commits past it if the group rebalances."""

    def __init__(self, handler: Handler) -> None:
        super().__init__(handler)
        handler.max_attempts = 1
        self.line: list[Message] = []
        self.retry_at = 0.0

    def subscribe(self, **callbacks: Any) -> None:
        super().subscribe(**callbacks | {"on_revoke": lambda *_: self.tidy_up()})

    def handle(self, message: Message) -> None:
        self.line.append(message)
        self.commit()

    def commit(self) -> None:
        while self.line and time.monotonic() >= self.retry_at:
            if self.handler.process(self.line[0].value() or b""):
                self.retry_at = time.monotonic() + 1
            else:
                self.store(self.line.pop(0))
        super().commit()

    def tidy_up(self) -> None:
        while self.line:
            self.store(self.line.pop(0))
        super().commit()


class CarelessAfterRebalance(Worker):
    """Takes the first message after a rebalance for a repeat, and so does not retry it."""

    rebalanced = False

    def subscribe(self, **callbacks: Any) -> None:
        super().subscribe(on_revoke=lambda *_: setattr(self, "rebalanced", True))

    def process(self, message: Message) -> None:
        if self.rebalanced:
            self.rebalanced = False
            self.handler.post(message.value() or b"", {})
        else:
            super().process(message)


class KeepsCoordinator(Worker):
    """Hangs once its group has another coordinator, as a client does that never looks that up again."""

    moved = False

    def settings(self) -> dict[str, Any]:
        # The library tells of it only in its log.
        log = logging.Logger("group")
        log.addFilter(self.note)
        return super().settings() | {"debug": "cgrp", "logger": log}

    def note(self, record: logging.LogRecord) -> bool:
        self.moved |= bool(re.search(r"changing coordinator \d+ ->", record.getMessage()))
        return False

    def handle(self, message: Message) -> None:
        if self.moved:
            _hang(self)
        super().handle(message)


def _hang(worker: Worker) -> None:
    while worker.running:
        time.sleep(0.05)


class NeverCommits(Assigned):
    """Keeps no position, so that every start reads the whole topic again."""

    def store(self, message: Message) -> None:
        pass


class RetriesReorder(Worker):
    """Forwards without waiting, through a producer that is not idempotent, and commits once all is stored."""

    @cached_property
    def producer(self) -> Producer:
        eager = {
            "enable.idempotence": False,
            "batch.num.messages": 1,
            "linger.ms": 0,
            "retry.backoff.ms": 500,
        }
        return Producer(client_settings() | eager)

    def handle(self, message: Message) -> None:
        self.producer.produce(environ["CONFORMANCE_OUTPUT"], message.value(), message.key())
        self.store(message)

    def commit(self) -> None:
        self.producer.flush()
        super().commit()
