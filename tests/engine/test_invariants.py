"""`effect.invariant`: the user's own check of what was written."""

import shutil
import sys
from contextlib import closing

import pytest

from conformance.errors import InputError
from tests.support.harness import Trial, broken
from tests.support.recorded import cli
from tests.support.stepwise import CACHE, LEDGER, expect, stepwise

COUNTED = "effect.invariant=invariants.py:counted"


def test_a_total_that_a_crash_resets_fails_and_is_judged_again_from_the_history(brokers, tmp_path):
    expect(stepwise(brokers, tmp_path / "safe", "cached-count", COUNTED, CACHE), "crash_before_effect")
    text = expect(
        stepwise(brokers, tmp_path / "unsafe", "count", COUNTED), "crash_before_effect", "invariant"
    )
    assert "invariants.py:counted does not hold: the total is" in text
    status, output = cli(
        "check", shutil.copy(tmp_path / "unsafe/crash_before_effect/history.jsonl", tmp_path)
    )
    assert (status, "the total is" in output) == (1, True)


def test_it_is_given_the_rows_of_a_query(brokers, tmp_path):
    trial = stepwise(brokers, tmp_path, "push", f"effect={LEDGER}", "effect.invariant=invariants.py:listed")
    expect(trial, "baseline")
    assert "assert written ==" in expect(trial, "crash_after_effect", "invariant")


def test_it_is_checked_before_a_probe_can_overwrite_a_stale_write(brokers, tmp_path):
    for variant, expected in (("no-idempotency", {"invariant"}), ("", set())):
        settings = ("effect.invariant=invariants.py:newest_last", "timing.timeout=2s")
        judgement, text = Trial(brokers, "nats", f"reference:{variant}", tmp_path / variant, settings).play(
            "lease_frozen"
        )
        assert broken(judgement) == expected, text


@pytest.mark.parametrize(("form", "expected"), [("unlocked", {"invariant"}), ("locked", set())])
def test_two_instances_overlap_on_one_key(brokers, tmp_path, form, expected):
    settings = (
        "claims.ordering=none",
        "timing.timeout=2s",
        "effect.kind=postgres",
        "effect.setup=credits.sql",
        "effect.query=select id, (select sum(total) from balances) from credits",
        "effect.invariant=invariants.py:credited",
    )
    with closing(
        Trial(brokers, "rabbitmq", f"{sys.executable} credits.py {form}", tmp_path, settings)
    ) as trial:
        judgement, text = trial.play("key_overlap")
    assert (judgement.verdict, broken(judgement)) == ("fail" if expected else "pass", expected), text


@pytest.mark.parametrize(
    ("reference", "message"),
    [
        ("absent.py:counted", "should be FILE.py:FUNCTION"),
        ("invariants.py:absent", r"cannot load absent from invariants.py \(effect.invariant\)"),
        ("invariants.py:countd", "has no such function; did you mean 'counted'"),
        ("invariants.py:broken", r"raised KeyError\('customer'\) at: return published"),
    ],
)
def test_one_that_cannot_run_ends_the_run_before_the_scenarios(brokers, tmp_path, reference, message):
    with pytest.raises(InputError, match=message):
        stepwise(brokers, tmp_path, "charge", f"effect.invariant={reference}")
