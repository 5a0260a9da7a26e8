"""Workers that share neither loopback nor folders with the controller, such as xdist's socket workers."""

from collections.abc import Generator, Mapping
from hashlib import sha256
from pathlib import Path

import msgspec
import pytest

from conformance.errors import InputError
from conformance.session.identity import identify
from conformance.session.invocation import Invocation
from conformance.session.scenarios import FOLDER

# The attribute of a test report that carries a scenario's files, by their names in the output folder.
FILES = "conformance_files"


def fingerprint(invocation: Invocation) -> dict[str, str]:
    """What has to be the same everywhere, for the controller to report a worker's verdicts as its own."""
    project = invocation.project
    config = msgspec.json.encode(project.config.model_dump(mode="json"), order="sorted")
    return {
        "config": sha256(config).hexdigest(),
        "consumer": identify(project).digest,
        "version of conformance": invocation.harness_version,
    }


class Worker:
    def __init__(self, invocation: Invocation, controllers: Mapping[str, str]) -> None:
        self._out = invocation.out
        self._different = [what for what, own in fingerprint(invocation).items() if own != controllers[what]]

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self) -> None:
        if self._different:
            what = " and the ".join(self._different)
            raise InputError(f"the worker in {Path.cwd()} differs from the controller in the {what}")

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        """Sends a scenario's files with its last report, by when they are closed."""
        report = yield
        if call.when == "teardown" and (folder := item.stash.get(FOLDER, None)):
            paths = (path for path in folder.rglob("*") if path.is_file())
            setattr(report, FILES, {str(path.relative_to(self._out)): path.read_bytes() for path in paths})
        return report


def receive(report: pytest.TestReport, out: Path) -> None:
    for name, content in vars(report).pop(FILES, {}).items():
        if (path := (out / name).resolve()).is_relative_to(out.resolve()):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
