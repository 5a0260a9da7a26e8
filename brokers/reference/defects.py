"""Handlers with one known defect each, to show that the scenarios catch it on every transport."""

import os
import signal
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from itertools import pairwise
from pathlib import Path

from conformance.brokers.reference.handler import TRY_AGAIN, Handler
from conformance.brokers.reference.marks import mark, tally
from conformance.brokers.reference.modes import ChildProcess, Inbox, NoIdempotency


class DoubleEffect(NoIdempotency):
    """Applies every message twice."""

    def process(self, body: bytes) -> str | None:
        return super().process(body) or super().process(body)


class FailureAsSuccess(Handler):
    """Never looks at the sink's answer."""

    def post(self, body: bytes, headers: dict[str, str]) -> int:
        super().post(body, headers)
        return 200


class DeadChildAcked(ChildProcess):
    """Takes a worker process that died for one that succeeded."""

    def process(self, body: bytes) -> str | None:
        return self.in_child(body).stdout.decode() or None


class MarksBeforeEffect(Handler):
    """Records a message as seen before its effect, and skips what it has seen."""

    def process(self, body: bytes) -> str | None:
        if mark(body).exists():
            return None
        mark(body).touch()
        return super().process(body)


class DropsFifth(Handler):
    """Silently drops the fifth message that a process is given."""

    given = 0

    def process(self, body: bytes) -> str | None:
        self.given += 1
        return None if self.given == 5 else super().process(body)


class DropsThirdDelivery(Handler):
    """Silently drops a message that has already been delivered twice."""

    def process(self, body: bytes) -> str | None:
        return None if tally(body) > 2 else super().process(body)


class CancelsOnSigterm(Handler):
    """On SIGTERM it abandons the effect in hand and reports it as done, so that it is acknowledged."""

    def __init__(self) -> None:
        super().__init__()
        self.cancelled: Future[int] = Future()
        # The worker installs a handler of its own, so this one learns of the signal by the wake-up pipe.
        self.signals, writer = os.pipe()
        os.set_blocking(writer, False)
        signal.signal(signal.SIGTERM, lambda *_: None)
        signal.set_wakeup_fd(writer)
        threading.Thread(target=self.await_signal, daemon=True).start()

    def await_signal(self) -> None:
        os.read(self.signals, 1)
        self.cancelled.set_result(200)
        time.sleep(1)
        os._exit(0)

    def post(self, body: bytes, headers: dict[str, str]) -> int:
        write = ThreadPoolExecutor(1).submit(super().post, body, headers)
        return next(as_completed([self.cancelled, write])).result()


class IgnoresSigterm(Handler):
    """Blocks SIGTERM."""

    def __init__(self) -> None:
        super().__init__()
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])


class RetriesForEver(Handler):
    """Never gives up on a 503."""

    def process(self, body: bytes) -> str | None:
        while (cause := super().process(body)) == "attempts exhausted":
            pass
        return cause


class GivesUpAtOnce(Handler):
    """Dead-letters a message on its first 503."""

    def __init__(self) -> None:
        super().__init__()
        self.max_attempts = 1


class CrashesOnMalformed(Handler):
    """Dies on a body that it cannot decode, on every delivery."""

    def process(self, body: bytes) -> str | None:
        if (cause := super().process(body)) == "malformed":
            os._exit(1)
        return cause


class RemembersFailures(Handler):
    """Records an id as done even when its effect was refused."""

    def process(self, body: bytes) -> str | None:
        if mark(body).exists():
            return None
        cause = super().process(body)
        mark(body).touch()
        return cause


class CheckThenAct(NoIdempotency, RemembersFailures):
    """Looks for its mark, applies the effect, and only then sets the mark."""


class DedupInMemory(NoIdempotency):
    """Remembers what it has applied only until it is restarted."""

    def __init__(self) -> None:
        super().__init__()
        self.applied: set[bytes] = set()

    def process(self, body: bytes) -> str | None:
        if body in self.applied:
            return None
        self.applied.add(body)
        return super().process(body)


class SlowAfterRestart(Handler):
    """After a restart it is too slow for the load that it used to carry, however light that was."""

    def __init__(self) -> None:
        super().__init__()
        self.log = mark(b"arrivals")
        self.bottleneck = threading.Lock()
        self.pause = 0.0
        if tally(b"starts") == 2:
            # Messages came four at a time, so this is a third of their rate.
            times = [float(line) for line in self.log.read_text().split()]
            self.pause = max(0.12, 0.75 * max(later - earlier for earlier, later in pairwise(times)))

    def process(self, body: bytes) -> str | None:
        with self.bottleneck, self.log.open("a") as log:
            print(time.time(), file=log)
            time.sleep(self.pause)
        return super().process(body)


class CarelessAfterFailure(Handler):
    """Once a write has failed, it marks messages before their effect: a 503 and then a crash lose one."""

    def post(self, body: bytes, headers: dict[str, str]) -> int:
        if (status := super().post(body, headers)) == TRY_AGAIN:
            mark(b"careless").touch()
        return status

    def process(self, body: bytes) -> str | None:
        if mark(b"careless").exists() and tally(body) > 1:
            return None
        return super().process(body)


class DropsLarge(Handler):
    """Takes a body over 128 KiB for junk, and reports it as done."""

    def process(self, body: bytes) -> str | None:
        return None if len(body) > 128 * 1024 else super().process(body)


class SkipsAfterEmpty(Handler):
    """Takes an empty body for a header, and passes over the message that follows it."""

    after_empty = False

    def process(self, body: bytes) -> str | None:
        skip, self.after_empty = self.after_empty, not body
        return None if skip or not body else super().process(body)


class DropsOnReset(Handler):
    """Takes a connection that was reset for a write that went through."""

    def unanswered(self, error: Exception) -> int:
        return 200 if isinstance(error, ConnectionResetError) else TRY_AGAIN


class DropsOnRefusal(Handler):
    """Logs that it cannot reach the store, and moves on."""

    def unanswered(self, error: Exception) -> int:
        return 200 if isinstance(error, ConnectionRefusedError) else TRY_AGAIN


class DropsOnTimeout(Handler):
    """Supposes that the store has got a write that timed out."""

    def unanswered(self, error: Exception) -> int:
        return 200 if isinstance(error, TimeoutError) else TRY_AGAIN


class DropsOnThrottling(Handler):
    """Retries only what the server calls its own fault, and so takes 429 and 408 for final."""

    def post(self, body: bytes, headers: dict[str, str]) -> int:
        status = super().post(body, headers)
        return 200 if status in (408, 429) else status


class DropsAfterRetries(Handler):
    """Tries twice as often as it has to, and then moves on without a dead letter."""

    def process(self, body: bytes) -> str | None:
        cause = super().process(body) and super().process(body)
        return None if cause == "attempts exhausted" else cause


class SharesOneRetry(Handler):
    """Has one retry for each burst of messages, and drops the next one of the burst that fails."""

    retried: bytes | None = None
    busy_at = 0.0

    def post(self, body: bytes, headers: dict[str, str]) -> int:
        if time.monotonic() - self.busy_at > 2:
            self.retried = None
        status = super().post(body, headers)
        self.busy_at = time.monotonic()
        if status >= 300:
            self.retried = self.retried or body
        return status if self.retried == body else 200


class MarksOnFailure(Handler):
    """Records a message as seen once a write of it has ended, however, and skips what it has seen."""

    def process(self, body: bytes) -> str | None:
        return None if mark(body).exists() else super().process(body)

    def post(self, body: bytes, headers: dict[str, str]) -> int:
        status = super().post(body, headers)
        mark(body).touch()
        return status


class CheckpointsByCount(Handler):
    """Takes every 200th message for a checkpoint, and lets it be acknowledged whatever the sink said."""

    taken = 0

    def process(self, body: bytes) -> str | None:
        self.taken += 1
        if self.taken % 200:
            return super().process(body)
        self.post(body, {})
        return None


class CheckpointsByClock(Handler):
    """Every half minute it saves the ids that it has seen, with that of the message in hand."""

    def __init__(self) -> None:
        super().__init__()
        self.saved = time.monotonic()

    def process(self, body: bytes) -> str | None:
        if mark(body).exists():
            return None
        if time.monotonic() - self.saved > 30:
            self.saved = time.monotonic()
            mark(body).touch()
        return super().process(body)


class DeadAfterEmpty(Handler):
    """An empty body breaks its writer for good, and it reports all that follows as done."""

    broken = False

    def process(self, body: bytes) -> str | None:
        self.broken |= not body
        return None if self.broken else super().process(body)


class NeverEmptiesInbox(Inbox):
    """Remembers only in memory which entries of its store are done, so that each start works through all."""

    def __init__(self) -> None:
        self.done: set[Path] = set()
        super().__init__()

    def waiting(self) -> list[Path]:
        return [entry for entry in super().waiting() if entry not in self.done]

    def finish(self, entry: Path) -> None:
        self.done.add(entry)

    def post(self, body: bytes, headers: dict[str, str]) -> int:
        return super().post(body, {})
