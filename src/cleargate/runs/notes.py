"""What a reader of a run should know beside its verdict."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import ceil
from pathlib import Path

from cleargate.errors import place, short_list
from cleargate.gate.draws import Drawn, Key
from cleargate.gate.kinds import tests_of
from cleargate.gate.preferences import Preferences
from cleargate.gate.result import Sensitivity, Status
from cleargate.gate.rules import FEWEST_TO_BLOCK, Gate
from cleargate.gate.verdict import Decision
from cleargate.model.answer import Draw
from cleargate.model.baseline import Baseline
from cleargate.model.fall import Cause
from cleargate.model.identity import Application, Identity, in_words
from cleargate.model.note import Note
from cleargate.model.text import plural
from cleargate.runs.application import changed_libraries
from cleargate.runs.baseline_file import Changes, lost_checks
from cleargate.runs.checkout import outdated
from cleargate.runs.filling import Filling
from cleargate.runs.inputs import input_warnings
from cleargate.runs.judges import scripted_judges
from cleargate.runs.next_step import to_compare
from cleargate.runs.plan import Plan
from cleargate.runs.run import Usage
from cleargate.runs.stored_draws import has_draws
from cleargate.suite.checks.preference import BY_PLACE


def cannot_ship(plan: Plan, cached: int) -> Iterator[str]:
    """Yields each reason why this run could not authorise a deploy, even if it were CLEAR."""
    gate, kind, usual_draws = plan.gate, plan.selection.kind, plan.suite.spec.gate.draws
    if kind != "run":
        yield f"it was made for a {kind}"
    if gate.partial:
        yield f"it saw {len(plan.selection.fixtures):,} of {len(plan.suite.fixtures):,} fixtures"
    if gate.skipped:
        yield f"it skipped {short_list(fixture.id for fixture in gate.skipped)}"
    base = plan.selection.base
    if base and base.baseline not in (None, base.of_branch):
        yield f"it was judged by the baseline of {base.ref}, which is not this branch's"
    if cached:
        yield "it replayed cached answers"
    if plan.selection.calling.rejudge:
        yield "it judged stored answers again"
    if plan.given:
        yield "it graded answers that were made elsewhere"
    elif gate.draws != usual_draws:
        yield f"it was made with draws: {gate.draws}, but the suite has draws: {usual_draws}"
    if plan.target.setup.scripted:
        yield "a scripted model answered"
    if any(scripted_judges(plan.suite, gate.fixtures).values()):
        yield "a scripted judge took part in the verdict"


def before_calls(plan: Plan) -> Iterator[Note]:
    """Yields what is said before anything is paid for, and again in the report."""
    if plan.given and plan.given.unknown:
        unknown = short_list(plan.given.unknown, 10)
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
        text = f"The judge {short_list(sorted(names))} has no old answers here, so it is left out."
        yield Note("warning", text)


def _about_judges_of_place(draws: Sequence[Draw]) -> Iterator[str]:
    outcomes = [named for draw in draws for named in draw.outcomes.items()]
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
        so = ", so every failing fixture blocks" if plan.gate.standalone_fixtures else ""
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
        names = f"{short_list(baseline.answered_by)} → {short_list(usage.answered_by)}"
        yield f"The provider now answers with another model: {names}."
    for name in sorted({*before.params, *now.params}):
        if before.params.get(name) != now.params.get(name):
            old, new = _parameter_text(before, name), _parameter_text(now, name)
            yield f"The parameter {name} changed: {old} → {new}."
    said = ("prompt", "version", "model", "params", "settings")  # above, or in the headline
    changed = [*now.behaviour_changes(before), *now.location_changes(before)]
    if others := [name for name in changed if name.partition(".")[0] not in said]:
        yield f"Changed since the baseline: {in_words(others)}."
    elif before.prompt != now.prompt and baseline.prompt_version == plan.version:
        yield "The version's files changed since the baseline."
    if foreign := [id for id, entry in baseline.fixtures.items() if not baseline.owns(entry)]:
        yield (
            "These entries of the baseline came from another version, as after a merge in git, "
            f"and do not count: {short_list(foreign)}."
        )


def _parameter_text(identity: Identity, name: str) -> str:
    if name not in identity.params:
        return "unset"
    return json.dumps(identity.params[name])[:80]


def _added_tests(plan: Plan, changes: Changes, before: Identity, now: Identity) -> Iterator[str]:
    checks = [name for name in now.checks if before.checks.get(name) != now.checks[name]]
    for how, which in (("New", changes.new), ("Edited", changes.edited)):
        for noun, listed in fixtures_and_rows(plan, which):
            yield f"{how} {noun}, not in the baseline: {listed}."
    if checks:
        yield f"New or edited checks, not in the baseline: {short_list(checks)}."


def _removed_tests(
    plan: Plan, baseline: Baseline, changes: Changes, now: Identity
) -> Iterator[str]:
    for noun, listed in fixtures_and_rows(plan, changes.removed):
        yield f"Removed {noun}, still in the baseline: {listed}."
    if gone := [name for name in baseline.fingerprints.checks if name not in now.checks]:
        yield f"Removed checks, still in the baseline: {short_list(gone)}."
    for name, ids in lost_checks(baseline, plan.suite.fixtures).items():
        if name not in gone:
            yield f"No longer checked, though the baseline has it: {name} on {short_list(ids)}."


def _about_comparing(plan: Plan, decision: Decision) -> Iterator[str]:
    """Yields where a comparison with the baseline is missing or in doubt, and how to mend that."""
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
        yield Note("obstacle", f"A deploy needs approval for: {short_list(waiting)}.")
    for warning in _warnings(plan, decision, draws):
        yield Note("warning", warning)


def _warnings(plan: Plan, decision: Decision, draws: Sequence[Draw]) -> Iterator[str]:
    gate = plan.gate
    if plan.target.setup.scripted:
        yield "A scripted model answered: this run says nothing about a real model."
    if scripted := scripted_judges(plan.suite, gate.fixtures):
        yield f"A scripted judge, not a real model, scored: {short_list(scripted)}."
    path = plan.suite.prompt_path
    if path and _never_read(plan, path):
        yield (
            f"The function was not seen to read {place(path)}, so an edit of that file may not "
            "have been tested. Check target.prompt_file."
        )
    yield from _untested_in_application(plan)
    yield from _vanished_labels(decision)
    if cached := sum(draw.answer.cached for draw in draws):
        yield f"{cached:,} of {len(draws):,} answers were replayed from the cache."
    warned: dict[str, dict[str, None]] = {}
    for draw in draws:
        for warning in draw.answer.warnings:
            warned.setdefault(warning, {})[draw.fixture] = None
    for warning, ids in warned.items():
        yield f"{warning} Seen with: {short_list(ids)}."
    if suspect := [result.id for result in decision.fixtures if result.suspect]:
        names = short_list(suspect)
        yield f"These may have fallen, but the tries could not show it for sure: {names}."
    if decision.preferences and not gate.partial:
        for test, alpha in tests_of(gate):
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
        yield f"Floors on scores apply only when every fixture runs: {short_list(floors)}."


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
            f"These break input_contract and were not sent: {short_list(unsent)}. So the "
            "application's own handling of them is untested. To send them, set "
            "target.validates_input: true."
        )


def _about_independence(plan: Plan, decision: Decision) -> Iterator[str]:
    repeated = short_list(sorted(decision.repeated))
    if plan.gate.seeded and plan.gate.looks[-1] > 1:
        text = "The model is sent a seed, so its tries are not independent."
        if repeated:
            text += " Each fixture gave one answer every time, which counts as one try."
        yield f"{text} Remove the seed, unless production sends it too."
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


def dataset_notes(plan: Plan) -> Iterator[str]:
    for dataset in plan.gate.datasets:
        if dataset.notes:
            yield f"In the dataset {dataset.name}, {'; '.join(dataset.notes)}."


def fixtures_and_rows(plan: Plan, ids: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Yields the ids in words: ("fixtures", "A, B"), then ("rows", "4 of the dataset bank")."""
    fixtures, rows = _by_dataset(plan, ids)
    if fixtures:
        yield "fixtures", short_list(fixtures)
    if rows:
        yield "rows", ", ".join(f"{count:,} of the dataset {name}" for name, count in rows.items())


def cases_in_words(plan: Plan, ids: Sequence[str]) -> str:
    """Returns such as "A, B and 4 rows of the dataset bank"."""
    fixtures, rows = _by_dataset(plan, ids)
    counted = [f"{plural(count, 'row')} of the dataset {name}" for name, count in rows.items()]
    return " and ".join(filter(None, [short_list(fixtures), ", ".join(counted)]))


def _by_dataset(plan: Plan, ids: Sequence[str]) -> tuple[list[str], Counter[str | None]]:
    """Returns the ids that are fixtures', and how many of the others each dataset has."""
    entries = plan.baseline.fixtures if plan.baseline else {}
    dataset_of = {id: entry.dataset for id, entry in entries.items()}
    dataset_of |= {case.id: case.dataset_name for case in plan.suite.fixtures}
    fixtures = [id for id in ids if not dataset_of.get(id)]
    return fixtures, Counter(dataset_of[id] for id in ids if dataset_of.get(id))


def with_datasets(of_fixtures: Sensitivity, gate: Gate, decision: Decision) -> Sensitivity:
    """Returns what the run could have missed in its fixtures, if it has any, and in datasets."""
    sentences = _sensitivity_of_datasets(gate, decision)
    if gate.standalone_fixtures:
        return replace(of_fixtures, text=" ".join([of_fixtures.text, *sentences]))
    return Sensitivity(None, None, " ".join(sentences))


def _sensitivity_of_datasets(gate: Gate, decision: Decision) -> Iterator[str]:
    marked = {(grade.dataset, grade.name) for grade in decision.grades if grade.pass_mark is None}
    for dataset in decision.datasets:
        compared = [score for score in dataset.scores if score.gating and score.change is not None]
        tested = (score for score in compared if (dataset.name, score.name) not in marked)
        falls = [
            score.detectable_fall for score in tested if score.name not in gate.judged_by_score
        ]
        is_judged = any(preference.dataset == dataset.name for preference in decision.preferences)
        if not (compared or is_judged):
            yield f"The dataset {dataset.name} was not compared, so no fall could show."
        elif None in falls:
            yield f"The dataset {dataset.name} has too few passing rows to show most falls."
        elif falls:
            points = plural(ceil(max(filter(None, falls)) * 100), "point")
            yield (
                f"In the dataset {dataset.name}, a fall of about {points} is caught nine times in "
                "ten. A smaller one can be missed."
            )


def too_small_to_clear(plan: Plan, decision: Decision) -> Iterator[str]:
    """Yields each dataset that lost half its score, and has too few rows for any test to say so."""
    if plan.selection.kind != "run":
        return
    for dataset in decision.datasets:
        for score in dataset.scores:
            is_halved = score.change and score.baseline and -2 * score.change >= score.baseline
            if score.gating and is_halved and score.compared < FEWEST_TO_BLOCK:
                yield (
                    f"The dataset {dataset.name} lost half or more of its score {score.name}, but "
                    f"has too few rows to block: {score.compared}. Add rows, or make them fixtures."
                )


def _vanished_labels(decision: Decision) -> Iterator[str]:
    """Yields the labels that lost every row, but have too few for a test to block on that."""
    for dataset in decision.datasets:
        if dataset.reasons or not dataset.classification:
            continue
        labels = [
            label.label
            for label in dataset.classification.labels
            if label.rows > 1 and label.baseline and label.baseline.recall > 0.5
            if label.now.recall == 0
        ]
        if labels:
            yield (
                f"In the dataset {dataset.name}, no row of these labels is right any more: "
                f"{short_list(labels)}. They have too few rows to block, so look at them."
            )


def _old_version(plan: Plan) -> str:
    if plan.baseline and plan.baseline.prompt_version:
        return plan.baseline.prompt_version
    return "the baseline's version"


def about_filling(plan: Plan, filling: Filling, drawn: Drawn) -> Iterator[Note]:
    """Yields what the run was compared with, where that is not the baseline's own counts."""
    old = _old_version(plan)
    errors = {id: draw.error for id, draws in drawn.items() for draw in draws if draw.error}
    answered = [id for id in drawn if id not in errors and id in plan.requests]
    regraded = [id for id in answered if Key(id, 0, "baseline") in filling.stored]
    regraded = [id for id in regraded if id not in filling.only_compared]
    asked = [id for id in answered if Key(id, 0, "baseline") not in filling.stored]
    if regraded:
        cases = cases_in_words(plan, regraded)
        yield Note("method", f"To compare, {old}'s stored answers were graded again: {cases}.")
    if asked:
        cases = cases_in_words(plan, asked)
        yield Note("method", f"To compare, {old} was asked what its baseline lacks: {cases}.")
    if errors:
        cases, why = cases_in_words(plan, list(errors)), next(iter(errors.values()))
        yield Note("warning", f"There is no graded answer of {old} for {cases}: {why}.")
    if filling.stale and not drawn:
        yield Note(
            "warning",
            f"A file that the checks load has changed, and the answers of {old} are not at hand. "
            f"So only fixtures' passes are compared for: {short_list(sorted(filling.stale))}.",
        )
    if raised := [id for id in plan.fixtures if id in plan.gate.raised]:
        yield Note(
            "method",
            f"Later runs of {old} did better than its baseline, so their results count for "
            f"{cases_in_words(plan, raised)}. To keep that in git, record the baseline again.",
        )


def about_control(
    plan: Plan, decision: Decision, control: Drawn, application: Application | None
) -> Iterator[Note]:
    """Yields what the control draws showed, and what to do about it."""
    old = _old_version(plan)
    draws = [draw for of_case in control.values() for draw in of_case]
    errors = [draw.error for draw in draws if draw.error is not None]
    if made := len(draws) - len(errors):
        text = f"{made:,} calls were control draws: {old} answered again"
        yield Note("method", f"{text}, for {cases_in_words(plan, list(control))}.")
    if errors:
        yield Note("warning", f"{len(errors):,} control draws of {old} got no answer: {errors[0]}.")
    why = plan.no_control
    if why and plan.suite.spec.target.has_python:
        text = f"{old[0].upper()}{old[1:]}" if old.startswith("the ") else f"Version {old}"
        text += f" cannot be run again, so there are no control draws: {why.cause} {why.fix}"
        yield Note("warning", text.strip())
    for text in _causes(plan, decision, application):
        yield Note("cause", text)


def _causes(plan: Plan, decision: Decision, application: Application | None) -> Iterator[str]:
    old = _old_version(plan)
    if subjects := _caused_by("CHANGE", decision):
        yield f"The change is the cause for {subjects}."
    if subjects := _caused_by("MODEL", decision):
        why = "fails there today too, so undoing an edit will not help"
        if plan.gate.unchanged:  # an older version may still pass, so a rollback can help
            why = "did better there in its baseline, and has not changed since"
        yield (
            f"The model is the cause for {subjects}: {old} {why}. Run again once the provider "
            "has recovered, or fix the prompt for today's model."
        )
        if application and not plan.suite.spec.target.model:
            yield _other_causes(plan, application)
    for dataset in sorted(decision.unsteady, key=str):
        cases, advice = "fixtures", "If this repeats, make them the rows of a dataset."
        if dataset:
            cases, advice = f"rows of the dataset {dataset}", "Run again."
        yield (
            f"No cause is named: {old} disagrees with its own baseline in both directions. It does "
            f"far better on some {cases} today, and far worse on others, so this model's answers "
            f"may come in streaks. {advice}"
        )


def _other_causes(plan: Plan, application: Application) -> str:
    """Returns what else may be the cause: control draws rule out only the project's files."""
    before = plan.baseline_application
    if before and (libraries := changed_libraries(before, application)):
        return f"A library may be the cause in its place: {short_list(libraries)}."
    return "A service or a database that the application uses may be the cause in its place."


def _caused_by(cause: Cause, decision: Decision) -> str:
    return short_list(
        dict.fromkeys(str(fall.subject) for fall in decision.falls if fall.cause == cause)
    )
