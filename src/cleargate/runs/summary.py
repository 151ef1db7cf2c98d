"""Sums up a decision and its draws as the run that is stored and reported."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import NamedTuple

from cleargate.errors import InputError, short_list
from cleargate.files.git import git
from cleargate.gate.calibration import Calibration, calibrate, observations
from cleargate.gate.draws import SIDES, Drawn, Draws, Key, all_answered
from cleargate.gate.result import Sensitivity, Verdict
from cleargate.gate.rules import Gate
from cleargate.gate.sensitivity import sensitivity
from cleargate.gate.verdict import Decision
from cleargate.model.answer import Answer, Draw
from cleargate.model.baseline import Acceptance, Baseline
from cleargate.model.fall import Uncompared, cause_of_all
from cleargate.model.fingerprint import sha256
from cleargate.model.identity import Application
from cleargate.model.note import Note
from cleargate.model.text import plural, shorten
from cleargate.redaction import redact_json
from cleargate.runs.application import (
    about_another_model,
    about_watching,
    application_of,
    changes_inside,
    edited_files,
    why_not_clear,
)
from cleargate.runs.baseline_file import changes, lost_checks
from cleargate.runs.branch import BaseRevision
from cleargate.runs.caller import Caller
from cleargate.runs.checkout import outdated
from cleargate.runs.figures import summary_of, verdict_sentences
from cleargate.runs.judges import scripted_judges
from cleargate.runs.next_step import next_step, to_blame
from cleargate.runs.notes import (
    about_control,
    about_draws,
    about_filling,
    before_calls,
    cannot_ship,
    dataset_notes,
    fixtures_and_rows,
    since_baseline,
    too_small_to_clear,
    with_datasets,
)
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
_LISTED = 3  # falls in the sentence of an acceptance


class Summary(NamedTuple):
    """It holds no secret, so it may go anywhere."""

    run: Run
    as_json: str


def summarise(caller: Caller, draws: Draws, decision: Decision) -> Summary:
    plan = caller.plan
    suite, gate, selection = plan.suite, plan.gate, plan.selection
    tries = _all_draws(draws.candidate)
    blind_spots = [*why_not_clear(plan, tries), *too_small_to_clear(plan, decision)]
    is_blind = bool(blind_spots) and decision.verdict is Verdict.CLEAR
    if is_blind:
        decision = replace(decision, verdict=Verdict.INCOMPLETE)

    usage, calls, model_calls = _usage(caller, draws, tries)
    cached = sum(draw.answer.cached for draw in tries)
    control_draws = _all_draws(draws.control) + _all_draws(draws.baseline)
    control_errors = sum(draw.error is not None for draw in control_draws)
    application = application_of(plan, draws.candidate)
    changed = changes(plan.baseline, suite.fixtures)
    gaps = _gaps(plan, decision)

    notes = [*before_calls(plan), *since_baseline(plan, changed, usage)]
    notes += _notes_on_draws(caller, draws, decision, application)
    reasons = [] if is_blind else _verdict_reasons(caller, tries, decision, gaps)
    reasons += blind_spots
    cause = cause_of_all(decision.falls)
    if cause == "MODEL":
        reasons += about_another_model(plan, application)
    branch = _branch_changes(plan)
    disclosed = list(_disclosures(plan, branch))
    if decision.verdict is Verdict.CLEAR:
        reasons = [*disclosed, *reasons]
    else:
        notes = [*(Note("change", text) for text in disclosed), *notes]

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
        cause=cause,
        summary=summary_of(decision),
        notes=tuple(note.text for note in notes),
        note_kinds=tuple(note.kind for note in notes),
        cannot_ship=(*cannot_ship(plan, cached), *(gap.text for gap in gaps)),
        next_step=next_step(plan, decision),
        blame_step=to_blame(plan, decision.falls),
        calls=calls,
        model_calls=model_calls,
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
        calibration=_calibration(plan, draws.candidate),
        sensitivity=_sensitivity(gate, decision, control_errors),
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
    return _redacted(run)


def _redacted(run: Run) -> Summary:
    raw = run.model_dump_json()
    redacted = redact_json(raw, keep=_NEVER_SECRET)
    if redacted == raw:
        return Summary(run, raw)
    run = Run.model_validate_json(redacted)
    return Summary(run, run.model_dump_json())


def _all_draws(drawn: Drawn) -> list[Draw]:
    return [draw for of_case in drawn.values() for draw in of_case]


def _notes_on_draws(
    caller: Caller, draws: Draws, decision: Decision, application: Application | None
) -> Iterator[Note]:
    plan, tries = caller.plan, _all_draws(draws.candidate)
    yield from (Note("change", text) for text in changes_inside(plan, application, decision))
    yield from (Note("warning", text) for text in plan.suite.notes)
    yield from about_watching(plan, tries)
    yield from about_draws(plan, decision, tries)
    yield from about_filling(plan, caller.filling, draws.baseline)
    yield from about_control(plan, decision, draws.control, application)
    yield from (Note("method", text) for text in (*_about_answers(caller), *dataset_notes(plan)))


def _verdict_reasons(
    caller: Caller, tries: Sequence[Draw], decision: Decision, gaps: Sequence[Uncompared]
) -> list[str]:
    deciding_gaps = gaps if caller.plan.gate.must_compare else ()
    return [*verdict_sentences(decision, deciding_gaps), *_why_errors(caller, tries)]


def _calibration(plan: Plan, drawn: Drawn) -> Calibration | None:
    routing, gate = plan.suite.spec.routing, plan.gate
    if not (routing and all_answered(drawn)):
        return None
    seen = observations(gate.fixtures, drawn)
    return calibrate(seen, routing.threshold, gate.spec.target_accuracy)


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


def _usage(caller: Caller, draws: Draws, tries: Sequence[Draw]) -> tuple[Usage, int, int | None]:
    """Returns the candidate's latency with all that this run paid for; the number of its tries;
    and that of its calls to models."""
    is_rejudged = bool(caller.plan.selection.calling.rejudge)
    paid: list[Answer] = []
    regrading = 0.0  # the cost of judging an earlier run's answers again
    for side in SIDES:
        for id, of_case in draws.of(side).items():
            for draw in of_case:
                if earlier := caller.answers.reused.get(Key(id, draw.number, side)):
                    regrading += _cost_of_judges(draw.answer) - _cost_of_judges(earlier)
                if not earlier or is_rejudged:
                    paid.append(draw.answer)
    spent = usage_of(paid)
    cost = None if spent.cost is None else spent.cost + regrading
    usage = replace(
        usage_of([draw.answer for draw in tries]),
        input_tokens=spent.input_tokens,
        output_tokens=spent.output_tokens,
        cost=cost,
    )
    if is_rejudged:
        return usage, 0, 0
    calls = 0 if caller.plan.given else sum(answer.asked and not answer.cached for answer in paid)
    return usage, calls, model_calls_of(paid)


def _cost_of_judges(answer: Answer) -> float:
    return sum(reply.cost or 0.0 for reply in answer.judge_replies.values())


def _sensitivity(gate: Gate, decision: Decision, control_errors: int) -> Sensitivity:
    """Returns what the run could have missed as it went: control draws may have been of no use."""
    as_it_ran = gate
    if control_errors or decision.repeated:
        as_it_ran = replace(gate, controlled=False, repeated=decision.repeated)
    return with_datasets(sensitivity(as_it_ran), gate, decision)


def _headline(
    plan: Plan, decision: Decision, gaps: Sequence[Uncompared], branch: BranchChanges | None
) -> str:
    drawn, every = len(plan.gate.fixtures), len(plan.suite.fixtures)
    qualifiers = []
    if drawn < every:
        qualifiers.append(f"{drawn:,} of {every:,} fixtures")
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
    if not qualifiers:
        return decision.verdict.value
    return f"{decision.verdict.value} ({'; '.join(qualifiers)})"


def _why_errors(caller: Caller, draws: Sequence[Draw]) -> list[str]:
    errors = Counter(draw.error for draw in draws if draw.error is not None)
    if not errors:
        return []
    if stop := caller.answers.stop:
        return [f"The run stopped: {stop.cause} {stop.fix}".strip()]
    error, count = errors.most_common(1)[0]
    if caller.plan.given:
        ids = short_list(dict.fromkeys(draw.fixture for draw in draws if draw.error == error), 10)
        return [f"No verdict for {ids}: {error.removesuffix('.')}."]
    noun = "try" if count == 1 else "tries"
    return [
        f"{count:,} {noun} had this error: {error.removesuffix('.')}. "
        "Once it is fixed, --resume asks only for what is missing."
    ]


def _compared_with(plan: Plan) -> ComparedWith | None:
    baseline = plan.baseline
    if baseline is None or plan.selection.kind == "compare":
        return None
    return ComparedWith(
        baseline.prompt_version,
        baseline.run_id,
        baseline.recorded_at,
        baseline.fingerprints,
        digest=plan.selection.baseline_digest,
        added_runs=baseline.added_runs,
        edited_files=edited_files(plan),
        prompt_text=_text_of_baseline(plan, baseline),
    )


def _text_of_baseline(plan: Plan, baseline: Baseline) -> str | None:
    """Returns the prompt that the baseline was drawn on, if it is still at hand."""
    text = plan.target.setup.text
    if kept := baseline.prompt_text:
        text = "\n".join(filter(None, [kept.whole, version_hashes(plan.suite)]))
        if kept.version == baseline.prompt_version:
            return text
    elif baseline.fingerprints.prompt != plan.current.base.prompt:
        folder = plan.suite.folder / plan.suite.spec.target.prompts
        try:
            text = load_prompt(folder, baseline.prompt_version, plan.suite.prompt_form).whole
        except InputError:
            return None
    if text is not None and sha256(text) == baseline.fingerprints.prompt:
        return text
    return None


def _branch_changes(plan: Plan) -> BranchChanges | None:
    base = plan.selection.base
    if base is None:
        return None
    tests = tuple(_changed_tests(plan, base))
    return BranchChanges(base.ref, base.commit, tuple(base.accepted), tests)


def _disclosures(plan: Plan, branch: BranchChanges | None) -> Iterator[str]:
    """Yields what a reviewer must read before a verdict: accepted falls, and tests taken out."""
    yield from map(_acceptance_sentence, _unreleased_acceptances(plan))
    if branch:
        yield from branch.tests
    yield from _untested_versions(plan)


def _unreleased_acceptances(plan: Plan) -> Sequence[Acceptance]:
    """Returns the falls that this branch accepted; with no base, those that are not live yet."""
    baseline, live = plan.baseline, plan.live
    if plan.selection.base:
        return plan.selection.base.accepted
    if baseline is None or plan.selection.kind != "run" or plan.baseline_is_live:
        return ()
    since = live.deployed_at if live else baseline.recorded_at
    return [acceptance for acceptance in baseline.accepted if acceptance.at >= since]


def _untested_versions(plan: Plan) -> Iterator[str]:
    """Yields a sentence if the branch adds versions of the prompt, and this run is of none."""
    base, prompts = plan.selection.base, plan.target.setup.prompts
    if not (base and prompts) or plan.suite.prompt_path:
        return
    folder = prompts[0].path.parent
    in_base = (git(folder, "ls-tree", "-z", "--name-only", base.commit) or "").split("\0")
    alike = folder.glob(f"*{prompts[0].path.suffix}")
    added = sorted(path.stem for path in alike if path.name not in in_base)
    if added and plan.version not in added:
        yield (
            f"This run is of {plan.version}. The branch adds {short_list(added)}, which it did "
            "not test: set target.prompt, or add --prompt."
        )


def _acceptance_sentence(acceptance: Acceptance) -> str:
    falls = [shorten(line, 200).removesuffix(".") for line in acceptance.fell[:_LISTED]]
    if len(acceptance.fell) > _LISTED:
        falls.append(f"and {len(acceptance.fell) - _LISTED:,} more")
    who = f"{acceptance.by} accepted" if acceptance.by else "The baseline accepts"
    count = plural(len(acceptance.fell), "fall")
    return f'{who} {count}, with the reason "{acceptance.reason}": {"; ".join(falls)}.'


def _changed_tests(plan: Plan, base: BaseRevision) -> Iterator[str]:
    """Yields a sentence for each kind of change by which the branch could hide a fall."""
    cases, baseline = plan.suite.fixtures, base.baseline
    if baseline is None:
        entries = plan.gate.entries
        yield f"{base.ref} has no baseline of this suite, so the branch's own decides."
        failing = [id for id, entry in entries.items() if not entry.count.passing]
        for noun, listed in fixtures_and_rows(plan, failing):
            yield f"It records these {noun} as failing: {listed}."
        return
    changed = changes(baseline, cases)
    for verb, ids in (("removed", changed.removed), ("rewrote", changed.edited)):
        for noun, listed in fixtures_and_rows(plan, ids):
            yield f"This branch {verb} {noun}: {listed}."
    then, now = baseline.fingerprints, plan.current.beside(baseline.fingerprints)
    for name, ids_without in lost_checks(baseline, cases).items():
        where = " and ".join(listed for _, listed in fixtures_and_rows(plan, ids_without))
        yield f"This branch no longer checks {name} on {where}."
    if checks := [name for name, old in then.checks.items() if now.checks.get(name, old) != old]:
        yield f"This branch rewrote checks: {short_list(checks)}."
    differences = now.judging_changes(then)
    if files := [name.removeprefix("file.") for name in differences if name.startswith("file.")]:
        yield f"This branch edited files that the checks load: {short_list(files)}."
    if "contracts" in differences:
        yield "This branch changed the contracts, routing or parsing."
    if "gate" in differences and then.checks.keys() >= now.checks.keys():
        yield "This branch changed the gate's rules, or which checks can block."
    elif "gate" in differences:
        yield "This branch added checks, and may have changed the gate's rules."
    if base.is_ahead:
        yield f"{base.ref} has commits that this branch lacks. Merge it, to test what would ship."
