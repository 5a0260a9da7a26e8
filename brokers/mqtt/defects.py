"""MQTT consumers with one known defect each."""

import os
import signal
import threading
from uuid import uuid4

from paho.mqtt.client import Client
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

from conformance.brokers.mqtt.reference import Delivery, Worker
from conformance.brokers.reference.handler import Handler
from conformance.brokers.reference.marks import mark


class AckFirst(Worker):
    """Acknowledges, then works."""

    def handle(self, delivery: Delivery) -> None:
        self.acknowledge(delivery)
        # A round trip, so that the ack has really landed.
        self.publish(f"{self.client_id}/flush", b"")
        self.process(delivery.body)


class AutoAck(Worker):
    """Leaves acks to paho, which sends them as soon as the callback has handed the work to a thread."""

    def make_client(self) -> Client:
        client = super().make_client()
        client.manual_ack_set(False)
        return client


class NeverAcks(Worker):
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


class Qos2InMemory(AutoAck):
    """Stock paho at QoS 2: between PUBREC and PUBREL, the only copy of the message is in memory."""

    qos = 2


class SkipsBacklog(Worker):
    """Has a new client id on every start."""

    def __init__(self, handler: Handler) -> None:
        super().__init__(handler)
        self.client_id = uuid4().hex


class LateHandler(Worker):
    """Has no handler until SUBACK; as with automatic acks, what arrives before is acknowledged and dropped."""

    listening = False

    def connected(self) -> None:
        self.client.on_subscribe = lambda *_: setattr(self, "listening", True)
        super().connected()

    def received(self, delivery: Delivery) -> None:
        (super().received if self.listening else self.acknowledge)(delivery)


class NoReconnect(Worker):
    """Lives on without a connection once it has lost it."""

    def disconnected(self) -> None:
        super().disconnected()
        threading.Event().wait()


class StarvedHeartbeats(Worker):
    """Works inside the callback, so that nothing pings while an effect is slow."""

    def received(self, delivery: Delivery) -> None:
        self.handle(delivery)


class IgnoresKeys(Worker):
    """Works on one key's messages at the same time."""

    def handle(self, delivery: Delivery) -> None:
        threading.Thread(target=super().handle, args=(delivery,), daemon=True).start()


class IgnoresCancel(Worker):
    """Subscribes only on its first connect, trusting the broker to keep the session."""

    subscribed = False

    def connected(self) -> None:
        if not self.subscribed:
            super().connected()
        self.subscribed = True


class DropsOverflow(Worker):
    """Takes more than its queue holds, and acknowledges and drops what does not fit."""

    window = 1000
    capacity = 32

    def received(self, delivery: Delivery) -> None:
        (super().received if self.inbox.qsize() < self.capacity else self.acknowledge)(delivery)


class DropsDeepOverflow(DropsOverflow):
    """The same, with a queue that only thousands of messages fill."""

    window = 65535
    capacity = 4096


class AcksWhenBehind(Worker):
    """With 500 messages waiting, it acknowledges before the effect, to keep its window open."""

    window = 600

    def handle(self, delivery: Delivery) -> None:
        if self.inbox.qsize() < 500:
            super().handle(delivery)
        else:
            self.acknowledge(delivery)
            self.process(delivery.body)


class UnboundedPrefetch(Worker):
    """Lets the broker push the whole backlog into its memory."""

    window = 65535


class DeletesOnExit(Worker):
    """Unsubscribes when it shuts down, so that the broker keeps nothing for it."""

    def run(self) -> None:
        signal.signal(signal.SIGTERM, lambda *_: self.leave())
        super().run()

    def leave(self) -> None:
        self.client.on_unsubscribe = lambda *_: os._exit(0)
        self.client.unsubscribe(self.source)


class AcksBeforeDeadLetter(Worker):
    """Acknowledges a message that it gives up, and then sends the dead letter."""

    def handle(self, delivery: Delivery) -> None:
        cause = self.handler.process(delivery.body)
        self.acknowledge(delivery)
        if cause:
            self.publish(os.environ["CONFORMANCE_DEAD_LETTER"], delivery.body)


class LeavesMalformed(Worker):
    """Neither acknowledges nor parks what it cannot decode."""

    def handle(self, delivery: Delivery) -> None:
        if self.handler.process(delivery.body) != "malformed":
            self.acknowledge(delivery)


class ShortSession(Worker):
    """Lets the broker forget its session, and its backlog, after two minutes away."""

    session_expiry = 120


class ShortensSessionOnExit(Worker):
    """Asks for a long session when it connects, and cuts that to a minute when it shuts down."""

    def run(self) -> None:
        signal.signal(signal.SIGTERM, lambda *_: self.leave())
        super().run()

    def leave(self) -> None:
        properties = Properties(PacketTypes.DISCONNECT)  # type: ignore[no-untyped-call]
        properties.SessionExpiryInterval = 60
        self.client.disconnect(properties=properties)
        self.client.loop_stop()
        os._exit(0)


class NoHeartbeat(Worker):
    """Switches its keep-alive off, so that nothing tells it of a dead connection."""

    def connect(self, host: str, port: int) -> None:
        self.keep_alive = 0
        super().connect(host, port)


class IgnoresRefusal(Worker):
    """Takes any PUBACK for a success."""

    def publish(self, topic: str, body: bytes, properties: Properties | None = None) -> None:
        self.client.publish(topic, body, qos=1, properties=properties)
        self.receipts.get()


class RaisesInCallback(Worker):
    """Handles messages on the network thread, which the error of a failed write ends. The process lives on."""

    def received(self, delivery: Delivery) -> None:
        if self.handler.post(delivery.body, {}) != 200:
            raise RuntimeError("the write failed")
        self.acknowledge(delivery)
