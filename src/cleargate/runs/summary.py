"""Sums up a decision and its draws as the run that is stored and reported."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime

from cleargate.errors import InputError, some
from cleargate.gate.calibration import calibrate, observations
from cleargate.gate.control import control_key
from cleargate.gate.rules import Drawn, Gate, all_answered
from cleargate.gate.sensitivity import sensitivity
from cleargate.gate.verdict import Decision
from cleargate.model.answer import Answer, Draw
from cleargate.model.fingerprint import sha256
from cleargate.model.reason import Reason
from cleargate.redaction import redact_json
from cleargate.runs import notes
from cleargate.runs.baseline_file import changes
from cleargate.runs.caller import Caller
from cleargate.runs.datasets import dataset_gaps, dataset_notes, with_datasets
from cleargate.runs.judges import scripted_judges
from cleargate.runs.next_step import next_step
from cleargate.runs.plan import Plan
from cleargate.runs.run import KIND, ComparedWith, Run, usage_of
from cleargate.runs.sentences import sentence, summary_of, verdict_sentences, worded
from cleargate.suite.prompt_versions import load_prompt
from cleargate.targets.version_files import version_hashes

# Names from the suite's own files, and hashes. Records are matched by them, so they stay whole.
_NEVER_SECRET = frozenset(
    [
        "id",
        "subject",
        "check",
        "rule",
        "suite",
        "prompt_version",
        "run_id",
        "kind",
        "fingerprint",
        "behaviour",
        "files",
        "check_files",
        "digest",
        "started_at",
        "recorded_at",
    ]
)


def summarise(caller: Caller, drawn: Drawn, control: Drawn, decision: Decision) -> Run:
    """The run holds no secret, so it may go anywhere."""
    plan, calling, decision = caller.plan, caller.calling, worded(decision)
    suite, gate, selection = plan.suite, plan.gate, plan.selection
    draws = [draw for each in drawn.values() for draw in each]
    control_errors = sum(draw.error is not None for each in control.values() for draw in each)
    paid = _paid(caller, drawn, control)
    spent = usage_of(paid)
    usage = replace(
        usage_of([draw.answer for draw in draws]),
        input_tokens=spent.input_tokens,
        output_tokens=spent.output_tokens,
        cost=spent.cost,
    )
    changed = changes(plan.baseline, suite.fixtures)
    cached = sum(draw.answer.cached for draw in draws)
    said = [*notes.before_calls(plan), *notes.since_baseline(plan, changed, usage)]
    said += suite.notes
    said += notes.about_draws(plan, decision, draws)
    said += notes.about_control(plan, decision, control)
    if plan.given:
        said.append(f"These are the answers in {plan.given.name}. Such a run cannot ship.")
    if calling.reuse:
        said.append(f"It began with the answers of run {calling.reuse}, which were paid for then.")
    if calling.rejudge:
        said.append(f"These are the answers of run {calling.rejudge}, judged again with no calls.")
    elif calling.resume:
        said.append(f"Resumed with {caller.resumed:,} answers from an unfinished run.")
    gaps = dataset_gaps(plan, drawn)
    said += dataset_notes(plan, gaps)
    calibration = None
    if suite.spec.routing and all_answered(drawn):
        seen = observations(gate.fixtures, drawn)
        calibration = calibrate(seen, suite.spec.routing.threshold, gate.spec.target_accuracy)
    cannot_ship = (*notes.cannot_ship(plan, cached), *map(sentence, gaps))
    run = Run(
        run_id=suite.store.next_id(KIND),
        suite=suite.name,
        kind=selection.kind,
        prompt_version=plan.version,
        verdict=decision.verdict,
        headline=_headline(plan, decision, gaps),
        reasons=(*verdict_sentences(decision), *_why_errors(caller, draws)),
        structured_reasons=decision.reasons,
        summary=summary_of(decision),
        notes=tuple(said),
        cannot_ship=cannot_ship,
        next_step=next_step(plan, decision, not cannot_ship and plan.baseline_protects_live),
        calls=0
        if calling.rejudge or plan.given
        else sum(one.asked and not one.cached for one in paid),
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
        calibration=calibration,
        sensitivity=with_datasets(
            sensitivity(_as_it_ran(gate, decision, control_errors)), gate, decision.datasets
        ),
        usage=usage,
        changes=changed,
        fingerprints=plan.current.identity,
        baseline=_compared_with(plan),
        prompt_text=plan.target.setup.text,
        today=plan.today,
        fixtures=decision.fixtures,
        datasets=decision.datasets,
        dataset_gaps=gaps,
    )
    raw = run.model_dump_json()
    redacted = redact_json(raw, keep=_NEVER_SECRET)
    return run if redacted == raw else Run.model_validate_json(redacted)


def _paid(caller: Caller, drawn: Drawn, control: Drawn) -> list[Answer]:
    """The answers of both versions, but for those that an earlier run paid for."""
    both = {**drawn, **{control_key(id): draws for id, draws in control.items()}}
    return [
        draw.answer
        for key, draws in both.items()
        for draw in draws
        if (key, draw.number) not in caller.reused
    ]


def _as_it_ran(gate: Gate, decision: Decision, control_errors: int) -> Gate:
    if not (control_errors or decision.repeated):
        return gate
    return replace(gate, controlled=False, repeated=decision.repeated)


def _headline(plan: Plan, decision: Decision, gaps: Sequence[Reason]) -> str:
    drawn, every = len(plan.gate.fixtures), len(plan.suite.fixtures)
    qualifiers = [f"{drawn:,} of {every:,} fixtures"] if drawn < every else []
    qualifiers += ["rows not compared with a baseline"] * bool(gaps)
    if plan.selection.kind == "run" and not plan.baseline_protects_live:
        qualifiers.append("cannot ship: the baseline is not of the live version")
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
    if stop := caller.stop:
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
