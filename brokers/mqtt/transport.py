"""The `mqtt` transport."""

from collections.abc import Mapping

from conformance.brokers.mqtt.advice import advice
from conformance.brokers.mqtt.client import PROPERTIES
from conformance.brokers.mqtt.server import Mosquitto
from conformance.brokers.mqtt.source import MqttSource
from conformance.sdk import Broker, ClientInfo, Plan, Source, Symptom, Transport, reference_command


class Mqtt(Transport):
    name = "mqtt"
    server = Mosquitto()
    scale_out = False
    several_sources = True
    properties = tuple(PROPERTIES)
    fixed_names = "own server"
    tls_scheme = "mqtts"

    def advice_for(self, client: ClientInfo) -> Mapping[Symptom, str]:
        return advice(client)

    def open(self, broker: Broker, plan: Plan) -> Source:
        return MqttSource(broker, plan)

    def reference(self, variant: str) -> list[str]:
        return reference_command(__package__, variant)
