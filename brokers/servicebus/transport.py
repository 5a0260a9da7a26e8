"""The `servicebus` transport. Its client is an extra, so nothing here imports it before a scenario needs it."""

from conformance.brokers.servicebus.namespace import Namespace
from conformance.brokers.servicebus.options import ServiceBusOptions
from conformance.brokers.servicebus.properties import PROPERTIES
from conformance.brokers.servicebus.server import ServiceBusServer
from conformance.sdk import Broker, Options, Plan, ServerSpec, Source, Symptom, Transport, reference_command

ADVICE = {
    Symptom.ACKED_EARLY: "Automatic completion follows the handler's return, so that has to wait for the effect.",
    Symptom.ACKED_FAILURE: "Abandoning a message has it sent again.",
    Symptom.NO_ACKS: "The consumer receives and deletes, also what it only prefetches. Use peek-lock.",
    Symptom.NOT_REDELIVERED: "A deferred message comes again only when it is asked for by its sequence number.",
    Symptom.UNACKNOWLEDGED: "Once a lock has run out, completing fails.",
    Symptom.NOT_RESUBSCRIBED: "After a lost link or lock, open a new receiver or accept the next session.",
    Symptom.OUTLASTED_LEASE: "The lease is the lock on the message or its session.",
    Symptom.REDELIVERED_LATE: "Service Bus keeps order only within a session.",
    Symptom.GIVEN_UP_HEALTHY: "Each lock that runs out counts towards MaxDeliveryCount, also while the message "
    "only waits in the prefetch buffer.",
    Symptom.OVER_WINDOW: "The prefetch count, the batch size and the number of concurrent calls all add to it.",
}


class ServiceBus(Transport):
    name = "servicebus"
    server = ServiceBusServer(ServiceBusOptions())
    options = ServiceBusOptions
    several_sources = True
    properties = PROPERTIES
    fixed_names = "own server"
    advice = ADVICE

    def server_for(self, options: Options) -> ServerSpec:
        assert isinstance(options, ServiceBusOptions)
        return ServiceBusServer(options)

    def one_at_a_time(self, broker: Broker) -> bool:
        # The emulator allows ten connections, and one scenario can need them all.
        return not broker.stand_in and not Namespace.parse(broker.url).tls

    def open(self, broker: Broker, plan: Plan) -> Source:
        from conformance.brokers.servicebus.source import ServiceBusSource

        return ServiceBusSource(broker, plan)

    def reference(self, variant: str) -> list[str]:
        self.server.require_extra()
        return reference_command(__package__, variant)
