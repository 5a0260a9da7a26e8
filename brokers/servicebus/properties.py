"""The properties that a message may be given, by the SDK's names for them."""

from typing import Any

from conformance.sdk import InputError, Message

PROPERTIES = ("subject", "message_id", "correlation_id", "reply_to", "reply_to_session_id", "to")
_LONGEST_ID = 128


def properties_of(message: Message) -> dict[str, Any]:
    for name, text in message.properties.items():
        if name not in PROPERTIES:
            raise InputError(f"Service Bus has no property {name!r}, only {', '.join(PROPERTIES)}")
        if name in ("message_id", "reply_to_session_id") and not 0 < len(text) <= _LONGEST_ID:
            raise InputError(f"the property {name} must have from 1 to {_LONGEST_ID} characters")
    return {"message_id": message.id, **message.properties}
