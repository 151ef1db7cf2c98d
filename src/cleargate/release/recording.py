"""Writes a baseline from fresh draws, without letting it launder a regression."""

from dataclasses import dataclass, replace
from pathlib import Path

from cleargate.errors import InputError, Outage, Refusal, some
from cleargate.files.text import write_output
from cleargate.gate.entries import entry_of
from cleargate.gate.result import Status
from cleargate.gate.rules import TESTABLE_DRAWS, Drawn
from cleargate.gate.verdict import Decision
from cleargate.model.baseline import Acceptance, Baseline, BaselineEntry
from cleargate.runs.baseline_file import require_fresh, usable_entries
from cleargate.runs.caller import Caller
from cleargate.runs.options import Options
from cleargate.runs.pipeline import draw_rounds
from cleargate.runs.plan import Plan, build_prompts, load_fixtures
from cleargate.runs.run import Run
from cleargate.runs.steps import build_report
from cleargate.suite.fixture import Fixture

DRAWS = 20


@dataclass(frozen=True)
class Recorded:
    path: Path
    baseline: Baseline
    run: Run | None
    """None if `--new` found nothing to draw."""


def plan_baseline(suite: str | Path, options: Options, *, new: bool = False) -> Plan:
    """Under auto, the comparison with the old baseline may draw on where it is undecided."""
    options = replace(options, kind="baseline")
    plan = _plan_missing(suite, options) if new else build_prompts(load_fixtures(suite, options))
    count = DRAWS if plan.gate.draws == "auto" else plan.gate.draws
    adaptive = plan.suite.spec.gate.draws == "auto" and count >= TESTABLE_DRAWS
    return replace(plan, gate=replace(plan.gate, draws="auto" if adaptive else count, least=count))


def record(
    suite: str | Path, options: Options, *, accept: str | None = None, new: bool = False
) -> Recorded:
    if accept is not None and not accept.strip():
        raise InputError("the reason for --accept is blank.", "Say why the fall is acceptable.")
    plan = plan_baseline(suite, options, new=new)
    old, path = plan.selection.baseline, plan.suite.baseline_path
    if old and not plan.gate.fixtures:
        return _write(path, _extended(plan, old, {}), None)
    with Caller(plan) as caller:
        drawn, decision = draw_rounds(caller)
        run = build_report(caller, drawn, decision)
    if any(result.errors for result in run.fixtures):
        cause = "some draws brought no answer, so the baseline was not written."
        raise Outage(cause, run.reasons[-1])
    entries = _entries(plan, drawn)
    if new and old:
        return _write(path, _extended(plan, old, entries), run)
    accepted = old.accepted if old else ()
    if fell := _falls(plan, decision):
        if accept is None:
            raise Refusal(
                "these draws fell against the baseline, so it was not replaced:\n"
                + "\n".join(f"  {reason}" for reason in fell[:10])
                + (f"\n  and {len(fell) - 10:,} more" if len(fell) > 10 else ""),
                'Fix the version; or, if the change is intended, add --accept "the reason".',
                path,
            )
        accepted += (Acceptance(run.prompt_version, accept.strip(), tuple(fell), run.started_at),)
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
        accepted=accepted,
        fixtures=usable_entries(old, plan.gate.skipped, plan.fingerprints) | entries,
    )
    return _write(path, baseline, run)


def _entries(plan: Plan, drawn: Drawn) -> dict[str, BaselineEntry]:
    """Only the draws that every fixture got: the extra ones were asked for because of misses."""
    watched = [watch.field for watch in plan.gate.spec.watch]
    count = plan.gate.looks[0]
    return {id: entry_of(one, drawn[id][:count], watched) for id, one in plan.fixtures.items()}


def _falls(plan: Plan, decision: Decision) -> list[str]:
    """Editing a fixture along with the target is no way to lose what the baseline knew of it."""
    if (old := plan.selection.baseline) is None:
        return []
    changed = old.fingerprints.target_differences(plan.fingerprints)
    fell = []
    for result in decision.fixtures:
        if (before := old.fixtures.get(result.id)) is None:
            continue
        lost = any(
            check.baseline or (changed and before.checks.get(name, before.count).passing)
            for name, check in result.checks.items()
            if check.fell
        )
        # A critical failure or a violation ends the drawing before a fall can be established.
        hard = result.status.blocks and result.status is not Status.REGRESSION
        if lost or (hard and before.count.passing and 2 * result.passes <= result.draws):
            fell.append(f"{result.id}: {result.reasons[0]}")
    return fell + list(decision.suite_falls)


def _plan_missing(suite: str | Path, options: Options) -> Plan:
    """The fixtures that lack counts, on the version that the baseline was drawn on."""
    selection = load_fixtures(suite, options)
    if (old := selection.baseline) is None:
        return build_prompts(selection)
    if options.prompt not in (None, old.prompt_version):
        cause = f"--new draws on the baselined version, {old.prompt_version}."
        raise Refusal(cause, "Leave out --prompt; or leave out --new, to baseline another version.")
    plan = build_prompts(load_fixtures(suite, replace(options, prompt=old.prompt_version)))
    require_fresh(plan.suite, old, plan.fingerprints)
    differences = old.fingerprints.target_differences(plan.fingerprints)
    # A server's address differs from machine to machine; a function's code is its behaviour.
    if changed := [name for name in differences if name != "target" or not plan.fingerprints.model]:
        raise Refusal(
            f"--new draws on what was baselined, but this has changed: {some(changed)}.",
            "Undo that change for now; or leave out --new, to record the whole baseline again.",
            plan.suite.baseline_path,
        )
    missing = [one for one in plan.gate.fixtures if _lacks_counts(plan, one)]
    return replace(plan, gate=replace(plan.gate, fixtures=missing, entries={}, partial=True))


def _lacks_counts(plan: Plan, fixture: Fixture) -> bool:
    entry = plan.gate.entries.get(fixture.id)
    return (
        entry is None
        or any(check.name not in entry.checks for check in fixture.checks)
        or any(watch.field not in entry.values for watch in plan.gate.spec.watch)
    )


def _extended(plan: Plan, old: Baseline, drawn: dict[str, BaselineEntry]) -> Baseline:
    """Counts that the baseline has are kept as they are."""
    entries = usable_entries(old, plan.suite.fixtures, plan.fingerprints)
    for id, entry in drawn.items():
        kept = entries.get(id, entry)
        checks, values = entry.checks | kept.checks, entry.values | kept.values
        entries[id] = replace(kept, checks=checks, values=values)
    fingerprints = replace(plan.fingerprints, target=old.fingerprints.target)
    return old.model_copy(update={"fixtures": entries, "fingerprints": fingerprints})


def _write(path: Path, baseline: Baseline, run: Run | None) -> Recorded:
    write_output(path, baseline.text())
    return Recorded(path, baseline, run)
