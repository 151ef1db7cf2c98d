"""The reports of each step toward production: baseline, approval, deployment and release."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from operator import itemgetter
from typing import TYPE_CHECKING

from cleargate.errors import CleargateError, InputError, place, short_list
from cleargate.gate.result import FixtureResult, Status, Verdict
from cleargate.ledger import Ledger
from cleargate.ledger.kinds import RUNS
from cleargate.model.fingerprint import fingerprint
from cleargate.model.note import Note, Step
from cleargate.model.release import Approval, Deployment
from cleargate.model.text import plural, shorten
from cleargate.release import approvals
from cleargate.release.advice import (
    advised,
    step_for_failing_version,
    step_to_end_hold,
    step_to_roll_back,
)
from cleargate.release.candidate import Candidate
from cleargate.release.deploy import left_in_production
from cleargate.release.production import production
from cleargate.release.recording import Recorded
from cleargate.reports import words
from cleargate.reports.report import Case, Report, Section
from cleargate.reports.views.cases import run_cases
from cleargate.reports.views.run import run_report
from cleargate.runs.figures import counted, headline_figures
from cleargate.runs.run import Run
from cleargate.store import Store
from cleargate.suite.load import Suite

if TYPE_CHECKING:  # it imports httpx, which a baseline's report does not need
    from cleargate.release.steps import Release

_SAMPLE_SIZE = 10
_SETTLED = (Status.PASS, Status.KNOWN_FAILURE, Status.MISSED, Status.SKIPPED)
_LONGEST = 1000  # the run's report has each text whole


def baseline_report(recorded: Recorded, store: Store) -> Report:
    reasons = list(baseline_lines(recorded))
    if recorded.run is None:
        return Report("BASELINE", recorded.baseline.suite, "plain", reasons=reasons)
    report = run_report(recorded.run, store)
    if report.figures and len(recorded.run.fixtures) < len(recorded.baseline.fixtures):
        reasons.append("These figures are only for the cases that were just asked.")
    return replace(
        report,
        reasons=reasons,
        steps=[Step("Review the file, and commit it.")],
        sections=[replace(section, is_routine=True) for section in report.sections],
        notes=[note for note in report.notes if note.kind == "warning"],
    )


def baseline_lines(recorded: Recorded) -> Iterator[str]:
    if recorded.run:
        yield from _what_was_written(recorded, recorded.run)
    else:
        yield f"{place(recorded.path)} already has every fixture and check. Nothing was called."
    if recorded.dropped_rows:
        yield f"It dropped {plural(recorded.dropped_rows, 'row')} that the suite no longer has."


def _what_was_written(recorded: Recorded, run: Run) -> Iterator[str]:
    baseline = recorded.baseline
    drawn = {result.id: baseline.fixtures[result.id] for result in run.fixtures if result.draws}
    counts = {id: entry.count for id, entry in drawn.items() if not entry.dataset}
    failing = [id for id, count in counts.items() if not count.passing]
    parts = [run.subject]
    if counts:
        parts.append(plural(len(counts), "fixture"))
    parts += [f"{plural(dataset.rows, 'row')} of {dataset.name}" for dataset in run.datasets]
    yield f"Wrote {place(recorded.path)}: {', '.join(parts)}, from {words.calls(run)}."
    if recorded.reused:
        yield f"It also took the answers of run {recorded.reused}, which were already paid for."
    if kept := len(baseline.fixtures) - len(drawn):
        noun = "other row" if run.datasets and not counts else "other fixture"
        yield f"It keeps {plural(kept, noun)} as recorded before."
    if failing:
        yield f"Recorded as known failures, which will not block: {short_list(failing, 10)}."
    wobbly = [f"{id} ({count})" for id, count in counts.items() if count.passing and count.rate < 1]
    if wobbly:
        yield f"These failed some tries: {short_list(wobbly, 10)}."
    always_blocking = (Status.CONTRACT_VIOLATION, Status.CRITICAL_FAILURE)
    broken = next((result for result in run.fixtures if result.status in always_blocking), None)
    if broken:
        count = counted(broken.status, run.counts[broken.status])
        example = f"{broken.id}: {broken.reasons[0]}."
        yield f"Runs will block on this, whatever the baseline says ({count}). {example}"
    skipped = [result.id for result in run.fixtures if result.status is Status.SKIPPED]
    if skipped:
        yield f"Skipped, as they need another model: {short_list(skipped)}."
    if baseline.accepted and baseline.accepted[-1].at == run.started_at:
        last = baseline.accepted[-1]
        yield f"Accepted {plural(len(last.fell), 'fall')}: {last.reason}"


def approval_report(candidate: Candidate, run: Run, approval: Approval | None) -> Report:
    """Returns what awaits approval; or, with one that was just given, what follows from it."""
    suite, ledger = candidate.suite, Ledger(candidate.suite.store)
    waiting = approvals.awaiting_approval(ledger, run)
    reasons, steps = [f"Run {run.run_id} is {run.verdict}."], []
    if approval:
        what = "its release" if approval.signs_off else short_list(approval.fixtures)
        reasons.append(f"{approval.approved_by} approved {what}.")
        if approval.signs_off:
            reasons.append(f"Someone other than {approval.approved_by} must release it.")
        if waiting:
            reasons.append(
                f"Still awaiting approval: {short_list(result.id for result in waiting)}."
            )
    elif signers := approvals.signers(ledger, run):
        reasons.append(f"Signed off by {short_list(signers)}.")
    is_waiting = approvals.is_waiting(suite, ledger, run)
    if is_waiting:
        command = f'{candidate.command("approve")} --run {run.run_id} --by "Your Name"'
        steps.append(Step("To approve:", command))
    elif approval is None:
        reasons.append("Nothing awaits approval.")
    elif run.verdict is Verdict.BLOCKED:
        reasons.append("The run is still BLOCKED, so a deploy needs an override too.")
    elif step := advised(run, candidate.plan).next_step:
        steps.append(step)
    sample = []
    if approvals.needs_sign_off(suite, ledger):
        sample = approval_sample(suite.store, run)
    return Report(
        "APPROVED" if approval else "APPROVALS",
        candidate.subject,
        "warn" if is_waiting else "good",
        reasons=reasons,
        steps=steps,
        sections=approval_sections(waiting, sample),
    )


def approval_sections(waiting: Sequence[FixtureResult], sample: Sequence[Case]) -> list[Section]:
    lines = [f"{result.id}, {result.status}: {'; '.join(result.reasons)}" for result in waiting]
    sections = [Section("Awaiting approval", lines)]
    for case in sample:
        *before, answer = case.answers
        texts = [*case.input_lines, *(f"Before: {text}" for text in before), f"Answer: {answer}"]
        lines = [shorten(text, _LONGEST) for text in texts]
        sections.append(Section(f"{case.id} ({case.status})", lines))
    return sections


def approval_sample(store: Store, run: Run) -> list[Case]:
    """Returns the cases that moved or are in doubt, then those whose answer changed most, then
    others. Among equals the choice is random, and the same for everyone. Each status says why."""
    cases, results = run_cases(run, store), {result.id: result for result in run.fixtures}
    ranked = []
    for case in cases.complete(cases.listed):
        if case.sides:
            rank, why = _rank(results[case.id], case)
            order = rank, _likeness(case.answers), fingerprint([run.run_id, case.id])
            ranked.append((order, replace(case, status=why)))
    if not ranked:
        raise InputError(f"the store has lost the answers of run {run.run_id}.", "Run it again.")
    ranked.sort(key=itemgetter(0))
    return [case for _, case in ranked[:_SAMPLE_SIZE]]


def _rank(result: FixtureResult, case: Case) -> tuple[int, str]:
    """Returns how soon a case should be read, and a word for why."""
    status = result.status.lower().replace("_", " ")
    if result.needs_approval or result.status.blocks:
        return 0, status
    if result.status not in _SETTLED:
        return 1, status
    if len(case.sides) == 1:
        return 3, "no earlier answer"
    texts = {attempt.text for side in case.sides for attempt in side.attempts}
    if len(texts) > 1:
        return 2, "changed"
    return 4, "as before"


def _likeness(answers: Sequence[str]) -> float:
    """Returns the share of their words that the old and the new answer have in common."""
    old, new = set(answers[0].split()), set(answers[-1].split())
    return len(old & new) / (len(old | new) or 1)


def deployment_report(
    suite: Suite, ledger: Ledger, deployment: Deployment, cautions: Sequence[str] = ()
) -> Report:
    """Returns who put what into production. Only the live deployment has steps."""
    if deployment.rollback:
        report = Report("ROLLED BACK", f"{suite.name} to {deployment.version}", "warn")
    else:
        report = Report("DEPLOYED", f"{suite.name} {deployment.version}", "good")
        with suppress(CleargateError):  # a damaged run must not hide the decision
            if run := suite.store.get(RUNS, deployment.run_id or "", Run):
                report = replace(report, figures=headline_figures(run), context=f"Run {run.run_id}")
        if deployment.override_authorized_by:
            report = replace(report, qualifier=" BY OVERRIDE", tone="warn")
    reasons = list(_decisions(ledger, deployment))
    steps = list(_live_steps(suite, ledger)) if deployment == ledger.live else []
    notes = [Note("change", caution) for caution in cautions]
    return replace(report, reasons=reasons, steps=steps, notes=notes)


def _decisions(ledger: Ledger, deployment: Deployment) -> Iterator[str]:
    if rollback := deployment.rollback:
        yield f"{rollback.by} rolled back {rollback.replaced}: {rollback.reason}"
    elif by := deployment.override_authorized_by:
        yield f"It is BLOCKED. {by} overrode the gate: {deployment.override_reason}"
        blocks = map(ledger.block, deployment.overridden_runs[:3])
        yield from dict.fromkeys(block.failures[0].text for block in blocks if block)
    elif deployment.by and deployment in ledger.deployments:
        released = f"It passed the gate, and {deployment.by} released it"
        yield words.with_reason(released, deployment.reason)
    else:
        yield "It passed the gate."
    if deployment.approved_by and not rollback:
        yield f"Approved by {short_list(deployment.approved_by)}."
    ended = [hold.week for hold in ledger.holds if hold.ended_at == deployment.deployed_at]
    if ended:
        yield f"That ends the hold of {short_list(ended)}."


def _live_steps(suite: Suite, ledger: Ledger) -> Iterator[Step]:
    now = production(ledger)
    if now.deployment and now.deployment.rollback:
        if now.held:
            yield step_to_end_hold(suite, ledger)
    elif now.back_to and not now.failing:
        reason = f"{now.version} went wrong"
        yield step_to_roll_back(suite, ledger, now.back_to, reason, "If it goes wrong, ")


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
    if weeks := short_list(hold.week for hold in ledger.active_holds):
        still_held = f"Production is on hold for {weeks}, and a {verb} does not release that."
        cautions = [*cautions, still_held]
    report = deployment_report(suite, ledger, deployment, cautions)
    return replace(
        report, reasons=[*report.reasons, *done], steps=[*map(Step, left), *report.steps]
    )


def release_report(state: "Release") -> Report:
    candidate = state.candidate
    if state.deployment is None:
        report = _stopped_report(state)
    elif state.was_replaced:
        reasons = ["The suite's files are left to the deployment that replaced it."]
        report = Report("NO LONGER LIVE", candidate.subject, "bad", reasons=reasons)
    else:
        report = _deployed_report(state, state.deployment)
    sections = [*report.sections, Section("Done", state.done)]
    if state.deployment is None:
        sections.append(Section("Left to do", state.left))
    notes = list(report.notes)
    if state.error and not state.was_replaced:
        notes.append(Note("advice", "If you repeat this command, it goes on from here."))
    return replace(report, sections=sections, notes=notes)


def stopped_run_report(state: "Release", run: Run) -> Report:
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


def _stopped_report(state: "Release") -> Report:
    candidate, live = state.candidate, state.candidate.plan.live
    is_live = live and live.version == candidate.version and candidate.plan.is_deployed_as(live)
    verdict = "ALREADY LIVE, BUT STOPPED" if is_live else "NOT RELEASED"
    if state.run is None:
        reasons = [state.error.cause] if state.error else []
        return Report(verdict, candidate.subject, "bad", reasons=reasons)
    report = stopped_run_report(state, state.run)
    reasons = [f"The run is {report.headline}.", *report.reasons]
    return replace(report, verdict=verdict, qualifier="", tone="bad", reasons=reasons)


def _deployed_report(state: "Release", deployment: Deployment) -> Report:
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
    reasons = [*report.reasons, f"It stopped: {state.error.cause}"]
    report = replace(report, qualifier=", NOT FINISHED", tone="warn", reasons=reasons)
    if fallen := state.fallen_run:
        keep_out = Step(f"Keep {deployment.version} out of production: with more tries, it fell.")
        steps = [keep_out, step_for_failing_version(suite, production(ledger), fallen)]
        return replace(report, steps=steps, sections=run_report(fallen, suite.store).sections)
    return report
