"""Has a block on a group of cases, such as a dataset's score or a mean mark, lost its ground?"""

from collections.abc import Mapping
from statistics import fmean

from cleargate.gate.entries import CheckMeasure, level_of
from cleargate.gate.preferences import NOUN as PREFERENCE
from cleargate.gate.rules import cases_of
from cleargate.model.fall import Fall
from cleargate.model.subject import Subject
from cleargate.runs.plan import Plan
from cleargate.runs.run import Run
from cleargate.runs.stored_draws import StoredAnswers, input_key

_MOST_LEFT = 0.25  # of the fall that may remain, as a fixture must pass three tries in four


def has_vanished(fall: Fall, answers: Mapping[str, StoredAnswers], plan: Plan, run: Run) -> bool:
    """Whether the blocked answers, graded by today's suite, are level with what `run` was held to.

    Every case behind the fall must still be there, so removing cases ends nothing.
    """
    subject = fall.subject
    if not (fall.compares and subject.check) or fall.before is None or fall.now is None:
        return False
    if subject.noun == PREFERENCE:  # the judge would have to be asked again
        return False
    by_input = {stored.input_key: stored for stored in answers.values()}
    fallen_inputs = {answers[id].input_key for id in fall.cases if id in answers}
    measure = CheckMeasure(subject.check, of_marks=subject.noun == "mark")
    reference = _reference(run, measure)
    if fall.from_best:
        best = {id: measure.read(entry.best) for id, entry in plan.gate.entries.items()}
        reference |= {id: fmean(values) for id, values in best.items() if values}
    # A relabelled row has left its label, so it is found among all of its dataset's rows.
    whole = Subject(subject.noun, subject.name, subject.check, dataset=subject.dataset)
    in_subject = {case.id for case in cases_of(subject, plan.gate.fixtures)}
    before, now = [], []
    graded_inputs = set()
    with plan.current.project.running(checks=True):
        for case in cases_of(whole, plan.gate.fixtures):
            key = input_key(case)
            if key not in by_input or case.id not in reference:
                continue
            if case.id not in in_subject and key not in fallen_inputs:
                continue
            numbered = by_input[key].answers.items()
            draws = [plan.grader.judge(case, number, answer) for number, answer in numbered]
            values = measure.read(level_of(case, draws))
            if values and not any(draw.error for draw in draws):
                graded_inputs.add(key)
                before.append(reference[case.id])
                now.append(fmean(values))
    if not fallen_inputs or not fallen_inputs <= graded_inputs:
        return False
    left = _relative_fall(fmean(before), fmean(now))
    return left <= _MOST_LEFT * _relative_fall(fall.before, fall.now)


def _relative_fall(before: float, now: float) -> float:
    """Returns a fall in a form that a corrected check's new scale does not change."""
    return (before - now) / (abs(before) or abs(now) or 1)


def _reference(run: Run, measure: CheckMeasure) -> dict[str, float]:
    """Returns each case's pass rate or mean mark in the baseline that the run was held to."""
    if measure.of_marks:
        grades = (grade for grade in run.grades if grade.name == measure.check)
        marks = ((id, mark) for grade in grades for id, mark in grade.fixtures.items())
        return {id: mark.baseline for id, mark in marks if mark.baseline is not None}
    checks = ((result.id, result.checks.get(measure.check)) for result in run.fixtures)
    return {id: float(check.baseline.rate) for id, check in checks if check and check.baseline}
