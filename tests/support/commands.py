"""Runs the product as a user would: a real pytest or `conformance` process, in a folder of its own."""

import json
import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

BIN = Path(sys.executable).parent
ROOT = Path(__file__).parents[2]


class Outcome(NamedTuple):
    status: int
    output: str
    folder: Path

    @property
    def report(self):
        return json.loads((self.folder / "conformance-report/results.json").read_text())

    @property
    def verdicts(self):
        return {f"{r['transport']}/{r['scenario']}": r["verdict"] for r in self.report["results"]}


def environment(folder, programs=BIN, **extra):
    """Its temporary folder is its own, which shows what it leaves behind."""
    (folder / "tmp").mkdir(exist_ok=True)
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
    return {
        **inherited,
        "PATH": f"{programs}{os.pathsep}{os.environ['PATH']}",
        "TMPDIR": str(folder / "tmp"),
        "XDG_STATE_HOME": str(folder / "tmp/.cache"),
        # Keeps `auto` on the local runtime, also on a machine that has Docker.
        "DOCKER_HOST": f"unix://{folder}/no-engine.sock",
        **extra,
    }


def leftovers(folder):
    """The processes and temporary files of a command that ran in `folder`, but for its clean-up helper."""
    found = [path.name for path in (folder / "tmp").glob("conformance*")]
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            # In this order: the helper may end between the two reads, and then both read as empty.
            words = process.cmdline()
            ours = process.environ().get("TMPDIR") == str(folder / "tmp")
            if ours and not any("reaper_helper" in word for word in words):
                found.append(words)
    return found


def command(folder, *words, programs=BIN, **extra):
    finished = subprocess.run(
        words,
        cwd=folder,
        env=environment(folder, programs, **extra),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=900,
    )
    assert not (left := leftovers(folder)), left
    return Outcome(finished.returncode, finished.stdout, folder)
