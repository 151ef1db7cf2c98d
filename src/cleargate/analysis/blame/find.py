"""Takes a suite to its culprits, from the falls of its newest blocked run or of a new one."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from cleargate.analysis.blame.bench import Bench
from cleargate.analysis.blame.edit import Edit
from cleargate.analysis.blame.inquiry import MOST_TRIES, Accusation, Inquiry, InquiryResult
from cleargate.analysis.blame.repair import run_command
from cleargate.analysis.blame.search import ExplanationKind, Mixture
from cleargate.errors import CleargateError, Outage, Refusal, place, short_list
from cleargate.gate.draws import Draws
from cleargate.gate.result import Verdict
from cleargate.gate.verdict import Decision
from cleargate.model.fall import Culprit, Fall, culprit_sentences
from cleargate.model.note import Step
from cleargate.model.record import Record
from cleargate.model.text import plural
from cleargate.redaction import redact_json
from cleargate.runs.answers import Spending
from cleargate.runs.caller import Caller
from cleargate.runs.driver import Evaluation, Steps, drive
from cleargate.runs.estimate import estimate
from cleargate.runs.notes import cases_in_words
from cleargate.runs.options import Options
from cleargate.runs.plan import Plan, plan_run
from cleargate.runs.restoring import RestoredTarget
from cleargate.runs.run import Run, find_run
from cleargate.runs.stored_draws import has_draws
from cleargate.runs.summary import summarise

_NEXT = "Undo or mend that, then run it again:"
_USUAL_TRIES = 30  # to find one culprit of one fixture, and confirm it


class Blame(Record):
    suite: str
    prompt_version: str | None
    culprits: tuple[Culprit, ...] = ()
    unexplained: tuple[str, ...] = ()
    """A sentence for each fall that has no culprit."""
    parts: int = 0
    skipped: int = 0
    """The mixtures that did not render, import or answer."""
    calls: int = 0
    cost: float | None = None
    run_id: str | None = None
    """The stored run whose falls it took."""
    next_step: Step | None = None

    @property
    def exit_code(self) -> int:
        return 0 if self.culprits else 3


@dataclass(frozen=True, repr=False)
class Blamed:
    """The result, with what it takes to write the repair."""

    result: Blame
    edit: Edit | None = None
    without_culprits: Mixture = frozenset()


def plan_blame(suite: Path, options: Options) -> Plan:
    """Returns the plan of the run that shows the falls. A stored one is not paid for again."""
    plan = plan_run(suite, options)
    if plan.baseline is None:
        cause = "the suite has no baseline, so there is no older version to compare with."
        raise Refusal(cause, f"Record one: cleargate baseline {plan.suite.argument}")
    blocked = _newest_blocked_run(plan)
    if blocked is None:
        return plan
    if blocked.partial:
        options = replace(options, tags=blocked.selected_tags, ids=blocked.selected_ids)
    if blocked.partial or blocked.draws != plan.gate.draws:
        plan = plan_run(suite, replace(options, draws=blocked.draws))
    calling = replace(plan.selection.calling, reuse=blocked.run_id)
    return replace(plan, selection=replace(plan.selection, calling=calling))


def _newest_blocked_run(plan: Plan) -> Run | None:
    assert plan.baseline
    store = plan.suite.store
    for outline in plan.ledger.runs:
        is_blocked = outline.kind == "run" and outline.verdict is Verdict.BLOCKED and outline.calls
        same_baseline = outline.baseline and outline.baseline.run_id == plan.baseline.run_id
        if is_blocked and same_baseline and not plan.current.changes(outline.fingerprints):
            plan.current.add_files(outline.fingerprints.files)
            if not has_draws(store, outline.run_id):
                return None
            return find_run(store, outline.run_id)
    return None


def estimate_lines(plan: Plan) -> list[str]:
    """Returns what `--dry-run` says."""
    try:
        edit = Edit(plan, plan.current.identity)
    except CleargateError as error:
        return [_no_old_version(error), "Nothing was called."]
    finally:
        _close_control(plan)
    run_estimate = estimate(plan)
    lines = [f"The edit has {plural(len(edit.parts), 'part')}."]
    if plan.selection.calling.reuse is None:
        lines.append(f"No blocked run is stored, so it makes one first. {run_estimate.lines[0]}")
    lines.append(
        f"Each culprit takes about {_USUAL_TRIES} calls to find, and at most {MOST_TRIES}. "
        "To confirm it, the cases that fell are run again; for a score, all of its cases."
    )
    if run_estimate.cost_a_call is not None:
        lines.append(f"Cost: about ${_USUAL_TRIES * run_estimate.cost_a_call:,.4f} a culprit.")
    return [*lines, "Nothing was called."]


def blame(plan: Plan) -> Blamed:
    calling = plan.selection.calling
    spending = Spending(calling.max_calls, calling.max_cost)
    caller = Caller(plan, spending, journal_of=None)
    blamed = blame_falls(drive(caller, Steps(build_report=_unstored_run)), spending)
    return replace(blamed, result=blamed.result.model_copy(update={"run_id": calling.reuse}))


def _unstored_run(caller: Caller, draws: Draws, decision: Decision) -> Run:
    return summarise(caller, draws, decision).run


def with_culprits(evaluation: Evaluation, run: Run) -> Run:
    """Returns a run that has just been made, with the parts of the edit that blocked it."""
    calling = evaluation.plan.selection.calling
    if run.verdict is not Verdict.BLOCKED or calling.answers or calling.rejudge:
        return run
    spending = Spending(calling.max_calls, calling.max_cost, run.calls, run.usage.cost or 0.0)
    result = blame_falls(evaluation, spending).result
    sentences = [*culprit_sentences(result.culprits), *result.unexplained[:1]]
    note = f"Blame took {plural(result.calls - run.calls, 'further call')}."
    return run.model_copy(
        update={
            "culprits": result.culprits,
            "reasons": (*sentences, *run.reasons),
            "blame_step": None,
            "notes": (*run.notes, note),
            "note_kinds": (*run.note_kinds, "method"),
        }
    )


def blame_falls(evaluation: Evaluation, spending: Spending) -> Blamed:
    plan, falls = evaluation.plan, evaluation.decision.falls
    outcome = InquiryResult(open=[fall for fall in falls if fall.cause != "MODEL"])
    outcome.unexplained += [(fall, "always") for fall in falls if fall.cause == "MODEL"]
    edit, bench, stop = None, None, ""
    try:
        if evaluation.stop:
            raise evaluation.stop
        if outcome.open:
            edit = Edit(plan, evaluation.run.fingerprints)
            _close_control(plan)
            bench = Bench(plan, edit, spending)
            Inquiry(edit, bench, plan.gate, outcome).run(evaluation.drawn)
    except Outage as outage:
        fix = outage.fix.partition(", then run again")[0]
        stop = f"It stopped: {outage.cause} {fix}".strip()
    except CleargateError as error:
        stop = _no_old_version(error)
    finally:
        _close_control(plan)
        if bench:
            bench.close()
    unexplained = list(_unexplained(outcome))
    if stop:
        unexplained.insert(0, stop)
    elif not falls:
        sentence = f"The run is {evaluation.run.verdict}, so there is no fall to explain."
        if plan.suite.spec.target.prompt and not (plan.suite.changed or plan.suite.prompt_path):
            sentence += " For another version, add --prompt VERSION."
        unexplained.append(sentence)
    culprits: list[Culprit] = []
    mended: Mixture = frozenset()
    next_step = None
    if edit:
        culprits = list(_culprits(outcome.accusations, edit, plan))
        mended = edit.whole.difference(*(accusation.parts for accusation in outcome.accusations))
        if culprits:
            next_step = Step(_NEXT, run_command(plan, edit, mended))
    result = Blame(
        suite=plan.suite.name,
        prompt_version=plan.version,
        culprits=tuple(culprits),
        unexplained=tuple(unexplained),
        parts=len(edit.parts) if edit else 0,
        skipped=len(bench.skipped) if bench else 0,
        calls=spending.calls,
        cost=spending.cost or None,
        next_step=next_step,
    )
    result = Blame.model_validate_json(redact_json(result.model_dump_json()))
    return Blamed(result, edit, mended)


def _close_control(plan: Plan) -> None:
    if plan.control and isinstance(plan.control.target, RestoredTarget):
        plan.control.target.close()


def _no_old_version(error: CleargateError) -> str:
    return f"It cannot be mixed with the baseline's version: {error.cause} {error.fix}".strip()


def _culprits(accusations: list[Accusation], edit: Edit, plan: Plan) -> Iterator[Culprit]:
    for accusation in accusations:
        has_rows = any(plan.fixtures[id].dataset for id in accusation.cases)
        in_words = cases_in_words(plan, accusation.cases) if has_rows else ""
        parts = [edit.parts[number] for number in sorted(accusation.parts)]
        for part in parts:
            others = []
            if accusation.kind != "either":
                others = [place(other.file, other.line) for other in parts if other is not part]
            yield Culprit(
                place(part.file),
                part.line,
                part.before,
                part.after,
                accusation.cases,
                accusation.with_parts,
                accusation.without,
                only_with=tuple(others),
                cases_in_words=in_words,
                only_moved=accusation.only_moved,
            )


def _unexplained(outcome: InquiryResult) -> Iterator[str]:
    by_kind: dict[ExplanationKind | None, list[Fall]] = {}
    for fall, kind in outcome.unexplained:
        by_kind.setdefault(kind, []).append(fall)
    for fall in outcome.open:
        by_kind.setdefault(None, []).append(fall)
    for kind, falls in by_kind.items():
        subjects = short_list(dict.fromkeys(str(fall.subject) for fall in falls), 8)
        if kind == "never":
            yield f"The fall of {subjects} did not come again, so it was chance or an incident."
        elif kind is None:
            yield f"No part of the edit could be shown to cause the fall of {subjects}."
        elif all(fall.is_worse and not fall.from_best for fall in falls):
            yield f"The model is the cause for {subjects}: the baseline's version fails today too."
        else:
            yield f"The edit is not the cause for {subjects}: the baseline's version fails too."
