"""nats-server with JetStream on file storage."""

import json
import re
import socket
from collections.abc import Mapping
from pathlib import PurePosixPath
from types import MappingProxyType

from conformance.sdk import Address, Broker, GoPackage, Image, Launch, Layout, ServerSpec

CONFIG_FILE = "nats.conf"


class NatsServer(ServerSpec):
    name = "nats"
    version = "2.15.3"
    oldest_version = "2.10"
    schemes = ("nats",)
    usual_ports = MappingProxyType({"client": 4222})

    @staticmethod
    def release(version: str) -> tuple[GoPackage, Image]:
        return GoPackage(f"github.com/nats-io/nats-server/v2@v{version}", "nats-server"), Image(
            f"nats:{version}-alpine", PurePosixPath("/usr/local")
        )

    package, image = release(version)

    def running_version(self, broker: Broker) -> str | None:
        said = re.search(rb'"version": *"([\w.+-]+)"', _greeting(broker))
        return said[1].decode() if said else None

    def files(self, layout: Layout) -> Mapping[str, str]:
        return {CONFIG_FILE: json.dumps(self.settings(layout), indent=2, ensure_ascii=False)}

    def settings(self, layout: Layout) -> dict[str, object]:
        return {
            "host": layout.bind,
            "port": layout.ports["client"],
            "jetstream": {"store_dir": str(layout.data)},
        }

    def command(self, layout: Layout) -> list[str]:
        return ["nats-server", "--config", str(layout.config / CONFIG_FILE)]

    def launch(self, layout: Layout) -> Launch:
        return Launch(self.command(layout)[1:])

    def url(self, address: Address) -> str:
        return f"nats://{address}"

    def ready(self, broker: Broker) -> bool:
        # It greets clients only after JetStream has recovered its streams.
        return _greeting(broker).startswith(b"INFO ")


def _greeting(broker: Broker) -> bytes:
    with (
        socket.create_connection(broker.address, timeout=2) as connection,
        connection.makefile("rb") as lines,
    ):
        return lines.readline(65_536)
