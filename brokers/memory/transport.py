"""The `memory` transport."""

from conformance.brokers.memory.server import MemoryQueues
from conformance.brokers.memory.source import MemorySource
from conformance.sdk import Broker, Plan, Source, Symptom, Transport, reference_command

ADVICE = {
    Symptom.ACKED_FAILURE: "Abandoning a message has it sent again.",
    Symptom.NO_ACKS: "receive-and-delete never sends a message again. Use receive.",
    Symptom.UNACKNOWLEDGED: "Once a lock has run out, completing fails.",
    Symptom.GIVEN_UP_HEALTHY: "Delivery-Count also grows when a lock ends on a message that was only waiting.",
}


class Memory(Transport):
    name = "memory"
    server = MemoryQueues()
    several_sources = True
    fixed_names = "own server"
    advice = ADVICE

    def open(self, broker: Broker, plan: Plan) -> Source:
        return MemorySource(broker, plan)

    def reference(self, variant: str) -> list[str]:
        return reference_command(__package__, variant)
