"""Correct consumers that use Kafka in other ways than the reference. None of them may ever be flagged."""

import os
import signal
import time
from collections import defaultdict, deque
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from os import environ
from typing import Any, NamedTuple

import confluent_kafka
from confluent_kafka import Consumer, KafkaError, KafkaException, Message, Producer, TopicPartition

from conformance.brokers.kafka.reference import QUICK, Worker, client_settings
from conformance.brokers.reference.handler import Handler
from conformance.brokers.reference.marks import mark


class Kip848(Worker):
    """Joins by the new group protocol, in which the broker sets the session's timing."""

    def settings(self) -> dict[str, Any]:
        settings = super().settings() | {"group.protocol": "consumer"}
        del settings["session.timeout.ms"], settings["heartbeat.interval.ms"]
        return settings


class Cooperative(Worker):
    """Keeps its partitions through a classic rebalance, and gives up only those that move."""

    def settings(self) -> dict[str, Any]:
        return super().settings() | {"partition.assignment.strategy": "cooperative-sticky"}


class Static(Worker):
    """Keeps one identity in the group through its restarts, and so does not leave when it stops."""

    def settings(self) -> dict[str, Any]:
        return super().settings() | {"group.instance.id": _identity()}


class Assigned(Worker):
    """Joins no group, but takes every partition, and looks for new ones each second. Claims no scale-out."""

    looked = 0.0

    def subscribe(self, **callbacks: Any) -> None:
        self.discover()

    def commit(self) -> None:
        super().commit()
        if time.monotonic() - self.looked > 1:
            self.discover()

    def discover(self) -> None:
        self.looked = time.monotonic()
        with suppress(KafkaException):  # the next look makes up for it
            new = _partitions(self.consumer) - {each.partition for each in self.consumer.assignment()}
            if new:
                self.consumer.incremental_assign(
                    [TopicPartition(environ["CONFORMANCE_SOURCE"], n) for n in new]
                )


class Transactional(Worker):
    """Commits its offsets in a transaction."""

    def __init__(self, handler: Handler) -> None:
        super().__init__(handler)
        self.offsets: dict[int | None, TopicPartition] = {}
        # After bootstrapping anew, librdkafka can wait in vain for the group's coordinator.
        own = {"transactional.id": _identity(), "metadata.recovery.strategy": "none"}
        self.transactions = Producer(client_settings() | own)
        self.transactions.init_transactions()

    def subscribe(self, **callbacks: Any) -> None:
        super().subscribe(**callbacks | {"on_revoke": lambda *_: self.offsets.clear()})

    def store(self, message: Message) -> None:
        self.offsets[message.partition()] = _after(message)

    def commit(self) -> None:
        if not self.offsets:
            return
        self.transactions.begin_transaction()
        try:
            group = self.consumer.consumer_group_metadata()
            self.transactions.send_offsets_to_transaction(list(self.offsets.values()), group)
            self.transactions.commit_transaction()
            self.offsets.clear()
        except KafkaException as error:
            if not error.args[0].txn_requires_abort():
                raise
            self.transactions.abort_transaction()


class Share(Worker):
    """Joins a share group, which locks each message by itself and keeps no order."""

    consumer: Any

    def settings(self) -> dict[str, Any]:
        ours = super().settings()
        kept = {name: ours[name] for name in (*QUICK, "bootstrap.servers", "group.id", "fetch.wait.max.ms")}
        return kept | {"share.acknowledgement.mode": "explicit"}

    def connect(self) -> Any:
        # Looked up only now, so that the other variants run on a client that lacks it.
        return confluent_kafka.ShareConsumer(self.settings())

    def run(self) -> None:
        signal.signal(signal.SIGTERM, lambda *_: setattr(self, "running", False))
        self.subscribe()
        while self.running:
            for message in self.consumer.poll(0.05):
                if self.running and message.error() is None:
                    self.handle(message)
        self.consumer.close()

    def lag(self, message: Message) -> int:
        return 0  # a share group has no position to be behind with

    def store(self, message: Message) -> None:
        self.consumer.acknowledge(message)

    def commit(self) -> None:
        with suppress(KafkaException):  # its lock runs out, and the message comes again
            self.consumer.commit_sync()


class _WatchesLink(Worker):
    """Calls `link_lost` when a connection breaks, or is silent until the session is over."""

    def settings(self) -> dict[str, Any]:
        return super().settings() | {"error_cb": self.on_error}

    def subscribe(self, **callbacks: Any) -> None:
        super().subscribe(**callbacks | {"on_lost": lambda *_: self.link_lost()})

    def on_error(self, error: KafkaError) -> None:
        if error.code() in (KafkaError._TRANSPORT, KafkaError._ALL_BROKERS_DOWN):
            self.link_lost()

    def link_lost(self) -> None:
        raise NotImplementedError


class ExitsOnDisconnect(_WatchesLink):
    """Exits when its connection is lost, and leaves the rest to its supervisor."""

    def link_lost(self) -> None:
        os._exit(1)  # an orderly close would wait for the broker


class StoredOffsets(Worker):
    """Stores each offset after its effect, and leaves the commit to a 1 s timer."""

    def settings(self) -> dict[str, Any]:
        return super().settings() | {"enable.auto.commit": True, "auto.commit.interval.ms": 1000}

    def commit(self) -> None:
        pass


class Batch(Worker):
    """Commits once for ten messages, or for as many as had come."""

    size = 10
    handled = 0

    def subscribe(self, **callbacks: Any) -> None:
        super().subscribe(**{"on_revoke": lambda *_: self.commit()} | callbacks)

    def acknowledge(self, message: Message) -> None:
        self.handled += 1
        if self.handled % self.size == 0:
            super().acknowledge(message)
        else:
            self.store(message)


class PolledBatches(Worker):
    """Takes up to 500 messages at once, and commits after them. A 503 sends each partition back."""

    size = 500

    def handle(self, message: Message) -> None:
        more = self.consumer.consume(self.size - 1, 0.05)
        self.handle_batch([message, *(each for each in more if each.error() is None)])
        self.commit()

    def handle_batch(self, batch: list[Message]) -> None:
        for position, message in enumerate(batch):
            if not self.attempt(message):
                self.rewind(batch[position:])
                return
            self.store(message)

    def attempt(self, message: Message) -> bool:
        """Only the first failure rewinds. After it, the message is retried in place, or given up."""
        body = message.value() or b""
        if body and not mark(body).exists():
            if self.handler.post(body, {}) < 300:
                return True
            mark(body).touch()
            return False
        self.process(message)
        return True

    def rewind(self, unfinished: list[Message]) -> None:
        firsts = {message.partition(): message for message in reversed(unfinished)}
        for each in firsts.values():
            with suppress(KafkaException):  # the partition is gone, and its next owner repeats the message
                self.consumer.seek(
                    TopicPartition(each.topic() or "", each.partition() or 0, each.offset() or 0)
                )


class _Job(NamedTuple):
    message: Message
    result: Future[None]


class KeyParallel(Worker):
    """Works on several keys at once, and commits each partition up to its first unfinished message."""

    window = 32

    def __init__(self, handler: Handler) -> None:
        super().__init__(handler)
        self.pool = ThreadPoolExecutor(self.window)
        self.jobs: defaultdict[int | None, deque[_Job]] = defaultdict(deque)

    def subscribe(self, **callbacks: Any) -> None:
        super().subscribe(**callbacks | {"on_revoke": lambda *_: self.finish()})

    def handle(self, message: Message) -> None:
        jobs = self.jobs[message.partition()]
        if len(jobs) >= self.window // 2:
            wait([jobs[0].result])
            self.commit()
        jobs.append(_Job(message, self.pool.submit(self.work, message, self.predecessors(message))))

    def predecessors(self, message: Message) -> list[Future[None]]:
        return [job.result for job in self.jobs[message.partition()] if job.message.key() == message.key()]

    def work(self, message: Message, predecessors: list[Future[None]]) -> None:
        for predecessor in predecessors:
            predecessor.result()
        self.process(message)

    def finished(self, jobs: deque[_Job]) -> Message | None:
        """Takes the jobs that may be committed, and returns the last one's message."""
        last = None
        while jobs and jobs[0].result.done():
            last, result = jobs.popleft()
            result.result()
        return last

    def commit(self) -> None:
        for jobs in self.jobs.values():
            if (last := self.finished(jobs)) is not None:
                self.store(last)
        super().commit()

    def finish(self) -> None:
        """A key must not be in work here when its partition's next owner takes it up."""
        wait([job.result for jobs in self.jobs.values() for job in jobs])
        self.commit()


class KeepsPolling(KeyParallel):
    """Has a short poll interval, which its long effects never meet, since they run on other threads."""

    def settings(self) -> dict[str, Any]:
        return super().settings() | {"max.poll.interval.ms": 2 * int(environ["CONFORMANCE_LEASE_MS"])}


class Forward(Worker):
    """Copies each message to the output. Needs `effect.kind = "topic"`."""

    def process(self, message: Message) -> None:
        self.publish(environ["CONFORMANCE_OUTPUT"], message, {})


def _identity() -> str:
    return f"{environ['CONFORMANCE_GROUP']}-{environ['CONFORMANCE_INSTANCE']}"


def _partitions(consumer: Consumer) -> set[int]:
    topic = environ["CONFORMANCE_SOURCE"]
    return set(consumer.list_topics(topic, timeout=5).topics[topic].partitions)


def _after(message: Message) -> TopicPartition:
    return TopicPartition(message.topic() or "", message.partition() or 0, (message.offset() or 0) + 1)
