"""Correct consumers that use NATS in other ways than the reference. Each needs the claims that it names."""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import suppress
from itertools import count

import nats
from nats.aio.client import Client
from nats.aio.msg import Msg
from nats.aio.subscription import Subscription
from nats.js.api import AckPolicy, ConsumerConfig, DeliverPolicy

from conformance.brokers.nats.reference import PING_INTERVAL, Worker
from conformance.brokers.reference.handler import Handler
from conformance.brokers.reference.marks import mark, tally


class Push(Worker):
    """A push consumer with a deliver group."""

    async def messages(self, batch: int = 1) -> AsyncIterator[Msg]:
        subscription = await self.subscribe()
        while True:
            try:
                yield await subscription.next_msg(timeout=0.5)
            except TimeoutError:
                if await self.durable_is_gone():
                    await subscription.unsubscribe()
                    return

    async def subscribe(self) -> Subscription:
        name = self.config.durable_name
        return await self.client.jetstream().subscribe(
            self.source, queue=name, durable=name, stream=self.stream, config=self.config
        )


class FlowControl(Push):
    """A push consumer with flow control, idle heartbeats and a bounded buffer. Claims no scale-out."""

    async def subscribe(self) -> Subscription:
        return await self.client.jetstream().subscribe(
            self.source,
            durable=self.config.durable_name,
            stream=self.stream,
            config=self.config,
            flow_control=True,
            idle_heartbeat=0.25,
            pending_msgs_limit=2 * (self.config.max_ack_pending or 1000) + 100,
        )


class Window(Worker):
    """Lets the server send twenty messages ahead. Claims no ordering."""

    def __init__(self, handler: Handler) -> None:
        super().__init__(handler)
        self.config.max_ack_pending = 20


class ExitsOnDisconnect(Worker):
    """Leaves reconnecting to its supervisor."""

    async def connect(self) -> Client:
        async def leave() -> None:
            os._exit(1)

        return await nats.connect(
            os.environ["CONFORMANCE_BROKER_URL"],
            allow_reconnect=False,
            closed_cb=leave,
            ping_interval=PING_INTERVAL,
        )


class PlainAck(Worker):
    """Asks for no reply to its acks."""

    async def acknowledge(self, message: Msg) -> None:
        await message.ack()


class Prefetch(Worker):
    """Serial, with the default MaxAckPending and batches of ten. Claims no ordering."""

    def __init__(self, handler: Handler) -> None:
        super().__init__(handler)
        self.config.max_ack_pending = None

    def messages(self, batch: int = 10) -> AsyncIterator[Msg]:
        return super().messages(batch)


class Concurrent(Prefetch):
    """Works on all that it is given at once. Claims no ordering."""

    def __init__(self, handler: Handler) -> None:
        super().__init__(handler)
        self.tasks: set[asyncio.Task[None]] = set()

    async def handle(self, message: Msg) -> None:
        task = asyncio.create_task(super().handle(message))
        self.tasks.add(task)
        task.add_done_callback(self.tasks.discard)


class AckAll(Worker):
    """Cumulative acks, which are safe while it is serial."""

    def __init__(self, handler: Handler) -> None:
        super().__init__(handler)
        self.config.ack_policy = AckPolicy.ALL


class _WithoutAcks(Worker):
    async def process(self, message: Msg) -> str | None:
        return await asyncio.to_thread(self.handler.process, message.data)

    async def acknowledge(self, message: Msg) -> None:
        pass


class AutoAck(_WithoutAcks, Prefetch):
    """JetStream with AckNone. Claims at-most-once."""

    def __init__(self, handler: Handler) -> None:
        super().__init__(handler)
        self.config.ack_policy = AckPolicy.NONE


class Core(_WithoutAcks):
    """Core NATS in a queue group. Claims at-most-once."""

    async def messages(self, batch: int = 1) -> AsyncIterator[Msg]:
        subscription = await self.client.subscribe(self.source, queue=self.config.durable_name or "")
        async for message in subscription.messages:
            yield message


class Forward(Worker):
    """Copies each message to the output. Needs `effect.kind = "topic"`."""

    async def process(self, message: Msg) -> None:
        await self.publish(os.environ["CONFORMANCE_OUTPUT"], message)


class Republish(Worker):
    """Retries by publishing a copy to the end of the source. Claims no ordering."""

    def __init__(self, handler: Handler) -> None:
        super().__init__(handler)
        self.max_attempts, handler.max_attempts = handler.max_attempts, 1

    async def dead_letter(self, message: Msg, cause: str) -> None:
        if cause == "attempts exhausted" and tally(message.data) < self.max_attempts:
            await self.publish(self.source, message)
        else:
            await super().dead_letter(message, cause)


class OwnPosition(Worker):
    """Has no durable and sends no ack, but saves its position in a file after each effect. Claims no scale-out."""

    async def consume(self) -> None:
        self.client = await self.connect()
        while True:
            with suppress(TimeoutError, nats.errors.Error):
                await self.follow()

    async def follow(self) -> None:
        """Ends at a gap or a silence, since the server sends nothing twice."""
        config = ConsumerConfig(
            ack_policy=AckPolicy.NONE,
            deliver_policy=DeliverPolicy.BY_START_SEQUENCE,
            opt_start_seq=self.position() + 1,
        )
        subscription = await self.client.jetstream().pull_subscribe(self.source, None, self.stream, config)
        for expected in count(1):
            [message] = await subscription.fetch(1, timeout=1)
            if message.metadata.sequence.consumer != expected:
                return
            if cause := await asyncio.to_thread(self.handler.process, message.data):
                await self.dead_letter(message, cause)
            self.save(message.metadata.sequence.stream)

    def position(self) -> int:
        return max((int(file.name) for file in mark(b"positions").glob("*")), default=0)

    def save(self, position: int) -> None:
        mark(b"positions").mkdir(exist_ok=True)
        (mark(b"positions") / str(position)).touch()


class HeadersOnly(Worker):
    """Is sent only a message's headers, and reads its body from the stream."""

    def __init__(self, handler: Handler) -> None:
        super().__init__(handler)
        self.config.headers_only = True

    async def handle(self, message: Msg) -> None:
        stored = await self.client.jetstream().get_msg(self.stream, message.metadata.sequence.stream)
        message.data = stored.data or b""
        await super().handle(message)
