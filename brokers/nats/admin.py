"""Blocking calls to a NATS server, over the harness's own connection."""

import asyncio
import json
import time
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

import nats
from nats.aio.client import Client
from nats.js import JetStreamContext
from nats.js.api import ConsumerInfo, RawStreamMsg, StreamConfig
from nats.js.errors import APIError, NotFoundError

from conformance.sdk import BrokerError, Loop, Message, Node

TIMEOUT = 20.0
# A request that no leader hears is never answered.
CLUSTER_TIMEOUT, ELECTION = 1.0, 45.0
NOT_FOUND, UNAVAILABLE = 404, 503
NO_PEERS = 10005
PROBE = "conformance-formed"

Value = TypeVar("Value")


class Admin:
    def __init__(self, url: str, nodes: Sequence[Node] = ()) -> None:
        """On a cluster it connects to any of the `nodes`, and asks again while there is no leader to answer."""
        self._urls = [f"nats://{node.address}" for node in nodes] or [url]
        self._replicas = len(nodes)
        self._timeout = CLUSTER_TIMEOUT if nodes else TIMEOUT
        self._loop = Loop(on_error=lambda _: None)
        self._client: Client | None = None

    def create_stream(self, name: str, *subjects: str) -> None:
        config: dict[str, Any] = {
            "name": name,
            "subjects": list(subjects),
            "num_replicas": self._replicas or 1,
        }
        self._call("create a stream", lambda _, js: js.add_stream(**config))

    def all_current(self) -> bool:
        """On a cluster: can a stream be placed on all nodes, and has every replica of any stream caught up?"""
        config = {"name": PROBE, "subjects": [PROBE], "num_replicas": self._replicas}
        if "cluster" not in self.try_request(f"STREAM.CREATE.{PROBE}", config):
            return False
        listed = self.try_request("STREAM.LIST")
        replicas = [each.get("cluster", {}).get("replicas") or () for each in listed.get("streams") or ()]
        current = all(
            replica["current"] and not replica.get("offline") for each in replicas for replica in each
        )
        return any(replicas) and current and not listed.get("missing")

    def try_request(self, api: str, body: object = None) -> dict[str, Any]:
        """Asks once. Empty if nobody answers."""

        async def ask(client: Client, _: JetStreamContext) -> dict[str, Any]:
            with suppress(nats.errors.TimeoutError, nats.errors.NoRespondersError):
                return await _ask_api(client, api, body, CLUSTER_TIMEOUT / 2)
            return {}

        return self._call("ask the cluster", ask)

    def stream_of(self, subject: str) -> str | None:
        async def find(_: Client, js: JetStreamContext) -> str | None:
            with suppress(NotFoundError):
                return await js.find_stream_name_by_subject(subject)
            return None

        return self._call("look for a stream", find)

    def stream(self, name: str) -> StreamConfig | None:
        async def describe(_: Client, js: JetStreamContext) -> StreamConfig | None:
            with suppress(NotFoundError):
                config: StreamConfig = (await js.stream_info(name)).config
                return config
            return None

        return self._call("describe a stream", describe)

    def delete_stream(self, name: str) -> None:
        self._call("delete a stream", lambda _, js: js.delete_stream(name))

    def create_durable(self, stream: str, name: str) -> None:
        self._call("create a consumer", lambda _, js: js.add_consumer(stream, durable_name=name))

    def delete_consumer(self, stream: str, name: str) -> None:
        self._call("delete a consumer", lambda _, js: js.delete_consumer(stream, name))

    def recreate_consumer(self, stream: str, name: str) -> None:
        config = self._request("describe a consumer", f"CONSUMER.INFO.{stream}.{name}")["config"]
        self.delete_consumer(stream, name)
        wanted = {"stream_name": stream, "config": config}
        self._request("reset a consumer", f"CONSUMER.CREATE.{stream}.{name}", wanted)

    def pins(self, stream: str, name: str) -> dict[str, str]:
        """The pin id of each priority group that has one."""
        info = self._request("describe a consumer", f"CONSUMER.INFO.{stream}.{name}", if_there=True)
        groups = info.get("priority_groups") or ()
        return {each["group"]: each["pinned_client_id"] for each in groups if each.get("pinned_client_id")}

    def unpin(self, stream: str, name: str, group: str) -> None:
        self._request("unpin a client", f"CONSUMER.UNPIN.{stream}.{name}", {"group": group}, if_there=True)

    @contextmanager
    def duplicate_window(self, stream: str, seconds: float) -> Iterator[None]:
        config = self._request("describe a stream", f"STREAM.INFO.{stream}")["config"]
        changed = {**config, "duplicate_window": round(seconds * 1e9)}
        self._request("change a duplicate window", f"STREAM.UPDATE.{stream}", changed)
        try:
            yield
        finally:
            self._request("restore a duplicate window", f"STREAM.UPDATE.{stream}", config)

    def last_sequence(self, stream: str) -> int:
        return int(self._request("describe a stream", f"STREAM.INFO.{stream}")["state"]["last_seq"])

    def send(self, subject: str, messages: Sequence[Message]) -> None:
        async def send(client: Client, _: JetStreamContext) -> None:
            for message in messages:
                await client.publish(
                    subject, message.body, headers={"Content-Type": message.content_type, **message.headers}
                )

        self._call("publish", send)

    def max_payload(self) -> int:
        async def ask(client: Client, _: JetStreamContext) -> int:
            return client.max_payload

        return self._call("learn the largest payload", ask)

    def messages_after(self, stream: str, seq: int) -> list[RawStreamMsg]:
        async def read(_: Client, js: JetStreamContext) -> list[RawStreamMsg]:
            found, last = [], 0
            # A stream that the consumer kept in memory, or has deleted, is an empty one.
            with suppress(NotFoundError):
                last = (await js.stream_info(stream)).state.last_seq
            for each in range(seq + 1, last + 1):
                with suppress(NotFoundError):
                    found.append(await js.get_msg(stream, each))
            return found

        return self._call("read a stream", read)

    def consumer(self, stream: str, name: str) -> ConsumerInfo | None:
        async def describe(_: Client, js: JetStreamContext) -> ConsumerInfo | None:
            try:
                info: ConsumerInfo = await js.consumer_info(stream, name)
            except NotFoundError:
                return None
            return info

        return self._call("describe a consumer", describe)

    def answer(self, ack_subjects: Iterable[bytes], body: bytes) -> None:
        async def send(client: Client, _: JetStreamContext) -> None:
            for subject in ack_subjects:
                await client.publish(subject.decode(), body)
            await client.flush(int(TIMEOUT))

        self._call(f"send {body.decode()}", send)

    def close(self) -> None:
        if self._client:
            with suppress(nats.errors.Error, OSError):
                self._loop.run(self._client.close())
        self._loop.close()

    def _request(self, what: str, api: str, body: object = None, *, if_there: bool = False) -> dict[str, Any]:
        async def ask(client: Client, _: JetStreamContext) -> dict[str, Any]:
            answer = await _ask_api(client, api, body, self._timeout)
            if self._replicas and answer.get("error", {}).get("code") == UNAVAILABLE:
                raise ConnectionError(answer["error"].get("description"))
            return answer

        answer = self._call(what, ask)
        if (error := answer.get("error")) and not (if_there and error.get("code") == NOT_FOUND):
            raise BrokerError(f"could not {what} on NATS: {error.get('description')}")
        return answer

    def _call(self, what: str, action: Callable[[Client, JetStreamContext], Awaitable[Value]]) -> Value:
        async def connected() -> Value:
            if self._client is None or not self._client.is_connected:
                await self._connect()
            assert self._client
            work = asyncio.ensure_future(action(self._client, self._client.jetstream(timeout=self._timeout)))
            # The library lets a request wait out its time-out, even once the connection has gone.
            either: list[asyncio.Future[Any]] = [work, self._hung_up]
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
            if work.cancel():
                raise ConnectionError("the connection was closed")
            return work.result()

        deadline = time.monotonic() + ELECTION
        while True:
            try:
                return self._loop.run(connected())
            except (nats.errors.Error, OSError) as error:
                final = (
                    isinstance(error, APIError) and error.code != UNAVAILABLE and error.err_code != NO_PEERS
                )
                if final or not self._replicas or time.monotonic() > deadline:
                    raise BrokerError(
                        f"could not {what} on NATS: {str(error) or type(error).__name__}"
                    ) from None
            time.sleep(0.05)

    async def _connect(self) -> None:
        hung_up = self._hung_up = asyncio.get_running_loop().create_future()

        async def closed() -> None:
            if not hung_up.done():
                hung_up.set_result(None)

        self._client = await nats.connect(
            self._urls,
            allow_reconnect=False,
            # These also govern the first connect, which by default is tried for two minutes.
            max_reconnect_attempts=1,
            reconnect_time_wait=0,
            connect_timeout=int(TIMEOUT),
            error_cb=_ignore,
            closed_cb=closed,
        )


async def _ask_api(client: Client, api: str, body: object, timeout: float) -> dict[str, Any]:
    """In plain JSON: the client's classes drop the settings that they do not know."""
    payload = b"" if body is None else json.dumps(body).encode()
    return dict(json.loads((await client.request(f"$JS.API.{api}", payload, timeout)).data))


async def _ignore(error: Exception) -> None:
    """The call that meets the error reports it."""
