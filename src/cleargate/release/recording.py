"""Draws and writes a baseline, without letting it hide a regression."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from datetime import timedelta
from itertools import islice, takewhile
from pathlib import Path

from cleargate.errors import InputError, Outage, Refusal
from cleargate.gate.best import keeping_best, with_best_levels
from cleargate.gate.entries import entries_of, extended_entry
from cleargate.gate.kinds import lacking_cases
from cleargate.gate.result import Verdict
from cleargate.gate.rules import ROW_DRAWS, TESTABLE_DRAWS
from cleargate.gate.status import confidence_shift
from cleargate.ledger import Ledger
from cleargate.ledger.writing import keep_baseline, set_live_baseline
from cleargate.model.baseline import MOST_FOLLOWED, Baseline, BaselineEntry, Count
from cleargate.model.identity import Identity, in_words
from cleargate.model.value import value_class
from cleargate.release.acceptance import (
    Fell,
    acceptance_of_falls,
    acceptance_of_lower_counts,
    with_hopeless_scores,
)
from cleargate.release.actor import actor
from cleargate.runs.baseline_file import (
    earlier_entries,
    removed_rows,
    require_fresh,
    usable_entries,
    without_checks,
    write_baseline,
)
from cleargate.runs.caller import Caller
from cleargate.runs.driver import Evaluation, drive
from cleargate.runs.filling import stale_checks, superseded
from cleargate.runs.options import Options
from cleargate.runs.plan import Plan, build_prompts, load_fixtures, plan_run, with_control_answering
from cleargate.runs.run import KIND as RUNS
from cleargate.runs.run import Run, runs
from cleargate.runs.stored_draws import has_draws, stored_answers
from cleargate.suite.checks.check import gradings
from cleargate.suite.fixture import Fixture
from cleargate.suite.load import load_suite

_RECENT = 20  # runs
_REUSED_FOR = timedelta(days=1)


@value_class
class Recorded:
    path: Path
    baseline: Baseline
    run: Run | None
    """None if `--new` found nothing to draw."""
    reused: str | None = None
    """The id of the run whose answers it began with."""
    dropped_rows: int = 0
    """The rows of datasets that the old baseline had, and this one has not."""


def plan_baseline(
    suite: str | Path,
    options: Options,
    *,
    new: bool = False,
    accepting: bool = False,
    fresh: bool = False,
) -> Plan:
    """Returns the plan for drawing a baseline.

    Under auto, the comparison with the old baseline may draw on where it is undecided.
    """
    options = replace(options, kind="baseline")
    plan = _plan_missing(suite, options) if new else plan_run(suite, options)
    count = plan.gate.baseline_draws if plan.gate.draws == "auto" else plan.gate.draws
    gate = replace(plan.gate, draws=count, least=count, least_of_row=ROW_DRAWS)
    if plan.suite.spec.gate.draws == "auto" and count >= TESTABLE_DRAWS:
        gate = replace(gate, draws="auto")
    plan = replace(plan, gate=gate)
    if fresh:
        return plan
    if new:
        return _with_stored_answers(plan)
    run = _run_to_reuse(plan, accepting)
    return _beginning_with(run, plan) if run else plan


def _beginning_with(run: Run, plan: Plan) -> Plan:
    plan.current.add_files(run.fingerprints.files)
    calling = replace(plan.selection.calling, reuse=run.run_id)
    return replace(plan, selection=replace(plan.selection, calling=calling))


def _with_stored_answers(plan: Plan) -> Plan:
    """Returns the plan with the answers that the baseline was drawn on, if a check was edited."""
    store = plan.suite.store
    is_edited = any(entry.checks for entry in plan.gate.superseded.values())
    if not (plan.baseline and is_edited and has_draws(store, plan.baseline.run_id)):
        return plan
    run = store.get(RUNS, plan.baseline.run_id, Run)
    if run is None or run.today != plan.today:
        return plan
    stored = {id for id, _ in stored_answers(store, run.run_id, plan.fixtures)}
    if not stored:
        return plan
    lost = {id: entry for id, entry in plan.gate.superseded.items() if id not in stored}
    return _beginning_with(run, replace(plan, gate=replace(plan.gate, superseded=lost)))


def _run_to_reuse(plan: Plan, accepting: bool) -> Run | None:
    """Returns the last run of this behaviour, if its answers can begin an unbiased baseline.

    Draws are taken by their numbers, whatever they showed. A run that was repeated until it came
    out CLEAR is not taken, and nor is a BLOCKED one, which may have met a provider's bad hour.
    """
    baseline, store = plan.baseline, plan.suite.store
    if baseline is None:
        return None

    def is_alike(run: Run) -> bool:
        if not (run.baseline and run.baseline.run_id == baseline.run_id):
            return False
        is_fresh_run = run.kind == "run" and run.calls > 0 and not run.cached
        if not (is_fresh_run or run.kind == "baseline"):
            return False
        if (run.prompt_version, run.today) != (plan.version, plan.today):
            return False
        return set(plan.current.changes(run.fingerprints)) <= {"fixtures", "gate"}

    since = plan.selection.started_at - _REUSED_FOR
    recent = list(takewhile(lambda run: run.started_at >= since, islice(runs(store), _RECENT)))
    last = next(filter(is_alike, recent), None)
    if last is None or not has_draws(store, last.run_id):
        return None
    if last.kind == "baseline":  # it was refused, or it would be the baseline now
        return last if accepting else None
    blocked = (run for run in recent if run.verdict is Verdict.BLOCKED)
    doubted = any(run.run_id > last.run_id or is_alike(run) for run in blocked)
    return None if doubted or plan.gate.draws != "auto" else last


def require_reason(accept: str | None) -> None:
    if accept is not None and not accept.strip():
        raise InputError("the reason for --accept is blank.", "Say why the fall is acceptable.")


def record(
    suite: str | Path,
    options: Options,
    *,
    accept: str | None = None,
    new: bool = False,
    fresh: bool = False,
    by: str | None = None,
    repeating: bool = False,
    guard: Callable[[], AbstractContextManager[object]] = nullcontext,
) -> Recorded:
    """Draws a baseline and writes it, inside `guard`.

    With `repeating`, the draws of an attempt that wrote no file are used again.
    """
    require_reason(accept)
    accepting = repeating or accept is not None
    plan = plan_baseline(suite, options, new=new, accepting=accepting, fresh=fresh)
    old, evaluation = plan.baseline, None
    if plan.gate.fixtures:
        evaluation = drive(Caller(plan))
        if evaluation.run.has_errors:
            cause = "some tries got no answer, so the baseline was not written."
            raise Outage(cause, evaluation.run.reasons[-1])
    run = evaluation.run if evaluation else None
    try:
        if new and old:
            baseline = _extended(plan, old, evaluation, accept)
        else:
            assert evaluation
            baseline = _replacing(evaluation, accept)
    except Fell as error:
        error.run = run
        with guard():  # a fall is no news of a version that has been replaced
            raise
    earlier = old.accepted if old else ()
    if baseline.accepted != earlier:
        signed = replace(baseline.accepted[-1], by=by or actor(plan.suite))
        baseline = baseline.model_copy(update={"accepted": (*earlier, signed)})
    with guard():
        _write(plan, baseline)
    dropped = len(removed_rows(old, plan.suite.fixtures)) if old else 0
    return Recorded(plan.suite.baseline_path, baseline, run, plan.selection.calling.reuse, dropped)


def _write(plan: Plan, baseline: Baseline) -> None:
    """Writes the file. For a rollback, the store gets the first baseline of a live version, and one
    of a deployed version that is being replaced."""
    old, ledger = plan.baseline, Ledger(plan.suite.store)
    if old and ledger.was_deployed(old.prompt_version, old.fingerprints):
        keep_baseline(ledger.store, old)
    write_baseline(plan.suite, baseline)
    live = ledger.live
    is_of_live = live and live.is_named(baseline.prompt_version, baseline.fingerprints)
    if live and is_of_live and ledger.baseline_name(live) is None:
        set_live_baseline(ledger, baseline)


def _entries(evaluation: Evaluation) -> dict[str, BaselineEntry]:
    """Returns each case's entry, from only the draws that every fixture got: the extra ones were
    asked for because of misses."""
    plan, gate = evaluation.plan, evaluation.plan.gate
    first = {case.id: evaluation.drawn[case.id][: gate.first_look(case)] for case in gate.fixtures}
    entries = entries_of(gate.fixtures, first, gate.watched)
    if plan.is_deployed_as(plan.live):
        return entries
    # A new baseline is no approval of a shift that this version brought.
    is_baselined = plan.is_baselined
    for result in evaluation.run.fixtures:
        fixture = plan.fixtures.get(result.id)
        if fixture is None or fixture.dataset:
            continue
        old = gate.recorded(fixture)
        if old is None or (is_baselined and old.live_confidence is None):
            continue
        is_passing = not result.status.blocks and Count(result.passes, result.draws).passing
        if is_passing and confidence_shift(gate, fixture, evaluation.drawn[result.id]).is_new:
            entry = entries[result.id]
            entries[result.id] = replace(entry, live_confidence=result.baseline_confidence)
    return entries


def _replacing(evaluation: Evaluation, accept: str | None) -> Baseline:
    """Returns a whole new baseline, which carries on the history of any old one."""
    plan, run = evaluation.plan, evaluation.run
    old = plan.baseline
    acceptance = acceptance_of_falls(evaluation, accept) if old else None
    acceptance = with_hopeless_scores(evaluation, acceptance, accept)
    if old:
        versions, accepted, origin = dict(old.versions), old.accepted, old.origin
        follows = (*old.follows, *reversed(old.drawn_in))[-MOST_FOLLOWED:]
    else:
        versions, accepted, origin = {}, (), f"{run.suite}/{run.run_id}"
        follows = ()
    if run.prompt_version and run.fingerprints.prompt:
        versions[run.prompt_version] = run.fingerprints.prompt
    lowered = []
    if acceptance:
        accepted = (*accepted, acceptance)
        lowered = [*acceptance.subjects, *(fall.subject for fall in run.falls)]
    baseline = Baseline(
        suite=run.suite,
        prompt_version=run.prompt_version,
        recorded_at=run.started_at.replace(microsecond=0),
        run_id=run.run_id,
        fingerprints=run.fingerprints,
        answered_by=run.usage.answered_by,
        versions=versions,
        accepted=accepted,
        origin=origin,
        behaviour=run.fingerprints.key,
        prompt_text=plan.suite.prompt_text,
        follows=follows,
        application=run.application,
        fixtures={},
    )
    entries = with_best_levels(plan.gate, _entries(evaluation), lowered)
    # A fixture that this model skips keeps its entry, unless that could excuse a failure.
    skipped = usable_entries(old, plan.gate.skipped, run.fingerprints, plan.ledger.deployments)
    kept = {id: entry for id, entry in skipped.items() if entry.flawless or plan.is_baselined}
    for id, entry in (kept | entries).items():
        stamp = None if entry.flawless else baseline.stamp(entry)
        baseline.fixtures[id] = replace(entry, drawn_on=stamp)
    return baseline


def _plan_missing(suite: str | Path, options: Options) -> Plan:
    """Returns a plan for the fixtures that lack counts, on the baseline's own version."""
    selection = load_fixtures(suite, options)
    old = selection.baseline
    if old is None:
        return build_prompts(selection)
    if options.prompt not in (None, old.prompt_version):
        cause = f"--new runs the baseline's version, {old.prompt_version}."
        raise Refusal(cause, "Leave out --prompt; or leave out --new, to baseline another version.")
    if options.model not in (None, old.fingerprints.model):
        cause = f"--new runs the baseline's version, on {old.fingerprints.model}."
        raise Refusal(cause, "Leave out --model; or leave out --new, to baseline another model.")
    plan = _on_version_of(old, suite, options)
    require_fresh(plan.suite, old, plan.current.base)
    lacking = {case.id for case in lacking_cases(plan.gate)}
    stale = stale_checks(plan)
    missing = [
        case
        for case in plan.gate.fixtures
        if case.id in lacking or stale.intersection(case.check_names) or _lacks_counts(plan, case)
    ]
    gate = replace(plan.gate, fixtures=missing, entries={}, partial=True, removed=(), later={})
    gate = replace(gate, is_baseline_version=True, superseded=superseded(plan, missing))
    return replace(plan, gate=gate, fills_baseline=False)


def _on_version_of(old: Baseline, suite: str | Path, options: Options) -> Plan:
    """Returns a plan in which the baseline's version answers, restored if need be."""
    reads_prompt_itself = old.prompt_text and load_suite(suite).spec.target.python
    if not reads_prompt_itself:
        options = replace(options, prompt=old.prompt_version)
    plan = plan_run(suite, options)
    changes = plan.current.behaviour_changes(old.fingerprints)
    if not changes:
        return plan
    try:
        return with_control_answering(plan)
    except Refusal as refusal:
        raise Refusal(
            f"--new runs the baseline's version, but {in_words(changes)} changed since, and it "
            f"cannot be run again: {refusal.cause}",
            f"{refusal.fix} Or undo that change for now; or leave out --new, to record the whole "
            "baseline again.".strip(),
            plan.suite.baseline_path,
        ) from None


def _lacks_counts(plan: Plan, fixture: Fixture) -> bool:
    """Whether the baseline lacks anything of it, even what only reports."""
    entry = plan.gate.entries.get(fixture.id)
    if entry is None or (fixture.label is not None and not entry.labels):
        return True
    scaled = (name for name, grading in gradings(fixture.checks).items() if grading.scale)
    lacks_marks = any(name not in entry.marks for name in scaled)
    return lacks_marks or any(check.name not in entry.checks for check in fixture.checks)


def _extended(
    plan: Plan, old: Baseline, evaluation: Evaluation | None, accept: str | None
) -> Baseline:
    """Returns the old baseline with the counts that it lacked. The others are kept as they are."""
    now = plan.current.identity
    stale = stale_checks(plan)
    usable = usable_entries(old, plan.suite.fixtures, now, plan.ledger.deployments)
    drawn = _entries(evaluation) if evaluation else {}
    earlier = earlier_entries(old, plan.gate.fixtures, now)
    added = {}
    for id, entry in drawn.items():
        kept = without_checks(usable[id], stale) if id in usable else entry
        added[id] = extended_entry(kept, entry)
    update: dict[str, object] = {
        "fingerprints": _with_judging(old.fingerprints, plan.current.beside(old.fingerprints))
    }
    if evaluation:
        update["added_runs"] = (*old.added_runs, evaluation.run.run_id)
        if acceptance := acceptance_of_lower_counts(evaluation, accept):
            update["accepted"] = (*old.accepted, acceptance)
    baseline = old.model_copy(update=update)
    entries = usable | keeping_best(added, earlier)
    for id, entry in entries.items():
        if entry.drawn_on or id in drawn:
            entries[id] = replace(entry, drawn_on=baseline.stamp(entry))
    return baseline.model_copy(update={"fixtures": entries})


def _with_judging(old: Identity, now: Identity) -> Identity:
    """Returns the old behaviour, with any further files that it loaded, and today's tests."""
    files, check_files = {}, {}
    if old.behaviour:
        files, check_files = now.files | old.files, old.check_files | now.check_files
    judging = replace(old, checks=now.checks, fixtures=now.fixtures, gate=now.gate)
    return replace(judging, files=files, check_files=check_files)
