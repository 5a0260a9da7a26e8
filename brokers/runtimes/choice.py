"""Picks the runtime for a server that the harness starts itself."""

from abc import abstractmethod
from dataclasses import replace

from conformance.brokers.runtimes.engine import Engine, NoEngine, find_engine, require_engine
from conformance.brokers.runtimes.local import LocalServer
from conformance.errors import BrokerError, InputError
from conformance.interfaces.servers import InProcess, Server, ServerSpec


class Composed(ServerSpec):
    """A server that is more than its own command in one container."""

    @abstractmethod
    def containers(self, engine: Engine, image: str | None) -> Server:
        """Not started yet. `image` replaces the usual one."""


def create(spec: ServerSpec | InProcess, runtime: str, image: str | None = None) -> Server:
    """`runtime` is auto, container or local. The server is not started yet."""
    if isinstance(spec, InProcess):
        server = spec.create()
        server.broker = replace(server.broker, stand_in=spec.stand_in or server.broker.stand_in)
        return server
    engine = engine_for(spec, runtime)
    if engine is None:
        return LocalServer(spec)
    if isinstance(spec, Composed):
        return spec.containers(engine, image)

    from conformance.brokers.runtimes.container import ContainerServer

    return ContainerServer(spec, engine, image)


def engine_for(spec: ServerSpec, runtime: str) -> Engine | None:
    """The engine that is to run it, or None if it is to be a local process."""
    has_image = hasattr(spec, "image")  # A vendor's server need not have one.
    if runtime == "container":
        if not has_image:
            raise BrokerError(f'{spec.name} has no container image. Set broker.runtime = "local".')
        if spec.image_withheld:
            raise InputError(spec.image_withheld)
        require_engine()
    if runtime == "local" or not has_image or spec.image_withheld:
        return None
    if isinstance(engine := find_engine(), NoEngine):
        return None
    # Only a process can have this machine's loopback beside Docker Desktop or a rootless engine.
    return engine if engine.shares_loopback or not spec.image.host_network else None
