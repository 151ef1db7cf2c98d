"""What a reader of a run should know beside its verdict."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from math import ceil
from pathlib import Path

from cleargate.errors import place, some
from cleargate.gate.kinds import tests_of
from cleargate.gate.preferences import Preferences
from cleargate.gate.result import Status
from cleargate.gate.verdict import Decision
from cleargate.model.answer import Draw
from cleargate.model.baseline import Baseline
from cleargate.model.identity import Identity, in_words
from cleargate.model.note import Note
from cleargate.runs.baseline_file import Changes, lost_checks
from cleargate.runs.checkout import outdated
from cleargate.runs.datasets import fixtures_and_rows
from cleargate.runs.inputs import input_warnings
from cleargate.runs.judges import scripted_judges
from cleargate.runs.next_step import to_compare
from cleargate.runs.plan import Plan
from cleargate.runs.run import Usage
from cleargate.runs.stored_draws import has_draws
from cleargate.suite.checks.preference import BY_PLACE


def cannot_ship(plan: Plan, cached: int) -> Iterator[str]:
    gate, kind, own = plan.gate, plan.selection.kind, plan.suite.spec.gate.draws
    if kind != "run":
        yield f"it was made for a {kind}"
    if gate.partial:
        yield f"it saw {len(plan.selection.fixtures):,} of {len(plan.suite.fixtures):,} fixtures"
    if gate.skipped:
        yield f"it skipped {some(fixture.id for fixture in gate.skipped)}"
    if (base := plan.selection.base) and base.baseline not in (None, base.of_branch):
        yield f"it was judged by the baseline of {base.ref}, which is not this branch's"
    if cached:
        yield "it replayed cached answers"
    if plan.selection.calling.rejudge:
        yield "it judged stored answers again"
    if plan.given:
        yield "it graded answers that were made elsewhere"
    elif gate.draws != own:
        yield f"it was made with draws: {gate.draws}, but the suite has draws: {own}"
    if plan.target.setup.scripted:
        yield "a scripted model answered"
    if any(scripted_judges(plan.suite, gate.fixtures).values()):
        yield "a scripted judge took part in the verdict"


def before_calls(plan: Plan) -> Iterator[Note]:
    """Yields what is said before anything is paid for, and again in the report."""
    if plan.given and plan.given.unknown:
        unknown = some(plan.given.unknown, 10)
        yield Note("warning", f"{plan.given.name} has ids that match no fixture: {unknown}.")
    if plan.selection.kind == "run" and not plan.selection.base and (trouble := outdated(plan)):
        yield Note("obstacle", f"This run cannot ship: {trouble.cause} {trouble.steps[0]}")
    yield from _about_idle_judges(plan)
    if not plan.selection.made_up:
        for warning in input_warnings(plan.target.setup, plan.gate.fixtures):
            yield Note("warning", warning)


def _about_idle_judges(plan: Plan) -> Iterator[Note]:
    kind, baseline = plan.selection.kind, plan.baseline
    names = {check.name for case in plan.gate.fixtures for check in case.checks if check.compares}
    if not names or kind not in ("compare", "wobble", "drill"):
        return
    if kind != "drill" or not (baseline and has_draws(plan.suite.store, baseline.run_id)):
        text = f"The judge {some(sorted(names))} has no old answers here, so it is left out."
        yield Note("warning", text)


def _about_judges_of_place(draws: Sequence[Draw]) -> Iterator[str]:
    outcomes = [found for draw in draws for found in draw.outcomes.items()]
    marked = Counter(name for name, outcome in outcomes if outcome.mark is not None)
    by_place = Counter(name for name, outcome in outcomes if outcome.reason == BY_PLACE)
    for name, count in by_place.items():
        if count >= 0.9 * marked[name]:
            yield (
                f"The judge {name} picked by place in {count:,} of {marked[name]:,} comparisons. "
                "The answers are alike, or it cannot tell: try it on a version that is worse."
            )


def since_baseline(plan: Plan, changes: Changes, usage: Usage) -> Iterator[Note]:
    """Yields what differs from the baseline, and how to bring that up to date."""
    baseline, command = plan.baseline, f"cleargate baseline {plan.suite.argument}"
    if plan.selection.kind == "compare":
        return
    if baseline is None:
        so = ", so every failing fixture blocks" if plan.gate.promises else ""
        yield Note("advice", f"There is no baseline{so}. Record one: {command}")
        return
    before, now = baseline.fingerprints, plan.current.beside(baseline.fingerprints)
    added = list(_added_tests(plan, changes, before, now))
    for text in (*_changed_behaviour(plan, baseline, now, usage), *added):
        yield Note("change", text)
    if added and not plan.selection.base:
        yield Note("advice", f"Add them to it: {command} --new")
    for text in _removed_tests(plan, baseline, changes, now):
        yield Note("change", text)


def _changed_behaviour(
    plan: Plan, baseline: Baseline, now: Identity, usage: Usage
) -> Iterator[str]:
    before = baseline.fingerprints
    if before.model != now.model:
        yield f"The model changed: {before.model} → {now.model}."
    elif now.model and baseline.answered_by and set(usage.answered_by) - set(baseline.answered_by):
        names = f"{some(baseline.answered_by)} → {some(usage.answered_by)}"
        yield f"The provider now answers with another model: {names}."
    for name in sorted({*before.params, *now.params}):
        old, new = (
            json.dumps(p[name]) if name in p else "unset" for p in (before.params, now.params)
        )
        if before.params.get(name) != now.params.get(name):
            yield f"The parameter {name} changed: {old[:80]} → {new[:80]}."
    said = ("prompt", "version", "model", "params", "settings")  # above, or in the headline
    changed = [*now.behaviour_changes(before), *now.location_changes(before)]
    if others := [name for name in changed if name.partition(".")[0] not in said]:
        yield f"Changed since the baseline: {in_words(others)}."
    elif before.prompt != now.prompt and baseline.prompt_version == plan.version:
        yield "The version's files changed since the baseline."
    if foreign := [id for id, entry in baseline.fixtures.items() if not baseline.owns(entry)]:
        yield (
            "These entries of the baseline came from another version, as after a merge in git, "
            f"and do not count: {some(foreign)}."
        )


def _added_tests(plan: Plan, changes: Changes, before: Identity, now: Identity) -> Iterator[str]:
    checks = [name for name in now.checks if before.checks.get(name) != now.checks[name]]
    for how, which in (("New", changes.new), ("Edited", changes.edited)):
        for noun, listed in fixtures_and_rows(plan, which):
            yield f"{how} {noun}, not in the baseline: {listed}."
    if checks:
        yield f"New or edited checks, not in the baseline: {some(checks)}."


def _removed_tests(
    plan: Plan, baseline: Baseline, changes: Changes, now: Identity
) -> Iterator[str]:
    for noun, listed in fixtures_and_rows(plan, changes.removed):
        yield f"Removed {noun}, still in the baseline: {listed}."
    if gone := [name for name in baseline.fingerprints.checks if name not in now.checks]:
        yield f"Removed checks, still in the baseline: {some(gone)}."
    for name, ids in lost_checks(baseline, plan.suite.fixtures).items():
        if name not in gone:
            yield f"No longer checked, though the baseline has it: {name} on {some(ids)}."


def _about_comparing(plan: Plan, decision: Decision) -> Iterator[str]:
    """Where a comparison with the baseline is missing or in doubt, and what would mend that."""
    if decision.falls and decision.uncompared and plan.gate.must_compare:
        yield f"Part of this run was not compared. {to_compare(plan, decision.uncompared)}"
    for grade in decision.grades:
        if grade.doubtful:
            yield (
                f"The mean mark of {grade.name} fell by more than its tolerance, but noise could "
                "explain that. More fixtures, or a baseline with more --draws, would tell."
            )


def about_draws(plan: Plan, decision: Decision, draws: Sequence[Draw]) -> Iterator[Note]:
    if waiting := [result.id for result in decision.fixtures if result.needs_approval]:
        yield Note("obstacle", f"A deploy needs approval for: {some(waiting)}.")
    for warning in _warnings(plan, decision, draws):
        yield Note("warning", warning)


def _warnings(plan: Plan, decision: Decision, draws: Sequence[Draw]) -> Iterator[str]:
    gate = plan.gate
    if plan.target.setup.scripted:
        yield "A scripted model answered: this run says nothing about a real model."
    if scripted := scripted_judges(plan.suite, gate.fixtures):
        yield f"A scripted judge, not a real model, scored: {some(scripted)}."
    if (path := plan.suite.prompt_path) and _never_read(plan, path):
        yield (
            f"The function was not seen to read {place(path)}, so an edit of that file may not "
            "have been tested. Check target.prompt_file."
        )
    yield from _untested_in_application(plan)
    if cached := sum(draw.answer.cached for draw in draws):
        yield f"{cached:,} of {len(draws):,} answers were replayed from the cache."
    warned: dict[str, dict[str, None]] = {}
    for draw in draws:
        for warning in draw.answer.warnings:
            warned.setdefault(warning, {})[draw.fixture] = None
    for warning, ids in warned.items():
        yield f"{warning} Seen with: {some(ids)}."
    if suspect := [result.id for result in decision.fixtures if result.suspect]:
        yield f"These may have fallen, but the tries could not show it for sure: {some(suspect)}."
    for test, alpha in tests_of(gate) if decision.preferences and not gate.partial else ():
        if isinstance(test, Preferences):
            yield from test.too_small(alpha)
    yield from _about_judges_of_place(draws)
    yield from _about_independence(plan, decision)
    yield from _about_violations(plan, decision)
    broken = Counter(
        (name, outcome.reason)
        for draw in draws
        if draw.error is None
        for name, outcome in draw.outcomes.items()
        if outcome.passed is None
    )
    for (name, reason), count in broken.most_common(3):
        yield f"The check {name}, which only reports, had an error in {count:,} tries: {reason}"
    yield from _about_comparing(plan, decision)
    floors = [name for name, rule in gate.spec.scores.items() if rule.floor is not None]
    if floors and (gate.partial or gate.skipped):
        yield f"Floors on scores apply only when every fixture runs: {some(floors)}."


def _never_read(plan: Plan, path: Path) -> bool:
    if not plan.suite.spec.target.python or plan.selection.calling.rejudge:
        return False
    loaded = (plan.suite.folder / name for name in plan.current.identity.files)
    return path.resolve() not in map(Path.resolve, loaded)


def _untested_in_application(plan: Plan) -> Iterator[str]:
    target = plan.suite.spec.target
    if plan.given:
        return
    if target.http and plan.version and not target.response.version:
        yield (
            f"The version is unconfirmed: nothing shows that the endpoint ran {plan.version}. Have "
            "it return its version, and name that field in target.response.version."
        )
    unsent = [fixture.id for fixture in plan.gate.fixtures if fixture.rejected]
    if unsent and target.is_application:
        yield (
            f"These break input_contract and were not sent: {some(unsent)}. So the application's "
            "own handling of them is untested. To send them, set target.validates_input: true."
        )


def _about_independence(plan: Plan, decision: Decision) -> Iterator[str]:
    repeated = some(sorted(decision.repeated))
    if plan.gate.seeded and plan.gate.looks[-1] > 1:
        counted = " Each fixture gave one answer every time, which counts as one try."
        yield (
            "The model is sent a seed, so its tries are not independent."
            f"{counted if repeated else ''} Remove the seed, unless production sends it too."
        )
    elif repeated:
        yield (
            f"The server replayed the same completion, with the same id, for {repeated}. Those "
            "tries are not independent, and count once. Turn off the gateway's cache."
        )


def _about_violations(plan: Plan, decision: Decision) -> Iterator[str]:
    entries = plan.gate.entries.values()
    violations = sum(entry.violations for entry in entries)
    if violations and Status.CONTRACT_VIOLATION in decision.counts:
        draws = sum(entry.draws for entry in entries)
        advised = min(100, ceil(300 * violations / draws)) / 100  # room for three times as many
        if not plan.gate.spec.contract_allowance:
            yield (
                f"The baseline broke the contract too, in {violations:,} of {draws:,} tries. If "
                f"production can live with that, set gate.contract_allowance: {advised:g}."
            )
