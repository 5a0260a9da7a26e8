"""The `nats` transport."""

from collections.abc import Mapping

from conformance.brokers.nats.advice import advice
from conformance.brokers.nats.cluster import NatsCluster
from conformance.brokers.nats.server import NatsServer
from conformance.brokers.nats.source import NatsSource
from conformance.sdk import Broker, ClientInfo, Plan, Source, Symptom, Transport, reference_command


class Nats(Transport):
    name = "nats"
    server = NatsServer()
    cluster = NatsCluster()
    several_sources = True
    fixed_names = "own server"
    tls_scheme = "tls"

    def advice_for(self, client: ClientInfo) -> Mapping[Symptom, str]:
        return advice(client)

    def open(self, broker: Broker, plan: Plan) -> Source:
        return NatsSource(broker, plan)

    def reference(self, variant: str) -> list[str]:
        return reference_command(__package__, variant)
