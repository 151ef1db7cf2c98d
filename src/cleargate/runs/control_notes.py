"""What the baseline's version added to a run: missing counts, control draws, and causes."""

from collections.abc import Iterator

from cleargate.errors import some
from cleargate.gate.draws import Drawn, Key
from cleargate.gate.verdict import Decision
from cleargate.model.application import Application
from cleargate.model.fall import Cause
from cleargate.model.note import Note
from cleargate.runs.application import changed_libraries
from cleargate.runs.datasets import fixtures_and_rows
from cleargate.runs.filling import Filling
from cleargate.runs.plan import Plan


def _old_version(plan: Plan) -> str:
    return (plan.baseline and plan.baseline.prompt_version) or "the baseline's version"


def _cases(plan: Plan, ids: list[str]) -> str:
    """Such as "A, B and 4 rows of the dataset bank"."""
    parts = [
        listed.replace(" of the dataset", " rows of the dataset") if noun == "rows" else listed
        for noun, listed in fixtures_and_rows(plan, ids)
    ]
    return " and ".join(parts)


def about_filling(plan: Plan, filling: Filling, drawn: Drawn) -> Iterator[Note]:
    """Yields what the run was compared with, where that is not the baseline's own counts."""
    old = _old_version(plan)
    errors = {id: draw.error for id, draws in drawn.items() for draw in draws if draw.error}
    answered = [id for id in drawn if id not in errors and id in plan.requests]
    regraded = [id for id in answered if Key(id, 0, "baseline") in filling.stored]
    regraded = [id for id in regraded if id not in filling.only_compared]
    asked = [id for id in answered if Key(id, 0, "baseline") not in filling.stored]
    if regraded:
        cases = _cases(plan, regraded)
        yield Note("method", f"To compare, {old}'s stored answers were graded again: {cases}.")
    if asked:
        cases = _cases(plan, asked)
        yield Note("method", f"To compare, {old} was asked what its baseline lacks: {cases}.")
    if errors:
        cases, why = _cases(plan, list(errors)), next(iter(errors.values()))
        yield Note("warning", f"There is no graded answer of {old} for {cases}: {why}.")
    if filling.stale and not drawn:
        yield Note(
            "warning",
            f"A file that the checks load has changed, and the answers of {old} are not at hand. "
            f"So only fixtures' passes are compared for: {some(sorted(filling.stale))}.",
        )
    if raised := [id for id in plan.fixtures if id in plan.gate.raised]:
        yield Note(
            "method",
            f"Later runs of {old} did better than its baseline, so their results count for "
            f"{_cases(plan, raised)}. To keep that in git, record the baseline again.",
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
        yield Note("method", f"{text}, for {_cases(plan, list(control))}.")
    if errors:
        yield Note("warning", f"{len(errors):,} control draws of {old} got no answer: {errors[0]}.")
    if (why := plan.no_control) and plan.suite.spec.target.has_python:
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
        cases = f"rows of the dataset {dataset}" if dataset else "fixtures"
        advice = "Run again." if dataset else "If this repeats, make them the rows of a dataset."
        yield (
            f"No cause is named: {old} disagrees with its own baseline in both directions. It does "
            f"far better on some {cases} today, and far worse on others, so this model's answers "
            f"may come in streaks. {advice}"
        )


def _other_causes(plan: Plan, application: Application) -> str:
    """Control draws tell only that the cause is not in the project's files."""
    before = plan.baseline.application if plan.baseline else None
    if before and (libraries := changed_libraries(before, application)):
        return f"A library may be the cause in its place: {some(libraries)}."
    return "A service or a database that the application uses may be the cause in its place."


def _caused_by(cause: Cause, decision: Decision) -> str:
    return some(dict.fromkeys(str(fall.subject) for fall in decision.falls if fall.cause == cause))
