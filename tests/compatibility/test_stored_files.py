"""What real runs wrote in format 1 (commit 4d77de5) and format 2 (0ceab16) still opens, gates and verifies."""

import json
import shutil
from pathlib import Path

import jsonschema
import pytest

from conformance.checks import rules
from conformance.checks.case import Case
from conformance.history.events import StoodStill
from conformance.suites import profiles
from tests.support.commands import ROOT
from tests.support.recorded import cli, edit

STORED = Path(__file__).parent / "stored"


@pytest.fixture
def stored(tmp_path):
    """On memory: `passing` is the full profile, `certificate` what it earned, and `failing` a loss."""
    shutil.unpack_archive(STORED / "results-1.tar.xz", tmp_path)
    return tmp_path


@pytest.fixture
def later_release(monkeypatch):
    """One with newer rules, whose full profile has a scenario more. Gives the version of those rules."""
    newest = profiles.latest("full")
    grown = profiles.Profile("full", newest.version + 1, rules.RULES + 1, (*newest.scenarios, "newcomer"))
    monkeypatch.setattr(rules, "RULES", grown.rules)
    monkeypatch.setattr(profiles, "PROFILES", (*profiles.PROFILES, grown))
    return grown.rules


def test_every_history_gets_its_verdict_again(stored):
    for folder, status in (("passing", 0), ("failing", 1)):
        results = json.loads((stored / folder / "results.json").read_text())["results"]
        assert {cli("check", stored / folder / r["history"])[0] for r in results if r["history"]} == {status}


@pytest.mark.parametrize("profile", ["core", "full"])
def test_results_pass_version_1_of_their_profile(stored, profile):
    status, output = cli(
        "gate", stored / "passing", "--profile", profile, "--baseline", stored / "certificate"
    )
    assert status == 0, output
    assert f"the {profile} profile, version 1, under version 1 of the rules" in output


def test_a_failure_still_fails(stored):
    status, output = cli("gate", stored / "failing")
    assert (status, "crash_before_effect: no-loss" in output) == (1, True)


def test_results_are_merged_reported_and_certified(stored):
    assert cli("report", stored / "passing", stored / "certificate", "--out", stored / "merged")[0] == 0
    assert "orders 1.4" in (stored / "merged/index.html").read_text()
    assert cli("certify", stored / "merged", "--out", stored / "again")[0] == 0
    assert cli("verify", stored / "again")[0] == 0


def test_certificates_verify_until_they_are_edited(stored):
    shutil.unpack_archive(STORED / "certificate-1.tar.xz", stored / "nats")
    for folder in (stored / "certificate", stored / "nats"):
        status, output = cli("verify", folder)
        assert (status, "profile, version 1" in output) == (0, True), output
        edit(folder / "certificate.json", lambda certificate: certificate.update(seed=-1))
        assert cli("verify", folder)[0] == 1


@pytest.mark.parametrize("name", ["results", "certificate"])
def test_they_fit_the_published_schemas(stored, name):
    schema = json.loads((ROOT / f"docs/schemas/{name}.schema.json").read_text())
    jsonschema.validate(json.loads((stored / f"certificate/{name}.json").read_text()), schema)


@pytest.fixture
def second(tmp_path):
    """`full` is the reference's certificate on memory, `inbox` a core one on NATS, and `failing` a loss."""
    shutil.unpack_archive(STORED / "results-2.tar.xz", tmp_path)
    return tmp_path


@pytest.mark.parametrize(("folder", "profile"), [("full", "full"), ("inbox", "core")])
def test_a_certificate_of_format_2_verifies_and_its_results_earn_it_again(second, folder, profile):
    status, output = cli("verify", second / folder)
    assert (status, f"{profile} profile, version 2" in output) == (0, True), output
    assert cli("certify", second / folder, "--profile", profile, "--out", second / "again")[0] == 0
    assert cli("verify", second / "again")[0] == 0


def test_a_failure_of_format_2_still_fails(second):
    status, output = cli("gate", second / "failing")
    assert (status, "crash_before_effect: no-loss" in output) == (1, True)


def test_a_pause_that_format_2_recorded_as_a_fault_opens_as_a_pause(second):
    file = second / "full/memory/baseline/history.jsonl"
    lines = file.read_text().splitlines()
    pause = {"kind": "fault", "fault": 99, "category": "network", "what": "the harness stood still for 2 s"}
    file.write_text("\n".join([*lines, json.dumps(pause | {"n": len(lines)})]))
    index = Case.load(file).index
    assert [each.seconds for each in index.of(StoodStill)] == [2]
    assert "network" not in {fault.cause.category for fault in index.faults()}


def test_a_profile_that_grows_asks_no_more_of_earlier_results(stored, later_release):
    assert cli("gate", stored / "passing")[0] == 0
    assert cli("verify", stored / "certificate")[0] == 0
    status, output = cli("certify", stored / "passing", "--out", stored / "again")
    assert (status, "full profile, version 1" in output) == (0, True)


def test_results_under_later_rules_are_held_to_those_and_kept_apart(stored, later_release):
    later = shutil.copytree(stored / "passing", stored / "later")
    edit(later / "results.json", lambda run: run.update(rules=later_release))
    status, output = cli("gate", later)
    assert status == 1
    assert "newcomer" in output
    assert "its history was made under other rules" in output
    status, output = cli("gate", stored / "passing", later)
    assert (status, "differ in the version of the rules" in output) == (2, True)
    status, output = cli("gate", stored / "passing", "--baseline", later)
    assert (status, "regression: the rules are at version 1" in output) == (1, True)


def test_a_certificate_cannot_name_a_later_profile_than_its_run_knew(stored, later_release):
    version = profiles.latest("full").version
    edit(
        stored / "certificate/certificate.json",
        lambda c: c.update(profile_version=version, rules=later_release),
    )
    status, output = cli("verify", stored / "certificate")
    assert status == 1
    assert "evidence in: rules" in output
    assert "evidence in: profile_version" in output
