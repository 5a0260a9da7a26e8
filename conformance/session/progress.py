"""One line on a terminal that says how far the run is. Logs keep pytest's own output."""

import os
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TextIO

import pytest

from conformance.checks.results import Result
from conformance.reports.matrix import tally

CLEAR_LINE = "\r\x1b[K"
# Seconds between two reports on a story.
ON_A_TERMINAL, IN_A_LOG = 0.5, 30.0


class Progress:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._live = sys.stderr.isatty() and config.option.verbose == 0 and not config.option.collectonly
        self._began = time.monotonic()
        self._session: pytest.Session | None = None
        self._results: Sequence[Result] = ()
        self._plays: Callable[[], str] = str

    def show(self, text: str) -> None:
        if self._live:
            print(f"{CLEAR_LINE}{text}", end="", file=sys.stderr, flush=True)

    def say(self, line: str) -> None:
        """A line that stays, on a terminal and in a log."""
        if reporter := self._config.pluginmanager.get_plugin("terminalreporter"):
            self.show("")
            # pytest may be in the middle of a row of dots.
            reporter.write(f"{line}\n" if self._live else f"\n{line}\n")
            reporter.flush()

    @contextmanager
    def following(
        self, session: pytest.Session, results: Sequence[Result], plays: Callable[[], str]
    ) -> Iterator[None]:
        """`plays` says how far a story is, which one scenario plays many times."""
        self._session, self._results, self._plays = session, results, plays
        ended = threading.Event()
        # While a scenario runs, pytest has put its capture in the place of the terminal.
        with open(os.dup(2), "w") as terminal:
            ticker = threading.Thread(target=self._tick, args=(terminal, ended), daemon=True)
            ticker.start()
            try:
                yield
            finally:
                ended.set()
                ticker.join()
                if self._results:
                    self.show("")

    def update(self) -> None:
        self.show(self._line())

    def _line(self) -> str:
        done, seconds = len(self._results), time.monotonic() - self._began
        due = self._session.testscollected if self._session else 0
        return f"{done}/{due} in {seconds:.0f} s: {'; '.join(filter(None, [tally(self._results), self._plays()]))} "

    def _tick(self, terminal: TextIO, ended: threading.Event) -> None:
        said = ""
        while not ended.wait(ON_A_TERMINAL if self._live else IN_A_LOG):
            if (plays := self._plays()) != said:
                said = plays
                print(
                    f"{CLEAR_LINE}{self._line()}" if self._live else f"\n{plays}\n",
                    end="",
                    file=terminal,
                    flush=True,
                )
