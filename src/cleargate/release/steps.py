"""A whole release: run, deploy, record the next baseline, and set `target.prompt`.

No progress is stored. Each step looks whether its result exists, so a repeat finishes the work.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeVar

from cleargate.errors import CleargateError, Outage, place
from cleargate.gate.result import Verdict
from cleargate.model.release import Block, Deployment
from cleargate.release.blocks import review_blocks
from cleargate.release.candidate import Candidate, load_candidate
from cleargate.release.deploy import Override, allowed_deployment, cautions, record_deployment
from cleargate.release.event import send_deployment
from cleargate.release.recording import Fell, Recorded, record, require_reason
from cleargate.release.suite_file import set_by_hand, set_version
from cleargate.runs.driver import run_suite
from cleargate.runs.journal import NotResumable, unfinished
from cleargate.runs.options import Options
from cleargate.runs.run import Run
from cleargate.store.deployments import BLOCKS, live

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
    def fell_after_deploy(self) -> bool:
        """It passed the gate, and then the further draws for its baseline showed a fall."""
        return isinstance(self.error, Fell) and not (
            self.deployment and self.deployment.overridden_runs
        )

    @property
    def done(self) -> list[str]:
        """The finished steps, as sentences."""
        suite, lines = self.candidate.suite, []
        if run := self.run:
            earlier = "" if self.run_is_new else " It was made earlier, so it cost no calls."
            lines.append(f"Run {run.run_id} is {run.verdict}: {run.summary}.{earlier}")
        if self.deployment:
            already = "was already" if self.was_live else "is"
            lines.append(f"{self.deployment.version} {already} recorded as live.")
        if self.has_baseline:
            lines.append(f"{place(suite.baseline_path)} is the baseline of this version.")
        if self.names_version and suite.spec.target.prompt and not suite.prompt_path:
            lines.append(f"target.prompt is {suite.spec.target.prompt} in {place(suite.path)}.")
        return [*lines, *filter(None, [self.event])]

    @property
    def left(self) -> list[str]:
        """The steps that did not finish, as sentences."""
        candidate = self.candidate
        steps = {
            "Get a CLEAR run.": self.deployment or (self.run and self.run.verdict is Verdict.CLEAR),
            f"Record {candidate.version} as live.": self.deployment,
            "Record its baseline.": self.has_baseline,
            set_by_hand(candidate.suite, candidate.version): self.names_version
            or not candidate.suite.spec.target.prompt
            or bool(candidate.suite.prompt_path and "prompt" not in candidate.suite.changed),
            "Send the event.": self.event,
        }
        return [step for step, finished in steps.items() if not finished]


def release(
    suite: str | Path,
    options: Options,
    override: Override | None,
    accept: str | None,
    on_deployed: Callable[[Release], None],
) -> Release:
    """Raises only before the first step. Later, the result's `error` says why it stopped."""
    require_reason(accept)
    state = Release(load_candidate(suite, options.prompt))
    state.run = _earlier_run(state.candidate)
    try:
        _run(state, options, override)
        _deploy(state, override)
        on_deployed(state)
        _record_baseline(state, options, accept)
        loaded = state.candidate.suite
        version = loaded.spec.target.prompt
        state.names_version = version is None or set_version(loaded, version)
    except CleargateError as error:
        state.error = error
    if state.deployment:  # last, so that the run which it starts finds the files in their new state
        try:
            state.event = send_deployment(state.candidate.suite, state.deployment)
        except Outage as error:
            state.error = state.error or error
    return state


def _earlier_run(candidate: Candidate) -> Run | None:
    """A run that a deploy can rest on. One from before this version was rolled back is too old."""
    run, rollback = candidate.usable_run, candidate.last_rollback
    return None if run and rollback and run.started_at < rollback.deployed_at else run


def _run(state: Release, options: Options, override: Override | None) -> None:
    path = state.candidate.suite.path
    if state.run is None:
        state.run = _resuming(state, options, lambda given: run_suite(path, given))
        state.run_is_new = True
        state.candidate = load_candidate(path, options.prompt)
    candidate, run = state.candidate, state.run
    if run.verdict is Verdict.INCOMPLETE:
        cause = f"the run of {candidate.subject} has no verdict. {run.reasons[-1]}"
        raise Outage(cause, "Repeat this command as it is: a release resumes by itself.")
    if run.verdict is Verdict.BLOCKED and not override and not _was_overridden(candidate, run):
        fix = (
            'Fix it as a new version; or add --override-by "Your Name" --reason "why", and '
            '--accept "why" to record its failures in the baseline.'
        )
        if not state.run_is_new:
            fix += f"\nIf the version was not the cause, run it again: {candidate.command('run')}"
        raise Blocked(f"{candidate.subject} is BLOCKED. {run.reasons[0]}", fix)


def _was_overridden(candidate: Candidate, run: Run) -> bool:
    return bool(candidate.plan.live and run.run_id in candidate.plan.live.overridden_runs)


def _deploy(state: Release, override: Override | None) -> None:
    candidate = state.candidate
    now = candidate.plan.live
    if (
        now
        and now.run_id == candidate.run.run_id
        and not (now.rollback or _blocked_since(candidate, now))
    ):
        state.deployment, state.was_live = now, True
    else:
        state.was_live = not record_deployment(candidate, allowed_deployment(candidate, override))
        state.deployment = live(candidate.suite.store)
    assert state.deployment
    state.cautions = tuple(cautions(candidate, state.deployment))


def _blocked_since(candidate: Candidate, live: Deployment) -> bool:
    """What recording its baseline found does not count here: that step refuses it, or accepts."""
    ids = {one.run_id for one in review_blocks(candidate)[0]} - set(live.overridden_runs)
    blocks = (candidate.suite.store.get(BLOCKS, id, Block) for id in ids)
    return any(block is None or block.kind != "baseline" for block in blocks)


def _record_baseline(state: Release, options: Options, accept: str | None) -> None:
    plan = state.candidate.plan
    if not (plan.baseline and plan.is_baselined and plan.baseline.prompt_version == plan.version):
        state.recorded = _resuming(
            state,
            replace(options, kind="baseline"),
            lambda given: record(plan.suite.path, given, accept=accept, repeating=True),
        )
    state.has_baseline = True


def _resuming(state: Release, options: Options, attempt: Callable[[Options], T]) -> T:
    """Go on with an unfinished run if there is one of just this, and otherwise start afresh."""
    journals = unfinished(state.candidate.suite.store.local / "journals")
    try:
        return attempt(
            replace(options, resume=any(one.get("kind") == options.kind for one in journals))
        )
    except NotResumable:
        return attempt(options)
