"""The reports of a deployment or rollback, and of a whole release."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from cleargate.errors import CleargateError, some
from cleargate.gate.result import Verdict
from cleargate.ledger import Ledger
from cleargate.ledger.kinds import RUNS
from cleargate.model.note import Note
from cleargate.model.release import Deployment
from cleargate.model.step import Step
from cleargate.release.advice import end_hold, way_back, way_out
from cleargate.release.deploy import left_in_production
from cleargate.release.production import production
from cleargate.release.steps import Release
from cleargate.reports.report import Report, Section
from cleargate.reports.views.baseline import baseline_lines
from cleargate.reports.views.run import run_report
from cleargate.runs.figures import headline_figures
from cleargate.runs.run import Run
from cleargate.suite.load import Suite


def deployment_report(
    suite: Suite, ledger: Ledger, deployment: Deployment, cautions: Sequence[str] = ()
) -> Report:
    """Returns who put what into production. Only the live deployment has steps."""
    report = Report("DEPLOYED", f"{suite.name} {deployment.version}", "good")
    if deployment.rollback:
        report = Report("ROLLED BACK", f"{suite.name} to {deployment.version}", "warn")
    else:
        with suppress(CleargateError):  # a damaged run must not hide the decision
            if run := suite.store.get(RUNS, deployment.run_id or "", Run):
                report = replace(report, figures=headline_figures(run), context=f"Run {run.run_id}")
        if deployment.override_authorized_by:
            report = replace(report, qualifier=" BY OVERRIDE", tone="warn")
    return replace(
        report,
        reasons=list(_decisions(ledger, deployment)),
        steps=list(_steps(suite, ledger)) if deployment == ledger.live else [],
        notes=[Note("change", caution) for caution in cautions],
    )


def _decisions(ledger: Ledger, deployment: Deployment) -> Iterator[str]:
    if rollback := deployment.rollback:
        yield f"{rollback.by} rolled back {rollback.replaced}: {rollback.reason}"
    elif by := deployment.override_authorized_by:
        yield f"It is BLOCKED. {by} overrode the gate: {deployment.override_reason}"
        blocks = map(ledger.block, deployment.overridden_runs[:3])
        yield from dict.fromkeys(block.failures[0].text for block in blocks if block)
    elif deployment.by and deployment in ledger.deployments:
        why = f": {deployment.reason}" if deployment.reason else "."
        yield f"It passed the gate, and {deployment.by} released it{why}"
    else:
        yield "It passed the gate."
    if deployment.approved_by and not rollback:
        yield f"Approved by {some(deployment.approved_by)}."
    if ended := [hold.week for hold in ledger.holds if hold.ended_at == deployment.deployed_at]:
        yield f"That ends the hold of {some(ended)}."


def _steps(suite: Suite, ledger: Ledger) -> Iterator[Step]:
    now = production(ledger)
    if now.deployment and now.deployment.rollback:
        if now.held:
            yield end_hold(suite, ledger)
    elif now.back_to and not now.failing:
        yield way_back(
            suite, ledger, now.back_to, f"{now.version} went wrong", "If it goes wrong, "
        )


def decided_report(
    suite: Suite,
    deployment: Deployment,
    verb: str,
    *,
    done: Sequence[str] = (),
    cautions: Sequence[str] = (),
    left: Sequence[str] = (),
) -> Report:
    """Returns a deployment's report for the person who made it, with what they still have to do."""
    ledger = Ledger(suite.store)
    if weeks := some(hold.week for hold in ledger.active_holds):
        cautions = [
            *cautions,
            f"Production is on hold for {weeks}, and a {verb} does not release that.",
        ]
    report = deployment_report(suite, ledger, deployment, cautions)
    return replace(
        report, reasons=[*report.reasons, *done], steps=[*map(Step, left), *report.steps]
    )


def release_report(state: Release) -> Report:
    candidate = state.candidate
    if state.deployment is None:
        report = _stopped(state)
    elif state.was_replaced:
        reasons = ["The suite's files are left to the deployment that replaced it."]
        report = Report("NO LONGER LIVE", candidate.subject, "bad", reasons=reasons)
    else:
        report = _deployed(state, state.deployment)
    sections = [*report.sections, Section("Done", state.done)]
    if state.deployment is None:
        sections.append(Section("Left to do", state.left))
    notes = list(report.notes)
    if state.error and not state.was_replaced:
        notes.append(Note("advice", "If you repeat this command, it goes on from here."))
    return replace(report, sections=sections, notes=notes)


def stopped_run_report(state: Release, run: Run) -> Report:
    """Returns the report of the run at which a release stopped, with the step that goes on."""
    candidate, error = state.candidate, state.error
    report = run_report(run, candidate.suite.store)
    if run.verdict is Verdict.INCOMPLETE and run.has_errors:
        step = Step("Fix the cause, then go on:", candidate.command("release"))
        return replace(report, steps=[step])
    if error and run.verdict is Verdict.CLEAR and not run.obstacles:
        reasons = [*report.reasons, f"The release stopped all the same: {error.cause}"]
        return replace(report, reasons=reasons, steps=[Step(error.fix)])
    return report


def _stopped(state: Release) -> Report:
    candidate, live = state.candidate, state.candidate.plan.live
    is_live = live and live.version == candidate.version and candidate.plan.is_deployed_as(live)
    verdict = "ALREADY LIVE, BUT STOPPED" if is_live else "NOT RELEASED"
    if state.run is None:
        reasons = [state.error.cause] if state.error else []
        return Report(verdict, candidate.subject, "bad", reasons=reasons)
    report = stopped_run_report(state, state.run)
    reasons = [f"The run is {report.headline}.", *report.reasons]
    return replace(report, verdict=verdict, qualifier="", tone="bad", reasons=reasons)


def _deployed(state: Release, deployment: Deployment) -> Report:
    suite = state.candidate.suite
    ledger = Ledger(suite.store)
    done = list(baseline_lines(state.recorded)) if state.recorded else []
    if not ledger.ways_back:
        done.append("No earlier version is recorded as live, so a rollback has nowhere to go.")
    left = [*state.left, *left_in_production(state.candidate)]
    if state.has_baseline:
        left.append("Commit the changed files, and push them.")
    report = decided_report(
        suite, deployment, "release", done=done, cautions=state.cautions, left=left
    )
    if state.error is None:
        return replace(report, verdict="RELEASED")
    report = replace(report, qualifier=", NOT FINISHED", tone="warn")
    report = replace(report, reasons=[*report.reasons, f"It stopped: {state.error.cause}"])
    if fallen := state.fallen_run:
        keep_out = Step(f"Keep {deployment.version} out of production: with more tries, it fell.")
        steps = [keep_out, way_out(suite, production(ledger), fallen)]
        return replace(report, steps=steps, sections=run_report(fallen, suite.store).sections)
    return report
