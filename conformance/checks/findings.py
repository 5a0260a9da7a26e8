"""Gathers the diagnoses of a run's scenarios into findings, one for each distinct cause."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from conformance.checks.causes.catalogue import NAMES
from conformance.checks.results import Diagnosis, Finding, Result

NO_ADVICE = "The history shows what happened, but not why. The service's log may."


class _Sighting(NamedTuple):
    result: Result
    diagnosis: Diagnosis


def findings(results: Iterable[Result]) -> list[Finding]:
    """The gravest first, and those that are known last. Each diagnosis is told which one it belongs to."""
    sightings = [_Sighting(result, diagnosis) for result in results for diagnosis in result.diagnoses]
    standing = distinct([each.diagnosis for each in sightings])
    groups: dict[str, list[_Sighting]] = {name: [] for name in standing}
    for each in sightings:
        each.diagnosis.filed_under = belongs_to(each.diagnosis, standing)
        groups[each.diagnosis.filed_under].append(each)
    found = [_finding(name, group) for name, group in groups.items()]
    return sorted(found, key=lambda finding: (finding.known_failure is not None, _rank(finding.name)))


def distinct(diagnoses: Sequence[Diagnosis]) -> list[str]:
    """The names of the causes that are certain, and of those that none of the others could account for."""
    standing = sorted({each.finding for each in diagnoses if not each.may_follow_from}, key=_rank)
    for each in sorted(diagnoses, key=lambda each: _rank(each.finding)):
        if {each.finding, *each.may_follow_from}.isdisjoint(standing):
            standing.append(each.finding)
    return standing


def belongs_to(diagnosis: Diagnosis, standing: Sequence[str]) -> str:
    return next(name for name in (diagnosis.finding, *diagnosis.may_follow_from) if name in standing)


def _rank(name: str) -> int:
    return NAMES.index(name) if name in NAMES else len(NAMES)


def _finding(name: str, group: list[_Sighting]) -> Finding:
    own = [each for each in group if each.diagnosis.finding == name]
    # One mistake looks a little different from run to run, so the commonest form speaks for it.
    forms = Counter(each.diagnosis.title for each in own)

    def telling(each: _Sighting) -> tuple[object, ...]:
        result, diagnosis = each
        published = result.balance.published if result.balance else 0
        return (
            result.standing == "known",
            bool(diagnosis.may_follow_from),
            -forms[diagnosis.title],
            "no-loss" not in diagnosis.properties,
            # A scenario that aims its fault shows the same again when it is repeated.
            result.script != "crash_before_effect",
            len(diagnosis.steps),
            len(diagnosis.differences) or math.inf,
            published,
            result.key,
        )

    result, example = min(own, key=telling)
    known = all(each.result.standing == "known" for each in group)
    return Finding(
        name=name,
        title=example.title,
        cost=example.cost,
        properties=list(dict.fromkeys(p for each in (*own, *group) for p in each.diagnosis.properties)),
        seen=example.seen,
        messages=example.messages,
        steps=example.steps,
        advice=example.advice,
        example=result.key,
        scenarios=sorted({each.result.key for each in group}),
        repeat=result.repeat,
        known_failure=result.known_failure if known else None,
        differences=example.differences,
        trace=example.trace,
    )
