"""The steps from answers to a stored run."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime

from cleargate.errors import InputError
from cleargate.gate.calibration import calibrate, observations
from cleargate.gate.rules import Drawn, all_answered
from cleargate.gate.sensitivity import sensitivity
from cleargate.gate.verdict import Decision, decide, next_round
from cleargate.model.answer import Answer, Draw
from cleargate.model.fingerprint import sha256
from cleargate.model.record import new_id
from cleargate.runs import notes
from cleargate.runs.baseline_file import changes
from cleargate.runs.caller import Caller
from cleargate.runs.journal import Key
from cleargate.runs.judges import scripted_judges
from cleargate.runs.plan import Plan
from cleargate.runs.run import KIND, ComparedWith, Run, usage_of
from cleargate.runs.stored_draws import save_draws
from cleargate.suite.prompt import load_prompt

Round = Mapping[str, Sequence[int]]
"""The numbers of the draws to make, by fixture."""


def first_round(plan: Plan) -> Round:
    return next_round(plan.gate, {})


def validate_contract(plan: Plan, answers: Mapping[Key, Answer], drawn: Drawn) -> Drawn:
    """Judge a round's answers, and add them to the draws so far."""
    grown = {id: list(draws) for id, draws in drawn.items()}
    for id, number in sorted(answers, key=lambda key: key[1]):
        entry = plan.gate.entries.get(id)
        pin = entry.pin if entry else None
        draw = plan.rules.judge(plan.fixtures[id], number, answers[id, number], pin)
        grown.setdefault(id, []).append(draw)
    return grown


def compare(plan: Plan, drawn: Drawn) -> Round | Decision:
    """Another round, or the verdict."""
    return next_round(plan.gate, drawn) or decide(plan.gate, drawn)


def build_report(caller: Caller, drawn: Drawn, decision: Decision) -> Run:
    """Make the run, and store it. The summary is written last, so a listed run has its draws."""
    run = summarise(caller, drawn, decision)
    store = caller.plan.suite.store
    save_draws(store, run.run_id, caller.plan.fixtures, drawn)
    store.put(KIND, run.run_id, run)
    if not any(result.errors for result in run.fixtures):
        caller.finish()
    return run


def summarise(caller: Caller, drawn: Drawn, decision: Decision) -> Run:
    plan = caller.plan
    suite, gate, options, identity = plan.suite, plan.gate, plan.options, plan.target.identity
    draws = [draw for each in drawn.values() for draw in each]
    usage = usage_of([draw.answer for draw in draws])
    changed = changes(plan.selection.baseline, suite.fixtures)
    cached = sum(draw.answer.cached for draw in draws)
    said = [*notes.since_baseline(plan, changed, usage), *notes.about_draws(plan, decision, draws)]
    if options.rejudge:
        said.append(f"These are the answers of run {options.rejudge}, judged again with no calls.")
    elif options.resume:
        said.append(f"Resumed with {caller.resumed:,} answers from an unfinished run.")
    qualifiers = [f"{len(gate.fixtures):,} of {len(suite.fixtures):,} fixtures"]
    qualifiers = qualifiers * (len(gate.fixtures) < len(suite.fixtures))
    qualifiers += ["scripted model"] * identity.scripted
    if not identity.scripted and any(scripted_judges(suite, gate.fixtures).values()):
        qualifiers.append("scripted judge")
    calibration = None
    if (routing := suite.spec.routing) and all_answered(drawn):
        seen = observations(gate.fixtures, drawn)
        calibration = calibrate(seen, routing.threshold, gate.spec.target_accuracy)
    return Run(
        run_id=new_id(),
        suite=suite.name,
        kind=options.kind,
        prompt_version=identity.version,
        verdict=decision.verdict,
        headline=decision.verdict + (f" ({'; '.join(qualifiers)})" if qualifiers else ""),
        reasons=(*decision.reasons, *_why_errors(caller, draws)),
        summary=decision.summary,
        notes=tuple(said),
        cannot_ship=tuple(notes.cannot_ship(plan, cached)),
        calls=0 if options.rejudge else sum(draw.answer.asked for draw in draws) - cached,
        cached=cached,
        draws=gate.draws,
        selected_tags=options.tags,
        selected_ids=options.ids,
        started_at=caller.started_at,
        seconds=(datetime.now(UTC) - plan.selection.started_at).total_seconds(),
        counts=decision.counts,
        scores=decision.scores,
        tags=decision.tags,
        paths=decision.paths,
        distributions=decision.distributions,
        calibration=calibration,
        sensitivity=sensitivity(gate),
        usage=usage,
        changes=changed,
        fingerprints=plan.fingerprints,
        baseline=_compared_with(plan),
        prompt_text=identity.text,
        today=plan.today,
        fixtures=decision.fixtures,
    )


def _why_errors(caller: Caller, draws: Sequence[Draw]) -> list[str]:
    errors = Counter(draw.error for draw in draws if draw.error is not None)
    if not errors:
        return []
    if stop := caller.stop:
        return [f"The run stopped: {stop.cause} {stop.fix}".strip()]
    error, count = errors.most_common(1)[0]
    return [
        f"{count:,} {'draw' if count == 1 else 'draws'} had this error: {error.removesuffix('.')}. "
        "Once it is fixed, --resume asks only for what is missing."
    ]


def _compared_with(plan: Plan) -> ComparedWith | None:
    if (baseline := plan.selection.baseline) is None:
        return None
    before = ComparedWith(
        baseline.prompt_version,
        baseline.run_id,
        baseline.recorded_at,
        baseline.fingerprints,
        digest=baseline.digest(),
    )
    text = plan.target.identity.text
    if baseline.fingerprints.prompt != plan.fingerprints.prompt:
        folder = plan.suite.folder / plan.suite.spec.target.prompts
        try:
            text = load_prompt(folder, baseline.prompt_version).text
        except InputError:
            return before
    same = text is not None and sha256(text) == baseline.fingerprints.prompt
    return replace(before, prompt_text=text) if same else before
