"""May this version ship? Every command, post and page gets the answer from `may_ship`."""

from collections.abc import Iterator, Sequence
from typing import Literal

from cleargate.errors import Refusal, short_list
from cleargate.gate.result import Verdict
from cleargate.ledger.kinds import BLOCKS, DEPLOYMENTS
from cleargate.model.baseline import Baseline
from cleargate.model.note import BY_ME, Step
from cleargate.model.release import EndedBlock, is_same_person
from cleargate.model.value import value_class
from cleargate.release.approvals import awaiting_approval, needs_sign_off, signers
from cleargate.release.blocks import StandingBlock, review_blocks
from cleargate.release.candidate import DAYS, Candidate
from cleargate.runs.checkout import PULL, outdated, step_to_live_baseline, unseen_tests
from cleargate.runs.next_step import to_update_baseline
from cleargate.runs.run import Run
from cleargate.store import open_store

_MAY_BE_KEYS = ("headers", "query", "settings", "mcp", "http", "url")


@value_class
class Obstacle:
    """Something that stops a release."""

    kind: Literal["baseline", "unseen", "run", "block", "approval"]
    cause: str
    steps: tuple[Step, ...]
    """The first is the likeliest way past it."""
    run_id: str | None = None
    """Of a block."""

    @property
    def can_be_overridden(self) -> bool:
        return self.kind in ("unseen", "block")

    @property
    def refusal(self) -> Refusal:
        return Refusal(self.cause, "\n".join(map(str, self.steps)))


@value_class
class Clearance:
    """With no obstacles, the candidate may ship on its run."""

    obstacles: Sequence[Obstacle]
    """In the order in which to deal with them."""
    ended_blocks: Sequence[EndedBlock] = ()

    def first(self, *, overridden: bool = False) -> Obstacle | None:
        """Returns the first obstacle, or the first that an override leaves."""
        for obstacle in self.obstacles:
            if not (overridden and obstacle.can_be_overridden):
                return obstacle
        return None


def may_ship(candidate: Candidate, releaser: str | None = None) -> Clearance:
    """Decides on the candidate's files and its ledger alone. It calls and writes nothing."""
    if obstacle := _of_baseline(candidate):
        return Clearance([obstacle])
    unseen = list(_of_unseen_tests(candidate))
    if candidate.usable_run is None:
        return Clearance([*unseen, _of_missing_run(candidate)])
    standing, ended = review_blocks(candidate)
    blocks = [_of_block(candidate, block) for block in standing]
    return Clearance([*unseen, *blocks, *_of_approvals(candidate, releaser)], ended)


def require_run(candidate: Candidate) -> Run:
    """Returns the run that a deploy would rest on, and refuses if there is none."""
    if obstacle := _of_baseline(candidate):
        raise obstacle.refusal
    if candidate.usable_run is None:
        raise _of_missing_run(candidate).refusal
    return candidate.run


def _of_baseline(candidate: Candidate) -> Obstacle | None:
    plan, suite, live = candidate.plan, candidate.suite, candidate.plan.live
    if plan.baseline is None:
        record = Step("Record what production runs:", f"cleargate baseline {suite.argument}")
        steps: tuple[Step, ...] = (record,)
        if live:
            steps = (Step("Restore the file from git."), step_to_live_baseline(plan))
        return Obstacle("baseline", "there is no baseline to compare this version with.", steps)
    if live is None:
        return _of_renamed_suite(candidate, plan.baseline)
    if trouble := outdated(plan):
        return Obstacle("baseline", trouble.cause, trouble.steps)
    if not plan.baseline_is_live and _started_afresh(candidate, plan.baseline):
        cause = (
            f"this baseline of {candidate.version} was recorded from nothing, so it was never "
            f"compared with {live.version}, which is live."
        )
        return Obstacle("baseline", cause, (step_to_live_baseline(plan),))
    return None


def _started_afresh(candidate: Candidate, baseline: Baseline) -> bool:
    """Whether the file was deleted and recorded again since the live version shipped."""
    plan, live = candidate.plan, candidate.plan.live
    assert live
    if any(map(plan.is_deployed_as, candidate.ledger.deployments)):  # it goes back
        return False
    if live.fingerprints and live.fingerprints.behaviour:
        if baseline.origin == live.baseline_origin:
            return False
        first = candidate.ledger.outlines.get((baseline.origin or "").rpartition("/")[2])
        return not (first and live.is_of(first.prompt_version, first.fingerprints))
    if live.baseline_version is None or live.prompt_sha256 is None:
        return False
    return not {live.version, live.baseline_version} & set(baseline.versions)


def _of_renamed_suite(candidate: Candidate, baseline: Baseline) -> Obstacle | None:
    """Returns an obstacle if the suite's records are under an old name. The store is kept by name,
    so a renamed suite would lose its blocks."""
    suite, old_name = candidate.suite, (baseline.origin or "").rpartition("/")[0]
    if old_name in ("", suite.name):
        return None
    old = open_store(suite.folder, old_name, suite.environment)
    if not (old.names(DEPLOYMENTS) or old.names(BLOCKS)):
        return None
    cause = (
        f"this suite was named {old_name!r}, and its records are under that name in {old.blobs}."
    )
    fix = (
        f"Move the files of that folder into {suite.name!r}. If this is a new suite, delete its "
        "baseline and record a new one."
    )
    return Obstacle("baseline", cause, (Step(fix),))


def _of_unseen_tests(candidate: Candidate) -> Iterator[Obstacle]:
    if unseen := unseen_tests(candidate.plan):
        cause = f"this checkout is behind: the last release had tests that it lacks: {unseen}."
        override = _override(candidate, "If they were removed on purpose:", "they are obsolete")
        yield Obstacle("unseen", cause, (PULL, override))


def _override(candidate: Candidate, text: str, reason: str) -> Step:
    return Step(text, f"{candidate.command('release')} --override-by {BY_ME} --reason '{reason}'")


def _of_missing_run(candidate: Candidate) -> Obstacle:
    nearest = min(candidate.named_runs(), key=lambda run: bool(run.cannot_ship), default=None)
    detail = "The store has no run of it."
    steps = [Step("Make one:", candidate.command("run"))]
    if uncompared := candidate.uncompared_run:
        detail = f"Run {uncompared.run_id} does not count: {uncompared.uncompared[0].text}."
        steps = [_step_to_compare(uncompared, candidate)]
    elif nearest:
        detail = f"Run {nearest.run_id} does not count: {candidate.objection(nearest)}."
        changes = candidate.plan.current.behaviour_changes(nearest.fingerprints)
        if candidate.suite.variables and any(name.startswith(_MAY_BE_KEYS) for name in changes):
            text = "If only a key was rotated, list its variable under `secrets` in the suite."
            steps.append(Step(text))
    cause = f"{candidate.subject} needs a full CLEAR run from the last {DAYS} days. {detail}"
    return Obstacle("run", cause, tuple(steps))


def _step_to_compare(run: Run, candidate: Candidate) -> Step:
    """Returns what must come before another run, which would have the same gaps."""
    plan = candidate.plan
    if run.verdict is Verdict.INCOMPLETE and run.next_step:
        return run.next_step
    if plan.live and plan.is_deployed_as(plan.live) and not plan.baseline_is_live:
        return step_to_live_baseline(plan)
    return to_update_baseline(plan)


def _of_block(candidate: Candidate, block: StandingBlock) -> Obstacle:
    run = candidate.run
    cause = f"{candidate.subject} is BLOCKED by run {block.run_id}: {block.text}"
    if block.version != candidate.plan.version:
        cause += f" That run was of {block.version}, which has the same text."
    if run.verdict is Verdict.CLEAR and run.run_id > block.run_id:
        cause += " A later CLEAR run does not erase that."
    override = _override(
        candidate, "Fix it as a new version; or override the block:", "it must ship"
    )
    if run.verdict is Verdict.BLOCKED:
        override = Step(override.text, f"{override.command} --accept 'it is intended'")
    steps = (block.step, override) if block.step else (override,)
    return Obstacle("block", cause, steps, block.run_id)


def _of_approvals(candidate: Candidate, releaser: str | None) -> Iterator[Obstacle]:
    ledger, run = candidate.ledger, candidate.run
    if waiting := awaiting_approval(ledger, run):
        cause = (
            f"{candidate.subject} needs approval for {short_list(result.id for result in waiting)}."
        )
        yield Obstacle("approval", cause, _ways_to_approve(candidate, "See what needs approval:"))
    if not needs_sign_off(candidate.suite, ledger) or is_live_already(candidate):
        return
    signed = signers(ledger, run)
    others = [name for name in signed if not (releaser and is_same_person(name, releaser))]
    if others:
        return
    cause = f"{candidate.subject} needs a second person's sign-off."
    if signed:
        cause += f" {signed[0]} approved it, and so cannot also release it."
    yield Obstacle("approval", cause, _ways_to_approve(candidate, "Have someone else look at it:"))


def _ways_to_approve(candidate: Candidate, text: str) -> tuple[Step, ...]:
    other_ways = 'Then add --by "Your Name" to that, or ask in Prefect with `deploy --form`.'
    return Step(text, candidate.command("approve")), Step(other_ways)


def is_live_already(candidate: Candidate) -> bool:
    """Whether the live deployment has this very version, with these tests and rules."""
    live = candidate.plan.live
    if not (live and live.fingerprints and live.version == candidate.version):
        return False
    if live.needed_sign_off != candidate.suite.spec.release.sign_off:
        return False
    return not candidate.plan.current.changes(live.fingerprints)
