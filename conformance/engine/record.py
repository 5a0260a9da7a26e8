"""A scenario's history while it is written, and its verdict."""

from pathlib import Path

from conformance.checks.case import Case
from conformance.checks.judge import judge
from conformance.checks.results import Judgement
from conformance.checks.rules import RULES
from conformance.engine.advice import advice_in
from conformance.engine.subject import Subject
from conformance.history import events as ev
from conformance.history.file import FORMAT, HISTORY_FILE, Header
from conformance.history.recorder import Recorder
from conformance.history.traits import Traits
from conformance.interfaces.servers import Broker


class Record:
    def __init__(self, subject: Subject, broker: Broker, traits: Traits, scenario: str, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        for old_log in folder.glob("consumer-[0-9]*.log"):
            old_log.unlink()
        header = Header(
            format=FORMAT,
            rules=RULES,
            transport=subject.transport.name,
            scenario=scenario,
            seed=subject.seed,
            claims=subject.claims.model_dump(),
            timing=subject.timing.model_dump(),
            traits=traits,
            stand_in=broker.stand_in,
        )
        self.folder = folder
        self.recorder = Recorder(folder / HISTORY_FILE, header, subject.secrets)
        self.case = Case(header, subject.claims, self.recorder.index)
        self._transport = subject.transport

    def doubt(self, reason: str) -> None:
        """For an error that has ended the scenario."""
        self.recorder.record(ev.Doubt(reason))

    def judge(self) -> Judgement:
        self.recorder.flush()
        return judge(self.case, advice_in(self.case, self._transport))

    def close(self) -> None:
        self.recorder.close()
