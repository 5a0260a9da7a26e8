"""Runs the programs that come with a server, from any process that has the server's description."""

import io
import subprocess
import tarfile
import threading
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from tempfile import TemporaryFile
from uuid import uuid4

from conformance.brokers.runtimes.engine import explained, require_engine
from conformance.brokers.runtimes.installers import install, search_path
from conformance.errors import BrokerError
from conformance.interfaces.servers import Broker, ServerSpec
from conformance.interfaces.services import Finished
from conformance.system import reaper

TIMEOUT = 600
# The engine's own way to give input needs a connection that can be half closed, which not all can.
_FROM_FILE = '{ rm -f "$0" 2>/dev/null; exec "$@"; } <"$0"'


def run_beside(
    spec: ServerSpec, server: Broker, command: Sequence[str], environment: Mapping[str, str], input: bytes
) -> Finished:
    try:
        if server.runtime == "container":
            return _in_container(server, command, environment, input)
        return _locally(spec, command, environment, input)
    except (subprocess.TimeoutExpired, TimeoutError):
        raise BrokerError(f"{command[0]} did not finish within {TIMEOUT} s.") from None


def _locally(spec: ServerSpec, command: Sequence[str], given: Mapping[str, str], input: bytes) -> Finished:
    # Nothing is inherited, so that the settings of whoever runs the tests cannot lead a client elsewhere.
    environment = {
        "PATH": search_path(install(spec.name, spec.version, spec.package).program_folders),
        **given,
    }
    try:
        with TemporaryFile() as source, TemporaryFile() as output, TemporaryFile() as errors:
            source.write(input)
            source.seek(0)
            child = reaper.spawn(command, env=environment, stdin=source, stdout=output, stderr=errors)
            try:
                status = child.process.wait(TIMEOUT)
            finally:
                child.kill()
            output.seek(0)
            errors.seek(0)
            return Finished(status, output.read(), errors.read().decode(errors="replace"))
    except OSError as error:
        raise BrokerError(f"Cannot run {command[0]}: {error.strerror}.") from error


def _in_container(server: Broker, command: Sequence[str], given: Mapping[str, str], input: bytes) -> Finished:
    from conformance.brokers.runtimes.container import LABEL  # Its client loads slowly.

    api = require_engine().docker.client.api
    file = tarfile.TarInfo(f"conformance-{uuid4().hex}")
    file.size = len(input)
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w") as tar:
        tar.addfile(file, io.BytesIO(input))
    finished: Future[Finished] = Future()

    def run() -> Finished:
        with explained(f"Cannot run {command[0]} in the server's container"):
            for container in api.containers(filters={"label": LABEL}):
                if any(each.get("PublicPort") == server.address.port for each in container["Ports"] or ()):
                    break
            else:
                raise BrokerError(f"Cannot run {command[0]}: the server's container has ended.")
            api.put_archive(container["Id"], "/tmp", packed.getvalue())
            words = ["sh", "-c", _FROM_FILE, f"/tmp/{file.name}", *command]
            started = api.exec_create(container["Id"], words, environment=dict(given), user="0")["Id"]
            output, errors = api.exec_start(started, demux=True)
            status = api.exec_inspect(started)["ExitCode"]
        return Finished(status, output or b"", (errors or b"").decode(errors="replace"))

    def report() -> None:
        try:
            finished.set_result(run())
        except Exception as error:  # Raised again on the thread that waits.
            finished.set_exception(error)

    # The engine's client would wait for ever.
    threading.Thread(target=report, daemon=True).start()
    return finished.result(TIMEOUT)
