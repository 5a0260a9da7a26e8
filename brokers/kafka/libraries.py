"""Tells the client library from its ApiVersions request."""

from typing import Any

from conformance.brokers.kafka.protocol import decode
from conformance.sdk import ProtocolError

# Older versions of the request name no software, but these clients' default ids hold their names.
_BY_CLIENT_ID = ("aiokafka", "kafka-python", "kafkajs", "sarama", "rdkafka", "segmentio/kafka-go")


def library_in(schema: Any, frame: bytes) -> str:
    """Empty if it does not say."""
    try:
        header, request = decode(schema, frame)
    except ProtocolError:
        # The request may be newer than any known, which the broker answers with the versions that it has.
        return ""
    if name := getattr(request, "client_software_name", ""):
        return f"{name} {request.client_software_version}"[:100]
    return next((name for name in _BY_CLIENT_ID if name in (header.client_id or "")), "")
