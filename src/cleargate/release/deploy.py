"""Decides a deploy, records it, and says what the person who ships should know."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from itertools import pairwise

from cleargate.errors import InputError, Refusal, place, short_list
from cleargate.files.git import commit_of
from cleargate.ledger import Ledger
from cleargate.ledger.writing import append
from cleargate.model.release import Deployment, person, remark
from cleargate.model.value import value_class
from cleargate.release.actor import actor
from cleargate.release.blocks import CAUSES
from cleargate.release.candidate import Candidate
from cleargate.release.shipping import is_live_already, may_ship
from cleargate.release.suite_file import set_by_hand
from cleargate.runs.baseline_file import lost_checks
from cleargate.runs.checkout import checkout_of, is_committed
from cleargate.runs.notes import fixtures_and_rows
from cleargate.store.blobs import unwritable
from cleargate.suite.load import Suite, load_suite
from cleargate.targets.protocol import TargetSetup


@value_class
class Signature:
    """Who ships, and why."""

    by: str | None = None
    reason: str | None = None
    override_by: str | None = None
    """Who takes it past a block."""

    @classmethod
    def of(cls, by: str | None, reason: str | None, override_by: str | None) -> "Signature":
        """Returns the signature, with its names checked."""
        if override_by is not None and not any(map(str.isalnum, reason or "")):
            fix = 'Give both: --override-by "Your Name" --reason "why it must ship".'
            raise InputError("an override needs a name and a reason.", fix)
        if by is not None:
            by = person(by)
        if override_by is not None:
            override_by = person(override_by)
        return cls(by, remark(reason or "") or None, override_by)

    def releaser(self, suite: Suite) -> str | None:
        return self.by or self.override_by or actor(suite)


class Replaced(Refusal):
    """Another deployment came while this one was being decided or finished."""


def allowed_deployment(candidate: Candidate, signature: Signature) -> Deployment:
    """Returns the deployment, not yet recorded. Refuses unless the candidate may ship."""
    suite, baseline = candidate.suite, candidate.plan.baseline
    releaser = signature.releaser(suite)
    if releaser is None and suite.spec.release.sign_off:
        raise InputError("a sign-off needs the name of who releases.", 'Add --by "Your Name".')
    clearance = may_ship(candidate, releaser)
    if obstacle := clearance.first(overridden=bool(signature.override_by)):
        raise obstacle.refusal
    run, is_overridden = candidate.run, bool(clearance.obstacles)
    approvers = (approval.approved_by for approval in candidate.ledger.approvals(run.run_id))
    overridden = (obstacle.run_id for obstacle in clearance.obstacles if obstacle.run_id)
    return Deployment(
        version=candidate.version,
        prompt_sha256=candidate.plan.current.base.prompt,
        deployed_at=datetime.now(UTC),
        run_id=run.run_id,
        fingerprints=candidate.plan.current.beside(run.fingerprints),
        baseline_version=baseline.prompt_version if baseline else None,
        baseline_origin=baseline.origin if baseline else None,
        approved_by=tuple(dict.fromkeys(approvers)),
        override_authorized_by=signature.override_by if is_overridden else None,
        override_reason=signature.reason if is_overridden else None,
        overridden_runs=tuple(dict.fromkeys(overridden)),
        ended_blocks=tuple(clearance.ended_blocks),
        by=releaser,
        reason=signature.reason,
        commit=commit_of(suite.folder),
        was_committed=is_committed(suite),
        checkout=checkout_of(suite),
        needed_sign_off=suite.spec.release.sign_off,
    )


def record_deployment(candidate: Candidate, deployment: Deployment) -> tuple[Deployment, bool]:
    """Returns the live deployment, and whether it is new. If just this is live already, nothing is
    written, so that repeating the command only resends the event."""
    live = candidate.plan.live
    if live and is_live_already(candidate):
        newly_overridden = set(deployment.overridden_runs) - set(live.overridden_runs)
        if not (newly_overridden or deployment.ended_blocks):
            return live, False
    if stored := append(candidate.ledger, deployment, candidate.plan.baseline):
        return stored, True
    winner = Ledger(candidate.suite.store).live
    assert winner
    if winner.is_same_as(deployment) and winner.run_id == deployment.run_id:
        return winner, False
    cause = (
        f"{_what_came(winner)} while {candidate.subject} was being decided, so it was not deployed."
    )
    raise Replaced(cause, "Pull, then repeat this command: git pull")


def _what_came(live: Deployment) -> str:
    if live.rollback:
        return f"{live.rollback.by} rolled back to {live.version}"
    return f"{live.by or 'someone'} released {live.version}"


@contextmanager
def changing_files(suite: Suite) -> Iterator[None]:
    """Keeps a release and a rollback from writing the suite's files at once."""
    from filelock import FileLock

    lock = FileLock(suite.store.local / "release.lock")
    try:
        suite.store.local.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except OSError as error:
        raise unwritable(suite.store.local, error) from None
    try:
        yield
    finally:
        lock.release()


@contextmanager
def while_live(suite: Suite, deployment: Deployment) -> Iterator[None]:
    """Lets a release write its files, unless another deployment has replaced it."""
    with changing_files(suite):
        live = Ledger(suite.store).live
        if live and not live.is_same_as(deployment):
            cause = f"{_what_came(live)}, so {deployment.version} is no longer live."
            raise Replaced(cause, f"See what is: cleargate status {suite.argument}")
        yield


def cautions(candidate: Candidate, deployment: Deployment) -> Iterator[str]:
    """Yields what the gate allows, but the person who ships should know."""
    plan, changes = candidate.plan, candidate.run.changes
    back = candidate.last_rollback
    if back and back.rollback:
        who, why = back.rollback.by, back.rollback.reason
        yield f"{who} rolled this version back on {back.deployed_at:%F}: {why}"
    yield from _hidden_changes(candidate, deployment)
    for verb, ids in (("removed", changes.removed), ("edited", changes.edited)):
        for noun, listed in fixtures_and_rows(plan, ids):
            yield f"{noun.capitalize()} {verb} since the baseline: {listed}."
    for name, fixtures in lost_checks(plan.baseline, candidate.suite.fixtures).items():
        yield f"No longer checked since the baseline: {name} on {short_list(fixtures)}."
    for block in deployment.ended_blocks:
        why = "; ".join(CAUSES[cause] for cause in block.causes)
        yield f"The block of run {block.run_id} has ended: {why}."
    if plan.baseline is None:
        return
    # A fall that was accepted for another version is in this one's baseline too.
    earlier = [past for past in plan.ledger.deployments if past.version != candidate.version]
    for accepted in plan.baseline.accepted:
        if accepted.version == plan.version or not earlier or accepted.at > earlier[-1].deployed_at:
            yield f"Its baseline accepted a fall: {accepted.reason}"


def _hidden_changes(candidate: Candidate, deployment: Deployment) -> Iterator[str]:
    """Yields what a reader would not guess from the version's name."""
    live, past = candidate.plan.live, candidate.ledger.deployments
    if not (live and live.fingerprints and deployment.fingerprints) or live == deployment:
        return
    then, now = live.fingerprints, deployment.fingerprints
    if not live.is_same_as(deployment) and any(map(deployment.is_same_as, past)):
        yield f"This version has been live before, and now replaces {live.version}."
    if then.model != now.model:
        yield f"It changes the model: {then.model} → {now.model}."
        left = (earlier.fingerprints for earlier, later in pairwise(past) if later.rollback)
        if any(identity and identity.model == now.model for identity in left):
            yield f"{now.model} has been rolled back before."
    if then.params != now.params:
        yield f"It changes the parameters: {json.dumps(then.params)} → {json.dumps(now.params)}."


def switch_production(setup: TargetSetup, version: str) -> str:
    files = short_list(place(prompt.path) for prompt in setup.prompts)
    model = f" on {setup.model.model}" if setup.model else ""
    return f"Switch production to {files or version}{model}; cleargate does not do that."


def left_in_production(candidate: Candidate) -> Iterator[str]:
    suite = candidate.suite
    yield switch_production(candidate.plan.target.setup, candidate.version)
    if suite.spec.drift and suite.spec.drift.version:
        column = suite.spec.drift.version
        yield f"Have production write {candidate.version} in {column}, so that drift can tell."


def left_to_do(candidate: Candidate) -> Iterator[str]:
    suite, plan = candidate.suite, candidate.plan
    yield from left_in_production(candidate)
    if not candidate.has_own_baseline:
        yield f"Protect what it fixed, and commit the baseline: {candidate.command('baseline')}"
    if load_suite(suite.path).spec.target.prompt != plan.version:
        yield set_by_hand(suite, candidate.version)
