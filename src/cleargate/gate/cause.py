"""Did the change cause a fall, or did the model? The test that found it is asked twice more.

With the control draws in the candidate's place, a fall shows that the model got worse. With them in
the baseline's place, it shows that the change did. All this costs nothing until a run is BLOCKED.
"""

from collections.abc import Sequence
from dataclasses import replace

from cleargate.gate.draws import Drawn, Draws, Round, up_to
from cleargate.gate.entries import CheckMeasure, entry_of, level_of, measures_in
from cleargate.gate.kind import Test
from cleargate.gate.rules import TESTABLE_DRAWS, Gate, cases_of
from cleargate.gate.stats import Samples, p_value_by_cases, p_value_of_lower_values, upper_tail
from cleargate.model.answer import Draw
from cleargate.model.baseline import BaselineEntry
from cleargate.model.fall import Cause, Fall
from cleargate.model.subject import Subject
from cleargate.model.value import value_class
from cleargate.suite.fixture import Fixture

_ALPHA = 0.01  # for each of the two questions
_LEAST_ANSWERED = 0.9  # of a fall's cases, by the control
_MOVED = 0.07  # the p-value of one case that moved: two draws that all beat four have 1/15
_MANY_MOVED = 0.02  # the p-value of the moves in one direction
_NET_FALL = 0.1  # the p-value under which the moves down outweigh those up


@value_class
class FallsOfTest:
    test: Test
    falls: Sequence[Fall]


@value_class
class Explained:
    falls: Sequence[Fall]
    unsteady: frozenset[str | None] = frozenset()
    """The datasets, or None for the fixtures, on which the baseline's version disagrees with its
    own baseline in both directions. Their falls get no cause."""


def explain(gate: Gate, draws: Draws, by_test: Sequence[FallsOfTest]) -> Round | Explained:
    """Returns the control draws that are still needed, or else the falls with their causes."""
    outcomes = [
        _with_cause(gate, of_test.test, draws, fall)
        for of_test in by_test
        for fall in of_test.falls
    ]
    if rounds := [outcome for outcome in outcomes if isinstance(outcome, Round)]:
        return _joined(rounds)
    falls = [outcome for outcome in outcomes if isinstance(outcome, Fall)]
    scopes = {fall.subject.dataset for fall in falls if _may_have_cause(fall)}
    if None in scopes and (wanted := _for_risen_fixtures(gate, draws, falls)):
        return wanted
    unsteady = frozenset(scope for scope in scopes if _is_unsteady(gate, draws, scope, falls))
    for number, fall in enumerate(falls):
        if fall.subject.dataset in unsteady:
            falls[number] = replace(fall, cause=None)
    return Explained(_passed_on_to_floors(falls), unsteady)


def _joined(rounds: Sequence[Round]) -> Round:
    """Returns one round with the control draws of them all."""
    longest: dict[str, range] = {}
    for wanted in rounds:
        for id, numbers in wanted.control.items():
            longest[id] = max(numbers, longest.get(id, numbers), key=len)
    return Round(control=longest)


def _may_have_cause(fall: Fall) -> bool:
    """Whether the baseline's version did better. It says nothing of a limit, or of a check that
    it never passed."""
    return fall.compares and fall.is_worse


def _passed_on_to_floors(falls: Sequence[Fall]) -> list[Fall]:
    """Returns the falls, giving each broken floor the cause of the same score's fall."""
    fell = {fall.subject: fall for fall in falls if fall.cause}
    explained = []
    for fall in falls:
        if fall.basis == "floor" and fall.subject in fell:
            same = fell[fall.subject]
            fall = replace(
                fall, cause=same.cause, control_draws=same.control_draws, p_value=same.p_value
            )
        explained.append(fall)
    return explained


def _with_cause(gate: Gate, test: Test, draws: Draws, fall: Fall) -> Round | Fall:
    """Returns the fall with its cause, if one can be found; or the control draws that needs."""
    if test.finds_own_cause or not _may_have_cause(fall):
        return fall
    if gate.unchanged:
        is_news = not fall.from_best or _is_under_baseline(gate, fall.subject, draws.candidate)
        return replace(fall, cause="MODEL") if is_news else fall
    if not gate.asks_control(fall.subject.dataset):
        return fall
    outcome = _by_control_draws(test, draws, fall)
    # The baseline's version may long have been under the best level. That is no incident.
    blames_model = isinstance(outcome, Fall) and fall.from_best and outcome.cause == "MODEL"
    if blames_model and not _is_under_baseline(gate, fall.subject, draws.control):
        return fall
    return outcome


def _is_under_baseline(gate: Gate, subject: Subject, today: Drawn) -> bool:
    """Whether draws of the baseline's version are lower than its baseline, beyond chance."""
    measure = CheckMeasure(str(subject.check), of_marks=subject.noun == "mark")
    cases = []
    for case in cases_of(subject, gate.fixtures):
        samples = _samples(gate, case, today.get(case.id, ()))
        if measure in samples:
            cases.append(samples[measure])
    return bool(cases) and p_value_of_lower_values(cases) <= _ALPHA


def _by_control_draws(test: Test, draws: Draws, fall: Fall) -> Round | Fall:
    """Takes the control through the candidate's looks, until one of them gives a cause."""
    gate = test.gate
    cases = [
        case
        for case in cases_of(fall.subject, gate.fixtures)
        if case.id in gate.entries and case.id not in draws.fallen and not case.rejected
    ]
    if not cases:
        return fall
    most = max(len(draws.candidate[case.id]) for case in cases)
    for look in (*gate.group_looks(cases[0].dataset), most):
        counts = {case.id: min(look, len(draws.candidate[case.id])) for case in cases}
        if wanted := up_to(draws.control, counts):
            return Round(control=wanted)
        control = {id: draws.control[id][:count] for id, count in counts.items()}
        answered = {
            id: drawn for id, drawn in control.items() if not any(draw.error for draw in drawn)
        }
        if not answered or len(answered) < _LEAST_ANSWERED * len(cases):
            return fall
        judged = cases if fall.subject.fixture else gate.fixtures
        unanswered = control.keys() - answered.keys()
        with_answers = [case for case in judged if case.id not in unanswered]
        asked = replace(gate, fixtures=with_answers, explaining=True)
        if cause := _cause(type(test), asked, draws, answered, fall.subject):
            return replace(fall, cause=cause, control_draws=sum(map(len, answered.values())))
    return fall


def _cause(
    kind: type[Test], gate: Gate, draws: Draws, control: Drawn, subject: Subject
) -> Cause | None:
    def falls(gate: Gate, draws: Draws) -> bool:
        return any(subject.is_part_of(fall.subject) for fall in kind(gate).falls(draws, _ALPHA))

    today = {**gate.entries, **_entries_of(gate, control)}
    if falls(replace(gate, entries=today), draws):
        return "CHANGE"
    if falls(gate, replace(draws, candidate={**draws.candidate, **control})):
        return "MODEL"
    return None


def _entries_of(gate: Gate, control: Drawn) -> dict[str, BaselineEntry]:
    """Returns the control draws as entries, graded as the candidate's draws are."""
    entries = {}
    for case in gate.fixtures:
        if case.id in control:
            entry = entry_of(case, control[case.id], gate.watched)
            level = level_of(case, control[case.id])
            entries[case.id] = replace(entry, checks=level.checks, marks=level.marks)
    return entries


def _for_risen_fixtures(gate: Gate, draws: Draws, falls: Sequence[Fall]) -> Round:
    """Returns the control draws that show whether the fixtures that got better did so by the
    change. If they did not, the model may be unsteady."""
    if not gate.asks_control(None):
        return Round()
    risen = []
    for fixture in gate.standalone_fixtures:
        samples = _samples(gate, fixture, draws.candidate[fixture.id]).values()
        if any(_p_value_of_rise(case) <= _MANY_MOVED for case in samples):
            risen.append(fixture.id)
    if not risen:
        return Round()
    fallen = [fall.subject.fixture for fall in falls if fall.cause and fall.subject.fixture]
    return Round(control=up_to(draws.control, dict.fromkeys(risen + fallen, TESTABLE_DRAWS)))


def _samples(gate: Gate, case: Fixture, draws: Sequence[Draw]) -> dict[CheckMeasure, Samples]:
    """Returns the case's gating passes and marks, in the baseline and in these draws."""
    entry = gate.entries.get(case.id)
    if entry is None:
        return {}
    now = level_of(case, draws)
    return {
        measure: Samples(measure.read(entry), measure.read(now))
        for measure in measures_in(now)
        if measure.check in case.gating and measure.read(entry)
    }


def _p_value_of_rise(case: Samples) -> float:
    return p_value_of_lower_values([case.swapped]) if case.fall < 0 else 1.0


def _is_unsteady(gate: Gate, draws: Draws, dataset: str | None, falls: Sequence[Fall]) -> bool:
    """Whether the baseline's version is now far better on some cases and far worse on others, as a
    model whose answers come in streaks is by itself.

    A model that is worse on the whole moves cases both ways too, and is still named as a cause. But
    one streak can be all of a fixture's draws, so beside such moves no fixture accuses the change.
    """
    accuses_change = any(fall.cause == "CHANGE" and not fall.subject.dataset for fall in falls)
    despite_net_fall = dataset is None and accuses_change
    today = draws.candidate if gate.unchanged else draws.control
    if not today:
        return False
    compared: dict[CheckMeasure, list[Samples]] = {}
    varying: dict[CheckMeasure, set[str]] = {}
    for case in gate.fixtures:
        if case.dataset_name != dataset:
            continue
        of_candidate = _samples(gate, case, draws.candidate[case.id])
        of_today = _samples(gate, case, today.get(case.id, ()))
        for measure, samples in of_today.items():
            compared.setdefault(measure, []).append(samples)
        for measure, (before, now) in (*of_candidate.items(), *of_today.items()):
            if len({*before, *now}) > 1:
                varying.setdefault(measure, set()).add(case.id)
    return any(
        _many_rose(cases, len(varying[measure]))
        and _many_rose([case.swapped for case in cases], len(varying[measure]))
        and (despite_net_fall or p_value_by_cases(cases) > _NET_FALL)
        for measure, cases in compared.items()
        if measure in varying
    )


def _many_rose(cases: Sequence[Samples], varying: int) -> bool:
    """Whether more cases rose than chance gives, or one rose further, of all that vary."""
    p_values = [_p_value_of_rise(case) for case in cases]
    if min(p_values) * varying <= _MANY_MOVED:  # Bonferroni
        return True
    risen = sum(p_value <= _MOVED for p_value in p_values)
    return upper_tail([(1 - _MOVED, _MOVED)] * varying, risen) <= _MANY_MOVED
