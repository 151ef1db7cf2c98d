"""What a person reads before approving a run: what waits, and a sample of its answers."""

from collections.abc import Sequence
from dataclasses import replace

from cleargate.errors import InputError, some
from cleargate.gate.result import FixtureResult, Status, Verdict
from cleargate.ledger import Ledger
from cleargate.model.fingerprint import fingerprint
from cleargate.model.release import Approval
from cleargate.model.step import Step
from cleargate.model.text import shorten
from cleargate.release import approvals
from cleargate.release.advice import advised
from cleargate.release.candidate import Candidate
from cleargate.reports.report import Case, Report, Section
from cleargate.reports.views.cases import run_cases
from cleargate.runs.run import Run
from cleargate.store import Store

_SAMPLE_SIZE = 10
_SETTLED = (Status.PASS, Status.KNOWN_FAILURE, Status.MISSED, Status.SKIPPED)
_LONGEST = 1000  # the run's report has each text whole


def approval_report(candidate: Candidate, run: Run, approval: Approval | None) -> Report:
    """Returns what awaits approval; or, with one that was just given, what follows from it."""
    suite, ledger = candidate.suite, Ledger(candidate.suite.store)
    waiting = approvals.awaiting_approval(ledger, run)
    reasons, steps = [f"Run {run.run_id} is {run.verdict}."], []
    if approval:
        what = "its release" if approval.signs_off else some(approval.fixtures)
        reasons.append(f"{approval.approved_by} approved {what}.")
        if approval.signs_off:
            reasons.append(f"Someone other than {approval.approved_by} must release it.")
        if waiting:
            reasons.append(f"Still awaiting approval: {some(result.id for result in waiting)}.")
    elif signers := approvals.signers(ledger, run):
        reasons.append(f"Signed off by {some(signers)}.")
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
    sample = sample_of(suite.store, run) if approvals.needs_sign_off(suite, ledger) else []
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


def sample_of(store: Store, run: Run) -> list[Case]:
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
    ranked.sort(key=lambda entry: entry[0])
    return [case for _, case in ranked[:_SAMPLE_SIZE]]


def _rank(result: FixtureResult, case: Case) -> tuple[int, str]:
    """Returns how soon a case should be read, and a word for why."""
    if result.needs_approval or result.status not in _SETTLED:
        is_grave = result.needs_approval or result.status.blocks
        return 0 if is_grave else 1, result.status.lower().replace("_", " ")
    if len(case.sides) == 1:
        return 3, "no earlier answer"
    texts = {attempt.text for side in case.sides for attempt in side.attempts}
    return (2, "changed") if len(texts) > 1 else (4, "as before")


def _likeness(answers: Sequence[str]) -> float:
    """Returns the share of their words that the old and the new answer have in common."""
    old, new = set(answers[0].split()), set(answers[-1].split())
    return len(old & new) / (len(old | new) or 1)
