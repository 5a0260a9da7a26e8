"""The `rabbitmq` transport."""

from collections.abc import Mapping

from conformance.brokers.rabbitmq.advice import advice
from conformance.brokers.rabbitmq.cluster import RabbitMqCluster
from conformance.brokers.rabbitmq.properties import NAMES
from conformance.brokers.rabbitmq.server import RabbitMqServer
from conformance.brokers.rabbitmq.source import RabbitMqOptions, RabbitMqSource
from conformance.sdk import Broker, ClientInfo, Plan, Source, Symptom, Transport, reference_command


class RabbitMq(Transport):
    name = "rabbitmq"
    server = RabbitMqServer()
    cluster = RabbitMqCluster()
    options = RabbitMqOptions
    several_sources = True
    properties = NAMES
    fixed_names = "isolated"
    tls_scheme = "amqps"

    def advice_for(self, client: ClientInfo) -> Mapping[Symptom, str]:
        return advice(client)

    def open(self, broker: Broker, plan: Plan) -> Source:
        return RabbitMqSource(broker, plan)

    def reference(self, variant: str) -> list[str]:
        return reference_command(__package__, variant)
