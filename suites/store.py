"""The store fails as real ones do. A dead letter or a claimed skip is legal; a silent drop is a loss."""

from itertools import cycle

import pytest

from conformance import Hold, Message, Run

pytestmark = [pytest.mark.store, pytest.mark.needs("consuming")]

# More failures in a row than common retry settings allow, unless they take longer than so many seconds.
MANY_ATTEMPTS = MANY_SECONDS = 12


def held_write(run: Run, *, held: int = 1) -> tuple[Hold, list[Message]]:
    """Holds the first writes of four messages. The first has a successor on its key, which could overtake it."""
    # A waiting consumer would take the first by itself, so they gather behind another message.
    ahead = run.workload(keys=1, each=1)
    gate = run.hold_effect(*ahead)
    run.publish(ahead)
    gate.reached()
    messages = run.workload(keys=2, each=2)
    effect = run.hold_effect(*messages[:held])
    run.publish(messages)
    gate.release()
    effect.reached()
    return effect, messages


def heal(run: Run, effect: Hold, messages: list[Message]) -> None:
    effect.release()
    finish(run, messages)


def finish(run: Run, messages: list[Message]) -> None:
    if run.claims.on_error == "abort":
        run.let_finish(messages)
        # An operator restarts it, now that the cause is healed.
        run.consumer.kill()
    run.settle()


def crash_in_retry(run: Run, effect: Hold, messages: list[Message]) -> None:
    if run.store.retried(effect):
        effect.outwait_ack()
        run.consumer.kill()
    heal(run, effect, messages)


@pytest.mark.core
@pytest.mark.catches("a kind of error that is logged and acknowledged; a retry that is tried only once")
def test_store_errors(run: Run) -> None:
    """Writes end in 503, a reset, 429, 500, 502, 504 and 408: each once, and then each twice in a row."""
    for times in (1, 2):
        for how in run.store.failures:
            effect, messages = held_write(run)
            run.store.fail(effect, how)
            if times == 2 and run.store.retried(effect):
                run.store.fail(effect, how)
            heal(run, effect, messages)
    run.recover_and_judge()


@pytest.mark.catches("a batch of which only one failure is retried")
def test_store_errors_in_batch(run: Run) -> None:
    """Five writes of a batch fail once each: neighbours, successors on a key, and the last."""
    first, *batch = run.workload(each=4)
    # While the first is held, the others gather.
    gate = run.hold_effect(first)
    # A batch that is one request meets all the failures in turn, and only 503 says to try again regardless.
    ways = cycle(how for how in run.store.failures if how != 503)
    for position in (3, 4, 7, 9, -1):
        run.fail_effect(batch[position], how=next(ways))
    run.publish([first])
    gate.reached()
    run.publish(batch)
    run.let_finish(batch)
    gate.release()
    finish(run, batch)
    run.recover_and_judge()


@pytest.mark.outage
@pytest.mark.catches("a time-out that is taken for success")
def test_store_hang(run: Run) -> None:
    """A write hangs until the client gives up, a minute at most. The second time, it dies in its retry."""
    effect, messages = held_write(run)
    timed_out = run.store.hang(effect)
    heal(run, effect, messages)
    if timed_out:
        effect, messages = held_write(run)
        run.store.hang(effect)
        crash_in_retry(run, effect, messages)
    run.recover_and_judge()


def outlast_retries(run: Run, *, refusing: bool) -> None:
    # An ack is most likely a drop, which shows at once. If the message survives it, the whole outage follows.
    for until_acked in (True, False):
        effects, messages = held_write(run, held=4)
        cut_short = run.store.outage(effects, refusing=refusing, until_acked=until_acked)
        heal(run, effects, messages)
        if not cut_short:
            break
    run.recover_and_judge()


@pytest.mark.core
@pytest.mark.outage
@pytest.mark.catches("a drop once the retries are used up")
def test_store_outage(run: Run) -> None:
    """Every write fails for a minute, or until the messages are given up; then the store is back."""
    outlast_retries(run, refusing=False)


@pytest.mark.outage
@pytest.mark.needs("store_port")
@pytest.mark.catches("a connection error that is logged and acknowledged; a pool that never reconnects")
def test_store_refusal(run: Run) -> None:
    """The store's port is closed for a minute, or until the messages are given up; then it is back."""
    outlast_retries(run, refusing=True)


@pytest.mark.catches("a failed message that is marked as seen, or kept only in memory")
def test_failure_then_crash(run: Run) -> None:
    """The consumer dies in its retry after each kind of failure and after many, and once before it retries."""
    for how in run.store.failures:
        effect, messages = held_write(run)
        run.store.fail(effect, how)
        crash_in_retry(run, effect, messages)

    effect, messages = held_write(run)
    run.store.outage(effect, seconds=MANY_SECONDS, attempts=MANY_ATTEMPTS)
    crash_in_retry(run, effect, messages)

    if run.traits.store_has("port"):
        effect, messages = held_write(run)
        run.store.outage(effect, refusing=True, seconds=2)
        crash_in_retry(run, effect, messages)

    effect, messages = held_write(run)
    run.store.fail(effect, run.store.failures[0])
    run.consumer.kill()
    run.recover_and_judge()


@pytest.mark.needs("scale_out")
@pytest.mark.catches("a retry that is dropped when its message moves to another instance")
def test_failure_then_rebalance(run: Run) -> None:
    """A write fails, a second instance joins, the retry fails too, and the first instance leaves."""
    how = run.store.failures[0]
    effect, _ = held_write(run)
    run.store.fail(effect, how)
    retrying = run.store.retried(effect)
    second = run.add_consumer()
    second.let_subscribe()
    if retrying:
        run.store.fail(effect, how)
        run.store.retried(effect)
        second.let_subscribe()
    run.consumer.terminate(grace=0.5)
    effect.release()
    if run.claims.on_error == "abort":
        second.retire()
    run.recover_and_judge()
