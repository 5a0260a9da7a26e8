"""A consumer whose settings need longer than the harness waits is undecided, and the gate says so."""

import sys

from conformance.brokers.kafka.source import LONGEST_REQUEST_TIMEOUT
from conformance.brokers.nats import pings
from conformance.config.schema import Timing
from conformance.interfaces.abilities import Watchdog
from tests.support.catalogue import UNORDERED
from tests.support.commands import command
from tests.support.harness import Trial


def test_a_keep_alive_beyond_the_cap_is_undecided_at_the_gate(tmp_path):
    options = ("--transport=mqtt", "--consumer=reference", "--conformance-set=timing.notice=1s")
    done = command(tmp_path, "conformance", "run", *options, "-k", "half_open_link")
    [result] = done.report["results"]
    assert result["verdict"] == "inconclusive", done.output
    assert "a keep-alive of 2 s" in result["reason"]
    assert 'timing.notice = "1m"' in result["reason"]
    gate = command(tmp_path, "conformance", "gate", "conformance-report")
    assert "half_open_link" in gate.output


def test_the_default_pings_of_nats_are_undecided_under_a_low_cap(brokers, tmp_path):
    trial = Trial(
        brokers, "nats", f"{sys.executable} plain_nats.py", tmp_path, (*UNORDERED, "timing.notice=3s")
    )
    judgement, text = trial.play("half_open_link")
    assert judgement.verdict == "inconclusive", text
    assert "ping interval" in judgement.reason


def test_the_default_cap_outlasts_the_watchdogs_of_common_defaults(monkeypatch):
    clock = iter([0, 120, 240, 360, 360])
    monkeypatch.setattr(pings, "time", type("Clock", (), {"monotonic": lambda: next(clock)}))
    nats = pings.Pings()
    for _ in range(pings.USUAL_PINGS):
        nats.sent()
    longest = nats.watchdog().most, LONGEST_REQUEST_TIMEOUT, Watchdog.beating("heartbeat", 60).most
    assert Timing().notice > max(longest)


def test_two_flushes_are_not_taken_for_a_ping_timer(monkeypatch):
    clock = iter([0, 1, 2, 3, 4, 4])
    monkeypatch.setattr(pings, "time", type("Clock", (), {"monotonic": lambda: next(clock)}))
    seen = pings.Pings()
    seen.sent()
    seen.sent()
    assert seen.watchdog().most == float("inf")
    seen.sent()
    assert seen.watchdog().most == 2 * pings.MOST_PINGS
