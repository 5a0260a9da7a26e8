"""Advice in MQTT's terms. It names a setting only where the wire shows that it is not in force."""

from conformance.sdk import ClientInfo, Symptom

_ALWAYS = {
    Symptom.ACKED_FAILURE: "MQTT has no nack, and an error code in PUBACK ends the delivery too, so retry in place.",
    Symptom.NO_ACKS: "QoS 0 never sends a message again. Subscribe at QoS 1, in a persistent session.",
    Symptom.UNCONFIRMED_COPY: "Wait for the copy's PUBACK, and read its reason code.",
    Symptom.NOT_RESUBSCRIBED: "A broker may have lost the session, so subscribe on every connect.",
    Symptom.GIVEN_UP_HEALTHY: "DUP is set on all that was in flight when a connection ended, also on messages "
    "that were never tried. Count attempts, not deliveries.",
    Symptom.OVER_WINDOW: "In MQTT 5, Receive Maximum bounds what the broker sends.",
    Symptom.STALE_ACK: "Once a session is lost, a packet id may name another message. Drop the acks of an "
    "earlier connection.",
    Symptom.PUBLISH_REORDERED: "A publish that is sent again can land behind later ones. Wait for the PUBACK of a "
    "key's message before sending its next, or allow one message in flight.",
    Symptom.FELL_SILENT: "The client's network loop has ended or is blocked. In paho for Python, an exception in "
    "a callback ends the thread of loop_start(): catch it there, or use loop_forever() so that the process exits.",
}


def advice(client: ClientInfo) -> dict[Symptom, str]:
    found, settings = dict(_ALWAYS), client.settings
    if not settings:
        return found
    found[Symptom.ACKED_EARLY] = (
        "At QoS 2, most clients send PUBREC before they call the handler: use QoS 1, or store the message first."
        if settings["QoS"] == "2"
        else "Unless acks are manual, a client sends PUBACK by itself, at the latest when the callback returns."
    )
    gone = (Symptom.NEVER_DELIVERED, Symptom.NOT_REDELIVERED)
    if settings["session"] == "clean":
        found |= dict.fromkeys(
            gone, "The session is clean: turn clean session off, and in MQTT 5 set a session expiry too."
        )
    elif int(settings["client ids used"]) > 1:
        found |= dict.fromkeys(
            gone, f"The wire shows {settings['client ids used']} client ids: use the same one on every start."
        )
    if settings["subscription"] == "shared":
        found[Symptom.REORDERED] = (
            "A shared subscription ignores keys: give each key a topic with one subscriber."
        )
    if settings["keep-alive"] == "0 s":
        found[Symptom.DEAD_LINK] = "The keep-alive is switched off: turn it on."
    else:
        alive = f"The keep-alive is {settings['keep-alive']}, and works only while the network loop is free."
        found |= dict.fromkeys((Symptom.DEAD_LINK, Symptom.OUTLASTED_LEASE), alive)
    return found
