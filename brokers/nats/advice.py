"""Advice in the terms of NATS. It names a setting only where the wire shows that it is not in force."""

from conformance.sdk import ClientInfo, Symptom

_ALWAYS = {
    Symptom.ACKED_FAILURE: "A NAK has it sent again; +TERM ends it as an ack does.",
    Symptom.UNCONFIRMED_COPY: "Only a JetStream publish is answered: wait for its PubAck, and read it.",
    Symptom.NOT_RESUBSCRIBED: "A pull ends with its connection or its consumer: give each an expiry, and pull "
    "again.",
    Symptom.DEAD_LINK: "A NATS client finds a dead link by its unanswered pings.",
    Symptom.GIVEN_UP_HEALTHY: "The delivery count also grows while a message waits in the prefetch buffer. Pull "
    "only what can be finished within AckWait, or send +WPI for all that is held.",
    Symptom.PUBLISH_REORDERED: "A publish that is sent again lands behind later ones, with or without "
    "Nats-Msg-Id. Wait for the PubAck of a key's message before sending its next.",
    Symptom.FELL_SILENT: "The loop that reads the connection and answers pings has ended or is blocked. Keep "
    "blocking calls off it, and let the process exit when it ends.",
}


def advice(client: ClientInfo) -> dict[Symptom, str]:
    found, settings = dict(_ALWAYS), client.settings
    if "ack_policy" not in settings:
        core = "Core NATS keeps nothing and never sends a message again. Use a durable JetStream consumer."
        return (
            found | dict.fromkeys((Symptom.NO_ACKS, Symptom.NEVER_DELIVERED), core)
            if client.library
            else found
        )
    found[Symptom.OUTLASTED_LEASE] = f"AckWait is {settings['ack_wait']}, and +WPI starts it anew."
    if settings["ack_policy"] == "none":
        found[Symptom.NO_ACKS] = "The ack policy is none: use AckExplicit."
    elif settings["ack_policy"] == "all":
        found[Symptom.ACKED_WITH_LATER] = "The ack policy is all: use AckExplicit."
    if (policy := settings.get("deliver_policy", "all")) != "all":
        found[Symptom.NEVER_DELIVERED] = (
            f"The deliver policy is {policy}, which skips the backlog: use DeliverAll."
        )
    if int(settings["consumers used"]) > 1:
        found[Symptom.REPLAYED] = found[Symptom.NOT_REDELIVERED] = (
            f"The wire shows {settings['consumers used']} consumer names: use one durable name on every start."
        )
    else:
        found[Symptom.REPLAYED] = "A durable that is deleted, or expires, begins again under the same name."
    if (window := settings.get("max_ack_pending", "1")) != "1":
        found[Symptom.OVER_WINDOW] = f"MaxAckPending is {window}: lower it, or pull smaller batches."
        found[Symptom.REDELIVERED_LATE] = (
            f"MaxAckPending is {window}, and JetStream keeps the order of redeliveries only if it is 1."
        )
    return found
