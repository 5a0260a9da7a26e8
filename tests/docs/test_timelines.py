"""Each timeline in docs/properties.md is turned into a history, and judged by the real checks."""

import re
import tomllib
from itertools import count

import pytest

from conformance.checks.judge import judge
from conformance.checks.ledger.model import TRANSITIONS
from conformance.checks.results import PROPERTIES
from conformance.config.schema import Claims
from conformance.history import events as ev
from conformance.history.index import Index
from tests.docs.pages import blocks
from tests.support.commands import ROOT
from tests.support.model import case_of

TIMELINES = [block for block in blocks(ROOT / "docs/properties.md") if block.language == "text"]


class History:
    """What the harness would have recorded of these steps."""

    def __init__(self, steps):
        self.index = Index()
        self._numbers = count(1)
        self._fault = None
        self._record(ev.Started(next(self._numbers)))
        for seq, id in enumerate(sorted({step[0] for step in steps if re.match("[AB] ", step)})):
            self._record(ev.Published(id, "k", seq), ev.Stored(id))
        for step in steps:
            self._record(*self._events(step))
        self._record(ev.Audited(self._pending()))

    def _record(self, *events):
        for event in events:
            event.n, event.instance = len(self.index.events) + 1, 0
            self.index.add(event)

    def _pending(self):
        return tuple(entry.id for entry in self.index.stored() if not (entry.acked or entry.committed))

    def _write(self, id, outcome):
        request = next(self._numbers)
        return [ev.Attempted(id, request), ev.Effect(id, request, outcome)]

    def _strike(self, category):
        self._fault = next(self._numbers)
        return [ev.Fault(self._fault, category, category)]

    def _heal(self):
        fault, self._fault = self._fault, None
        return [ev.Healed(fault, "")] if fault else []

    def _events(self, step):
        match step.split():
            case [id, "delivered"]:
                return [ev.Delivered(id, id, redelivered=self.index.entries[id].delivered)]
            case [id, "written"] if id not in self.index.entries:
                return [ev.Rejected.phantom(id)]
            case [id, "written"]:
                return self._write(id, "committed")
            case [id, "deduplicated", "by", "the", "store"]:
                return self._write(id, "deduplicated")
            case [id, "fails", "with", "503"]:
                return [*self._strike("effect"), *self._write(id, "failed"), *self._heal()]
            case [id, "acknowledged"]:
                return [ev.Acked(id, id, "ack"), ev.Confirmed(id, id)]
            case [id, "dead-lettered"]:
                return [ev.Republished(id, "dead", dead_letter=True), ev.DeadLettered(id, True, True)]
            case ["consumer", "killed"]:
                return self._strike("kill")
            case ["consumer", "exits"]:
                return [ev.Exited(0, asked=self._fault is not None)]
            case ["consumer", "restarted"]:
                return [*self._heal(), ev.Started(next(self._numbers))]
            case ["SIGTERM", "sent"]:
                return self._strike("terminate")
            case ["still", "running", "after", seconds, "s"]:
                return [ev.Lingered(float(seconds))]
            case ["link", "cut"]:
                return self._strike("network")
            case ["link", "restored"]:
                return self._heal()
            case ["nothing", "happens", "for", seconds, "s"]:
                return [ev.Stalled("effect", float(seconds), self._pending())]
            case ["story", "played", "with", "a", "kill"]:
                return []
            case ["the", "stock", "is", _, "as", "without"]:
                return [ev.Replayed("crash_after", 1, "a kill")]
            case ["the", "stock", "is", got, "and", clean, "without"]:
                changed = ev.Difference("db.stock", "changed", "", (("quantity", got.strip(","), clean),))
                return [ev.Replayed("crash_after", 1, "a kill", differences=(changed,), differing=1)]
            case ["your", "check", "passes"]:
                return [ev.Evaluated("totals")]
            case ["your", "check", "raises:", *words]:
                return [ev.Evaluated("totals", " ".join(words))]
        raise ValueError(f"no events are known for the step {step!r}")


def judged(name, side, **other_claims):
    [lines] = [block.text.splitlines() for block in TIMELINES if block.heading == name]
    claims = tomllib.loads("\n".join(line[1:] for line in lines if line.startswith("#")))
    titles, *rows = (line for line in lines if not line.startswith("#"))
    margin = titles.index("illegal")
    column = {"legal": slice(margin), "illegal": slice(margin, None)}[side]
    history = History([step for row in rows if (step := row[column].strip())])
    return judge(case_of(history.index, Claims(**claims | other_claims)), {})


def broken(judgement):
    return [violation.property for violation in judgement.violations]


def test_the_table_of_transitions_is_the_models():
    table = re.search(
        r"^\| event \|.*?\n\n", (ROOT / "docs/properties.md").read_text(), re.MULTILINE | re.DOTALL
    )
    (_, *states), _, *rows = (
        [cell.strip() for cell in row.split("|")[1:-1]] for row in table[0].split("\n")[:-2]
    )
    shown = {move: {a: b for a, b in zip(states, cells, strict=True) if b} for move, *cells in rows}
    assert shown == TRANSITIONS


def test_each_property_has_one_pair_of_timelines():
    assert sorted(block.heading for block in TIMELINES) == sorted(PROPERTIES)


@pytest.mark.parametrize("name", PROPERTIES)
def test_the_legal_timeline_passes(name):
    judgement = judged(name, "legal")
    assert judgement.verdict == "pass", judgement


@pytest.mark.parametrize("name", PROPERTIES)
def test_the_illegal_timeline_breaks_that_property_alone(name):
    judgement = judged(name, "illegal")
    assert (judgement.verdict, broken(judgement)) == ("fail", [name])


def test_the_ordering_claim_changes_the_verdicts_as_the_page_says():
    assert broken(judged("key-order", "legal", ordering="strict")) == ["key-order"]
    unordered = judged("key-order", "illegal", ordering="none")
    assert unordered.verdict == "pass"
    assert unordered.notes
