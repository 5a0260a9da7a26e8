"""Runs the consumer under test in a container, on this machine's network."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from conformance.brokers.runtimes.engine import NoEngine, find_engine
from conformance.brokers.runtimes.running_container import start_container
from conformance.errors import BrokerError, InputError
from conformance.system.running import Image, Running


class ConsumerImage(Image):
    def __init__(self, name: str) -> None:
        """Raises `InputError` if it could never start here."""
        engine = find_engine()
        instead = "or test the consumer as a process, with --consumer COMMAND"
        if isinstance(engine, NoEngine):
            raise InputError(
                f"consumer.image needs a container engine, but {engine.reason}. "
                f"Start Docker, point DOCKER_HOST at it, {instead}."
            )
        if not engine.shares_loopback:
            raise InputError(
                f"consumer.image has to share this machine's 127.0.0.1, but the engine at {engine.host} is in a "
                "virtual machine (as Docker Desktop is), is rootless, or remaps users. "
                f"Run this on a Linux machine whose engine is none of those, {instead}."
            )
        try:
            # Never pulled: a registry may hold a stranger's image under the name of a local build.
            if not engine.has_image(name):
                raise InputError(
                    f"the engine at {engine.host} has no image {name!r} (consumer.image): build or pull it first"
                )
        except BrokerError as error:
            raise InputError(f"consumer.image: {error}") from None
        self._engine, self._name = engine, name

    def start(self, command: Sequence[str], environment: Mapping[str, str], state: Path) -> Running:
        network = {"network_mode": "host", "binds": [f"{state}:{state}:z"]}
        return start_container(self._engine, "consumer", self._name, command, environment, network)
