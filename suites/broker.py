"""The broker fails, with a message in flight and while the consumer is idle; or the source changes shape."""

from collections.abc import Callable

import pytest

from conformance import Run
from conformance.suites.crash import M

pytestmark = pytest.mark.broker


def strike_twice(run: Run, fault: Callable[[], None]) -> None:
    messages = run.workload()
    effect = run.hold_effect(messages[M])
    run.publish(messages)
    effect.reached()
    fault()
    run.settle()

    fault()
    run.recover_and_judge()


@pytest.mark.needs("own_broker")
@pytest.mark.catches("no reconnect; a subscription that is not durable")
def test_broker_restart(run: Run) -> None:
    """The broker is stopped with SIGTERM, and started again on its data."""
    strike_twice(run, run.broker.restart)


@pytest.mark.needs("own_broker")
@pytest.mark.catches("no reconnect; a pull that is never sent again")
def test_broker_crash(run: Run) -> None:
    """The broker is killed, and started again on its data."""
    strike_twice(run, run.broker.crash)


@pytest.mark.needs("consuming", "subscription")
@pytest.mark.catches("a silent stall")
def test_subscription_lost(run: Run) -> None:
    """The broker evicts the member, cancels the consumer or forgets its session."""
    strike_twice(run, run.broker.cancel_subscription)


@pytest.mark.needs("consuming", "widening")
@pytest.mark.catches("partitions that are assigned only at the start; a new one that is begun at its end")
def test_partition_added(run: Run) -> None:
    """The source gains a partition, which has messages on it before the consumer has heard of it."""
    run.settle()
    run.finished(run.broker.add_partition())
    run.recover_and_judge()
