"""Runs three nodes of a broker, each as the runtime would run a single one."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import replace
from secrets import token_hex

from conformance.brokers.runtimes import choice
from conformance.brokers.runtimes.readiness import START_TIMEOUT
from conformance.brokers.runtimes.versions import at_version
from conformance.errors import BrokerError
from conformance.interfaces.clusters import NODES, Cluster, ClusterSpec
from conformance.interfaces.servers import LOOPBACK, Node, Server, ServerSpec
from conformance.system.ports import reserve_ports

POLL = 0.1
LAST_LINES = 10


class Nodes(Cluster):
    def __init__(
        self,
        spec: ClusterSpec,
        runtime: str,
        image: str | None,
        version: str | None = None,
        *,
        timeout: float = START_TIMEOUT,
    ) -> None:
        self._spec = spec
        self._timeout = timeout
        with ExitStack() as resources:
            ports, secret = [reserve_ports(spec.ports, resources) for _ in range(NODES)], token_hex(16)
            members = [spec.node(number, ports, secret) for number in range(NODES)]

            def create(server: ServerSpec) -> Server:
                # A helper may be another product.
                if version and server.name == members[0].name:
                    server = at_version(server, version)
                if hasattr(server, "image"):
                    # The nodes reach each other on loopback.
                    server.image = replace(server.image, host_network=True)
                    if image and runtime == "container" and not choice.engine_for(server, runtime):
                        raise BrokerError(
                            "A cluster's nodes share this machine's 127.0.0.1, which this engine does not give to "
                            "a container. Take out broker.image, and they run as local processes of broker.version."
                        )
                return resources.enter_context(closing(choice.create(server, runtime, image)))

            self._helpers = [create(each) for each in spec.helpers(ports)]
            self.nodes = [create(each) for each in members]
            nodes = tuple(Node(number, LOOPBACK, each) for number, each in enumerate(ports))
            self.broker = replace(self.nodes[0].broker, nodes=nodes)
            self._resources = resources.pop_all()

    def start(self) -> None:
        for helper in self._helpers:
            helper.start()
        # None of them is ready until the others are there.
        pool = ThreadPoolExecutor(NODES)
        starts = [pool.submit(node.start) for node in self.nodes]
        pool.shutdown(wait=False)
        deadline, cause = time.monotonic() + self._timeout, ""
        while time.monotonic() < deadline:
            if errors := [error for start in starts if start.done() and (error := start.exception())]:
                cause = f": {str(errors[0]).partition('. Its last output')[0]}"
                break
            try:
                if all(start.done() for start in starts) and self._spec.formed(self.broker):
                    return
            except (OSError, BrokerError) as error:
                cause = f" within {self._timeout:g} s ({error})"
            time.sleep(POLL)
        raise BrokerError(
            f"the cluster did not form{cause or f' within {self._timeout:g} s'}.\n{self.last_output()}"
        )

    def stop(self, *, crash: bool) -> None:
        for node in self.nodes:
            node.stop(crash=crash)

    def output(self) -> str:
        return "\n".join(f"node {number}:\n{node.output()}" for number, node in enumerate(self.nodes))

    def last_output(self) -> str:
        tails = ("\n".join(node.output().splitlines()[-LAST_LINES:]) or "(nothing)" for node in self.nodes)
        return "\n".join(f"The last output of node {number}:\n{tail}" for number, tail in enumerate(tails))

    def close(self) -> None:
        self._resources.close()
