"""Creates and deletes entities through the management API."""

from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from typing import Any

from azure.core.exceptions import ResourceExistsError, ResourceNotFoundError
from azure.core.pipeline.transport import RequestsTransport
from azure.servicebus.management import ServiceBusAdministrationClient

from conformance.brokers.servicebus.failures import explained
from conformance.brokers.servicebus.namespace import Namespace, authorities
from conformance.sdk import InputError

TIMEOUT = 30
# The emulator does not take the SDK's default, which is newer. Azure takes both.
API_VERSION = "2021-05"


class _PlainHttp(RequestsTransport):  # type: ignore[misc]  # azure-core exports it lazily
    """The SDK always asks for https, which neither the emulator nor the stand-in speaks."""

    def send(self, request: Any, **options: Any) -> Any:
        request.url = request.url.replace("https://", "http://", 1)
        return super().send(request, **options)


class Admin:
    def __init__(self, namespace: Namespace, port: int) -> None:
        host = namespace.authority if port == 443 else f"{namespace.authority}:{port}"
        limits: dict[str, Any] = {"connection_timeout": TIMEOUT, "read_timeout": TIMEOUT}
        # The AMQP connections take no proxy from the environment either.
        self._client = ServiceBusAdministrationClient.from_connection_string(
            f"Endpoint=sb://{host};SharedAccessKeyName={namespace.policy};SharedAccessKey={namespace.key}",
            transport=RequestsTransport(connection_verify=authorities(), use_env_settings=False, **limits)
            if namespace.tls
            else _PlainHttp(use_env_settings=False, **limits),
            api_version=API_VERSION,
            retry_connect=1,
        )
        self._created: dict[str, Callable[[str], None]] = {}

    def create_queue(
        self, name: str, lock: float = 60, deliveries: int = 10, *, sessions: bool = False
    ) -> None:
        def create() -> None:
            self._client.create_queue(
                name,
                lock_duration=timedelta(seconds=lock),
                max_delivery_count=deliveries,
                requires_session=sessions,
            )

        self._create(name, create, self._client.delete_queue)

    def create_topic(self, name: str) -> None:
        self._create(name, lambda: self._client.create_topic(name), self._client.delete_topic)

    def create_subscription(
        self, topic: str, name: str, lock: float, deliveries: int, *, sessions: bool
    ) -> None:
        with explained(f"create the subscription {name!r}"):
            self._client.create_subscription(
                topic,
                name,
                lock_duration=timedelta(seconds=lock),
                max_delivery_count=deliveries,
                requires_session=sessions,
            )

    def delete_subscription(self, topic: str, name: str) -> None:
        with explained(f"delete the subscription {name!r}"):
            self._client.delete_subscription(topic, name)

    def has_queue(self, name: str) -> bool:
        with explained(f"look for {name!r}"), suppress(ResourceNotFoundError):
            self._client.get_queue(name)
            return True
        return False

    def delete(self, name: str) -> None:
        """A queue or topic that it has created."""
        with explained(f"delete {name!r}"), suppress(ResourceNotFoundError):
            self._created.pop(name)(name)

    def delete_all(self) -> None:
        for name in list(self._created):
            self.delete(name)

    def close(self) -> None:
        with self._client:
            self.delete_all()

    def _create(self, name: str, create: Callable[[], object], delete: Callable[[str], None]) -> None:
        with explained(f"create {name!r}"):
            try:
                create()
            except ResourceExistsError:
                raise InputError(
                    f"{name!r} exists in the namespace already, and the scenarios touch only what they create. "
                    "Use a namespace without it, or another name"
                ) from None
        self._created[name] = delete
