"""Sums up a decision and its draws as the run that is stored and reported."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime

from cleargate.errors import InputError, some
from cleargate.gate.calibration import calibrate, observations
from cleargate.gate.draws import SIDES, Draws, Key, all_answered
from cleargate.gate.result import Verdict
from cleargate.gate.rules import Gate
from cleargate.gate.sensitivity import sensitivity
from cleargate.gate.verdict import Decision
from cleargate.model.answer import Answer, Draw
from cleargate.model.fall import Uncompared, cause_of_all
from cleargate.model.fingerprint import sha256
from cleargate.model.note import Note
from cleargate.model.text import plural
from cleargate.redaction import redact_json
from cleargate.runs import notes
from cleargate.runs.application import (
    about_another_model,
    application_of,
    changes_inside,
    edited_files,
)
from cleargate.runs.baseline_file import changes
from cleargate.runs.blind_spots import about_watching, why_not_clear
from cleargate.runs.caller import Caller
from cleargate.runs.checkout import outdated
from cleargate.runs.control_notes import about_control, about_filling
from cleargate.runs.datasets import dataset_notes, too_small_to_clear, with_datasets
from cleargate.runs.disclosures import (
    acceptance_sentence,
    branch_changes,
    unreleased_acceptances,
    untested_versions,
)
from cleargate.runs.judges import scripted_judges
from cleargate.runs.next_step import next_step, to_blame
from cleargate.runs.plan import Plan
from cleargate.runs.run import (
    KIND,
    BranchChanges,
    ComparedWith,
    Run,
    Usage,
    model_calls_of,
    usage_of,
)
from cleargate.runs.sentences import summary_of, verdict_sentences
from cleargate.suite.prompt_versions import load_prompt
from cleargate.targets.version_files import version_hashes

# Names from the suite's own files, and hashes. Records are matched by them, so they stay whole.
_NEVER_SECRET = frozenset(
    [
        "id",
        "subject",
        "check",
        "rule",
        "cases",
        "fixture",
        "of",
        "basis",
        "suite",
        "prompt_version",
        "run_id",
        "kind",
        "note_kinds",
        "added_runs",
        "fingerprint",
        "behaviour",
        "files",
        "check_files",
        "digest",
        "started_at",
        "recorded_at",
    ]
)


def summarise(caller: Caller, draws: Draws, decision: Decision) -> Run:
    """The run holds no secret, so it may go anywhere."""
    plan, drawn = caller.plan, draws.candidate
    suite, gate, selection = plan.suite, plan.gate, plan.selection
    calling = selection.calling
    own = [draw for each in drawn.values() for draw in each]
    of_control = (
        draw for side in (draws.control, draws.baseline) for each in side.values() for draw in each
    )
    control_errors = sum(draw.error is not None for draw in of_control)
    blind_spots = [*why_not_clear(plan, own), *too_small_to_clear(plan, decision)]
    is_blind = bool(blind_spots) and decision.verdict is Verdict.CLEAR
    if is_blind:
        decision = replace(decision, verdict=Verdict.INCOMPLETE)
    usage, calls, model_calls = _usage(caller, draws, own)
    application = application_of(plan, drawn)
    changed = changes(plan.baseline, suite.fixtures)
    cached = sum(draw.answer.cached for draw in own)
    gaps = _gaps(plan, decision)
    said = [*notes.before_calls(plan), *notes.since_baseline(plan, changed, usage)]
    said += (Note("change", text) for text in changes_inside(plan, application, decision))
    said += (Note("warning", text) for text in suite.notes)
    said += about_watching(plan, own)
    said += notes.about_draws(plan, decision, own)
    said += about_filling(plan, caller.filling, draws.baseline)
    said += about_control(plan, decision, draws.control, application)
    said += (Note("method", text) for text in (*_about_answers(caller), *dataset_notes(plan)))
    calibration = None
    if suite.spec.routing and all_answered(drawn):
        seen = observations(gate.fixtures, drawn)
        calibration = calibrate(seen, suite.spec.routing.threshold, gate.spec.target_accuracy)
    cannot_ship = (*notes.cannot_ship(plan, cached), *(gap.text for gap in gaps))
    reasons = list(verdict_sentences(decision, gaps if gate.must_compare else ()))
    reasons += _why_errors(caller, own)
    reasons = blind_spots if is_blind else reasons + blind_spots
    if cause_of_all(decision.falls) == "MODEL":
        reasons += about_another_model(plan, application)
    branch = branch_changes(plan)
    disclosed = [*map(acceptance_sentence, unreleased_acceptances(plan))]
    disclosed += branch.tests if branch else ()
    disclosed += untested_versions(plan)
    if decision.verdict is Verdict.CLEAR:
        reasons = [*disclosed, *reasons]
    else:
        said = [*(Note("change", text) for text in disclosed), *said]
    run = Run(
        run_id=suite.store.next_id(KIND),
        suite=suite.name,
        kind=selection.kind,
        prompt_version=plan.version,
        verdict=decision.verdict,
        headline=_headline(plan, decision, gaps, branch),
        reasons=tuple(reasons),
        branch=branch,
        structured_reasons=tuple(fall.reason for fall in decision.falls),
        cause=cause_of_all(decision.falls),
        summary=summary_of(decision),
        notes=tuple(note.text for note in said),
        note_kinds=tuple(note.kind for note in said),
        cannot_ship=cannot_ship,
        next_step=next_step(plan, decision),
        blame_step=to_blame(plan, decision.falls),
        calls=0 if calling.rejudge or plan.given else calls,
        model_calls=0 if calling.rejudge else model_calls,
        application=application,
        cached=cached,
        control_errors=control_errors,
        draws=gate.draws,
        partial=len(gate.fixtures) < len(suite.fixtures),
        selected_tags=selection.tags,
        selected_ids=selection.ids,
        started_at=caller.started_at,
        seconds=(datetime.now(UTC) - selection.started_at).total_seconds(),
        counts=decision.counts,
        scores=decision.scores,
        tags=decision.tags,
        paths=decision.paths,
        distributions=decision.distributions,
        grades=decision.grades,
        preferences=decision.preferences,
        calibration=calibration,
        sensitivity=with_datasets(
            sensitivity(_as_it_ran(gate, decision, control_errors)), gate, decision
        ),
        usage=usage,
        changes=changed,
        fingerprints=plan.current.identity,
        baseline=_compared_with(plan),
        prompt_text=plan.target.setup.text,
        today=plan.today,
        fixtures=decision.fixtures,
        datasets=decision.datasets,
        dataset_gaps=tuple(gap.reason for gap in gaps if gap.subject.dataset),
        uncompared=tuple(gap.reason for gap in gaps),
    )
    raw = run.model_dump_json()
    redacted = redact_json(raw, keep=_NEVER_SECRET)
    return run if redacted == raw else Run.model_validate_json(redacted)


def _about_answers(caller: Caller) -> Iterator[str]:
    """Yields where the answers came from, if they were not all asked for now."""
    plan, calling = caller.plan, caller.plan.selection.calling
    if plan.given:
        yield f"These are the answers in {plan.given.name}. Such a run cannot ship."
    if calling.reuse:
        yield f"It began with the answers of run {calling.reuse}, which were paid for then."
    if calling.rejudge:
        yield f"These are the answers of run {calling.rejudge}, judged again with no calls."
    elif calling.resume:
        yield f"Resumed with {caller.resumed:,} answers from an unfinished run."


def _gaps(plan: Plan, decision: Decision) -> Sequence[Uncompared]:
    """Returns what was not compared. With no baseline nothing is, and a note says so; only rows
    that missed are then worth naming, as a fixture that missed would block."""
    if plan.fills_baseline:
        return decision.uncompared
    if plan.baseline is None and plan.selection.kind in ("run", "baseline"):
        return [
            gap
            for gap in decision.uncompared
            if gap.subject.dataset and gap.subject.noun == "score"
        ]
    return ()


def _usage(caller: Caller, draws: Draws, own: Sequence[Draw]) -> tuple[Usage, int, int | None]:
    """Returns the candidate's latency with all that this run paid for; the number of its tries;
    and that of its calls to models."""
    paid: list[Answer] = []
    regrading = 0.0  # the cost of judging an earlier run's answers again
    for side in SIDES:
        for id, of_case in draws.of(side).items():
            for draw in of_case:
                if earlier := caller.answers.reused.get(Key(id, draw.number, side)):
                    regrading += _cost_of_judges(draw.answer) - _cost_of_judges(earlier)
                if not earlier or caller.plan.selection.calling.rejudge:
                    paid.append(draw.answer)
    spent = usage_of(paid)
    usage = replace(
        usage_of([draw.answer for draw in own]),
        input_tokens=spent.input_tokens,
        output_tokens=spent.output_tokens,
        cost=None if spent.cost is None else spent.cost + regrading,
    )
    return usage, sum(answer.asked and not answer.cached for answer in paid), model_calls_of(paid)


def _cost_of_judges(answer: Answer) -> float:
    return sum(reply.cost or 0.0 for reply in answer.judge_replies.values())


def _as_it_ran(gate: Gate, decision: Decision, control_errors: int) -> Gate:
    if not (control_errors or decision.repeated):
        return gate
    return replace(gate, controlled=False, repeated=decision.repeated)


def _headline(
    plan: Plan, decision: Decision, gaps: Sequence[Uncompared], branch: BranchChanges | None
) -> str:
    drawn, every = len(plan.gate.fixtures), len(plan.suite.fixtures)
    qualifiers = [f"{drawn:,} of {every:,} fixtures"] if drawn < every else []
    if branch and branch.accepted:
        falls = sum(len(acceptance.fell) for acceptance in branch.accepted)
        qualifiers.append(plural(falls, "accepted fall"))
    if branch and branch.tests:
        qualifiers.append("tests changed")
    if gaps:
        what = "rows" if all(gap.subject.dataset for gap in gaps) else "some checks"
        qualifiers.append(f"{what} not compared with a baseline")
    if plan.selection.kind == "run" and not branch and outdated(plan):
        qualifiers.append("cannot ship: the baseline is not the live version's")
    if plan.given:
        qualifiers.append("answers from a file")
    elif plan.target.setup.scripted:
        qualifiers.append("scripted model")
    elif any(scripted_judges(plan.suite, plan.gate.fixtures).values()):
        qualifiers.append("scripted judge")
    return decision.verdict + (f" ({'; '.join(qualifiers)})" if qualifiers else "")


def _why_errors(caller: Caller, draws: Sequence[Draw]) -> list[str]:
    errors = Counter(draw.error for draw in draws if draw.error is not None)
    if not errors:
        return []
    if stop := caller.answers.stop:
        return [f"The run stopped: {stop.cause} {stop.fix}".strip()]
    error, count = errors.most_common(1)[0]
    if caller.plan.given:
        ids = some(dict.fromkeys(draw.fixture for draw in draws if draw.error == error), 10)
        return [f"No verdict for {ids}: {error.removesuffix('.')}."]
    return [
        f"{count:,} {'try' if count == 1 else 'tries'} had this error: {error.removesuffix('.')}. "
        "Once it is fixed, --resume asks only for what is missing."
    ]


def _compared_with(plan: Plan) -> ComparedWith | None:
    baseline = plan.baseline
    if baseline is None or plan.selection.kind == "compare":
        return None
    before = ComparedWith(
        baseline.prompt_version,
        baseline.run_id,
        baseline.recorded_at,
        baseline.fingerprints,
        digest=baseline.digest(),
        added_runs=baseline.added_runs,
        edited_files=edited_files(plan),
    )
    text = plan.target.setup.text
    if kept := baseline.prompt_text:
        text = "\n".join(filter(None, [kept.whole, version_hashes(plan.suite)]))
        if kept.version == baseline.prompt_version:
            return replace(before, prompt_text=text)
    elif baseline.fingerprints.prompt != plan.current.base.prompt:
        folder = plan.suite.folder / plan.suite.spec.target.prompts
        try:
            text = load_prompt(folder, baseline.prompt_version, plan.suite.prompt_form).whole
        except InputError:
            return before
    same = text is not None and sha256(text) == baseline.fingerprints.prompt
    return replace(before, prompt_text=text) if same else before
