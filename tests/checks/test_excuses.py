"""An excuse needs evidence from before the loss or the repeat, and about that message."""

import pytest

from conformance.history import events as ev
from tests.checks.histories import applied, fault, judged
from tests.support.harness import broken

LOST, REPEATED = {"no-loss"}, {"bounded-duplicates"}


def delivered(id="m", **how):
    return ev.Delivered(id, id, **how)


def acknowledged():
    return ev.Acked("m", "m", "ack"), ev.Confirmed("m", "m")


def test_a_kill_excuses_no_loss_that_was_already_waited_for():
    events = delivered(settled=True), ev.Stalled("effect", 10, ("m",)), *fault()
    assert broken(judged(*events, delivery="at-most-once")) == LOST


@pytest.mark.parametrize(("ordering", "violated"), [("per-key", LOST), ("none", set())])
def test_a_kill_excuses_no_loss_of_a_message_that_had_missed_its_turn(ordering, violated):
    successor = ev.Published("n", "k", 1), ev.Stored("n"), delivered("n", settled=True), *applied(id="n")
    events = delivered(settled=True), *successor, *fault()
    assert broken(judged(*events, delivery="at-most-once", ordering=ordering)) == violated


def test_a_kill_excuses_only_a_repeat_that_follows_it():
    assert not broken(judged(delivered(), *applied(1), *fault(), delivered(), *applied(2), *acknowledged()))
    assert broken(judged(delivered(), *applied(1), *applied(2), *fault(), *acknowledged())) == REPEATED


def test_a_kill_before_the_delivery_excuses_no_repeat():
    assert broken(judged(*fault(), delivered(), *applied(1), *applied(2), *acknowledged())) == REPEATED


def test_a_failed_write_excuses_only_one_repeat():
    failed = ev.Attempted("m", 1), ev.Fault(1, "effect", "503"), ev.Healed(1, ""), ev.Effect("m", 1, "failed")
    assert (
        broken(judged(delivered(), *failed, *applied(2), *applied(3), *applied(4), *acknowledged()))
        == REPEATED
    )


@pytest.mark.parametrize(
    ("cause", "violated"),
    [
        (lambda: [ev.Exited(1, asked=False), ev.Started(2)], REPEATED),
        (lambda: [ev.Revoked("it left the group", own_doing=True)], REPEATED),
        (lambda: [ev.Revoked("the broker evicted it")], set()),
    ],
)
def test_a_consumer_cannot_raise_its_own_allowance(cause, violated):
    events = delivered(), *applied(1), *cause(), delivered(redelivered=True), *applied(2), *acknowledged()
    assert broken(judged(*events)) == violated


def test_a_drop_by_the_broker_excuses_nothing_once_the_message_has_turned_up():
    events = ev.Forgot("m", "message"), ev.Connected(2), delivered(), *acknowledged()
    assert broken(judged(*events)) == LOST


def test_a_drop_by_the_broker_excuses_nothing_that_the_consumer_had_taken_over():
    assert broken(judged(delivered(), *acknowledged(), ev.Forgot("m", "message"))) == LOST


def test_a_drop_by_the_broker_does_not_cover_a_later_publish():
    events = (
        ev.Forgot("m", "message"),
        ev.Published("m", "k", 0),
        ev.Stored("m"),
        delivered(),
        *acknowledged(),
    )
    assert broken(judged(*events)) == LOST


def test_a_second_publish_that_was_never_delivered_proves_nothing():
    events = delivered(), *applied(), *acknowledged(), ev.Published("m", "k", 0), ev.Stored("m")
    assert judged(*events).verdict == "inconclusive"


@pytest.mark.parametrize(("copy_confirmed", "violated"), [(False, set()), (True, REPEATED)])
def test_a_retry_copy_comes_again_after_a_crash_until_its_own_ack(copy_confirmed, violated):
    def settled(ref):
        return ev.Acked("m", ref, "ack"), ev.Confirmed("m", ref)

    failed = ev.Delivered("m", "original"), ev.Attempted("m", 1), ev.Effect("m", 1, "failed")
    retried = ev.Republished("m", "retry"), ev.Delivered("m", "copy"), *settled("original"), *applied(2)
    restarted = *(settled("copy") if copy_confirmed else ()), *fault(), ev.Started(2)
    again = ev.Delivered("m", "again", redelivered=True), *applied(3), *settled("again")
    assert broken(judged(*failed, *retried, *restarted, *again)) == violated


def test_a_spare_excuse_does_not_cover_a_replay_from_the_consumers_own_journal():
    def ending_with(*events):
        crash = delivered(), *applied(), ev.Unanswered("m", 1), *fault(), ev.Started(2)
        again = delivered(), *applied(2), ev.Acked("m", "m", "ack"), ev.Confirmed("m", "m")
        return broken(judged(*crash, *again, *fault(2), ev.Started(3), *events))

    assert not ending_with()
    assert ending_with(*applied(3)) == REPEATED
