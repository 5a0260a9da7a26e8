"""The link to the broker fails: once with a message in flight, and once while the consumer is idle."""

import pytest

from conformance import Run
from conformance.suites.crash import M

pytestmark = [pytest.mark.network, pytest.mark.needs("consuming")]


@pytest.mark.core
@pytest.mark.catches("no recovery from a half-open link")
def test_partition_before_ack(run: Run) -> None:
    """The link goes silent between effect and ack, until the broker has given the consumer up."""
    messages = run.workload()
    answer = run.hold_answer(messages[M])
    run.publish(messages)
    answer.reached()
    run.consumer.partition()
    answer.release()
    run.consumer.lose_lease()
    run.settle()

    run.consumer.partition()
    run.consumer.lose_lease()
    run.consumer.disconnect()
    run.recover_and_judge()


@pytest.mark.core
@pytest.mark.needs("ack_frames")
@pytest.mark.catches("assuming that an ack landed")
def test_partition_ack_lost(run: Run) -> None:
    """An ack never arrives, and then the link drops."""
    messages = run.workload()
    ack = run.hold_ack(messages[M])
    run.publish(messages)
    ack.reached()
    run.consumer.disconnect()
    run.settle()

    run.consumer.disconnect()
    run.recover_and_judge()


@pytest.mark.core
@pytest.mark.needs("replies")
@pytest.mark.catches("rewinding or hanging")
def test_partition_reply_lost(run: Run) -> None:
    """An ack arrives, but the link drops before its reply does."""
    messages = run.workload()
    reply = run.hold_reply(messages[M])
    run.publish(messages)
    reply.reached()
    run.consumer.disconnect()
    run.settle()

    run.consumer.disconnect()
    run.recover_and_judge()


@pytest.mark.catches("not subscribing again; a stale tag that acknowledges another message")
def test_connection_reset(run: Run) -> None:
    """Connections are reset and refused during an effect, which ends while a new delivery is held."""
    link = run.link()
    # A consumer without redelivery may have nothing left for a stale ack to hit.
    redelivery = run.claims.delivery != "at-most-once"
    first, struck, *behind = run.workload()
    # With one ack before it, `struck` is the second delivery now, and the first after the reset.
    # So its old tag will name the message behind it, whatever the prefetch.
    opening = run.hold_effect(first)
    run.publish([first])
    opening.reached()
    opening.release()
    if redelivery:
        opening.outwait_ack()

    effect = run.hold("effect", struck)
    run.publish([struck])
    effect.reached()
    later = run.workload() if redelivery else []
    fresh = run.hold_effect(*behind, *later) if later else None
    run.publish(behind)
    link.reset()
    if fresh:
        run.publish(later)
        run.consumer.let_subscribe()
        # It takes what it will over the new connection. With a prefetch of 1, `struck` has to finish first.
        run.let_finish(behind)
        effect.release()
        fresh.reached()
        fresh.outwait_ack()
        run.consumer.kill()
    run.settle()

    link.reset()
    run.recover_and_judge()


@pytest.mark.catches("timeouts that drop messages")
def test_slow_link(run: Run) -> None:
    """The link has latency and jitter, and its packets come in slices."""
    link = run.link()
    messages = run.workload(each=2)
    effect = run.hold_effect(messages[0])
    run.publish(messages)
    effect.reached()
    link.slow()
    effect.release()
    run.finished(messages)
    run.settle()

    link.slow()
    later = run.workload(each=1)
    run.publish(later)
    run.finished(later)
    run.recover_and_judge()


@pytest.mark.catches("a heartbeat that is switched off; noticing a dead link, and not recovering")
def test_half_open_link(run: Run) -> None:
    """Its connections go silent for good while new ones work, so it has to notice that by itself."""
    run.settle()
    quickly = run.half_open().noticed()
    run.settle()

    if quickly:
        messages = run.workload()
        answer = run.hold_answer(messages[M])
        run.publish(messages)
        answer.reached()
        connections = run.half_open()
        answer.release()
        connections.noticed()
    run.recover_and_judge()


@pytest.mark.needs("redelivery", "three_attempts")
@pytest.mark.catches("a start that is not tried again; giving up on its position when the broker is slow")
def test_slow_restart(run: Run) -> None:
    """It restarts on a slow link, which drops as it connects and as it subscribes; then it dies in its backlog."""
    link = run.link()
    run.settle()
    run.consumer.kill()
    link.slow()
    messages = run.workload(each=2)
    effect = run.hold_effect(messages[0])
    run.publish(messages)

    greeting = run.hold("broker frame")
    run.consumer.start()
    greeting.reached()
    subscription = run.hold("subscription")
    run.consumer.disconnect()
    greeting.release()
    subscription.reached()
    run.consumer.disconnect()
    subscription.release()

    effect.reached()
    effect.outwait_ack()
    run.consumer.kill()
    effect.release()
    run.consumer.start()
    run.finished(messages)
    run.recover_and_judge()
