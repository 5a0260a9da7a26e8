"""What it takes to give a message up: a dead letter needs a reason, and a skip needs a failed write."""

import pytest
from msgspec.structs import replace

from conformance.checks.case import Case
from conformance.checks.judge import judge
from conformance.config.schema import Claims
from conformance.history import events as ev
from conformance.history.file import FORMAT, Header
from conformance.history.index import Index
from conformance.history.traits import Traits
from tests.support.harness import broken

ACK = ev.Acked("m", "1", "ack"), ev.Confirmed("m", "1")
LETTER = ev.DeadLettered("m", intact=True, cause=True)
BACK = ev.Healed(9, "")


def judged(*events, acks_first=False, delivered=True, **claims):
    index = Index()
    delivery = [ev.Delivered("m", "1")] * delivered
    for n, event in enumerate(
        [ev.Published("m", "k", 0), ev.Stored("m"), *delivery, *events, ev.Audited()], 1
    ):
        index.add(replace(event, n=n, instance=0))
    traits = Traits(acks_first=acks_first)
    header = Header(format=FORMAT, transport="t", scenario="s", seed=0, claims={}, timing={}, traits=traits)
    return broken(judge(Case(header, Claims(**claims), index), {}))


def write(request, outcome="failed", **details):
    return ev.Attempted("m", request), ev.Effect("m", request, outcome, **details)


def cut_short(request, category="kill", **details):
    begun, ended = write(request, "discarded", **details)
    return begun, ev.Fault(request, category, ""), ended, ev.Healed(request, "")


def down(how):
    return ev.Fault(9, "effect", "", outage=how)


@pytest.mark.parametrize(
    ("events", "legal"),
    [
        pytest.param((*write(1), *ACK), True, id="failed"),
        pytest.param((*write(1, "discarded", abandoned=True), *ACK), True, id="timed out"),
        pytest.param((*cut_short(1), *ACK), False, id="killed"),
        pytest.param((*cut_short(1, abandoned=True), *ACK), False, id="its worker killed"),
        pytest.param((*cut_short(1, "terminate", abandoned=True), *ACK), False, id="cancelled on SIGTERM"),
        pytest.param((*write(1), *ACK, *cut_short(2)), False, id="killed in its retry"),
        pytest.param((*ACK, *write(1)), False, id="failed after its ack"),
        pytest.param((down("refusal"), *ACK, BACK), True, id="refused"),
        pytest.param((*ACK, down("refusal"), BACK), False, id="refused after its ack"),
        pytest.param((down("refusal"), *ACK, BACK, *cut_short(1)), False, id="killed after a refusal"),
        pytest.param((down("errors"), *ACK, BACK), False, id="never tried in an outage"),
    ],
)
def test_a_skip_needs_a_write_that_the_store_failed(events, legal):
    assert judged(*events, on_error="skip", max_attempts=1) == (set() if legal else {"no-loss"})
    assert judged(*events, max_attempts=1) == {"no-loss"}


def test_an_inbox_may_skip_after_its_ack():
    assert not judged(*ACK, *write(1), acks_first=True, on_error="skip", max_attempts=1)


def test_only_503_has_to_be_tried_again():
    assert judged(*write(1), LETTER, *ACK) == {"dead-letter"}
    assert judged(*write(1), *ACK, on_error="skip") == {"no-loss"}
    assert not judged(*write(1, failure="reset"), LETTER, *ACK)
    assert not judged(*write(1, failure=429), *ACK, on_error="skip")
    assert judged(LETTER, *write(1, failure="reset"), *ACK) == {"dead-letter"}


def test_an_outage_excuses_the_dead_letters_of_its_own_time_only():
    assert not judged(down("hang"), LETTER, *ACK, BACK)
    assert judged(LETTER, *ACK, down("hang"), BACK) == {"dead-letter"}
    assert judged(down("refusal"), BACK, ev.Delivered("m", "1"), LETTER, *ACK, delivered=False) == {
        "dead-letter"
    }


def test_retries_are_bounded_only_by_a_claim_and_outside_an_outage():
    failures, success = (*write(1), *write(2)), (*write(3, "committed"), *ACK)
    assert not judged(*failures, *success, max_attempts=1)
    assert judged(*failures, *success, max_attempts=1, on_error="skip") == {"bounded-retries"}
    assert not judged(down("errors"), *failures, BACK, *success, max_attempts=1, on_error="skip")
