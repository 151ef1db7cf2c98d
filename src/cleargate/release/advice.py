"""What to do next. The terminal, Slack, pages and flows all print these steps.

Each command must work if it is pasted, and must not make production worse.
"""

import shlex
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from itertools import islice
from pathlib import Path

from cleargate.errors import CleargateError
from cleargate.gate.result import FixtureResult, Verdict
from cleargate.ledger import Ledger
from cleargate.ledger.kinds import RUNS
from cleargate.ledger.outline import RunOutline
from cleargate.model.fall import is_the_models
from cleargate.model.release import Deployment
from cleargate.model.step import BY_ME, Step
from cleargate.release.candidate import Candidate
from cleargate.release.production import Production, production
from cleargate.release.shipping import may_ship
from cleargate.runs.caller import Caller
from cleargate.runs.driver import drive
from cleargate.runs.next_step import to_lower_best_level
from cleargate.runs.options import Options
from cleargate.runs.plan import Plan, plan_run
from cleargate.runs.run import Run
from cleargate.suite.load import Suite

_MOST_RUNS = 5  # of one version, that are read for evidence


def run_with_advice(suite: str | Path | Suite, options: Options) -> Run:
    plan = plan_run(suite, options)
    return advised(drive(Caller(plan)).run, plan)


def advised(run: Run, plan: Plan, releaser: str | None = None) -> Run:
    """Returns the run with what a release would say of it now, and the step that follows from that.

    `plan` is the one that the run was made with, or that of a plain run of its version.
    """
    if run.kind != "run" or run.verdict is Verdict.INCOMPLETE:
        return run
    try:
        step, obstacles = next_step(run, Candidate.after(run, plan), releaser)
    except CleargateError as error:  # the verdict stands, and a release would meet this too
        step, obstacles = None, [error.cause]
    return run.model_copy(update={"next_step": step, "obstacles": tuple(obstacles)})


def advised_today(run: Run, suite: Suite) -> Run:
    """Returns a stored run with today's advice; or with why its version cannot be loaded."""
    if run.kind != "run" or run.verdict is not Verdict.CLEAR:
        return run
    try:
        plan = plan_run(suite.path, Options(prompt=run.prompt_version))
    except CleargateError as error:
        return run.model_copy(update={"next_step": None, "obstacles": (error.cause,)})
    return advised(run, plan)


def next_step(
    run: Run, candidate: Candidate, releaser: str | None = None
) -> tuple[Step | None, Sequence[str]]:
    """Returns what to do after a run with a verdict, and what keeps a CLEAR one from shipping."""
    plan = candidate.plan
    if run.verdict is Verdict.BLOCKED:
        now = production(candidate.ledger)
        if now.failing and now.failing.run_id == run.run_id:
            return way_out(candidate.suite, now, run), ()
        return run.next_step, ()
    if run.baseline is None:
        return run.next_step, ()
    is_live = bool(
        plan.live and plan.live.version == candidate.version and plan.is_deployed_as(plan.live)
    )
    if run.branch:
        return None if is_live else Step("Once it is merged:", candidate.command("release")), ()
    if run.cannot_ship:
        cause = f"this run does not count, as {run.cannot_ship[0].removesuffix('.')}."
        is_mock = plan.target.setup.scripted or plan.given
        return None if is_mock else Step("For a full run:", candidate.command("run")), [cause]
    if flags := [f"--{key}".replace("_", "-") for key in _unreleasable(plan)]:
        return None, [f"the suite does not have the {' and '.join(flags)} of this run."]
    clearance = may_ship(candidate, releaser)
    if obstacle := clearance.first():
        causes = (obstacle.cause for obstacle in clearance.obstacles)
        step = next((step for step in obstacle.steps if step.command), obstacle.steps[0])
        return step, list(dict.fromkeys(causes))[:3]
    if is_live:
        return None, ()
    if back := candidate.last_rollback and candidate.last_rollback.rollback:
        text = f'{back.by} rolled this version back, for "{back.reason}". To ship it all the same:'
        return Step(text, candidate.command("release")), ()
    return Step("To ship it:", candidate.command("release")), ()


def _unreleasable(plan: Plan) -> list[str]:
    """Returns the run's changes to the target that `release` would not make."""
    written = plan.suite.document.value["target"]
    changed = plan.suite.changed
    return [
        key
        for key in ("model", "base_url")
        if changed.get(key, written.get(key)) != written.get(key)
    ]


def way_out(suite: Suite, now: Production, failing: Run) -> Step:
    """Returns what to do about a run that shows the live version to fail.

    A rollback is advised only to a deployment that passed those cases. If the live version used to
    pass them too, the cause is outside it, and the other must be seen to pass today.
    """
    falls, earlier = failing.falls, now.back_to
    if falls and all(fall.is_regression and not fall.is_worse for fall in falls):
        command = f"cleargate baseline {suite.argument} --new"
        record = Step("If it never passed these, record that, then run it again:", command)
        if not (earlier and _passes(now.ledger, earlier, failing, since=None)):
            return record
    is_outside = is_the_models(falls) or _passed_as_it_is(suite, now.ledger, failing)
    since = (now.failing_since or failing.started_at) if is_outside else None
    passes = _passes(now.ledger, earlier, failing, since) if earlier else False
    if earlier and passes:
        return way_back(suite, now.ledger, earlier, f"{now.version} is live and failing")
    why = "The model is the cause. " if is_the_models(falls) else ""
    if earlier and passes is None and (flags := _flags_to_run(earlier, failing)):
        text = f"{why}See whether the deployment before passes today:"
        return Step(text, f"cleargate run {suite.argument} {shlex.join(flags)}")
    if falls and not is_the_models(falls) and all(fall.from_best for fall in falls):
        return to_lower_best_level(f"cleargate baseline {suite.argument}")
    text = (
        f"{why}No earlier version is known to pass. Check the provider, then run it again, or "
        "release a fix:"
    )
    return Step(text, f"cleargate run {suite.argument}")


def _passed_as_it_is(suite: Suite, ledger: Ledger, failing: Run) -> bool:
    """Whether this same behaviour once passed what it now fails, in its baseline or in a CLEAR run.
    An endpoint can change unseen, so nothing shows that of one."""
    if suite.spec.target.http:
        return False
    changes_from = failing.fingerprints.behaviour_changes
    if failing.baseline and not changes_from(failing.baseline.fingerprints):
        return any(fall.is_worse for fall in failing.falls)
    if any(fall.cause == "CHANGE" for fall in failing.falls):
        return False
    clear_runs = (
        run
        for run in ledger.runs
        if run.calls and run.verdict is Verdict.CLEAR and not changes_from(run.fingerprints)
    )
    return any(held for _, held in _results_on_falls(ledger, clear_runs, failing))


def _flags_to_run(earlier: Deployment, live_run: Run) -> list[str]:
    """Returns the flags of `run` that bring the earlier behaviour back, if flags alone can."""
    then = earlier.fingerprints
    changes = set(live_run.fingerprints.behaviour_changes(then)) if then else set()
    if not (then and changes and changes <= {"prompt", "version", "model"}):
        return []
    flags = [] if earlier.version == live_run.prompt_version else ["--prompt", earlier.version]
    return [*flags, "--model", then.model] if then.model and "model" in changes else flags


def _passes(
    ledger: Ledger, earlier: Deployment, failing: Run, since: datetime | None
) -> bool | None:
    """Returns whether the earlier deployment passes the cases that fell; None if no run of it has
    them. Only runs after `since` can show that it does."""
    own = (
        run
        for run in ledger.runs
        if run.calls and run.verdict is not Verdict.INCOMPLETE
        if earlier.is_named(run.prompt_version, run.fingerprints)
    )
    for outline, held in _results_on_falls(ledger, own, failing):
        if held is False:
            return False
        if held:
            return True if since is None or outline.started_at >= since else None
    return None


def _results_on_falls(
    ledger: Ledger, runs: Iterable[RunOutline], failing: Run
) -> Iterator[tuple[RunOutline, bool | None]]:
    """Yields the first few of these runs, each with whether it did well on the cases that fell."""
    for outline in islice(runs, _MOST_RUNS):
        run = ledger.store.get(RUNS, outline.run_id, Run)
        yield outline, _holds(run, failing) if run else None


def _holds(run: Run, failing: Run) -> bool | None:
    """Returns whether a run did well on the cases of every fall; None if it lacks some."""
    contents = {result.id: result.fingerprint for result in failing.fixtures}
    results = {result.fingerprint: result for result in run.fixtures}
    fallen = {fall.subject for fall in run.falls}
    for fall in failing.falls:
        ids = [fall.subject.name] if fall.tries else fall.cases
        found = {id: results[contents[id]] for id in ids if contents.get(id) in results}
        if len(found) < len(ids):
            return None
        low_marks = {} if fall.tries else _marks(failing, fall.subject.check)
        marks = _marks(run, fall.subject.check) if low_marks else {}
        did_well = sum(
            _did_well(result, marks.get(result.id), low_marks.get(id))
            for id, result in found.items()
        )
        if fall.subject in fallen or (found and 2 * did_well <= len(found)):
            return False
    return True


def _did_well(result: FixtureResult, mark: float | None, low_mark: float | None) -> bool:
    """Returns whether a case beat the failing run's mark or, without marks, mostly passed.

    Passing is not enough for marks, because a case with a low mark still passes.
    """
    if mark is not None and low_mark is not None:
        return mark > low_mark
    return 2 * result.passes > result.draws


def _marks(run: Run, check: str | None) -> dict[str, float]:
    """Returns each case's mean mark on this check, by its id."""
    grades = (grade for grade in run.grades if grade.name == check)
    return {id: case.mean for grade in grades for id, case in grade.fixtures.items()}


def way_back(
    suite: Suite, ledger: Ledger, earlier: Deployment, reason: str, when: str = ""
) -> Step:
    """Returns the rollback. It names where to go, so pasting it twice goes no further back."""
    name, flag = earlier.version, f"--prompt {shlex.quote(earlier.version)}"
    last_of_name = next(past for past in reversed(ledger.deployments) if past.version == name)
    if not last_of_name.is_same_as(earlier):
        number = ledger.number_of(earlier)
        name, flag = f"{name} as in deployment {number}", f"--to {number}"
    command = (
        f"cleargate rollback {suite.argument} {flag} --by {BY_ME} --reason {shlex.quote(reason)}"
    )
    return Step(
        f"{when}{'switch' if when else 'Switch'} production back to {name}, and run:", command
    )


def end_hold(suite: Suite, ledger: Ledger) -> Step:
    reviewed = [hold for hold in ledger.active_holds if not hold.waiting]
    if not reviewed:
        text = "To end the hold, review its flagged executions:"
        return Step(text, f"cleargate review {suite.argument}")
    hold = reviewed[0]
    text = "Once the cause is dealt with, end the hold:"
    if hold.confirmed:
        text = "Its reviews found the answers wrong. Release a fix or roll back; or end the hold:"
    flags = f"--week {hold.week} --by {BY_ME} --reason resolved"
    return Step(text, f"cleargate review release {suite.argument} {flags}")
