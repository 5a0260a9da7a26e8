"""Enters a history's events into the books, in order, as far as they have been recorded."""

import math
import threading
from collections import defaultdict
from collections.abc import Callable

from conformance.checks.ledger.accounts import Account
from conformance.checks.ledger.book import Setting, enters
from conformance.checks.ledger.custody import Custody
from conformance.checks.ledger.faults import Faults
from conformance.checks.ledger.loans import Loans
from conformance.config.schema import Claims
from conformance.history import events as ev
from conformance.history.file import Header
from conformance.history.index import Index


class Ledger:
    def __init__(self, header: Header, claims: Claims, index: Index, *, pauses_strike: bool) -> None:
        """`pauses_strike`: a pause of the harness is taken for a fault."""
        self._now = now = Setting(
            claims, header.traits, header.traits.lease or header.timing.get("lease") or math.inf
        )
        self.accounts, self.custody, faults = now.accounts, Custody(now), Faults(now)
        self._index, self._read, self._lock = index, 0, threading.Lock()
        self._entries: defaultdict[type, list[Callable[..., None]]] = defaultdict(list)
        for book in (self.custody, Loans(now, faults), faults, self):
            for name, method in vars(type(book)).items():
                for kind in getattr(method, "kinds", ()):
                    self._entries[kind].append(getattr(book, name))
        if not pauses_strike:
            del self._entries[ev.StoodStill]

    def catch_up(self) -> "Ledger":
        """Any thread may ask."""
        with self._lock:
            news = self._index.events[self._read :]
            self._read += len(news)
            for event in news:
                if isinstance(event, ev.MessageEvent):
                    account = self.accounts.get(event.id) or self._open(event.id)
                    for enter in self._entries[type(event)]:
                        enter(account, event)
                else:
                    for enter in self._entries[type(event)]:
                        enter(event)
        return self

    def _open(self, id: str) -> Account:
        return self.accounts.setdefault(id, Account(self._index.entries[id]))

    @enters(ev.Fault)
    def _begun(self, fault: ev.Fault) -> None:
        self._now.lasting[fault.fault] = fault
        self._now.last["fault"] = self._now.last[fault.category] = fault.n

    @enters(ev.Healed)
    def _healed(self, event: ev.Healed) -> None:
        self._now.lasting.pop(event.fault, None)

    @enters(ev.Blank)
    def _blank(self, event: ev.Blank) -> None:
        self._now.last["blank"] = event.n
