"""What a fall looks like in a single try, so that any kind of fall is searched in one way."""

from collections.abc import Callable, Sequence
from math import inf, nan
from statistics import fmean, median

from cleargate.gate.draws import Drawn
from cleargate.gate.entries import EVERY_RULE, marks_in, rules_broken_by
from cleargate.gate.rules import Gate, cases_of
from cleargate.model.answer import Draw
from cleargate.model.baseline import Count
from cleargate.model.fall import Fall
from cleargate.model.value import value_class
from cleargate.suite.checks.preference import TIE
from cleargate.suite.fixture import Fixture

_MOST_CASES = 24  # of a fall, that are asked in turn

_IsSound = Callable[[Draw], bool]


@value_class
class Symptom:
    fall: Fall
    tests: dict[str, _IsSound]
    """For each case behind it, worst first: whether a try is as it was before the fall."""
    before: Count
    now: Count

    @property
    def asked(self) -> list[str]:
        """The cases that the search asks."""
        return list(self.tests)[:_MOST_CASES]

    @property
    def can_be_rare(self) -> bool:
        """Whether even the baseline's version may give few sound tries, as on a minor path."""
        return self.fall.subject.noun == "path"

    def passes(self, drawn: Drawn, ids: Sequence[str] | None = None) -> Count:
        """Returns how many of these cases' tries are sound. An error counts for nothing."""
        ids = list(self.tests) if ids is None else ids
        return Count.of(
            self.tests[id](draw) for id in ids for draw in drawn.get(id, ()) if draw.error is None
        )

    def is_back(self, drawn: Drawn) -> bool:
        """Whether these tries are nearer to the baseline than to the fall."""
        passes = self.passes(drawn)
        sound = self.before.rate if self.before.draws else 1
        return passes.draws > 0 and 2 * passes.rate > sound + self.now.rate

    def is_case_back(self, drawn: Drawn, id: str) -> bool:
        """Whether most of that case's tries are sound; if those can be rare, more than were."""
        passes = self.passes(drawn, [id])
        if self.can_be_rare:
            return passes.draws > 0 and passes.rate > self.now.rate
        return passes.passing


def symptom_of(fall: Fall, gate: Gate, drawn: Drawn) -> Symptom:
    """Returns the symptom of a fall, given the draws that showed it."""
    cases = {case.id: case for case in gate.fixtures}
    behind = [cases[id] for id in fall.cases] or cases_of(fall.subject, gate.fixtures)
    tests = {case.id: _test_of(fall, gate, case, drawn[case.id]) for case in behind}
    before = sum((_before(fall, gate, case) for case in behind), Count(0, 0))
    now = Symptom(fall, tests, before, before).passes(drawn)
    return Symptom(fall, tests, before, now)


def _before(fall: Fall, gate: Gate, case: Fixture) -> Count:
    """Returns the baseline's passes, where it counts what fell."""
    if fall.tries:
        return fall.tries.baseline or Count(0, 0)
    if fall.subject.noun == "path":
        entry = gate.entries.get(case.id)
        paths = entry.paths if entry else {}
        sound = sum(count for path, count in paths.items() if _is_sound_path(fall, path))
        return Count(sound, sum(paths.values()))
    if fall.subject.noun in ("score", "label"):
        return gate.base(case, str(fall.subject.check)) or Count(0, 0)
    return Count(0, 0)


def _test_of(fall: Fall, gate: Gate, case: Fixture, now: Sequence[Draw]) -> _IsSound:
    subject = fall.subject
    check = subject.check
    if subject.noun == "preference":
        return lambda draw: _has_mark(draw, str(check), TIE)
    if subject.noun == "mark":
        mean_before = fmean(gate.base_marks(case, str(check)) or [0])
        mean_now = fmean(marks_in(now, str(check)) or [0])
        midway = fmean([mean_before, mean_now])
        return lambda draw: _has_mark(draw, str(check), midway)
    if subject.noun == "field":
        return _test_of_field(fall, gate, case, now)
    if subject.noun == "path":
        return lambda draw: _is_sound_path(fall, draw.path)
    if check and fall.tries and fall.tries.rule:
        rule = fall.tries.rule
        return lambda draw: {rule, EVERY_RULE}.isdisjoint(rules_broken_by(draw, check))
    if check:
        return lambda draw: draw.holds(check) is not False
    if fall.basis == "contract":
        return lambda draw: draw.violation is None
    return lambda draw: bool(draw.passed)


def _has_risen(fall: Fall) -> bool:
    assert fall.before is not None
    assert fall.now is not None
    return fall.now > fall.before


def _is_sound_path(fall: Fall, path: str | None) -> bool:
    """Whether a try goes against the move: off a path whose share rose, or on one whose fell."""
    if _has_risen(fall):
        return path not in (None, fall.subject.name)
    return path == fall.subject.name


def _has_mark(draw: Draw, check: str, least: float) -> bool:
    return any(mark >= least for mark in marks_in([draw], check))


def _test_of_field(fall: Fall, gate: Gate, case: Fixture, now: Sequence[Draw]) -> _IsSound:
    name, entry = fall.subject.name, gate.entries.get(case.id)
    counts = entry.values.get(name, {}) if entry else {}
    before = [float(value) for value, count in counts.items() for _ in range(count)]
    values = [draw.values[name] for draw in now if name in draw.values]
    if fall.basis == "bounds" or not (before and values):
        rules = [rule for rule in gate.spec.bounds if rule.field == name]
        rules = [rule for rule in rules if rule.tag in (None, *case.tags)]
        lowest = max((rule.floor for rule in rules if rule.floor is not None), default=-inf)
        highest = min((rule.ceiling for rule in rules if rule.ceiling is not None), default=inf)
        return lambda draw: lowest <= draw.values.get(name, nan) <= highest
    if fall.details["shift"] != "spread out":
        threshold = (fmean(before) + fmean(values)) / 2
        if _has_risen(fall):
            return lambda draw: draw.values.get(name, nan) <= threshold
        return lambda draw: draw.values.get(name, nan) >= threshold
    centre = median(before)
    spread_before = fmean(abs(value - centre) for value in before)
    spread_now = fmean(abs(value - centre) for value in values)
    midway = fmean([spread_before, spread_now])
    return lambda draw: abs(draw.values.get(name, inf) - centre) <= midway
