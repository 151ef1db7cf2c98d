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
from cleargate.ledger.snapshot import RunOutline
from cleargate.model.fall import are_all_from_best, is_the_models
from cleargate.model.note import BY_ME, Step
from cleargate.model.release import Deployment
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
            return step_for_failing_version(candidate.suite, now, run), ()
        return run.next_step, ()
    if run.baseline is None:
        return run.next_step, ()
    live = plan.live
    is_live = live and live.version == candidate.version and plan.is_deployed_as(live)
    if run.branch:
        if is_live:
            return None, ()
        return Step("Once it is merged:", candidate.command("release")), ()
    if run.cannot_ship:
        cause = f"this run does not count, as {run.cannot_ship[0].removesuffix('.')}."
        if plan.target.setup.scripted or plan.given:
            return None, [cause]
        return Step("For a full run:", candidate.command("run")), [cause]
    if flags := _unreleasable_flags(plan):
        return None, [f"the suite does not have the {' and '.join(flags)} of this run."]
    clearance = may_ship(candidate, releaser)
    if obstacle := clearance.first():
        causes = (obstacle.cause for obstacle in clearance.obstacles)
        step = next((step for step in obstacle.steps if step.command), obstacle.steps[0])
        return step, list(dict.fromkeys(causes))[:3]
    if is_live:
        return None, ()
    if candidate.last_rollback and candidate.last_rollback.rollback:
        back = candidate.last_rollback.rollback
        text = f'{back.by} rolled this version back, for "{back.reason}". To ship it all the same:'
        return Step(text, candidate.command("release")), ()
    return Step("To ship it:", candidate.command("release")), ()


def _unreleasable_flags(plan: Plan) -> list[str]:
    """Returns the run's flags that changed the target in a way that `release` would not."""
    written = plan.suite.document.value["target"]
    changed = plan.suite.changed
    return [
        flag
        for key, flag in (("model", "--model"), ("base_url", "--base-url"))
        if key in changed and changed[key] != written.get(key)
    ]


def step_for_failing_version(suite: Suite, now: Production, failing: Run) -> Step:
    """Returns what to do about a run that shows the live version to fail.

    A rollback is advised only to a deployment that passed those cases. If the live version used to
    pass them too, the cause is outside it, and the other must be seen to pass today.
    """
    falls, earlier = failing.falls, now.back_to
    if falls and all(fall.is_regression and not fall.is_worse for fall in falls):
        earlier_passed = earlier and _passes(now.ledger, earlier, failing, since=None)
        if not earlier_passed:
            command = f"cleargate baseline {suite.argument} --new"
            return Step("If it never passed these, record that, then run it again:", command)
    since = None
    if is_the_models(falls) or _passed_as_it_is(suite, now.ledger, failing):  # an outside cause
        since = now.failing_since or failing.started_at
    why = "The model is the cause. " if is_the_models(falls) else ""
    if earlier:
        passes = _passes(now.ledger, earlier, failing, since)
        if passes:
            return step_to_roll_back(
                suite, now.ledger, earlier, f"{now.version} is live and failing"
            )
        flags = _flags_to_run(earlier, failing)
        if passes is None and flags:
            text = f"{why}See whether the deployment before passes today:"
            return Step(text, f"cleargate run {suite.argument} {shlex.join(flags)}")
    if are_all_from_best(falls) and not is_the_models(falls):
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
    return any(did_well for _, did_well in _results_on_falls(ledger, clear_runs, failing))


def _flags_to_run(earlier: Deployment, live_run: Run) -> list[str]:
    """Returns the flags of `run` that bring the earlier behaviour back, if flags alone can."""
    then = earlier.fingerprints
    if then is None:
        return []
    changes = set(live_run.fingerprints.behaviour_changes(then))
    if not changes or not changes <= {"prompt", "version", "model"}:
        return []
    flags = []
    if earlier.version != live_run.prompt_version:
        flags += ["--prompt", earlier.version]
    if then.model and "model" in changes:
        flags += ["--model", then.model]
    return flags


def _passes(
    ledger: Ledger, earlier: Deployment, failing: Run, since: datetime | None
) -> bool | None:
    """Returns whether the earlier deployment passes the cases that fell; None if no run of it has
    them. Only runs after `since` can show that it does."""
    its_runs = (
        run
        for run in ledger.runs
        if run.calls and run.verdict is not Verdict.INCOMPLETE
        if earlier.is_named(run.prompt_version, run.fingerprints)
    )
    for outline, did_well in _results_on_falls(ledger, its_runs, failing):
        if did_well is None:
            continue
        if did_well and since is not None and outline.started_at < since:
            return None
        return did_well
    return None


def _results_on_falls(
    ledger: Ledger, runs: Iterable[RunOutline], failing: Run
) -> Iterator[tuple[RunOutline, bool | None]]:
    """Yields the first few of these runs, each with whether it did well on the cases that fell."""
    for outline in islice(runs, _MOST_RUNS):
        run = ledger.store.get(RUNS, outline.run_id, Run)
        did_well = _did_well_on_falls(run, failing) if run else None
        yield outline, did_well


def _did_well_on_falls(run: Run, failing: Run) -> bool | None:
    """Returns whether a run did well on the cases of every fall; None if it lacks some."""
    contents = {result.id: result.fingerprint for result in failing.fixtures}
    results = {result.fingerprint: result for result in run.fixtures}
    fallen = {fall.subject for fall in run.falls}
    for fall in failing.falls:
        ids = [fall.subject.name] if fall.tries else fall.cases
        matched = {id: results[contents[id]] for id in ids if contents.get(id) in results}
        if len(matched) < len(ids):
            return None
        low_marks = {} if fall.tries else _marks(failing, fall.subject.check)
        marks = _marks(run, fall.subject.check) if low_marks else {}
        did_well = sum(
            _did_well(result, marks.get(result.id), low_marks.get(id))
            for id, result in matched.items()
        )
        if fall.subject in fallen or (matched and 2 * did_well <= len(matched)):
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


def step_to_roll_back(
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
    opening = f"{when}switch" if when else "Switch"
    return Step(f"{opening} production back to {name}, and run:", command)


def step_to_end_hold(suite: Suite, ledger: Ledger) -> Step:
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
