"""Mosquitto with persistence."""

import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import PurePath
from types import MappingProxyType

from conformance.brokers.mqtt.client import connect
from conformance.sdk import Address, Broker, BrokerError, CondaPackage, Image, Launch, Layout, ServerSpec

CONFIG_FILE = "mosquitto.conf"


def await_save(broker: Broker) -> None:
    """Returns once what the broker holds now is on disk."""
    with connect(broker) as client:
        client.subscribe("$SYS/broker/log/I")
        client.await_message(b"Saving in-memory database")
        # It announces a save first, and answers nothing more until that is done.
        client.ping()


class Mosquitto(ServerSpec):
    name = "mosquitto"
    version = "2.0.20"
    oldest_version = "1.6"
    schemes = ("mqtt", "tcp")
    usual_ports = MappingProxyType({"client": 1883})

    @staticmethod
    def release(version: str) -> tuple[CondaPackage, Image]:
        return CondaPackage((f"mosquitto=={version}",)), Image(
            f"eclipse-mosquitto:{version}", PurePath("/mosquitto"), "mosquitto"
        )

    package, image = release(version)

    def running_version(self, broker: Broker) -> str | None:
        # Another MQTT broker may refuse the topic, or have nothing there.
        with suppress(BrokerError), connect(broker) as client:
            client.subscribe("$SYS/broker/version")
            client.ping()
            for retained in client.take():
                if said := re.fullmatch(rb"mosquitto version ([\w.+-]+)", retained.body):
                    return said[1].decode()
        return None

    def files(self, layout: Layout) -> Mapping[str, str]:
        lines = (
            f"listener {layout.ports['client']} {layout.bind}",
            "allow_anonymous true",
            "set_tcp_nodelay true",
            # By default it drops, yet acknowledges, whatever is beyond 1,000 queued messages.
            "max_queued_messages 0",
            # Root would otherwise become a user who cannot write the data. Anyone else stays who they are.
            "user root",
            "persistence true",
            f"persistence_location {layout.data}/",
            # Each save writes and syncs the whole state, which is too slow to do on every change.
            "autosave_interval 1",
            "connection_messages false",
            "log_dest stderr",
            # So that `await_save` can see a save.
            "log_dest topic",
        )
        return {CONFIG_FILE: "".join(f"{line}\n" for line in lines)}

    def command(self, layout: Layout) -> list[str]:
        # conda-forge installs it in sbin/.
        script = 'PATH="$1:$PATH" exec mosquitto -c "$2"'
        return ["sh", "-c", script, "sh", str(layout.home / "sbin"), str(layout.config / CONFIG_FILE)]

    def launch(self, layout: Layout) -> Launch:
        return Launch(["mosquitto", "-c", str(layout.config / CONFIG_FILE)])

    def url(self, address: Address) -> str:
        return f"mqtt://{address}"

    def ready(self, broker: Broker) -> bool:
        try:
            with connect(broker, timeout=2):
                return True
        except BrokerError as error:
            raise OSError(str(error)) from None
