"""What a producer owes, on histories that are written out by hand."""

from msgspec.structs import replace

from conformance.checks.case import Case
from conformance.checks.judge import judge
from conformance.config.schema import Claims
from conformance.history import events as ev
from conformance.history.index import Index
from tests.checks.histories import applied
from tests.support.harness import broken
from tests.support.model import case_of


def judged(*events, beside=(), **claims):
    index = Index(beside)
    for n, event in enumerate((*events, ev.Audited()), 1):
        event.n, event.instance = n, event.instance or 0
        index.add(event)
    header = case_of(index, Claims(**claims)).header
    traits = replace(header.traits, producer="http", effect="topic", aim="topic", beside=beside)
    return judge(Case(replace(header, traits=traits), Claims(**claims), index), {})


def request(id="m", seq=0):
    return ev.Published(id, "k", seq), ev.Stored(id), ev.Delivered(id, ev.REQUEST)


def answered(id="m"):
    return ev.Acked(id, ev.REQUEST, "status 200"), ev.Confirmed(id, ev.REQUEST)


def failed(id="m"):
    return (ev.Unpromised(id, "status 503"),)


def kept(id="n", *others):
    return *request(id, 1), *others, *applied(9, id), *answered(id)


def test_a_request_that_failed_may_or_may_not_show_and_has_no_place_in_the_order():
    assert judged(*request(), *failed(), *kept()).verdict == "pass"
    assert judged(*request(), *failed(), *kept(), *applied()).verdict == "pass"


def test_a_promise_has_to_be_kept_and_in_its_place():
    assert broken(judged(*request(), *answered(), *kept())) == {"no-loss"}
    assert broken(judged(*request(), *answered(), *kept(), *applied())) == {"key-order"}


def test_a_failed_request_has_both_effects_or_neither():
    def of(*events):
        return judged(*request(), *events, *kept("n", ev.OtherEffect("n", "postgres")), beside=("postgres",))

    def row():
        return ev.OtherEffect("m", "postgres")

    assert of(*failed()).verdict == of(row(), *failed(), *applied()).verdict == "pass"
    for half in ((row(), *failed()), (*failed(), row()), (*applied(), *failed()), (*failed(), *applied())):
        assert [each.finding for each in of(*half).diagnoses] == ["dual-write"]


def test_at_most_once_excuses_a_kill_but_not_sigterm():
    def after(fault):
        return judged(*request(), *answered(), fault, ev.Healed(1, ""), *kept(), delivery="at-most-once")

    assert after(ev.Fault(1, "kill", "SIGKILL")).verdict == "pass"
    assert broken(after(ev.Fault(1, "terminate", "SIGTERM"))) == {"no-loss"}


def test_a_long_hold_excuses_a_repeat_by_the_instance_that_waited_and_by_no_other():
    def repeated(seconds, instance):
        held = (
            ev.Attempted("m", 1),
            ev.Reached(1, "effect held", ("m",)),
            ev.Effect("m", 1, "committed", t=seconds),
        )
        again = ev.Attempted("m", 2, instance=instance), ev.Effect("m", 2, "committed", instance=instance)
        return broken(judged(*request(), *held, *again, *answered()))

    assert not repeated(seconds=3, instance=0)
    assert repeated(seconds=3, instance=1) == {"bounded-duplicates"}


def test_two_instances_that_each_wait_with_the_same_message_have_no_excuse():
    def held(request, instance):
        reached = ev.Reached(1, "effect held", ("m",), instance=instance)
        return ev.Attempted("m", request, instance=instance), reached

    landed = (ev.Effect("m", each + 1, "committed", t=3, instance=each) for each in (0, 1))
    assert broken(judged(*request(), *held(1, 0), *held(2, 1), *landed, *answered())) == {
        "bounded-duplicates"
    }
