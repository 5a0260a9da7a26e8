"""Runs a real server in a container, with its ports on this machine's loopback."""

import io
import tarfile
import time
from collections.abc import Iterable, Mapping
from contextlib import ExitStack, suppress
from pathlib import PurePosixPath
from typing import Any
from uuid import uuid4

from docker.errors import APIError, DockerException
from docker.models.containers import Container

from conformance.brokers.runtimes.commands import describe_exit, with_output
from conformance.brokers.runtimes.engine import Engine, explained
from conformance.brokers.runtimes.readiness import START_TIMEOUT, STOP_TIMEOUT, boot_failure
from conformance.errors import BrokerError
from conformance.interfaces.servers import LOOPBACK, Address, Broker, Layout, Server, ServerSpec
from conformance.system.ports import check_free
from conformance.system.ports import (
    reserve_ports as reserve_ports,  # For transports, which may not import it.
)

# An anonymous volume: the preparing container can share it, and it is removed with the server's.
VOLUME = PurePosixPath("/conformance")
EVERY_ADDRESS = "0.0.0.0"
LABEL = "conformance.server"
# Each poll is a request to the engine.
MAX_PAUSE = 0.2


class ContainerServer(Server):
    def __init__(
        self,
        spec: ServerSpec,
        engine: Engine,
        image: str | None = None,
        *,
        start_timeout: float = START_TIMEOUT,
    ) -> None:
        self._spec = spec
        self._engine = engine
        self._image = image or spec.image.name
        self._title = f"{spec.name} in {self._image}"
        self._start_timeout = start_timeout
        engine.ensure_image(self._image)
        with ExitStack() as resources:
            ports = spec.given_ports or reserve_ports(spec.ports, resources)
            bind = LOOPBACK if spec.image.host_network else EVERY_ADDRESS
            self._layout = Layout(spec.image.home, VOLUME / "config", VOLUME / "data", bind, ports)
            launch = spec.launch(self._layout)
            self._preparation = None if launch else spec.prepare(self._layout)
            if launch:
                how = {"command": list(launch.arguments) or None, "environment": dict(launch.environment)}
            else:
                program, *arguments = spec.command(self._layout)
                how = self._instead_of_entry_point([spec.image.program or program, *arguments])
            with explained(f"Cannot create a container for {self._title}"):
                self._container = self._create(resources, volumes=[str(VOLUME)], **how, **self._network())
                files = {f"config/{name}": text for name, text in spec.files(self._layout).items()}
                self._container.put_archive(str(VOLUME), archive(files, ("config", "data")))
                if launch and launch.files:
                    own = {path.lstrip("/"): text for path, text in launch.files.items()}
                    self._container.put_archive("/", archive(own))
            # Another image may hold any version.
            version = spec.version if self._image == spec.image.name else self._image
            url = spec.url(Address(LOOPBACK, ports["client"]))
            self.broker = Broker(url, LOOPBACK, ports, "container", version, spec.stand_in)
            self._resources = resources.pop_all()

    def start(self) -> None:
        with explained(f"Cannot start {self._title}"):
            if _running(self._container):
                return
            if self._preparation:
                self._prepare(self._preparation)
            self._preparation = None
            if self._spec.image.host_network:  # For a published port, the engine checks.
                check_free(self._title, self.broker.ports.values())
            try:
                self._container.start()
                if cause := boot_failure(
                    self._spec, self.broker, self._exit_code, self._start_timeout, MAX_PAUSE
                ):
                    raise with_output(f"{self._title} {cause}", log_tail(self._container, lines=30))
            except BaseException:
                with suppress(BrokerError):
                    self.stop(crash=True)
                raise

    def stop(self, *, crash: bool) -> None:
        with explained(f"Cannot stop {self._title}"):
            halt(self._container, crash=crash)

    def execute(self, command: list[str]) -> str:
        with explained(f"Cannot run a command beside {self._title}"):
            code, output = self._container.exec_run(command, user=self._spec.image.user or "")
        assert isinstance(output, bytes)
        said = output.decode(errors="replace").rstrip()
        if code:
            raise with_output(f"A command beside {self._title} {describe_exit(code)}", said)
        return said

    def output(self) -> str:
        return log_tail(self._container, lines=100)

    def close(self) -> None:
        self._resources.close()

    def _network(self) -> dict[str, Any]:
        if self._spec.image.host_network:
            return {"network": "host"}
        return {"ports": {f"{port}/tcp": (LOOPBACK, port) for port in self._layout.ports.values()}}

    def _instead_of_entry_point(self, command: list[str]) -> dict[str, Any]:
        environment = dict(self._spec.environment(self._layout))
        return {"entrypoint": command, "environment": environment, "stop_signal": "SIGTERM"}

    def _create(self, resources: ExitStack, **options: Any) -> Container:
        name = f"conformance-{self._spec.name}-{uuid4().hex[:16]}"
        with self._engine.creating_container(name, resources):
            return self._engine.docker.create(
                self._image,
                name=name,
                labels={LABEL: self._spec.name},
                user=self._spec.image.user,
                healthcheck={"test": ["NONE"]},
                **options,
            )

    def _prepare(self, command: list[str]) -> None:
        with ExitStack() as resources:
            container = self._create(
                resources, volumes_from=[self._container.id], **self._instead_of_entry_point(command)
            )
            container.start()
            deadline = time.monotonic() + self._start_timeout
            while _running(container) and time.monotonic() < deadline:
                time.sleep(MAX_PAUSE)
            state = container.attrs["State"]
            if state["Running"]:
                cause = f"did not finish within {self._start_timeout:g} s"
            elif state["ExitCode"]:
                cause = describe_exit(state["ExitCode"])
            else:
                return
            raise with_output(f"Preparing {self._title} {cause}", log_tail(container, lines=30))

    def _exit_code(self) -> int | None:
        return exit_code(self._container)


def exit_code(container: Container) -> int | None:
    return None if _running(container) else int(container.attrs["State"]["ExitCode"])


def halt(container: Container, *, crash: bool) -> None:
    try:
        if crash:
            container.kill()
        else:
            container.stop(timeout=round(STOP_TIMEOUT))
    except APIError:
        if _running(container):
            raise
    container.wait(timeout=STOP_TIMEOUT)


def _running(container: Container) -> bool:
    container.reload()
    return bool(container.attrs["State"]["Running"])


def log_tail(container: Container, lines: int) -> str:
    try:
        return container.logs(tail=lines).decode(errors="replace").rstrip()
    except (DockerException, OSError) as error:
        return f"(the engine does not give it: {error})"


def archive(files: Mapping[str, str], folders: Iterable[str] = ()) -> bytes:
    """The folders are open to all, since only the image knows the id of its user."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as tar:
        for name in folders:
            folder = tarfile.TarInfo(name)
            folder.type, folder.mode = tarfile.DIRTYPE, 0o777
            tar.addfile(folder)
        for name, text in files.items():
            content = text.encode()
            file = tarfile.TarInfo(name)
            file.size = len(content)
            tar.addfile(file, io.BytesIO(content))
    return buffer.getvalue()
