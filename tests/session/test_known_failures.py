"""[known_failures] excuses the properties that it names, and no others."""

import re
import shutil

import pytest

from conformance.checks.results import PROPERTIES
from conformance.config import loader
from conformance.config.schema import Config
from conformance.errors import InputError
from conformance.session import known_failures
from tests.support.commands import ROOT
from tests.support.memory_runs import run
from tests.support.recorded import cli, edit, result_of

pytestmark = pytest.mark.xdist_group("known failures")

# Three ways to list one defect, which loses a message in each of these scenarios.
LIST = """
[known_failures]
"memory/crash_before_effect" = { properties = ["bounded-duplicates"], why = "repeats" }
"memory/crash_repeatedly" = { properties = ["no-loss", "key-order"], why = "acks first" }

[known_failures.early-ack]
scenarios = ["*/resume_half*", "memory/baseline"]
properties = ["no-loss"]
intermittent = true
why = "acks early"
"""


@pytest.fixture(scope="module")
def listed_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("listed")
    (folder / "conformance.toml").write_text(LIST)
    chosen = "-k=crash_before_effect or crash_repeatedly or resume_halfway"
    return run(folder, "--consumer=reference:ack-first", "--conformance-set=timing.timeout=2s", chosen)


@pytest.fixture
def listed(listed_run, tmp_path):
    return shutil.copytree(listed_run.folder / "conformance-report", tmp_path / "listed")


def failures(*words):
    return dict(
        re.findall(r"^fail: (?:regression: )?memory/(\w+):? (.*)", cli("gate", *words)[1], re.MULTILINE)
    )


def test_a_loss_is_not_excused_by_an_entry_for_another_property(listed_run, listed):
    assert listed_run.status == 1, listed_run.output
    assert "does not excuse no-loss" in failures(listed)["crash_before_effect"]


def test_the_gate_does_not_believe_an_edited_property(listed):
    def relabel(run):
        for violation in result_of(run, "crash_before_effect")["violations"]:
            violation["property"] = "bounded-duplicates"

    edit(listed / "results.json", relabel)
    assert "its history breaks no-loss" in failures(listed)["crash_before_effect"]


@pytest.mark.parametrize(
    ("variant", "scenarios", "unexcused"),
    [
        ("drops-fifth", "crash_before_effect", "crash_before_effect"),
        ("drops-fifth+ack-first", "baseline or crash_before_effect", "baseline"),
    ],
)
def test_a_known_finding_does_not_excuse_another_bug(tmp_path, variant, scenarios, unexcused):
    (tmp_path / "conformance.toml").write_text(
        '[known_failures.early]\nfinding = "ack-before-effect"\nwhy = "auto-commit"'
    )
    words = (f"--consumer=reference:{variant}", "--conformance-set=timing.timeout=1s", f"-k={scenarios}")
    outcome = run(tmp_path, *words)
    assert outcome.status == 1, outcome.output
    assert unexcused in failures(tmp_path / "conformance-report")


def test_a_loss_that_the_baselines_known_failure_did_not_have_is_a_regression(listed, tmp_path):
    baseline = shutil.copytree(listed, tmp_path / "baseline")
    assert "crash_repeatedly" not in failures(listed, "--baseline", baseline)
    repeats = [{"property": "bounded-duplicates", "messages": [], "summary": ""}]
    edit(
        baseline / "results.json",
        lambda run: result_of(run, "crash_repeatedly").update(
            violations=repeats, known_properties=["bounded-duplicates"]
        ),
    )
    assert "now also breaks no-loss" in failures(listed, "--baseline", baseline)["crash_repeatedly"]


def test_one_entry_keeps_a_defect_green_whether_or_not_it_shows(tmp_path):
    (tmp_path / "conformance.toml").write_text(
        '[known_failures]\n"*/crash_*" = { properties = ["no-loss"], intermittent = true, why = "acks early" }'
    )
    words = ("--conformance-set=timing.timeout=2s", "--conformance-set=consumer.name=orders")
    hidden = run(
        tmp_path, *words, "--consumer=reference", "-k=crash_before_effect", "--conformance-out=hidden"
    )
    shown = run(tmp_path, *words, "--consumer=reference:ack-first", "-k=crash_before_effect")
    assert (hidden.status, shown.status) == (0, 0), hidden.output + shown.output
    assert "did not show in this run: acks early" in hidden.output
    assert shown.verdicts == {"memory/crash_before_effect": "fail"}
    assert failures(tmp_path / "conformance-report", "--baseline", tmp_path / "hidden") == {}


def test_a_named_entry_covers_the_scenarios_that_it_lists(listed_run, listed):
    assert listed_run.verdicts["memory/resume_halfway"] == "fail"
    assert "resume_halfway" not in failures(listed)


@pytest.mark.parametrize(
    ("key", "entry", "said"),
    [
        ("memory/baseline", {"why": "x"}, "known_failures.memory/baseline: needs either properties"),
        ("memory/baseline", {"why": "x", "property": "no-loss"}, "did you mean 'properties'"),
        ("memory/baseline", {"why": "x", "properties": ["no-los"]}, "did you mean 'no-loss'"),
        ("memory/baselin", {"why": "x", "properties": ["no-loss"]}, "did you mean 'baseline'"),
        ("a-name", {"why": "x", "properties": ["no-loss"]}, 'should be "TRANSPORT/SCENARIO"'),
        ("memory/baseline", "x", 'Write "memory/baseline" = { properties = ["..."], why = "x" }'),
    ],
)
def test_a_wrong_entry_is_named(key, entry, said):
    with pytest.raises(InputError, match=re.escape(said)):
        known_failures.check(
            loader.validate(Config, {"known_failures": {key: entry}}, "here"), bundled_only=True
        )


def test_every_documented_property_can_be_named():
    table = (ROOT / "docs/properties.md").read_text().split("\n## The properties")[1].split("\n## ")[0]
    assert set(re.findall(r"^\| `([a-z-]+)` \|", table, re.MULTILINE)) == set(PROPERTIES)
