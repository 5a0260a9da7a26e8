"""Which RabbitMQ is running."""

import socket

from pika.exceptions import AMQPError
from pika.frame import decode_frame

from conformance.brokers.rabbitmq.framing import GREETING
from conformance.sdk import Address

TIMEOUT = 10.0
MOST_BYTES = 65_536


def version_at(address: Address) -> str | None:
    """It names itself in its first frame, before any login. None for another server. Raises `OSError`."""
    with socket.create_connection(address, TIMEOUT) as connection:
        connection.sendall(GREETING)
        data, frame = b"", None
        while frame is None and len(data) < MOST_BYTES and (more := connection.recv(MOST_BYTES)):
            data += more
            try:
                frame = decode_frame(data)[1]
            except AMQPError:
                return None
    said = getattr(getattr(frame, "method", None), "server_properties", None) or {}
    return str(said["version"]) if "RabbitMQ" in str(said.get("product")) and "version" in said else None
