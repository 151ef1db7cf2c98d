"""Decides a deploy, records it, and says what is left to do."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime

from cleargate.errors import InputError, Refusal, place, some
from cleargate.gate.result import Verdict
from cleargate.model.record import new_id
from cleargate.model.signature import person, remark
from cleargate.monitor.review.holds import active_holds
from cleargate.release.approvals import approvals, awaiting_approval
from cleargate.release.candidate import Candidate
from cleargate.release.evidence import Evidence, weigh
from cleargate.release.protection import is_of_candidate
from cleargate.runs.baseline_file import lost_checks
from cleargate.runs.run import runs
from cleargate.store.deployments import KIND, Deployment, deployments, live
from cleargate.suite.load import load_suite


@dataclass(frozen=True)
class Override:
    by: str
    reason: str


def read_override(by: str | None, reason: str | None) -> Override | None:
    if by is None and reason is None:
        return None
    if by is None or reason is None or not any(map(str.isalnum, reason)):
        fix = 'Give both: --override-by "Your Name" --reason "why it must ship".'
        raise InputError("an override needs a name and a reason.", fix)
    return Override(person(by), remark(reason))


def evidence_for(candidate: Candidate) -> Evidence:
    store = candidate.suite.store
    return weigh(candidate, runs(store), deployments(store), datetime.now(UTC))


def require_unblocked(candidate: Candidate, evidence: Evidence, override: Override | None) -> None:
    if override or not evidence.blocks:
        return
    block = evidence.blocks[0]
    cause = f"{candidate.subject} is BLOCKED by run {block.run_id}: {block.reasons[0]}"
    if block.prompt_version != candidate.named:
        cause += f" That run was of {block.prompt_version}, which has the same text."
    if evidence.run.verdict is Verdict.CLEAR:
        cause += " A later CLEAR run does not erase that."
    fix = 'Fix it as a new version; or add --override-by "Your Name" --reason "why it must ship".'
    raise Refusal(cause, fix)


def decide(candidate: Candidate, evidence: Evidence, override: Override | None) -> Deployment:
    """The deployment that the gate allows. Nothing is written."""
    require_unblocked(candidate, evidence, override)
    store, run, baseline = candidate.suite.store, evidence.run, candidate.plan.selection.baseline
    if waiting := awaiting_approval(store, run):
        cause = f"{candidate.subject} needs approval for {some(one.id for one in waiting)}."
        fix = (
            f"See why: {candidate.command('approve')}\n"
            'Then add --by "Your Name" to that, or add --form here to ask in Prefect.'
        )
        raise Refusal(cause, fix)
    used = override if evidence.blocks else None
    return Deployment(
        version=candidate.version,
        prompt_sha256=candidate.fingerprints.prompt,
        deployed_at=datetime.now(UTC),
        run_id=run.run_id,
        fingerprints=candidate.fingerprints,
        baseline_version=baseline.prompt_version if baseline else None,
        approved_by=tuple(dict.fromkeys(one.approved_by for one in approvals(store, run))),
        override_authorized_by=used.by if used else None,
        override_reason=used.reason if used else None,
        overridden_runs=tuple(one.run_id for one in evidence.blocks),
    )


def record(candidate: Candidate, deployment: Deployment) -> bool:
    """False if just this is live already, so that repeating the command only resends the event."""
    store = candidate.suite.store
    now = live(store)
    if (
        now
        and (now.version, now.fingerprints) == (deployment.version, deployment.fingerprints)
        and set(deployment.overridden_runs) <= set(now.overridden_runs)
    ):
        return False
    # The last name is the live version, so it must sort last even if this machine's clock is slow.
    name = max([new_id(), *(f"{last}_{new_id()[-4:]}" for last in store.names(KIND)[-1:])])
    return store.put(KIND, name, deployment)


def cautions(candidate: Candidate, evidence: Evidence) -> Iterator[str]:
    """What the gate allows, but the person who ships should know."""
    changes, baseline = evidence.run.changes, candidate.plan.selection.baseline
    if changes.removed:
        yield f"Fixtures removed since the baseline: {some(changes.removed)}."
    if changes.edited:
        yield f"Fixtures edited since the baseline: {some(changes.edited)}."
    for name, fixtures in lost_checks(baseline, candidate.suite.fixtures).items():
        yield f"No longer checked since the baseline: {name} on {some(fixtures)}."
    if evidence.lapsed:
        ids = some((run.run_id for run in evidence.lapsed), 2)
        yield f"This text was BLOCKED before the suite last changed: {ids}."
    # A fall that was accepted for another version is in this one's baseline too.
    earlier = [
        one for one in deployments(candidate.suite.store) if one.version != candidate.version
    ]
    for one in baseline.accepted if baseline else ():
        if one.version == candidate.named or not earlier or one.at > earlier[-1].deployed_at:
            yield f"Its baseline accepted a fall: {one.reason}"
    if held := active_holds(candidate.suite.store):
        weeks = some(hold.week for hold in held)
        yield f"Production is on hold for {weeks}, and a deploy does not release that."


def left_to_do(candidate: Candidate) -> Iterator[str]:
    suite, baseline = candidate.suite, candidate.plan.selection.baseline
    files = some(place(one.path) for one in candidate.plan.target.identity.prompts)
    yield f"Switch production to {files or candidate.version}; cleargate does not do that."
    if suite.spec.drift and (column := suite.spec.drift.version):
        yield f"Have production write {candidate.version} in {column}, so that drift can tell."
    if not (baseline and is_of_candidate(baseline, candidate)):
        yield f"Protect what it fixed, and commit the baseline: {candidate.command('baseline')}"
    if load_suite(suite.path).spec.target.prompt != candidate.named:
        yield f"Set target.prompt to {candidate.version} in {place(suite.path)}, and commit it."
