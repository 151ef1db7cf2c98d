"""Draws and writes a baseline, without letting it hide a regression."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import timedelta
from itertools import islice, takewhile
from pathlib import Path

from cleargate.errors import InputError, Outage, Refusal
from cleargate.gate.entries import entry_of
from cleargate.gate.repeats import distinct, replayed
from cleargate.gate.result import FixtureResult, Status, Verdict
from cleargate.gate.rules import ROW_DRAWS, TESTABLE_DRAWS
from cleargate.model.baseline import Acceptance, Baseline, BaselineEntry
from cleargate.model.identity import Identity, in_words
from cleargate.model.reason import SUITE_FALLS
from cleargate.runs.baseline_file import require_fresh, usable_entries, write_baseline
from cleargate.runs.caller import Caller
from cleargate.runs.driver import Evaluation, drive
from cleargate.runs.options import Options
from cleargate.runs.plan import Plan, build_prompts, load_fixtures, plan_run
from cleargate.runs.run import Run, runs
from cleargate.runs.sentences import sentence
from cleargate.runs.stored_draws import has_draws
from cleargate.store.deployments import keep_baseline
from cleargate.suite.checks.check import gradings
from cleargate.suite.fixture import Fixture

_LISTED = 10
_RECENT = 20  # runs
_REUSED_FOR = timedelta(days=1)


class Fell(Refusal):
    """The version did worse than the baseline, and nobody has accepted that."""


@dataclass(frozen=True)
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
    """Under auto, the comparison with the old baseline may draw on where it is undecided."""
    options = replace(options, kind="baseline")
    plan = _plan_missing(suite, options) if new else plan_run(suite, options)
    count = plan.gate.baseline_draws if plan.gate.draws == "auto" else plan.gate.draws
    adaptive = plan.suite.spec.gate.draws == "auto" and count >= TESTABLE_DRAWS
    gate = replace(plan.gate, draws="auto" if adaptive else count, least=count)
    plan = replace(plan, gate=replace(gate, least_of_row=ROW_DRAWS))
    if new or fresh or (run := _run_to_reuse(plan, accepting)) is None:
        return plan
    plan.current.add_files(run.fingerprints.files)
    calling = replace(plan.selection.calling, reuse=run.run_id)
    return replace(plan, selection=replace(plan.selection, calling=calling))


def _run_to_reuse(plan: Plan, accepting: bool) -> Run | None:
    """The last run of this behaviour, if its answers can begin the baseline without a bias.

    Draws are taken by their numbers, whatever they showed. A run that was repeated until it came
    out CLEAR is not taken, and nor is a BLOCKED one, which may have met a provider's bad hour.
    """
    baseline, store = plan.baseline, plan.suite.store
    if baseline is None:
        return None

    def is_alike(run: Run) -> bool:
        return (
            bool(run.baseline and run.baseline.run_id == baseline.run_id)
            and (run.kind == "baseline" or (run.kind == "run" and run.calls > 0 and not run.cached))
            and (run.prompt_version, run.today) == (plan.version, plan.today)
            and set(plan.current.changes(run.fingerprints)) <= {"fixtures", "gate"}
        )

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
    repeating: bool = False,
) -> Recorded:
    """With `repeating`, the draws of an attempt that wrote no file are used again."""
    require_reason(accept)
    accepting = repeating or accept is not None
    plan = plan_baseline(suite, options, new=new, accepting=accepting, fresh=fresh)
    old, run, entries = plan.baseline, None, {}
    if plan.gate.fixtures:
        evaluation = drive(Caller(plan))
        run = evaluation.run
        if run.has_errors:
            cause = "some tries got no answer, so the baseline was not written."
            raise Outage(cause, run.reasons[-1])
        entries = _entries(plan, evaluation)
    if new and old:
        baseline = _extended(plan, old, entries)
    else:
        assert run
        baseline = _replacing(plan, run, entries, accept)
    if old and any(one.is_of(old.prompt_version, old.fingerprints) for one in plan.deployments):
        keep_baseline(plan.suite.store, old)
    write_baseline(plan.suite, baseline)
    rows = {one.fingerprint for one in old.fixtures.values() if one.dataset} if old else set()
    dropped = len(rows - {one.fingerprint for one in baseline.fixtures.values()})
    return Recorded(plan.suite.baseline_path, baseline, run, plan.selection.calling.reuse, dropped)


def _entries(plan: Plan, evaluation: Evaluation) -> dict[str, BaselineEntry]:
    """Only the draws that every fixture got: the extra ones were asked for because of misses."""
    watched = [watch.field for watch in plan.gate.spec.watch]
    is_live = plan.is_deployed_as(plan.live)
    entries, repeated = {}, replayed(evaluation.drawn)
    for result in evaluation.run.fixtures:
        if fixture := plan.fixtures.get(result.id):
            draws = evaluation.drawn[fixture.id][: plan.gate.first_look(fixture)]
            entry = entry_of(fixture, distinct(draws) if fixture.id in repeated else draws, watched)
            # A new baseline is no approval of a shift that this version brought.
            old = plan.gate.entries.get(fixture.id)
            brought = old and (not plan.is_baselined or old.live_confidence is not None)
            shifted = any(one.evidence.get("new") for one in result.structured_reasons)
            if brought and shifted and not is_live:
                entry = replace(entry, live_confidence=result.baseline_confidence)
            entries[fixture.id] = entry
    return entries


def _replacing(
    plan: Plan, run: Run, entries: dict[str, BaselineEntry], accept: str | None
) -> Baseline:
    old = plan.baseline
    versions = dict(old.versions) if old else {}
    if run.prompt_version and run.fingerprints.prompt:
        versions[run.prompt_version] = run.fingerprints.prompt
    baseline = Baseline(
        suite=run.suite,
        prompt_version=run.prompt_version,
        recorded_at=run.started_at.replace(microsecond=0),
        run_id=run.run_id,
        fingerprints=run.fingerprints,
        answered_by=run.usage.answered_by,
        versions=versions,
        accepted=(*old.accepted, *_acceptance(plan, run, accept)) if old else (),
        origin=old.origin if old else f"{run.suite}/{run.run_id}",
        behaviour=run.fingerprints.key,
        prompt_text=plan.suite.prompt_text,
        fixtures={},
    )
    # A fixture that this model skips keeps its entry, unless that could excuse a failure.
    skipped = usable_entries(old, plan.gate.skipped, run.fingerprints, plan.deployments)
    entries = {
        id: one for id, one in skipped.items() if one.flawless or plan.is_baselined
    } | entries
    for id, entry in entries.items():
        baseline.fixtures[id] = replace(
            entry, drawn_on=None if entry.flawless else baseline.stamp(entry)
        )
    return baseline


def _acceptance(plan: Plan, run: Run, accept: str | None) -> Iterator[Acceptance]:
    """Refuses a fall that nobody accepts."""
    lost = [(result, checks) for result in run.fixtures if (checks := _lost_checks(plan, result))]
    fell = [f"{result.id}: {result.reasons[0]}" for result, _ in lost]
    fell += [sentence(one) for one in run.structured_reasons if one.kind in SUITE_FALLS]
    if not (plan.is_baselined or plan.is_deployed_as(plan.live)):
        fell += map(sentence, run.dataset_gaps)
    if not fell:
        return
    if accept is None:
        more = [f"and {len(fell) - _LISTED:,} more"] if len(fell) > _LISTED else []
        listed = "".join(f"\n  {line}" for line in (*fell[:_LISTED], *more))
        fix = 'Fix the version; or, if the change is intended, add --accept "the reason".'
        command = f"cleargate baseline {plan.suite.argument} --new"
        if any(result.baseline is None for result, _ in lost):
            fix += (
                f"\nIf the baselined version fails a new fixture too, record that first: {command}"
            )
        elif run.dataset_gaps:
            fix += f"\nTo compare on today's rows, run the baseline's version on them: {command}"
        cause = (
            f"this version did worse than the baseline, so the baseline was not replaced:{listed}"
        )
        raise Fell(cause, fix, plan.suite.baseline_path)
    failures = tuple((str(result.fingerprint), name) for result, checks in lost for name in checks)
    yield Acceptance(run.prompt_version, accept.strip(), tuple(fell), run.started_at, failures)


def _lost_checks(plan: Plan, result: FixtureResult) -> list[str]:
    """The checks that would become known failures, though the trusted version is not seen to fail
    them. That is the live version, or with none the baselined one."""
    if not result.status.blocks:
        return []
    trusted = plan.is_baselined or plan.is_deployed_as(plan.live)
    # A critical failure or a violation ends the drawing before a fall can be established.
    cut_short = result.status is not Status.REGRESSION
    lost = []
    for name in plan.fixtures[result.id].gating:
        check = result.checks[name]
        if check.baseline is None:
            fell = not trusted and not check.now.passing
        else:
            fell = check.fell or (cut_short and check.baseline.passing and not check.now.passing)
        if fell:
            lost.append(name)
    return lost


def _plan_missing(suite: str | Path, options: Options) -> Plan:
    """The fixtures that lack counts, on the version that the baseline was drawn on."""
    selection = load_fixtures(suite, options)
    if (old := selection.baseline) is None:
        return build_prompts(selection)
    if options.prompt not in (None, old.prompt_version):
        cause = f"--new runs the baseline's version, {old.prompt_version}."
        raise Refusal(cause, "Leave out --prompt; or leave out --new, to baseline another version.")
    plan = plan_run(suite, replace(options, prompt=old.prompt_version))
    require_fresh(plan.suite, old, plan.current.base)
    if changes := plan.current.behaviour_changes(old.fingerprints):
        raise Refusal(
            f"--new runs the baseline's version, but {in_words(changes)} changed since.",
            "Undo that change for now; or leave out --new, to record the whole baseline again.",
            plan.suite.baseline_path,
        )
    missing = [one for one in plan.gate.fixtures if _lacks_counts(plan, one)]
    return replace(plan, gate=replace(plan.gate, fixtures=missing, entries={}, partial=True))


def _lacks_counts(plan: Plan, fixture: Fixture) -> bool:
    entry, graded = plan.gate.entries.get(fixture.id), gradings(fixture.checks)
    return (
        entry is None
        or any(check.name not in entry.checks for check in fixture.checks)
        or any(one.scale and name not in entry.marks for name, one in graded.items())
        or (fixture.label is not None and not entry.labels)
        or any(watch.field not in entry.values for watch in plan.gate.spec.watch)
    )


def _extended(plan: Plan, old: Baseline, drawn: dict[str, BaselineEntry]) -> Baseline:
    """Counts that the baseline has are kept as they are."""
    now = plan.current.identity
    entries = usable_entries(old, plan.suite.fixtures, now, plan.deployments)
    baseline = old.model_copy(update={"fingerprints": _with_judging(old.fingerprints, now)})
    for id, entry in drawn.items():
        kept = entries.get(id, entry)
        rules = {name: one for name, one in entry.broken_rules.items() if name not in kept.checks}
        entries[id] = replace(
            kept,
            checks=entry.checks | kept.checks,
            values=entry.values | kept.values,
            marks=entry.marks | kept.marks,
            embeddings=entry.embeddings | kept.embeddings,
            broken_rules=rules | kept.broken_rules,
            label=entry.label,
            labels=kept.labels or entry.labels,
        )
    for id, entry in entries.items():
        if entry.drawn_on or id in drawn:
            entries[id] = replace(entry, drawn_on=baseline.stamp(entry))
    return baseline.model_copy(update={"fixtures": entries})


def _with_judging(old: Identity, now: Identity) -> Identity:
    """The old behaviour, with any further files that it loaded, and today's checks and fixtures."""
    files = now.files | old.files if old.behaviour else {}
    return replace(old, files=files, checks=now.checks, fixtures=now.fixtures, gate=now.gate)
