"""docs/tutorial.md is followed as a reader would: its files are saved, and its commands run, in order."""

import re
import shlex
import tomllib

import pytest
from ruamel.yaml import YAML

from conformance.config import loader
from conformance.config.schema import Config
from tests.docs.pages import blocks
from tests.support.commands import BIN, ROOT, command

PAGE = ROOT / "docs/tutorial.md"
STEPS = [block for block in blocks(PAGE) if block.heading[:1].isdigit()]
VARIATIONS = [block for block in blocks(PAGE) if block not in STEPS]
CLONE = "/path/to/this/clone"


class Reader:
    def __init__(self, home):
        self._home = home
        self._output = ""
        self.folder = home / "billing"
        self.folder.mkdir()

    def follow(self, block):
        if block.language == "sh":
            stated = re.search(r"exits with status (\d+):$", block.lead)
            for line in block.text.splitlines():
                self._run(line, int(stated[1]) if stated else 0)
        elif block.language == "text":
            self._compare(block.text)
        elif block.language == "diff":
            self._edit(block.text.splitlines(keepends=True))
        else:
            path = self.folder / re.search(r"Save .* as `(.+)`:$", block.lead)[1]
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(block.text)

    def _run(self, line, status):
        words = [str(ROOT) if word == CLONE else word for word in shlex.split(line)]
        tools = self._home / "bin"
        if words[0] == "conformance":
            # Never the one that runs these tests.
            words[0] = tools / "conformance"
        folders = {"UV_TOOL_DIR": str(self._home / "tools"), "UV_TOOL_BIN_DIR": str(tools)}
        outcome = command(self.folder, *words, programs=BIN, **folders)
        assert outcome.status == status, f"{line}\n{outcome.output}"
        self._output = outcome.output

    def _compare(self, shown):
        """Lines may be left out only where the page has dots."""
        rest = steady(self._output)
        for part in re.split(r"(?m)^ *\.\.\.$", shown):
            _, found, rest = rest.partition(steady(part))
            assert found, f"the page shows\n{part}\nbut the output was\n{self._output}"

    def _edit(self, lines):
        before, after = ("".join(line[1:] for line in lines if line[0] != sign) for sign in "+-")
        worker = self.folder / "worker.py"
        assert worker.read_text().count(before) == 1
        worker.write_text(worker.read_text().replace(before, after))


def steady(output):
    """Without what differs between runs: ids, times and the width of the terminal."""
    return " ".join(re.sub(r"\bm[0-9a-f]{6}-|\d+\.\d{3} s", "*", output).split())


def test_the_tutorial_goes_as_the_page_says(tmp_path):
    reader = Reader(tmp_path)
    for block in STEPS:
        reader.follow(block)
    assert (reader.folder / "conformance-report/index.html").is_file()
    assert (reader.folder / "conformance-report/nats/outcome_crash_before").is_dir()


def test_the_ci_job_has_only_commands_that_the_tutorial_runs():
    [job] = [YAML(typ="safe").load(block.text) for block in STEPS if block.language == "yaml"]
    steps = [step["run"] for step in job["jobs"]["conformance"]["steps"] if "run" in step]
    gets_uv, *others = (step.replace('"${{ vars.CONFORMANCE_PACKAGE }}"', CLONE) for step in steps)
    typed = [line for block in STEPS if block.language == "sh" for line in block.text.splitlines()]
    assert gets_uv == "pipx install uv"
    assert others == [line for line in typed if " -k " not in line and " wiring " not in line]


@pytest.mark.parametrize("block", VARIATIONS, ids=lambda block: block.heading)
def test_each_variation_is_a_valid_config(block):
    loader.validate(Config, tomllib.loads(block.text), block.heading)
