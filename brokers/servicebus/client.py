"""The harness's own connections: it sends, and it looks at entities without taking from them."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple
from uuid import UUID

from azure.core.credentials import AzureNamedKeyCredential
from azure.core.exceptions import AzureError
from azure.servicebus import (
    ServiceBusMessage,
    ServiceBusMessageState,
    ServiceBusReceivedMessage,
    ServiceBusReceiver,
    ServiceBusSender,
    TransportType,
)
from azure.servicebus._common.utils import create_authentication
from azure.servicebus.amqp import AmqpMessageBodyType
from azure.servicebus.exceptions import MessageSizeExceededError

from conformance.brokers.servicebus.failures import explained
from conformance.brokers.servicebus.namespace import Namespace, tls_context
from conformance.brokers.servicebus.properties import properties_of
from conformance.sdk import Address, Message

TIMEOUT = 30
PAGE = 100
AMQPS_PORT = 5671


class Stored(NamedTuple):
    sequence: int
    body: bytes
    deferred: bool
    has_properties: bool


class _Browser(ServiceBusReceiver):
    """Talks to `$management` without a receiver link, as the .NET SDK does.

    This SDK would attach one first, which an entity with sessions refuses. Message counts are no way round
    that: they do not say which messages are left.
    """

    def _open(self, timeout: float | None = None) -> None:
        if not self._running:
            self._create_handler(create_authentication(self))
            self._handler.open()
            while not self._handler.auth_complete():
                pass
            self._running = True

    def aim_at(self, path: str) -> None:
        """Its token also covers what lies below its own entity."""
        self._mgmt_target = f"{path}/$management"


class Client:
    """One connection for each entity that it sends to or looks at: the emulator allows only ten."""

    def __init__(self, namespace: Namespace, address: Address) -> None:
        self._host = namespace.host if namespace.tls else f"{namespace.authority}:{address.port}"
        self._credential = AzureNamedKeyCredential(namespace.policy, namespace.key)
        # A retry could send a message twice, and closing would wait a second for the keep-alive thread.
        self._options: dict[str, Any] = {"use_tls": namespace.tls, "retry_total": 0, "keep_alive": 0}
        if namespace.tls:
            self._options |= {"ssl_context": tls_context(), "socket_timeout": 5}
            if address.port != AMQPS_PORT:
                self._options["custom_endpoint_address"] = f"sb://{namespace.authority}:{address.port}"
                self._options["transport_type"] = TransportType.Amqp
        self._senders: dict[str, tuple[ServiceBusSender, threading.Thread]] = {}
        self._browsers: dict[str, _Browser] = {}

    def prepare(self, entity: str) -> None:
        """Opens a sender in the background, as the SDK sleeps for most of half a second while it does."""
        sender = ServiceBusSender(self._host, self._credential, queue_name=entity, **self._options)

        def open_it() -> None:
            # `send` tries again, and says why it failed.
            with suppress(AzureError, OSError):
                sender.create_message_batch()

        self._senders[entity] = sender, threading.Thread(target=open_it, daemon=True)
        self._senders[entity][1].start()

    def send(self, entity: str, messages: Sequence[Message]) -> None:
        if entity not in self._senders:
            self.prepare(entity)
        sender, opening = self._senders[entity]
        with explained(f"send to {entity!r}"):
            opening.join(TIMEOUT)
            if opening.is_alive():
                raise TimeoutError(f"no link within {TIMEOUT} s")
            batch = sender.create_message_batch()
            for message in messages:
                outgoing = ServiceBusMessage(
                    message.body,
                    session_id=None if message.keyless else message.key,
                    content_type=message.content_type,
                    application_properties={name: value for name, value in message.headers.items()},  # noqa: C416
                    **properties_of(message),
                )
                try:
                    batch.add_message(outgoing)
                except MessageSizeExceededError:
                    sender.send_messages(batch, timeout=TIMEOUT)
                    batch = sender.create_message_batch()
                    batch.add_message(outgoing)
            sender.send_messages(batch, timeout=TIMEOUT)

    def peek(self, entity: str, below: str = "", *, start: int = 1, page: int = PAGE) -> Iterator[Stored]:
        """What it holds from that sequence number on, locked messages included."""
        while True:
            with explained(f"peek at {entity + below!r}"):
                found = self._browser(entity, below).peek_messages(
                    page, sequence_number=start, timeout=TIMEOUT
                )
            if not found:
                return
            yield from map(_stored, found)
            start = max(start, *(message.sequence_number or 0 for message in found)) + 1

    def renew(self, entity: str, token: UUID) -> bool:
        """A lock that someone else was given. False if it is lost."""
        with suppress(AzureError):
            # It goes out as it is, and the operation takes UUIDs, whatever the SDK's annotation says.
            self._browser(entity)._renew_locks(token, timeout=TIMEOUT)  # type: ignore[arg-type]
            return True
        return False

    def disconnect(self, entity: str | None = None) -> None:
        """From one entity, or from all. The next use connects again."""
        for name in [name for name in self._senders if entity in (None, name)]:
            sender, opening = self._senders.pop(name)
            opening.join(TIMEOUT)
            _close(sender)
        for name in [name for name in self._browsers if entity in (None, name)]:
            _close(self._browsers.pop(name))

    def _browser(self, entity: str, below: str = "") -> _Browser:
        if entity not in self._browsers:
            # Without a prefetch it would have a keep-alive thread, whatever the options say.
            self._browsers[entity] = _Browser(
                self._host, self._credential, queue_name=entity, prefetch_count=1, **self._options
            )
        self._browsers[entity].aim_at(entity + below)
        return self._browsers[entity]


def _close(handler: ServiceBusSender | ServiceBusReceiver) -> None:
    # On a connection that the broker has dropped, the SDK raises errors of its inner layers.
    with suppress(Exception):
        handler.close()


def _stored(message: ServiceBusReceivedMessage) -> Stored:
    body = b"".join(message.body) if message.body_type is AmqpMessageBodyType.DATA else message.body
    return Stored(
        message.sequence_number or 0,
        body if isinstance(body, bytes) else str(body).encode(),
        message.state is ServiceBusMessageState.DEFERRED,
        any((message.application_properties or {}).values()),
    )
