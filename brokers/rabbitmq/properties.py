"""A message's AMQP properties, from the text in which they are given."""

from typing import Any

import pika
from pika.spec import PERSISTENT_DELIVERY_MODE

from conformance.sdk import InputError, Message

_LONGEST_TEXT = 255
_TEXTS = ("type", "reply_to", "correlation_id", "message_id", "app_id", "content_encoding")
_ROUTE = ("exchange", "routing_key")
# The highest of each. RabbitMQ lets a message live for ten years at most.
_NUMBERS = {"priority": 255, "timestamp": 2**63 - 1, "expiration": 315_360_000_000}
NAMES = (*_TEXTS, *_NUMBERS, *_ROUTE)


def is_routed(message: Message) -> bool:
    """Is its delivery to show an exchange or a routing key of its own?"""
    return any(map(message.properties.get, _ROUTE))


def properties_of(message: Message) -> Any:
    values: dict[str, Any] = {"message_id": message.id}
    for name, text in message.properties.items():
        if name not in NAMES:
            raise InputError(f"RabbitMQ has no property {name!r}, only {', '.join(NAMES)}")
        if len(text.encode()) > _LONGEST_TEXT:
            raise InputError(f"the property {name} has more than {_LONGEST_TEXT} bytes")
        if name in _NUMBERS and not (text.isascii() and text.isdigit() and int(text) <= _NUMBERS[name]):
            raise InputError(
                f"the property {name} must be a whole number up to {_NUMBERS[name]}, not {text!r}"
            )
        if name not in _ROUTE:
            values[name] = int(text) if name in ("priority", "timestamp") else text
    return pika.BasicProperties(
        content_type=message.content_type,
        headers=dict(message.headers) or None,
        delivery_mode=PERSISTENT_DELIVERY_MODE,
        **values,
    )
