"""A whole release: run, deploy, record the next baseline, and set `target.prompt`.

No progress is stored. Each step looks whether its result exists, so a repeat finishes the work.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TypeVar

from cleargate.errors import CleargateError, Outage, place
from cleargate.gate.result import Verdict
from cleargate.model.fall import is_the_models
from cleargate.model.release import Deployment
from cleargate.release.acceptance import Fell
from cleargate.release.blocks import review_blocks
from cleargate.release.candidate import Candidate, load_candidate
from cleargate.release.deploy import (
    Replaced,
    Signature,
    allowed_deployment,
    cautions,
    record_deployment,
    while_live,
)
from cleargate.release.event import send_deployment
from cleargate.release.recording import Recorded, record, require_reason
from cleargate.release.shipping import is_live_already, may_ship
from cleargate.release.suite_file import set_by_hand, set_version
from cleargate.runs.driver import run_suite
from cleargate.runs.journal import NotResumable, unfinished
from cleargate.runs.options import Options
from cleargate.runs.plan import plan_run
from cleargate.runs.run import Run

T = TypeVar("T")


class Blocked(CleargateError):
    """The release's run is BLOCKED."""

    exit_code = 1


@dataclass
class Release:
    """How far a release has come. What is None has not happened."""

    candidate: Candidate = field(repr=False)
    run: Run | None = None
    run_is_new: bool = False
    deployment: Deployment | None = field(default=None, repr=False)
    was_live: bool = False
    """An earlier attempt, or `deploy`, had recorded the deployment."""
    cautions: tuple[str, ...] = ()
    recorded: Recorded | None = field(default=None, repr=False)
    """The new baseline, unless the file was this version's already."""
    has_baseline: bool = False
    names_version: bool = False
    """The suite file names this version, or the target has no names."""
    event: str | None = None
    """What became of the event, if it did not fail."""
    error: CleargateError | None = None
    """Why it stopped."""

    @property
    def fallen_run(self) -> Run | None:
        """Set if it passed the gate, and then the further draws for its baseline showed a fall."""
        is_overridden = self.deployment and self.deployment.overridden_runs
        if isinstance(self.error, Fell) and not is_overridden:
            return self.error.run
        return None

    @property
    def fell_after_deploy(self) -> bool:
        return self.fallen_run is not None

    @property
    def was_replaced(self) -> bool:
        """It was deployed, and another deployment came before it had finished."""
        return isinstance(self.error, Replaced) and self.deployment is not None

    @property
    def done(self) -> list[str]:
        """The finished steps, as sentences."""
        suite, lines = self.candidate.suite, []
        if run := self.run:
            earlier = "" if self.run_is_new else " It was made earlier, so it cost no calls."
            lines.append(f"Run {run.run_id} is {run.verdict}: {run.summary}.{earlier}")
        if self.deployment and not self.was_replaced:
            already = "was already" if self.was_live else "is"
            lines.append(f"{self.deployment.version} {already} recorded as live.")
        if self.has_baseline:
            lines.append(f"{place(suite.baseline_path)} is the baseline of this version.")
        if self.names_version and suite.spec.target.prompt and not suite.prompt_path:
            lines.append(f"target.prompt is {suite.spec.target.prompt} in {place(suite.path)}.")
        if self.event:
            lines.append(self.event)
        return lines

    @property
    def left(self) -> list[str]:
        """The steps that did not finish, as sentences."""
        if self.was_replaced:
            return []
        suite, version = self.candidate.suite, self.candidate.version
        is_clear = self.run and self.run.verdict is Verdict.CLEAR
        is_in_prompt_file = suite.prompt_path and "prompt" not in suite.changed
        is_named = self.names_version or not suite.spec.target.prompt or is_in_prompt_file
        steps = {
            "Get a CLEAR run.": self.deployment or is_clear,
            f"Record {version} as live.": self.deployment,
            "Record its baseline.": self.has_baseline,
            set_by_hand(suite, version): is_named,
            "Send the event.": self.event,
        }
        return [step for step, finished in steps.items() if not finished]


def release(
    suite: str | Path,
    options: Options,
    signature: Signature,
    accept: str | None,
    on_deployed: Callable[[Release], None],
) -> Release:
    """Takes a version through every step, and returns how far it came.

    It raises only before the first step. Later, the result's `error` says why it stopped.
    """
    require_reason(accept)
    state = Release(load_candidate(suite, options.prompt))
    obstacle = may_ship(state.candidate).first(overridden=bool(signature.override_by))
    if obstacle and obstacle.kind in ("baseline", "unseen"):  # before any call is paid for
        raise obstacle.refusal
    state.run = _earlier_run(state.candidate, signature)
    try:
        _run(state, options, signature)
        _deploy(state, signature)
        on_deployed(state)
        _record_baseline(state, options, accept, signature)
        _name_version(state)
    except CleargateError as error:
        state.error = error
    # Last, so that the run which it starts finds the files in their new state.
    if state.deployment and not state.was_replaced:
        try:
            state.event = send_deployment(state.candidate.suite, state.deployment)
        except Outage as error:
            state.error = state.error or error
    return state


def _earlier_run(candidate: Candidate, signature: Signature) -> Run | None:
    """Returns a run that a deploy can rest on. One from before this version was rolled back is too
    old, and one that the model blocked is worth another try."""
    run, rollback = candidate.usable_run, candidate.last_rollback
    if run is None or (rollback and run.started_at < rollback.deployed_at):
        return None
    is_overridden = _is_overridden(run, candidate, signature)
    if is_the_models(run.falls) and not is_overridden:
        return None
    return run


def _run(state: Release, options: Options, signature: Signature) -> None:
    path = state.candidate.suite.path
    if state.run is None:
        state.run = _resuming(state, options, lambda given: run_suite(path, given))
        state.run_is_new = True
        state.candidate = Candidate.after(state.run, plan_run(path, Options(prompt=options.prompt)))
    candidate, run = state.candidate, state.run
    if run.verdict is Verdict.INCOMPLETE and not run.has_errors:  # it was not compared
        cause = f"the run of {candidate.subject} has no verdict. {run.reasons[0]}"
        raise Outage(cause, str(run.next_step))
    if run.verdict is Verdict.INCOMPLETE:
        cause = f"the run of {candidate.subject} has no verdict. {run.reasons[-1]}"
        raise Outage(cause, "Repeat this command as it is: a release resumes by itself.")
    is_overridden = _is_overridden(run, candidate, signature)
    if run.verdict is Verdict.BLOCKED and not is_overridden:
        fix = (
            'Fix it as a new version; or add --override-by "Your Name" --reason "why", and '
            '--accept "why" to record its failures in the baseline.'
        )
        if is_the_models(run.falls):
            fix = "The model is the cause. Repeat this command once the provider has recovered."
        elif not state.run_is_new:
            fix += f"\nIf the version was not the cause, run it again: {candidate.command('run')}"
        raise Blocked(f"{candidate.subject} is BLOCKED. {run.reasons[0]}", fix)


def _is_overridden(run: Run, candidate: Candidate, signature: Signature) -> bool:
    """Whether someone overrides the run now, or did so for the live deployment."""
    if signature.override_by:
        return True
    live = candidate.plan.live
    return bool(live and run.run_id in live.overridden_runs)


def _deploy(state: Release, signature: Signature) -> None:
    candidate = state.candidate
    live, run = candidate.plan.live, candidate.usable_run
    is_repeat = live and run and live.run_id == run.run_id and not live.rollback
    if live and is_repeat and is_live_already(candidate) and not _blocked_since(candidate, live):
        state.deployment, state.was_live = live, True
    else:
        allowed = allowed_deployment(candidate, signature)
        state.deployment, is_new = record_deployment(candidate, allowed)
        state.was_live = not is_new
    state.cautions = tuple(cautions(candidate, state.deployment))


def _blocked_since(candidate: Candidate, live: Deployment) -> bool:
    """Whether a block stands that the live deployment did not override. One from recording its
    baseline does not count here: that step refuses it, or accepts it."""
    standing, _ = review_blocks(candidate)
    ids = {block.run_id for block in standing} - set(live.overridden_runs)
    blocks = map(candidate.ledger.block, ids)
    return any(block is None or block.kind != "baseline" for block in blocks)


def _record_baseline(
    state: Release, options: Options, accept: str | None, signature: Signature
) -> None:
    plan = state.candidate.plan
    assert state.deployment
    guard = partial(while_live, plan.suite, state.deployment)
    if not state.candidate.has_own_baseline:
        by = signature.releaser(plan.suite)
        attempt = partial(
            record, plan.suite.path, accept=accept, by=by, repeating=True, guard=guard
        )
        state.recorded = _resuming(state, replace(options, kind="baseline"), attempt)
    state.has_baseline = True


def _name_version(state: Release) -> None:
    suite = state.candidate.suite
    assert state.deployment
    version = suite.spec.target.prompt
    with while_live(suite, state.deployment):
        state.names_version = version is None or set_version(suite, version)


def _resuming(state: Release, options: Options, attempt: Callable[[Options], T]) -> T:
    """Goes on with an unfinished run if there is one of just this, or else starts afresh."""
    journals = unfinished(state.candidate.suite.store.local / "journals")
    try:
        resume = any(journal.get("kind") == options.kind for journal in journals)
        return attempt(replace(options, resume=resume))
    except NotResumable:
        return attempt(options)
