"""Graded checks: has the mean of a check's marks fallen by more than its tolerance?"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from math import sqrt
from statistics import fmean, stdev
from typing import NamedTuple

from cleargate.errors import short_list
from cleargate.gate.draws import Drawn, Draws, Round, up_to
from cleargate.gate.entries import MOST_MARKS, marks_in
from cleargate.gate.kind import Test, odds, worst_first
from cleargate.gate.rules import ROW_DRAWS, Gate
from cleargate.gate.stats import Z_95, Samples, p_value_of_lower_values
from cleargate.model.answer import Draw
from cleargate.model.fall import Basis, Fall, Uncompared
from cleargate.model.subject import Subject
from cleargate.model.value import value_class
from cleargate.suite.checks.check import Grading, gradings
from cleargate.suite.fixture import Dataset, Fixture

FURTHER_LOOKS = (8, 20)  # draws of each fixture, while a fall is in doubt
MOST_NAMED = 3  # of the cases that fell most
_SCREENS = (0.25, 0.1)  # at the first look and at the second, a higher p-value ends the doubt
_EARLY_SHARE = 0.15  # of a test's false blocks, for each look but the last
_FIXTURES_SHARE = 0.3  # of a check's false blocks, for the tests of single fixtures
_WORTH_TESTING = 0.75  # of the tolerance: a fall of no more than this ends the doubt
_Z_90 = 1.2815515655446004  # one-sided


def standard_error(cases: Sequence[Samples]) -> float:
    """Returns the mean fall's standard error, from each case's own spread, as in Welch's test."""

    def variance_of_mean(marks: Sequence[float]) -> float:
        mean, count = fmean(marks), len(marks)
        return sum((mark - mean) ** 2 for mark in marks) / (count * max(1, count - 1))

    variance = sum(variance_of_mean(before) + variance_of_mean(now) for before, now in cases)
    return sqrt(variance) / len(cases)


def exceeds(fall: float, tolerance: float) -> bool:
    """Whether a fall is past a tolerance. Rounding must not take 4.7 - 4.5 for more than 0.2."""
    return fall > tolerance * (1 + 1e-9)


@value_class
class Graded:
    """One check's marks, on the fixtures or the rows that grade it in the same way."""

    gate: Gate
    name: str
    grading: Grading
    cases: Sequence[Fixture]
    dataset: Dataset | None
    """Set if the cases are its rows. Those get few draws, and none blocks by itself."""

    @property
    def subject(self) -> Subject:
        return Subject("mark", self.name, self.name, dataset=self.cases[0].dataset_name)

    @cached_property
    def before(self) -> dict[str, Sequence[float]]:
        """The baseline's marks, for the cases that have any."""
        marks = {case.id: self.gate.base_marks(case, self.name) for case in self.cases}
        return {id: values for id, values in marks.items() if values}

    @property
    def mean_before(self) -> float:
        """The baseline's mean mark. Each case counts once."""
        return fmean(map(fmean, self.before.values()))

    def samples(
        self, drawn: Drawn, ids: Iterable[str], first: int | None = None
    ) -> dict[str, Samples]:
        """Returns the marks of the cases that have them on both sides, from their first draws."""
        now = {id: marks_in(drawn[id][:first], self.name) for id in ids if id in self.before}
        return {id: Samples(self.before[id], marks) for id, marks in now.items() if marks}

    @cached_property
    def tolerance(self) -> float | None:
        if not self.before:
            return self.grading.tolerance
        return self.grading.tolerance_at(self.mean_before)

    @property
    def looks(self) -> list[int]:
        """The numbers of draws of each case at which the marks are tested."""
        gate = self.gate
        first = min(gate.group_looks(self.dataset)[0], MOST_MARKS)
        if gate.draws != "auto":
            return [first]
        further = [ROW_DRAWS] if self.dataset else FURTHER_LOOKS
        return [first, *(look for look in further if look > first)]

    def share_of(self, fall: float, before: float) -> float:
        """Returns a fall as a share of the scale; with none, of the mean before."""
        scale = self.grading.scale
        whole = scale[1] - scale[0] if scale else abs(before)
        return min(1.0, fall / whole) if whole else 1.0


def graded_checks(gate: Gate) -> list[Graded]:
    groups: dict[tuple[str, Grading, Dataset | None], list[Fixture]] = defaultdict(list)
    for fixture in gate.fixtures:
        for name, grading in gradings(fixture.checks).items():
            groups[name, grading, fixture.dataset].append(fixture)
    return [
        Graded(gate, name, grading, cases, dataset)
        for (name, grading, dataset), cases in groups.items()
    ]


class _MarksResult(NamedTuple):
    fall: Fall | None = None
    wanted: Mapping[str, int] = {}
    """The draws that each case needs before the test can go on."""


class Marks(Test):
    weight = 8

    @cached_property
    def _gating(self) -> list[Graded]:
        return [graded for graded in graded_checks(self.gate) if graded.grading.gating]

    @cached_property
    def _compared(self) -> list[Graded]:
        return [graded for graded in self._gating if graded.before]

    @property
    def size(self) -> int:
        return len(self._compared)

    def wanted(self, draws: Draws, alpha: float) -> Round:
        counts: dict[str, int] = {}
        for graded in self._compared:
            of_mean = self._test_mean(graded, draws.candidate, alpha)
            results = [of_mean]
            if not (of_mean.fall or of_mean.wanted):
                results += self._test_each_fixture(graded, draws.candidate, alpha)
            for result in results:
                for id, count in result.wanted.items():
                    counts.setdefault(id, count)
        return Round(up_to(draws.candidate, counts))

    def falls(self, draws: Draws, alpha: float) -> Sequence[Fall]:
        """The mean is asked first. If that holds, each fixture is."""
        falls = []
        for graded in self._compared:
            if fall := self._test_mean(graded, draws.candidate, alpha).fall:
                falls.append(fall)
            else:
                results = self._test_each_fixture(graded, draws.candidate, alpha)
                falls += [result.fall for result in results if result.fall]
        return falls

    def most_draws(self) -> Mapping[str, int]:
        return {id: graded.looks[-1] for graded in self._compared for id in graded.before}

    def _test_mean(self, graded: Graded, drawn: Drawn, alpha: float) -> _MarksResult:
        if _has_several_fixtures(graded):
            alpha *= 1 - _FIXTURES_SHARE
        return self._test(graded, drawn, list(graded.before), graded.tolerance or 0.0, alpha)

    def _test_each_fixture(self, graded: Graded, drawn: Drawn, alpha: float) -> list[_MarksResult]:
        if not _has_several_fixtures(graded):
            return []
        alpha *= _FIXTURES_SHARE / len(graded.before)
        results = []
        for id, before in graded.before.items():
            collapse = graded.grading.collapse_at(fmean(before))
            result = self._test(graded, drawn, [id], collapse, alpha, alone=True)
            if not (result.fall and _only_traded(graded, drawn, result.fall)):
                results.append(result)
        return results

    def _test(
        self,
        graded: Graded,
        drawn: Drawn,
        ids: Sequence[str],
        tolerance: float,
        alpha: float,
        *,
        alone: bool = False,
    ) -> _MarksResult:
        """Tests the mean mark of these cases. With `alone`, that is one fixture of several.

        Each look takes the same number of draws from every case and has its own share of `alpha`,
        so draws that other tests asked for add nothing to its false blocks.
        """
        looks = graded.looks
        tolerance = self.gate.leeway(tolerance)
        for number, look in enumerate(looks):
            answered = [id for id in ids if self._is_answered(drawn, id, look)]
            if short := [id for id in answered if len(drawn[id]) < look]:
                return _MarksResult(wanted=dict.fromkeys(short, look))
            by_case = graded.samples(drawn, answered, look)
            cases = list(by_case.values())
            fall = fmean(case.fall for case in cases) if cases else 0.0
            if fall <= _WORTH_TESTING * tolerance:
                break
            p_value = p_value_of_lower_values(cases)
            is_last = look == looks[-1]
            share = 1 - _EARLY_SHARE * number if is_last else _EARLY_SHARE
            is_shown = p_value <= alpha * share and _is_large(graded, cases, fall, tolerance)
            if is_shown or (not alone and self._is_plain_collapse(graded, cases, fall)):
                return _MarksResult(self._fall(graded, by_case, tolerance, p_value, alone))
            if is_last or p_value > _SCREENS[number]:
                break
        return _MarksResult()

    def _is_answered(self, drawn: Drawn, id: str, first: int) -> bool:
        """Whether its first draws have no error or blocking violation. Either settles the verdict,
        so that case is not drawn again."""
        strict = not self.gate.spec.contract_allowance
        return not any(draw.error or (draw.violation and strict) for draw in drawn[id][:first])

    def _is_plain_collapse(self, graded: Graded, cases: Sequence[Samples], fall: float) -> bool:
        """A few fixed draws can establish nothing, so there a collapse is taken at its word."""
        if self.gate.draws == "auto":
            return False
        collapse = graded.grading.collapse_at(fmean(fmean(case.before) for case in cases))
        return collapse > 0 and exceeds(fall, collapse)

    def _fall(
        self,
        graded: Graded,
        by_case: Mapping[str, Samples],
        tolerance: float,
        p_value: float,
        alone: bool,
    ) -> Fall:
        before = fmean(fmean(case.before) for case in by_case.values())
        now = fmean(fmean(case.now) for case in by_case.values())
        fell = worst_first({id: case.fall for id, case in by_case.items()})
        name, dataset = graded.name, graded.subject.dataset
        members = f"rows of {dataset}" if dataset else "fixtures"
        where = f"across {len(by_case):,} {members}" if len(by_case) > 1 else f"on {fell[0]}"
        fixture, limit = None, f"its tolerance of {tolerance:.3g}"
        if alone:
            fixture = fell[0]
            limit = f"the {tolerance:.3g} that one fixture may lose"
        start = "its best level of " if self.gate.at_best else ""
        text = (
            f"The mean mark of {name} fell from {start}{before:.4g} to {now:.4g} {where}, "
            f"by more than {limit}; {odds(p_value)}."
        )
        if len(by_case) > 1:
            text += f" It fell on {len(fell):,} of them"
            if not dataset:  # a row's id says nothing
                text += f", most on {short_list(fell[:MOST_NAMED])}"
            text += "."
        basis: Basis = "test" if p_value <= self.gate.spec.false_block_rate else "tries"
        return Fall(
            "grade_fell",
            Subject("mark", name, name, fixture, dataset),
            basis,
            text,
            before=before,
            now=now,
            share=graded.share_of(before - now, before) * len(by_case) / len(graded.before),
            cases=fell,
            p_value=p_value,
            details={
                "tolerance": tolerance,
                "fixtures": len(by_case),
                "worst": list(fell[:MOST_NAMED]),
                "alone": alone,
            },
        )

    def lacking(self) -> Iterable[Fixture]:
        """Whether a function gives marks shows only once it has run. On a new case, it is taken to
        give them if the baseline has any of that name."""
        gate = self.gate
        for graded in self._gating:
            gives_marks = graded.grading.scale or graded.name in gate.graded_checks
            for case in graded.cases:
                if _lacks_marks(graded, case) and (gives_marks or case.id in gate.entries):
                    yield case

    def uncompared(self, draws: Draws, alpha: float) -> Sequence[Uncompared]:
        return [gap for graded in self._gating for gap in _gaps(graded, draws.candidate)]


def _has_several_fixtures(graded: Graded) -> bool:
    return len(graded.before) > 1 and not graded.dataset


def _is_large(graded: Graded, cases: Sequence[Samples], fall: float, tolerance: float) -> bool:
    """Whether the fall is past the tolerance even at its 90% lower bound."""
    lower_bound = fall - _Z_90 * standard_error(cases)
    if not exceeds(lower_bound, tolerance):
        return False
    if graded.dataset and len(cases) > 1:  # any real edit moves some rows each way
        margin_by_rows = Z_95 * stdev(case.fall for case in cases) / sqrt(len(cases))
        return fall > margin_by_rows
    return True


def _only_traded(graded: Graded, drawn: Drawn, fall: Fall) -> bool:
    """Whether no more fixtures are this low than before, so that marks only changed places."""
    assert fall.now is not None
    low = fall.now + (graded.tolerance or 0.0)
    cases = graded.samples(drawn, graded.before).values()
    low_before = sum(fmean(case.before) <= low for case in cases)
    return sum(fmean(case.now) <= low for case in cases) <= low_before


def _lacks_marks(graded: Graded, case: Fixture) -> bool:
    """Whether the baseline's version was never marked on the case, though it could be."""
    base = graded.gate.base(case, graded.name)
    if case.id in graded.before:
        return False
    return base is None or bool(graded.grading.scale and base.passes)


def _gaps(graded: Graded, drawn: Drawn) -> Iterator[Uncompared]:
    """Yields the cases with marks on one side only, if they could hide a fall."""
    gate, name = graded.gate, graded.name
    unmarked = []
    changed_kind = []
    for case in graded.cases:
        marks = marks_in(drawn[case.id], name)
        passed = any(draw.holds(name) for draw in drawn[case.id])
        if _lacks_marks(graded, case):
            if marks or (passed and graded.grading.scale):
                unmarked.append(case)
        elif _mostly_gave_true(graded, case):
            if marks and not _count_of_true(drawn[case.id], name):
                changed_kind.append(case)
        elif case.id in graded.before and passed and not marks:
            changed_kind.append(case)
    if unmarked and not gate.is_baseline_version and _could_hide_a_fall(graded, unmarked, drawn):
        ids = [case.id for case in unmarked]
        text = f"the baseline has no marks of {name} for {_named(graded, ids)}"
        yield Uncompared("marks_uncompared", graded.subject, text, details={"cases": ids})
    must_hold = any(_must_hold(case, name) for case in changed_kind)
    if must_hold or (changed_kind and _could_hide_a_fall(graded, changed_kind, drawn)):
        ids = [case.id for case in changed_kind]
        text = (
            f"the check {name} returns True for one version and a number for the other, on "
            f"{_named(graded, ids)}"
        )
        yield Uncompared(
            "marks_changed_kind", graded.subject, text, lacks_counts=False, details={"cases": ids}
        )


def _mostly_gave_true(graded: Graded, case: Fixture) -> bool:
    """Whether more of the baseline's draws passed with no mark than had one."""
    base = graded.gate.base(case, graded.name)
    marked = len(graded.before.get(case.id, ()))
    if base is None or (marked and case.id in graded.gate.raised):  # later runs gave those marks
        return False
    unmarked = min(base.passes, MOST_MARKS) - marked
    return unmarked > marked


def _count_of_true(draws: Sequence[Draw], check: str) -> int:
    """Returns the number of draws that passed the check with no mark."""
    passed = [draw for draw in draws if draw.holds(check)]
    return len(passed) - len(marks_in(passed, check))


def _must_hold(case: Fixture, name: str) -> bool:
    """Whether the check can block by this one case."""
    return not case.dataset or any(check.critical for check in case.checks if check.name == name)


def _named(graded: Graded, ids: Sequence[str]) -> str:
    if not graded.dataset:
        return short_list(ids)
    return f"{len(ids):,} of the {len(graded.cases):,} rows of the dataset {graded.dataset.name}"


def _could_hide_a_fall(graded: Graded, unknown: Sequence[Fixture], drawn: Drawn) -> bool:
    """Whether a tolerance would be passed if the missing side of each case were at its worst.

    That is the top of the scale for the baseline, and its bottom for this version. With no scale,
    it is taken to span the baseline's marks, 0 and, unless all are negative, 1.
    """
    known = [mark for marks in graded.before.values() for mark in marks]
    if not known:
        return True
    if graded.grading.scale:
        bottom, top = graded.grading.scale
    else:
        bottom = min(0, *known)
        top = max(1, *known) if max(known) >= 0 else 0
    falls = []
    for case in unknown:
        before = graded.before.get(case.id, [top])
        if _mostly_gave_true(graded, case):
            before = [top]
        now = marks_in(drawn[case.id], graded.name) or [bottom]
        falls.append(fmean(before) - fmean(now))
    if not graded.dataset and exceeds(max(falls), graded.grading.collapse_at(top)):
        return True
    compared = [case.fall for case in graded.samples(drawn, graded.before).values()]
    tolerance = graded.tolerance or 0.0
    return max(falls) > 0 and exceeds(fmean(compared + falls), tolerance)
