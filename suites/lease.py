"""The broker takes work back from a consumer that is still alive."""

import pytest

from conformance import Consumer, Run
from conformance.suites.crash import M

pytestmark = [pytest.mark.lease, pytest.mark.needs("consuming")]


def hand_work_to(run: Run, second: Consumer) -> None:
    """While instance 0 is out of action. Returns once instance 1 has a write held, which proves that it took over."""
    second.let_subscribe()
    messages = run.workload(each=1)
    effects = run.hold_effect(*messages, instance=1)
    run.publish(messages)
    effects.reached()


def work_side_by_side(run: Run) -> None:
    """With two instances up, holds each commit of a message until the later ones have got as far as they can."""
    for boundary in run.commit_boundaries[::2]:
        first, *later = run.workload(keys=1, each=4) + run.workload(each=1)
        write = run.hold_commit(first, boundary)
        run.publish([first])
        if write.reached_unless_spared():
            run.publish(later)
            run.let_finish(later)
        write.release()
        run.settle()


@pytest.mark.core
@pytest.mark.needs("lease")
@pytest.mark.catches("endless redelivery; never rejoining; starved heartbeats")
def test_lease_slow_effect(run: Run) -> None:
    """An effect is slow for three leases; with `long_effects` claimed, every attempt outlasts one."""
    messages = run.workload()
    if run.claims.long_effects:
        effect = run.slow_effect(messages[M], seconds=1.5 * (run.traits.lease or 0))
        run.publish(messages)
        effect.reached()
    else:
        effect = run.hold_effect(messages[M])
        run.publish(messages)
        effect.reached()
        run.consumer.outlast_lease(3)
    run.recover_and_judge()


@pytest.mark.core
@pytest.mark.needs("lease", "scale_out")
@pytest.mark.catches("a stale owner that rewinds or overwrites")
def test_lease_frozen(run: Run) -> None:
    """One instance freezes on a message, a second takes over and advances its key, and the first wakes."""
    messages = run.workload()
    effect = run.hold_effect(messages[M], instance=0)
    run.publish(messages)
    effect.reached()
    run.consumer.freeze()
    successor = run.add_consumer()
    later = run.workload(each=1)
    run.publish(later)
    run.consumer.lose_lease()
    run.finished(later)
    # Such a consumer may have lost those, so their being finished proves nothing.
    if run.claims.delivery == "at-most-once":
        hand_work_to(run, successor)
    run.settle()
    if run.claims.ordering != "none":
        run.consumer.let_subscribe(must_connect=False)
        work_side_by_side(run)
    # From here on, the instance that woke up has to do all the work again.
    successor.retire()
    run.recover_and_judge()


@pytest.mark.core
@pytest.mark.needs("lease")
@pytest.mark.catches("healthy messages that expire into the dead-letter destination")
def test_lease_prefetch(run: Run) -> None:
    """The head of a deep prefetch is held, so that the leases of the messages behind it run out."""
    messages = run.workload(each=8)
    effect = run.hold_effect(messages[0])
    run.publish(messages)
    effect.reached()
    # Long enough for a waiting message to look as if it had used up its attempts.
    run.consumer.outlast_lease(min(run.claims.max_attempts, 5) if run.traits.window > 1 else 1)
    run.recover_and_judge()


@pytest.mark.core
@pytest.mark.needs("scale_out")
@pytest.mark.catches("a read and a write with no lock between them; one key on two instances")
def test_key_overlap(run: Run) -> None:
    """Two instances run. One's write is held while later messages of its key arrive; then many come at once."""
    second = run.add_consumer()
    second.let_subscribe(must_connect=False)
    run.settle()
    work_side_by_side(run)
    # A write that does not name its message cannot be held, and overlaps only in a rush.
    run.publish(run.workload(keys=1, each=40))
    run.recover_and_judge()


@pytest.mark.needs("scale_out")
@pytest.mark.catches("work that is dropped, or state that goes stale, on revocation")
def test_rebalance(run: Run) -> None:
    """A second instance joins, and later leaves, each time with work in flight."""
    # Whichever partition moves, the first instance then has state of its own for it.
    run.publish(run.workload(each=1))
    run.settle()
    messages = run.workload()
    effect = run.hold_effect(messages[0])
    run.publish(messages)
    effect.reached()
    second = run.add_consumer()
    # A standby may stay away from the broker until it is needed.
    second.let_subscribe(must_connect=False)
    effect.release()
    second.let_subscribe(must_connect=False)
    run.settle()

    later = run.workload(each=2)
    effects = run.hold_effect(*later)
    run.publish(later)
    effects.reached()
    run.let_finish(later)
    if not effects.reached_by(1):
        # It is a standby, which gets work only once the first instance has left.
        run.consumer.terminate(grace=0.5)
        effects.release()
        hand_work_to(run, second)
    second.terminate(grace=0.5)
    second.retire()
    run.recover_and_judge()
