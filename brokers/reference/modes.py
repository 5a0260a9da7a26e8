"""Correct handlers that work in other ways than the reference's. None of them may ever be flagged."""

import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from tempfile import NamedTemporaryFile

from conformance.brokers.reference.handler import TRY_AGAIN, Handler
from conformance.brokers.reference.marks import mark, tally

_CHILD = f"""
import sys
from {Handler.__module__} import Handler
print(Handler().process(sys.stdin.buffer.read()) or "", end="")
"""


class NoIdempotency(Handler):
    """Sends no idempotency key: right for at-least-once, wrong for effectively-once."""

    def post(self, body: bytes, headers: dict[str, str]) -> int:
        return super().post(body, {})


class Skip(Handler):
    """Drops a message that cannot succeed. Claims on_error = "skip"."""

    def process(self, body: bytes) -> str | None:
        super().process(body)
        return None


class Abort(Handler):
    """Exits on a message that cannot succeed, and leaves it with the broker. Claims on_error = "abort"."""

    def process(self, body: bytes) -> str | None:
        if cause := super().process(body):
            print(f"aborting: {cause}", flush=True)
            os._exit(1)
        return None


class LongBackoff(Handler):
    """Waits 30 s after a write has failed, as a circuit breaker would."""

    def post(self, body: bytes, headers: dict[str, str]) -> int:
        if (status := super().post(body, headers)) == TRY_AGAIN:
            time.sleep(30)
        return status


class SlowStart(Handler):
    """Takes a second and a half longer to start."""

    def __init__(self) -> None:
        time.sleep(1.5)
        super().__init__()


class CrashLimit(Handler):
    """Parks a message during which it has died three times. Claims crash_limit = 3."""

    def process(self, body: bytes) -> str | None:
        if tally(body) > 3:
            return "it keeps killing its consumer"
        cause = super().process(body)
        mark(body).unlink(missing_ok=True)
        return cause


class Inbox(Handler):
    """Stores each message durably, lets it be acknowledged, and works through the store in order."""

    def __init__(self) -> None:
        super().__init__()
        self.folder = Path(os.environ["CONFORMANCE_STATE_DIR"], "inbox")
        self.folder.mkdir(exist_ok=True)
        self.arrived = threading.Event()
        threading.Thread(target=self.work, daemon=True).start()

    def process(self, body: bytes) -> str | None:
        with NamedTemporaryFile(dir=self.folder.parent, delete=False) as draft:
            draft.write(body)
        os.replace(draft.name, self.folder / f"{time.time_ns()}")
        self.arrived.set()
        return None

    def work(self) -> None:
        # Instances share the store, so one that is frozen or dead keeps no message to itself.
        while True:
            self.arrived.clear()
            for entry in self.waiting():
                with suppress(FileNotFoundError):
                    # The broker no longer has it, so there is nothing for it but to wait for the store.
                    while super().process(entry.read_bytes()) == "attempts exhausted":
                        time.sleep(0.2)
                    self.finish(entry)
            self.arrived.wait()

    def waiting(self) -> list[Path]:
        return sorted(self.folder.iterdir())

    def finish(self, entry: Path) -> None:
        entry.unlink()


class Hasty(Handler):
    """Waits only a second for the store's answer."""

    timeout = 1.0


class ChildProcess(Handler):
    """Works on each message in a child process, and starts another if that one dies."""

    def process(self, body: bytes) -> str | None:
        for _ in range(self.max_attempts):
            child = self.in_child(body)
            if child.returncode == 0:
                return child.stdout.decode() or None
        return "its worker died"

    def in_child(self, body: bytes) -> subprocess.CompletedProcess[bytes]:
        return subprocess.run([sys.executable, "-P", "-c", _CHILD], input=body, stdout=subprocess.PIPE)


class Slow(Handler):
    """Takes 50 ms for each message."""

    def process(self, body: bytes) -> str | None:
        time.sleep(0.05)
        return super().process(body)


class StopsAtMalformed(Handler):
    """Waits for an operator at a body that it cannot decode. Claims no on_error."""

    def process(self, body: bytes) -> str | None:
        if (cause := super().process(body)) == "malformed":
            threading.Event().wait()
        return cause


class Hedged(Handler):
    """Sends each request twice at once, under one idempotency key, and takes the better answer."""

    def post(self, body: bytes, headers: dict[str, str]) -> int:
        with ThreadPoolExecutor(2) as pool:
            return min(pool.map(super().post, [body] * 2, [headers] * 2))
