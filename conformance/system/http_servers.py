"""Serves one handler over HTTP/1.1, and over HTTP/2 for a client that begins with that."""

import asyncio
import logging
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable, Mapping
from contextlib import suppress
from typing import NamedTuple

from aiohttp import web
from h2 import events
from h2.config import H2Configuration
from h2.connection import H2Connection
from h2.errors import ErrorCodes
from h2.exceptions import ProtocolError

from conformance.system.sockets import reset

_PREFACE = b"PRI * HTTP/2.0"
_TLS_HANDSHAKE = b"\x16"
# aiohttp logs a traceback for a request cut short, which here is everyday business.
_QUIET = logging.Logger(__name__, logging.CRITICAL)


class Request(NamedTuple):
    """`target` is the path with its query, and `port` the sender's. The names of `headers` are in lower case."""

    method: str
    target: str
    headers: Mapping[str, str]
    body: AsyncIterable[bytes]
    port: int


class Answer(NamedTuple):
    status: int
    headers: Mapping[str, str]
    body: bytes


# No answer resets the request. It is cancelled if its client gives up.
Handler = Callable[[Request], Awaitable[Answer | None]]


class Server:
    """Called for each connection, to make its protocol. `complain` hears of those that it cannot serve."""

    def __init__(self, handler: Handler, complain: Callable[[str], object]) -> None:
        self.handler = handler
        self.complain = complain
        self.http1 = web.Server(self._serve_http1, handler_cancellation=True, access_log=None, logger=_QUIET)
        self.transports: set[asyncio.Transport] = set()

    def __call__(self) -> asyncio.Protocol:
        self.transports = {each for each in self.transports if not each.is_closing()}
        return _Undecided(self)

    def reset_connections(self) -> None:
        for transport in self.transports:
            reset(transport)

    async def _serve_http1(self, request: web.BaseRequest) -> web.Response:
        headers = {name.lower(): value for name, value in request.headers.items()}
        if headers.get("expect", "").lower() == "100-continue":
            await request.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        port = request.transport.get_extra_info("peername")[1] if request.transport else 0
        body = request.content.iter_any()
        if answer := await self.handler(
            Request(request.method, request.rel_url.raw_path_qs, headers, body, port)
        ):
            return web.Response(status=answer.status, headers=answer.headers, body=answer.body)
        if request.transport:
            reset(request.transport)
        return web.Response(status=503)


class _Undecided(asyncio.Protocol):
    def __init__(self, server: Server) -> None:
        self._server = server
        self._begun = b""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        assert isinstance(transport, asyncio.Transport)
        self._transport = transport
        self._server.transports.add(transport)

    def data_received(self, data: bytes) -> None:
        self._begun += data
        if len(self._begun) < len(_PREFACE) and _PREFACE.startswith(self._begun):
            return
        if self._begun.startswith(_TLS_HANDSHAKE):
            self._server.complain("the client began with TLS, but the sink's URL is http://")
            self._transport.close()
            return
        is_http2 = self._begun.startswith(_PREFACE)
        protocol = _Http2(self._server, self._transport) if is_http2 else self._server.http1()
        self._transport.set_protocol(protocol)
        protocol.connection_made(self._transport)
        protocol.data_received(self._begun)


class _Http2(asyncio.Protocol):
    def __init__(self, server: Server, transport: asyncio.Transport) -> None:
        self._server = server
        self._transport = transport
        self._connection = H2Connection(H2Configuration(client_side=False))
        self._connection.initiate_connection()
        # For each stream, its task and its body, which an empty chunk ends.
        self._streams: dict[int, tuple[asyncio.Task[None], asyncio.Queue[bytes]]] = {}
        self._heard = asyncio.Event()

    def data_received(self, data: bytes) -> None:
        try:
            for event in self._connection.receive_data(data):
                self._follow(event)
        except ProtocolError as error:
            self._server.complain(f"the request is not valid HTTP/2: {error}")
            self._flush()
            self._transport.close()
        self._flush()
        self._heard.set()

    def connection_lost(self, exc: Exception | None) -> None:
        for task, _ in self._streams.values():
            task.cancel()

    def _follow(self, event: events.Event) -> None:
        match event:
            case events.RequestReceived(stream_id=stream):
                headers = {name.decode("latin-1"): value.decode("latin-1") for name, value in event.headers}
                chunks = asyncio.Queue[bytes]()
                port = self._transport.get_extra_info("peername")[1]
                request = Request(headers[":method"], headers.get(":path", ""), headers, _body(chunks), port)
                task = asyncio.create_task(self._serve(stream, request))
                task.add_done_callback(lambda _: self._streams.pop(stream))
                self._streams[stream] = (task, chunks)
            case events.DataReceived(stream_id=stream):
                self._connection.acknowledge_received_data(event.flow_controlled_length, stream)
                if event.data and stream in self._streams:
                    self._streams[stream][1].put_nowait(event.data)
            case events.StreamEnded(stream_id=stream) if stream in self._streams:
                self._streams[stream][1].put_nowait(b"")
            case events.StreamReset(stream_id=stream) if stream in self._streams:
                self._streams[stream][0].cancel()

    async def _serve(self, stream: int, request: Request) -> None:
        connection = self._connection
        # The client may have closed the stream meanwhile.
        with suppress(ProtocolError):
            if request.headers.get("expect", "").lower() == "100-continue":
                connection.send_headers(stream, [(":status", "100")])
                self._flush()
            if answer := await self._server.handler(request):
                connection.send_headers(stream, [(":status", str(answer.status)), *answer.headers.items()])
                await self._send(stream, answer.body)
            else:
                # Not the whole connection: the requests beside it are not meant to fail.
                connection.reset_stream(stream, ErrorCodes.INTERNAL_ERROR)
        self._flush()

    async def _send(self, stream: int, body: bytes) -> None:
        connection = self._connection
        while body:
            room = min(connection.local_flow_control_window(stream), connection.max_outbound_frame_size)
            if room > 0:
                connection.send_data(stream, body[:room])
                body = body[room:]
            else:
                self._flush()
                self._heard.clear()
                await self._heard.wait()
        connection.end_stream(stream)

    def _flush(self) -> None:
        if (data := self._connection.data_to_send()) and not self._transport.is_closing():
            self._transport.write(data)


async def _body(chunks: "asyncio.Queue[bytes]") -> AsyncIterator[bytes]:
    while chunk := await chunks.get():
        yield chunk
