"""RabbitMQ consumers with one known defect each."""

import os
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from typing import Any

from pika.exceptions import NackError

from conformance.brokers.rabbitmq.modes import Concurrent, DelayQueue, Reject
from conformance.brokers.rabbitmq.reference import Delivery, Worker, call_soon
from conformance.brokers.reference.defects import DeadChildAcked
from conformance.brokers.reference.handler import Handler
from conformance.brokers.reference.marks import mark, tally


class AckFirst(Worker):
    """Acknowledges, then works."""

    def handle(self, delivery: Delivery) -> None:
        self.acknowledge(delivery)
        if cause := self.process(delivery):
            self.dead_letter(delivery, cause)


class UnboundedPrefetch(Worker):
    """Sets no prefetch limit, so the whole backlog is pushed into its memory."""

    prefetch = 0


class NeverAcks(UnboundedPrefetch):
    """Leaves every message unacknowledged."""

    def acknowledge(self, delivery: Delivery) -> None:
        pass


class DoneMarks(Worker):
    """Skips a message that it has marked as done, and so never acknowledges its redelivery."""

    def handle(self, delivery: Delivery) -> None:
        if not mark(delivery.body).exists():
            super().handle(delivery)

    def acknowledge(self, delivery: Delivery) -> None:
        mark(delivery.body).touch()
        super().acknowledge(delivery)


class CumulativeAck(Concurrent):
    """Concurrent with multiple acks: a later message's ack passes over an unfinished one."""

    def consume(self) -> None:
        self.highest = 0
        super().consume()

    def acknowledge(self, delivery: Delivery) -> None:
        if delivery.tag > self.highest:
            self.highest = delivery.tag
            delivery.channel.basic_ack(delivery.tag, multiple=True)


class IgnoresKeys(Concurrent):
    """Works on one key's messages at the same time."""


class NoReconnect(Worker):
    """Lives on without a connection once it has lost it."""

    def consume(self) -> None:
        try:
            super().consume()
        finally:
            threading.Event().wait()


class StarvedHeartbeats(Worker):
    """Works on the connection's thread, so a long effect costs it the connection every time."""

    def process(self, delivery: Delivery) -> str | None:
        return self.handler.process(delivery.body)


class NeverRejoins(StarvedHeartbeats, NoReconnect):
    """Does not come back once a slow effect has cost it the connection."""


class IgnoresCancel(Worker):
    """Stays connected, without a subscription, after the broker's basic.cancel."""

    def deliveries(self, channel: Any, auto_ack: bool = False) -> Iterator[Delivery]:
        yield from super().deliveries(channel, auto_ack)
        while True:
            channel.connection.process_data_events(time_limit=None)


class StaleTag(Worker):
    """Acknowledges the message that it held when the connection broke, by its old tag on the new channel."""

    held: int | None = None

    def handle(self, delivery: Delivery) -> None:
        stale, self.held = self.held, None
        if stale:
            while not self.idle.done():
                delivery.channel.connection.sleep(0.02)
            self.acknowledge(delivery._replace(tag=stale))
        self.held = None if stale else delivery.tag
        super().handle(delivery)
        self.held = None

    def consume(self) -> None:
        # Done once the effect that outlived the last connection is.
        self.idle = self.pool.submit(lambda: None)
        super().consume()


class AcksOnCurrentChannel(Concurrent):
    """Acknowledges on whichever channel is open when an effect ends, as a reconnecting wrapper does."""

    def deliveries(self, channel: Any, auto_ack: bool = False) -> Iterator[Delivery]:
        self.channel = channel
        return super().deliveries(channel, auto_ack)

    def handle(self, delivery: Delivery) -> None:
        def settle(work: Future[str | None]) -> None:
            current = delivery._replace(channel=self.channel)
            call_soon(current.channel.connection, lambda: self.settle(current, work.result()), work)

        self.pool.submit(self.handler.process, delivery.body).add_done_callback(settle)


class DeadChildWhenBehind(Worker):
    """Hands its work to a child process only in a backlog, and takes one that died for one that succeeded."""

    def __init__(self, handler: Handler) -> None:
        super().__init__(handler)
        self.handlers = handler, DeadChildAcked()

    def process(self, delivery: Delivery) -> str | None:
        waiting = delivery.channel.queue_declare(self.source, passive=True).method.message_count
        self.handler = self.handlers[waiting > 50]
        return super().process(delivery)


class NackWithoutRequeue(Reject):
    """Dead-letters a message at its first failure, however temporary."""

    def __init__(self, handler: Handler) -> None:
        super().__init__(handler)
        handler.max_attempts = 1


class RejectsUnclaimed(Reject):
    """Rejects what it gives up. With no dead-letter route claimed, its own queue would discard that."""


class Transient(Worker):
    """Replaces its queue with one that is not durable."""

    def deliveries(self, channel: Any, auto_ack: bool = False) -> Iterator[Delivery]:
        if tally(b"declared") == 1:
            channel.queue_delete(self.source)
        self.declare(channel)
        return super().deliveries(channel, auto_ack)

    def declare(self, channel: Any) -> None:
        channel.queue_declare(self.source, durable=False)


class TemporaryQueue(Transient):
    """Replaces its queue with one that goes when its last consumer does."""

    def declare(self, channel: Any) -> None:
        channel.queue_declare(self.source, durable=True, auto_delete=True)


class AcksBeforeDeadLetter(Worker):
    """Acknowledges a message that it gives up, and then sends the dead letter."""

    def settle(self, delivery: Delivery, cause: str | None) -> None:
        self.acknowledge(delivery)
        if cause:
            self.dead_letter(delivery, cause)


class LeavesMalformed(Worker):
    """Neither acknowledges nor parks what it cannot decode."""

    def settle(self, delivery: Delivery, cause: str | None) -> None:
        if cause != "malformed":
            super().settle(delivery, cause)


class ExpiringQueue(Transient):
    """Replaces its queue with one that goes, with its backlog, after two minutes without a consumer."""

    def declare(self, channel: Any) -> None:
        channel.queue_declare(self.source, durable=True, arguments={"x-expires": 120_000})


class ShortRetention(Transient):
    """Replaces its queue with one whose messages expire into an exchange that does not exist."""

    def declare(self, channel: Any) -> None:
        arguments = {"x-message-ttl": 180_000, "x-dead-letter-exchange": "nowhere"}
        channel.queue_declare(self.source, durable=True, arguments=arguments)


class ShortDeadline(Transient):
    """Replaces its queue with one that allows two seconds for an ack. Wrong where long_effects is claimed."""

    def declare(self, channel: Any) -> None:
        # Since RabbitMQ 4.3, only a quorum queue has such a timeout.
        arguments = {"x-queue-type": "quorum", "x-consumer-timeout": 2000, "x-delivery-limit": 10**6}
        channel.queue_declare(self.source, durable=True, arguments=arguments)


class NoHeartbeat(Worker):
    """Switches heartbeats off, so that nothing tells it of a dead connection."""

    def __init__(self, handler: Handler) -> None:
        super().__init__(handler)
        self.parameters.heartbeat = 0


class FragileStart(Worker):
    """Connects again only once it has been up: a start that fails leaves it idle."""

    was_up = False

    def deliveries(self, channel: Any, auto_ack: bool = False) -> Iterator[Delivery]:
        self.was_up = True
        return super().deliveries(channel, auto_ack)

    def consume(self) -> None:
        try:
            super().consume()
        finally:
            if not self.was_up:
                threading.Event().wait()


class IgnoresRefusal(Worker):
    """Tries a publish five times, and then goes on as if it had been stored."""

    def publish(self, queue: str, delivery: Delivery, headers: dict[str, str] | None = None) -> None:
        for _ in range(5):
            with suppress(NackError):
                super().publish(queue, delivery, headers)
                break


class NoConfirms(Worker):
    """Publishes on a channel without confirms, and so never hears of a refusal."""

    def publish(self, queue: str, delivery: Delivery, headers: dict[str, str] | None = None) -> None:
        with delivery.channel.connection.channel() as channel:
            super().publish(queue, delivery._replace(channel=channel), headers)


class AcksBeforeRetry(DelayQueue):
    """Acknowledges a message that has failed, and then sends its copy to the delay queue."""

    def settle(self, delivery: Delivery, cause: str | None) -> None:
        super().acknowledge(delivery)
        super().settle(delivery, cause)

    def acknowledge(self, delivery: Delivery) -> None:
        pass


class TransientOutput(Worker):
    """Copies each message to the output without asking the broker to keep it. Needs `effect.kind = "topic"`."""

    def process(self, delivery: Delivery) -> None:
        delivery.channel.basic_publish("", os.environ["CONFORMANCE_OUTPUT"], delivery.body, mandatory=True)


class HandsBackBatch(Worker):
    """Acknowledges in batches, and hands the whole batch back at a message that it cannot handle."""

    unacknowledged: Delivery | None = None

    def settle(self, delivery: Delivery, cause: str | None) -> None:
        self.unacknowledged = None if cause else delivery
        if cause:
            time.sleep(0.1)
            delivery.channel.basic_nack(0, multiple=True)
        else:
            delivery.channel.connection.call_later(0.3, partial(self.flush, delivery))

    def flush(self, delivery: Delivery) -> None:
        if self.unacknowledged is delivery:
            delivery.channel.basic_ack(delivery.tag, multiple=True)
