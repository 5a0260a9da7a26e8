"""Input as people type it."""

import pytest

from conformance.config import templates, words
from conformance.errors import InputError
from conformance.history.limits import duration
from conformance.reports.text import printable
from tests.config.test_config import read
from tests.support.memory_runs import run

BASE = 'consumer.command = "w"\n'


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        *((duration(seconds), seconds) for seconds in (0.5, 90, 300, 7200, 604800)),
        *(("5 Minutes", 300), ("1h30m", 5400), ("2 days", 172800), ("250 ms", 0.25), ("30 secs", 30)),
    ],
)
def test_a_duration_reads_as_it_is_printed_or_said(tmp_path, text, seconds):
    assert read(tmp_path, f'{BASE}claims.outage = "{text}"').claims.outage == seconds


@pytest.mark.parametrize("text", ["5 mi", "1 30", "1,5 h", "-1s", "min"])
def test_an_unclear_duration_is_refused(tmp_path, text):
    with pytest.raises(InputError, match="should be a duration"):
        read(tmp_path, f'{BASE}claims.outage = "{text}"')


def test_a_name_after_a_dollar_is_no_placeholder():
    assert templates.render('{"a": "${id}", "b": "{id}"}', {"id": "7"}) == '{"a": "${id}", "b": "7"}'


def test_a_backslash_joins_the_lines_of_a_command():
    command = "run \\\n  --a \\\r\n \"b\\\nc\" 'd\\\ne' f\\\\\ng"
    assert words.split(command, "it") == ["run", "--a", "bc", "d\\\ne", "f\\", "g"]


def test_an_unquoted_number_is_text_as_typed(tmp_path):
    text = f"{BASE}consumer.version = 1.10\nconsumer.env.DAY = 2024-01-31\ntiming.lease = 2.50"
    config = read(tmp_path, text, "consumer.env.API=2.20", "services.a={command = 'x', env = {V = 3.30}}")
    assert (config.consumer.version, config.services["a"].env) == ("1.10", {"V": "3.30"})
    assert config.consumer.env == {"DAY": "2024-01-31", "API": "2.20"}
    assert type(config.timing.lease) is float


def test_a_variable_arrives_as_utf8_in_an_ascii_locale(tmp_path):
    (tmp_path / "conformance.toml").write_text(
        """consumer = { command = "sh -c 'echo $CITY $0 >seen; echo Straße' Köln", env = { CITY = "Zürich" } }"""
    )
    outcome = run(tmp_path, "-k=baseline", LC_ALL="C", PYTHONUTF8="0", PYTHONCOERCECLOCALE="0")
    assert (tmp_path / "seen").read_text() == "Zürich Köln\n"
    assert (outcome.status, "Traceback" in outcome.output) == (4, False), outcome.output


def test_large_bodies_go_through_the_memory_queue(tmp_path):
    (tmp_path / "big.py").write_text(
        "import json\ndef build(fields):\n    return json.dumps({**fields, 'pad': ' ' * 1_500_000}).encode()"
    )
    outcome = run(
        tmp_path, "--consumer=reference", "--conformance-set=message.builder=big.py:build", "-k=baseline"
    )
    assert outcome.status == 0, outcome.output


def test_a_written_id_starts_no_line_of_the_terminal(tmp_path):
    (tmp_path / "consumer.sh").write_text(
        """while :; do
        got=$(curl -si -XPOST "$CONFORMANCE_BROKER_URL/queues/$CONFORMANCE_SOURCE/receive-and-delete" | tail -1)
        case "$got" in *id*) curl -s -d "$got" "$CONFORMANCE_SINK_URL";; esac
        case "$got" in *000007*) curl -s -d '{"id": "x\\nstarts a line"}' "$CONFORMANCE_SINK_URL";; esac
        done"""
    )
    settings = (
        "--conformance-set=effect.id=id",
        "--conformance-set=timing.ack=1s",
        "--conformance-set=timing.timeout=1s",
    )
    outcome = run(tmp_path, "--consumer=sh consumer.sh", *settings, "-k=baseline", "-v")
    assert "x\\nstarts a line" in outcome.output, outcome.output
    assert "\nstarts a line" not in outcome.output


def test_nothing_that_is_shown_commands_a_ci_runner():
    shown = printable("::error::a\n   ::stop-commands::b\nc ##[error]d ##vso[task.complete]\nstd::string")
    assert not any(line.lstrip().startswith("::") for line in shown.splitlines())
    assert not any(command in shown for command in ("##[", "##vso["))
    assert shown.endswith("std::string")


def test_an_unquoted_release_is_named(tmp_path):
    with pytest.raises(InputError, match=r"write 3\.9\.1 in quotes"):
        read(tmp_path, f"{BASE}broker.version = 3.9.1")
