"""A single RabbitMQ node with the management plugin, and a port mapper of its own."""

import socket
from collections.abc import Mapping
from pathlib import PurePath
from types import MappingProxyType

from conformance.brokers.rabbitmq.framing import GREETING
from conformance.brokers.rabbitmq.versions import version_at
from conformance.sdk import LOOPBACK, Address, Broker, CondaPackage, Image, Launch, Layout, ServerSpec

ACCOUNT = "conformance"
HTTP_REQUEST = b"HEAD / HTTP/1.0\r\n\r\n"
ERLANG_FLAGS = (
    "+S 2:2 +SDcpu 2:2 +SDio 4 +sbwt none +sbwtdcpu none +sbwtdio none +P 65536 "
    "-kernel inet_dist_use_interface {127,0,0,1}"
)


class RabbitMqServer(ServerSpec):
    name = "rabbitmq"
    version = "4.2.5"
    oldest_version = "3.13"
    ports = ("client", "management", "epmd", "distribution")
    schemes = ("amqp",)
    usual_ports = MappingProxyType({"client": 5672, "management": 15672})

    @staticmethod
    def release(version: str) -> tuple[CondaPackage, Image]:
        return CondaPackage((f"rabbitmq-server =={version}",)), Image(
            f"rabbitmq:{version}-management", PurePath("/opt/rabbitmq"), "rabbitmq"
        )

    package, image = release(version)

    def running_version(self, broker: Broker) -> str | None:
        return version_at(broker.address)

    def settings(self, layout: Layout) -> dict[str, object]:
        return {
            "listeners.tcp.1": f"{layout.bind}:{layout.ports['client']}",
            "management.tcp.ip": layout.bind,
            "management.tcp.port": layout.ports["management"],
            # Unlike guest, this user may also connect from outside a container.
            "default_user": ACCOUNT,
            "default_pass": ACCOUNT,
            "management_agent.disable_metrics_collector": "true",
            "log.console": "true",
            "log.file": "false",
        }

    def files(self, layout: Layout) -> Mapping[str, str]:
        return {
            "rabbitmq.conf": "".join(f"{key} = {value}\n" for key, value in self.settings(layout).items()),
            # A consumer timeout is only looked at on this tick, by default once a minute.
            "advanced.config": "[{rabbit, [{channel_tick_interval, 500}]}].\n",
            "enabled_plugins": "[rabbitmq_management].\n",
            "rabbitmq-env.conf": "",
        }

    def environment(self, layout: Layout) -> Mapping[str, str]:
        return {
            "HOME": str(layout.data),  # For the Erlang cookie.
            "ERL_EPMD_ADDRESS": LOOPBACK,
            "ERL_EPMD_PORT": str(layout.ports.get("epmd", "")),
            # Erlang would start epmd as a daemon, which outlives the server.
            "ERL_AFLAGS": "-start_epmd false",
            "ERL_CRASH_DUMP_SECONDS": "0",
            "RABBITMQ_NODENAME": "rabbit@localhost",
            "RABBITMQ_DIST_PORT": str(layout.ports["distribution"]),
            "RABBITMQ_SERVER_ERL_ARGS": ERLANG_FLAGS,
            "RABBITMQ_CONF_ENV_FILE": str(layout.config / "rabbitmq-env.conf"),
            "RABBITMQ_CONFIG_FILE": str(layout.config / "rabbitmq.conf"),
            "RABBITMQ_CONFIG_FILES": str(layout.config / "conf.d"),
            "RABBITMQ_ADVANCED_CONFIG_FILE": str(layout.config / "advanced.config"),
            "RABBITMQ_ENABLED_PLUGINS_FILE": str(layout.config / "enabled_plugins"),
            "RABBITMQ_MNESIA_BASE": str(layout.data / "node"),
            "RABBITMQ_LOG_BASE": str(layout.data / "log"),
        }

    def command(self, layout: Layout) -> list[str]:
        return ["sh", "-c", "epmd & exec rabbitmq-server"]

    def launch(self, layout: Layout) -> Launch:
        # Here Erlang may start epmd, which ends with the container.
        return Launch(environment={**self.environment(layout), "ERL_AFLAGS": ""})

    def url(self, address: Address) -> str:
        return f"amqp://{ACCOUNT}:{ACCOUNT}@{address}/%2F"

    def ready(self, broker: Broker) -> bool:
        # It listens for clients only after it has recovered its queues.
        management = Address(broker.host, broker.ports["management"])
        return _answers(broker.address, GREETING, b"\x01") and _answers(management, HTTP_REQUEST, b"H")


def _answers(address: Address, greeting: bytes, first_byte: bytes) -> bool:
    with socket.create_connection(address, timeout=2) as connection:
        connection.sendall(greeting)
        return connection.recv(1) == first_byte
