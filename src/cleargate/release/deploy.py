"""Decides a deploy, records it, and says what the person who ships should know."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime

from cleargate.errors import InputError, Refusal, place, some
from cleargate.gate.result import Verdict
from cleargate.model.release import Deployment, EndedBlock
from cleargate.model.signature import person, remark
from cleargate.release.approvals import approvals, awaiting_approval
from cleargate.release.blocks import CAUSES, Obstacle, review_blocks
from cleargate.release.candidate import Candidate
from cleargate.release.suite_file import set_by_hand
from cleargate.runs.baseline_file import lost_checks
from cleargate.runs.datasets import fixtures_and_rows
from cleargate.store.deployments import DEPLOYMENTS, keep_baseline, live
from cleargate.suite.load import load_suite
from cleargate.targets.protocol import TargetSetup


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


def require_unblocked(
    candidate: Candidate, override: Override | None
) -> tuple[list[Obstacle], list[EndedBlock]]:
    """What the override gets past, and the blocks that have ended by themselves."""
    standing, ended = review_blocks(candidate)
    if override or not standing:
        return standing, ended
    first, run = standing[0], candidate.run
    cause = f"{candidate.subject} is BLOCKED by run {first.run_id}: {first.text}"
    if first.version != candidate.plan.version:
        cause += f" That run was of {first.version}, which has the same text."
    if run.verdict is Verdict.CLEAR and run.run_id > first.run_id:
        cause += " A later CLEAR run does not erase that."
    fix = 'Fix it as a new version; or add --override-by "Your Name" --reason "why it must ship".'
    raise Refusal(cause, "\n".join(filter(None, [first.advice, fix])))


def allowed_deployment(candidate: Candidate, override: Override | None) -> Deployment:
    """Refuses unless the candidate may ship. Nothing is written."""
    standing, ended = require_unblocked(candidate, override)
    store, run, baseline = candidate.suite.store, candidate.run, candidate.plan.baseline
    if waiting := awaiting_approval(store, run):
        cause = f"{candidate.subject} needs approval for {some(one.id for one in waiting)}."
        fix = (
            f"See why: {candidate.command('approve')}\n"
            'Then add --by "Your Name" to that, or ask in Prefect with `deploy --form`.'
        )
        raise Refusal(cause, fix)
    used = override if standing else None
    return Deployment(
        version=candidate.version,
        prompt_sha256=candidate.plan.current.base.prompt,
        deployed_at=datetime.now(UTC),
        run_id=run.run_id,
        fingerprints=candidate.plan.current.beside(run.fingerprints),
        baseline_version=baseline.prompt_version if baseline else None,
        baseline_origin=baseline.origin if baseline else None,
        approved_by=tuple(dict.fromkeys(one.approved_by for one in approvals(store, run))),
        override_authorized_by=used.by if used else None,
        override_reason=used.reason if used else None,
        overridden_runs=tuple(dict.fromkeys(one.run_id for one in standing)),
        ended_blocks=tuple(ended),
    )


def record_deployment(candidate: Candidate, deployment: Deployment) -> bool:
    """False if just this is live already, so that repeating the command only resends the event."""
    store, now = candidate.suite.store, live(candidate.suite.store)
    if (
        now
        and now.version == deployment.version
        and now.fingerprints
        and not candidate.plan.current.changes(now.fingerprints)
        and set(deployment.overridden_runs) <= set(now.overridden_runs)
        and not deployment.ended_blocks
    ):
        return False
    if candidate.plan.baseline:
        keep_baseline(store, candidate.plan.baseline)
    return store.put(DEPLOYMENTS, store.next_id(DEPLOYMENTS), deployment)


def cautions(candidate: Candidate, deployment: Deployment) -> Iterator[str]:
    """What the gate allows, but the person who ships should know."""
    plan, changes = candidate.plan, candidate.run.changes
    if (back := candidate.last_rollback) and back.rollback:
        who, why = back.rollback.by, back.rollback.reason
        yield f"{who} rolled this version back on {back.deployed_at:%F}: {why}"
    for verb, ids in (("removed", changes.removed), ("edited", changes.edited)):
        for noun, listed in fixtures_and_rows(plan, ids):
            yield f"{noun.capitalize()} {verb} since the baseline: {listed}."
    for name, fixtures in lost_checks(plan.baseline, candidate.suite.fixtures).items():
        yield f"No longer checked since the baseline: {name} on {some(fixtures)}."
    for block in deployment.ended_blocks:
        why = "; ".join(CAUSES[cause] for cause in block.causes)
        yield f"The block of run {block.run_id} has ended: {why}."
    # A fall that was accepted for another version is in this one's baseline too.
    earlier = [one for one in plan.deployments if one.version != candidate.version]
    for one in plan.baseline.accepted if plan.baseline else ():
        if one.version == plan.version or not earlier or one.at > earlier[-1].deployed_at:
            yield f"Its baseline accepted a fall: {one.reason}"


def switch_production(setup: TargetSetup, version: str) -> str:
    files = some(place(one.path) for one in setup.prompts)
    return f"Switch production to {files or version}; cleargate does not do that."


def left_in_production(candidate: Candidate) -> Iterator[str]:
    suite = candidate.suite
    yield switch_production(candidate.plan.target.setup, candidate.version)
    if suite.spec.drift and (column := suite.spec.drift.version):
        yield f"Have production write {candidate.version} in {column}, so that drift can tell."


def left_to_do(candidate: Candidate) -> Iterator[str]:
    suite, plan = candidate.suite, candidate.plan
    yield from left_in_production(candidate)
    if not (plan.baseline and plan.is_baselined and plan.baseline.prompt_version == plan.version):
        yield f"Protect what it fixed, and commit the baseline: {candidate.command('baseline')}"
    if load_suite(suite.path).spec.target.prompt != plan.version:
        yield set_by_hand(suite, candidate.version)
