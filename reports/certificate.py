"""`certificate.json`. These classes are the stored format: only ever add to them."""

from collections.abc import Iterator

import msgspec
from msgspec import Struct

from conformance.checks.results import Setting, Verdict
from conformance.errors import InputError
from conformance.reports import gate, scope
from conformance.reports.evidence import RESULTS_FILE, Evidence
from conformance.reports.gate import Objection
from conformance.suites import profiles
from conformance.suites.profiles import Profile
from conformance.system.digests import file_digest

FORMAT = 3
CERTIFICATE_FILE = "certificate.json"


class Consumer(Struct):
    name: str
    version: str | None
    digest: str | None
    digest_covers: list[str]


class Attested(Struct):
    transport: str
    scenario: str
    verdict: Verdict
    reason: str | None
    seed: int | None
    history: str | None
    history_sha256: str | None


class Certificate(Struct, kw_only=True):
    format: int
    # The version of the rules. Format 1 does not state it.
    rules: int = 1
    issued: str
    consumer: Consumer
    profile: str
    profile_version: int
    harness_version: str
    seed: int
    timing: dict[str, float | None]
    transports: dict[str, Setting]
    results_sha256: str | None
    scenarios: list[Attested]
    # By transport. Format 1 does not state it.
    untested: dict[str, scope.Untested] | None = None


def objections(evidence: Evidence, profile: Profile) -> Iterator[Objection]:
    """Those of the gate, and what a gate may tolerate but a certificate may not."""
    yield from gate.objections(evidence, profile)
    for result in evidence.results.results:
        if result.standing == "known":
            yield Objection("fail", f"{result.key} is a known failure: {result.why}")
    for name in evidence.results.stand_ins:
        yield Objection("incomplete", f"{name} was a stand-in, not the real broker")


def issue(evidence: Evidence, profile: Profile, issued: str, results_sha256: str | None) -> Certificate:
    """For evidence that is all in its folder, and against which nothing objects."""
    run = evidence.results
    scenarios = [
        Attested(
            r.transport,
            r.scenario,
            r.verdict,
            r.reason,
            evidence.case(r).header.seed if r.history else None,
            r.history,
            file_digest(evidence.history(r)) if r.history else None,
        )
        for r in run.results
    ]
    return Certificate(
        format=FORMAT,
        rules=run.rules,
        issued=issued,
        consumer=Consumer(run.consumer, run.consumer_version, run.consumer_digest, run.digest_covers),
        profile=profile.name,
        profile_version=profile.version,
        harness_version=run.harness_version,
        seed=run.seed,
        timing=run.timing,
        transports=run.transports,
        results_sha256=results_sha256,
        scenarios=scenarios,
        untested={name: scope.untested(evidence, name) for name in run.transports},
    )


def discrepancies(certificate: Certificate, evidence: Evidence) -> Iterator[Objection]:
    """A certificate holds if its evidence earns one, and it is the very one that the evidence earns."""
    named = (certificate.profile, certificate.profile_version)
    if named not in {(each.name, each.version) for each in profiles.PROFILES}:
        raise InputError(f"this release does not know version {named[1]} of the profile {named[0]!r}")
    profile = profiles.known_to(evidence.results.rules, certificate.profile)
    if found := list(objections(evidence, profile)):
        yield from (Objection("fail", objection.text) for objection in found)
        return
    earned = issue(evidence, profile, certificate.issued, file_digest(evidence.folder / RESULTS_FILE))
    if certificate.untested is None and certificate.format == 1 == evidence.results.format:
        earned.untested = None
    for key, stated in msgspec.structs.asdict(certificate).items():
        if key != "format" and stated != getattr(earned, key):
            yield Objection("fail", f"the certificate does not match its evidence in: {key}")
