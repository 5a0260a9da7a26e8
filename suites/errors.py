"""The effect fails."""

from collections.abc import Callable

import pytest

from conformance import Hold, Message, Run
from conformance.suites.crash import M, later_requests

pytestmark = pytest.mark.errors


@pytest.mark.core
@pytest.mark.catches("a failure taken for success; a nack that does not rewind")
def test_temporary_failure(run: Run) -> None:
    """One write fails once with 503, while its successors succeed."""
    for request in later_requests(run):
        request.fail("reset")
    messages = run.workload()
    failure = run.fail_effect(messages[M])
    run.publish(messages)
    failure.reached()
    run.recover_and_judge()


@pytest.mark.needs("consuming")
@pytest.mark.core
@pytest.mark.catches("concurrency or retries that ignore keys")
def test_key_overtaking(run: Run) -> None:
    """Many messages of one key come at once. Then one is held, and fails, while its successors are at hand."""
    run.publish(rush := run.workload(keys=1, each=30))
    run.finished(rush)
    first, *later = run.workload()
    effect = run.hold_effect(first)
    run.publish([first, *later])
    effect.reached()
    run.let_finish(later)
    effect.fail()
    run.recover_and_judge()


def fail_for_good(run: Run, fail: Callable[[Message], Hold]) -> None:
    messages = run.workload()
    failure = fail(messages[M])
    run.publish(messages)
    failure.reached()
    if run.claims.on_error == "abort":
        failure.exhausted()
        failure.outwait_ack()
        # It has to leave these alone until an operator has healed the cause and restarted it.
        later = run.workload(each=1)
        run.publish(later)
        run.let_finish(later)
        run.consumer.kill()
        failure.release()
    run.recover_and_judge()


@pytest.mark.needs("consuming", "on_error", "refusals")
@pytest.mark.catches("endless retries; a silent drop")
def test_retries_exhausted(run: Run) -> None:
    """One message gets 503 for ever, and has to be given up as `on_error` claims."""
    fail_for_good(run, lambda message: run.fail_effect(message, times=None))


@pytest.mark.needs("consuming", "on_error", "refusals")
@pytest.mark.catches("a silent drop; a whole batch dead-lettered; going on after an abort")
def test_permanent_failure(run: Run) -> None:
    """One message gets 422, and has to be given up as `on_error` claims."""
    fail_for_good(run, run.refuse_effect)


@pytest.mark.needs("consuming", "on_error", "going_on")
@pytest.mark.catches("a window full of unsettled messages")
def test_malformed_messages(run: Run) -> None:
    """More bodies than the prefetch cannot be decoded; good ones follow."""
    # Against a deeper prefetch, any that are left unsettled still keep the broker from draining.
    run.publish(run.malformed(3 * run.traits.window + 2))
    run.publish(run.workload(each=1))
    run.recover_and_judge()


@pytest.mark.needs("consuming", "dead_letters", "refusals", "own_dead_letters")
@pytest.mark.catches("an ack before the dead letter is stored")
def test_dead_letter_interrupted(run: Run) -> None:
    """The consumer dies while its dead letter is on the wire."""
    messages = run.workload()
    run.refuse_effect(messages[M])
    letter = run.hold_dead_letter(messages[M])
    run.publish(messages)
    letter.reached()
    letter.outwait_ack()
    run.consumer.kill()
    run.recover_and_judge()


@pytest.mark.needs("consuming", "crash_limit", "redelivery")
@pytest.mark.catches("a message that kills its consumer for ever")
def test_crash_loop(run: Run) -> None:
    """The consumer dies on every delivery of one message, which it has to park."""
    messages = run.workload()
    effect = run.hold_effect(messages[M])
    run.publish(messages)
    for _ in range((run.claims.crash_limit or 0) + 1):
        run.consumer.start()
        if not effect.reached_again():
            break
        run.consumer.kill()
    run.recover_and_judge()


@pytest.mark.needs("consuming", "dead_letters", "refusals")
@pytest.mark.catches("an id that is recorded although its effect failed")
def test_dead_letter_replay(run: Run) -> None:
    """The cause of a dead letter is healed, and it is published again under the same id."""
    messages = run.workload()
    refusal = run.refuse_effect(messages[M])
    run.publish(messages)
    refusal.given_up()
    run.settle()
    refusal.release()
    run.publish([messages[M]])
    run.recover_and_judge()
