"""Three RabbitMQ nodes, and the port mapper by which they find each other."""

import socket
from collections.abc import Mapping, Sequence

from conformance.brokers.rabbitmq.leaders import COOKIE, node_name
from conformance.brokers.rabbitmq.management import Management
from conformance.brokers.rabbitmq.server import ERLANG_FLAGS, RabbitMqServer
from conformance.sdk import LOOPBACK, Broker, ClusterSpec, Launch, Layout, ServerSpec


class PortMapper(RabbitMqServer):
    def __init__(self, port: int) -> None:
        self.given_ports = {"client": port}

    def files(self, layout: Layout) -> Mapping[str, str]:
        return {}

    def environment(self, layout: Layout) -> Mapping[str, str]:
        return {"ERL_EPMD_ADDRESS": LOOPBACK, "ERL_EPMD_PORT": str(layout.ports["client"])}

    def command(self, layout: Layout) -> list[str]:
        return ["epmd"]

    def launch(self, layout: Layout) -> Launch:
        return Launch(self.command(layout), self.environment(layout))

    def ready(self, broker: Broker) -> bool:
        socket.create_connection(broker.address, timeout=2).close()
        return True


class RabbitMqNode(RabbitMqServer):
    def __init__(self, number: int, ports: Sequence[Mapping[str, int]], secret: str) -> None:
        self.given_ports = {name: port for name, port in ports[number].items() if name != "epmd"}
        self._peers = len(ports)
        self._own = {
            "ERL_EPMD_PORT": str(ports[0]["epmd"]),
            "RABBITMQ_NODENAME": node_name(number),
            "RABBITMQ_SERVER_ERL_ARGS": f"{ERLANG_FLAGS} -setcookie {secret}",
            COOKIE: secret,
        }

    def settings(self, layout: Layout) -> dict[str, object]:
        peers = {f"cluster_formation.classic_config.nodes.{n + 1}": node_name(n) for n in range(self._peers)}
        return (
            super().settings(layout)
            | peers
            | {
                "cluster_formation.peer_discovery_backend": "classic_config",
                "cluster_formation.discovery_retry_interval": 200,
                "cluster_formation.discovery_retry_limit": 300,
            }
        )

    def environment(self, layout: Layout) -> Mapping[str, str]:
        return {**super().environment(layout), **self._own}

    def command(self, layout: Layout) -> list[str]:
        return ["rabbitmq-server"]

    def launch(self, layout: Layout) -> Launch:
        return Launch(environment=self.environment(layout))


class RabbitMqCluster(ClusterSpec):
    ports = RabbitMqServer.ports

    def helpers(self, ports: Sequence[Mapping[str, int]]) -> Sequence[ServerSpec]:
        return [PortMapper(ports[0]["epmd"])]

    def node(self, number: int, ports: Sequence[Mapping[str, int]], secret: str) -> ServerSpec:
        return RabbitMqNode(number, ports, secret)

    def formed(self, broker: Broker) -> bool:
        return Management(broker).running_nodes() == len(broker.nodes)
