"""The limits of the broker and of the side services are held against the claims."""

import pytest

from conformance import Run
from conformance.suites.crash import later_requests

pytestmark = [pytest.mark.limits, pytest.mark.needs("consuming")]

# Seconds. A limit on effects that allows this much is printed, and not waited for.
LONG_EFFECT = 60
# Clients and brokers look at their timers only now and then.
OVERRUN = 1.5


@pytest.mark.core
@pytest.mark.needs("limits")
@pytest.mark.catches("a session, queue, durable or message that expires too soon")
def test_outage_limits(run: Run) -> None:
    """The consumer is away for as long as `claims.outage`, which is judged from the broker's limits."""
    run.settle()
    # A client may ask for other limits when it connects again.
    run.consumer.disconnect()
    run.suppose_outage()
    run.recover_and_judge()


@pytest.mark.core
@pytest.mark.needs("expiring", "redelivery")
@pytest.mark.catches("a dedupe mark or an inbox that expires too soon")
def test_outage_expiry(run: Run) -> None:
    """The consumer dies with work in hand, and its side services lose what would expire in `claims.outage`."""
    [written] = run.workload(keys=1, each=1)
    # As late as can be, so that whatever marks it as done has been set.
    last_step = run.hold_ack(written) if run.traits.ack_frames else run.hold_answer(written)
    run.publish([written])
    last_step.reached()
    run.let_finish([written])
    run.consumer.kill()
    last_step.drop()
    run.store.age()
    if run.traits.acks_first or (run.traits.store_has("requests") and run.traits.commits > 1):
        run.settle()
    # An inbox in the effect's own store is written by one of the earlier requests.
    for request in later_requests(run):
        request.outwait_ack()
        run.consumer.kill()
        run.store.age()
    if run.traits.acks_first:
        [unwritten] = run.workload(keys=1, each=1)
        effect = run.hold_effect(unwritten)
        run.publish([unwritten])
        effect.reached()
        effect.outwait_ack()
        run.consumer.kill()
        run.store.age()
    run.recover_and_judge()


@pytest.mark.core
@pytest.mark.needs("limits", "long_effects")
@pytest.mark.catches("a poll interval or consumer timeout that a long effect outlasts for ever")
def test_effect_limits(run: Run) -> None:
    """Every attempt at an effect outlasts the poll interval or consumer timeout, if that is under a minute."""
    run.settle()
    allowed = min((limit.value for limit in run.limits() if limit.bounds == "effect"), default=LONG_EFFECT)
    if allowed < LONG_EFFECT:
        messages = run.workload(keys=1, each=2)
        effect = run.slow_effect(messages[0], seconds=allowed + OVERRUN)
        run.publish(messages)
        effect.reached()
    run.recover_and_judge()
