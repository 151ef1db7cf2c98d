"""Graded checks: has the mean of a check's marks fallen by more than its tolerance?

If nothing has changed, it was chance which of a fixture's marks went to the baseline and which to
the run. The test counts all the ways to deal them out again, so it is exact for any number of
draws, and however skewed the marks are.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from math import gcd, sqrt
from statistics import fmean, stdev
from typing import TYPE_CHECKING, NamedTuple

from cleargate.gate.entries import MOST_MARKS, marks_in
from cleargate.gate.rules import ROW_DRAWS, Drawn, Gate
from cleargate.gate.stats import Z_95
from cleargate.model.reason import Reason
from cleargate.suite.checks.check import Grading, gradings
from cleargate.suite.fixture import Dataset, Fixture

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    Chances = NDArray[np.float64]

FURTHER_LOOKS = (8, 20)  # draws of each fixture, while a fall is in doubt
_SCREENS = (0.25, 0.1)  # at the first look and at the second, a higher p-value ends the doubt
_EARLY_SHARE = 0.15  # of a test's false blocks, for each look but the last
_FIXTURES_SHARE = 0.3  # of a check's false blocks, for the tests of single fixtures
_Z_90 = 1.2815515655446004
_STEPS = 60  # marks are rounded to this many steps; whole marks on the usual scales lose nothing


class Pair(NamedTuple):
    """One fixture's marks."""

    before: Sequence[float]
    now: Sequence[float]

    @property
    def fall(self) -> float:
        return fmean(self.before) - fmean(self.now)


@dataclass(frozen=True, slots=True)
class FixtureGrade:
    mean: float
    baseline: float | None


@dataclass(frozen=True)
class Grade:
    """One graded check over the suite. Each fixture counts once, by the mean of its marks."""

    name: str
    mean: float
    baseline: float | None
    """Over those of its fixtures for which the baseline has marks."""
    change: float | None
    """Of the mean, over the same fixtures."""
    margin: float | None
    """The change's noise: 95% of repeats would be this near. A normal approximation."""
    tolerance: float | None
    scale: tuple[float, float] | None
    pass_mark: float | None
    gating: bool
    blocks: bool = False
    doubtful: bool = False
    """The mean fell by more than the tolerance, but noise could explain that."""
    fixtures: dict[str, FixtureGrade] = field(default_factory=dict)
    dataset: str | None = None
    """Its name, if the marks are of a dataset's rows."""
    fell_most: tuple[str, ...] = ()
    """The few fixtures whose mean fell most."""

    @property
    def title(self) -> str:
        return f"{self.dataset}.{self.name}" if self.dataset else self.name


def chance_of_lower_marks(pairs: Sequence[Pair]) -> float:
    """The one-sided p-value of the stratified permutation test of the run's total of marks."""
    import numpy as np

    lows = [min(*before, *now) for before, now in pairs]
    widest = max(max(*pair.before, *pair.now) - low for pair, low in zip(pairs, lows, strict=True))
    if not widest:
        return 1.0
    steps = [
        [round((mark - low) / widest * _STEPS) for mark in (*now, *before)]
        for (before, now), low in zip(pairs, lows, strict=True)
    ]
    divisor = gcd(*(step for each in steps for step in each))
    total, parts = 0, []
    for each, pair in zip(steps, pairs, strict=True):
        whole = [step // divisor for step in each]
        total += sum(whole[: len(pair.now)])
        parts.append(_totals(tuple(sorted(whole)), len(pair.now)))
    while len(parts) > 1:  # in pairs, so that thousands of rows need few long convolutions
        odd = parts[len(parts) // 2 * 2 :]
        parts = [*map(_convolved, parts[::2], parts[1::2]), *odd]
    return float(np.clip(parts[0][: total + 1].sum(), 0, 1))


@lru_cache(maxsize=4096)
def _totals(steps: tuple[int, ...], count: int) -> "Chances":
    """The chance of each total, when `count` of these sorted numbers are picked at random."""
    import numpy as np

    size = sum(steps[-count:]) + 1
    ways = np.zeros((count + 1, size))
    ways[0, 0] = 1
    for step in steps:
        ways[1:, step:] += ways[:-1, : size - step].copy()
    chances: Chances = ways[count] / ways[count].sum()
    return chances


def _convolved(one: "Chances", other: "Chances") -> "Chances":
    import numpy as np

    size = len(one) + len(other) - 1
    if size < 1024:
        return np.convolve(one, other)
    padded = 1 << size.bit_length()
    return np.fft.irfft(np.fft.rfft(one, padded) * np.fft.rfft(other, padded), padded)[:size]


def standard_error(pairs: Sequence[Pair]) -> float:
    """Of the mean fall, from the spread of each fixture's marks, as in Welch's test."""

    def of_mean(marks: Sequence[float]) -> float:
        mean, count = fmean(marks), len(marks)
        return sum((mark - mean) ** 2 for mark in marks) / (count * max(1, count - 1))

    return sqrt(sum(of_mean(before) + of_mean(now) for before, now in pairs)) / len(pairs)


def _mean_fall(pairs: Sequence[Pair]) -> float:
    return fmean(pair.fall for pair in pairs)


def _fell_most(pairs: dict[str, Pair]) -> list[str]:
    falls = {id: pair.fall for id, pair in pairs.items()}
    return [id for id in sorted(falls, key=lambda id: -falls[id])[:3] if falls[id] > 0]


def _exceeds(fall: float, tolerance: float) -> bool:
    """Rounding must not take 4.7 - 4.5 for more than 0.2."""
    return fall > tolerance * (1 + 1e-9)


class _Result(NamedTuple):
    fall: Reason | None = None
    wanted: int = 0
    """The draws that each of its fixtures needs before the test can go on."""


@dataclass(frozen=True)
class _Graded:
    """One check's marks, on the fixtures that grade it in the same way."""

    gate: Gate
    drawn: Drawn
    name: str
    grading: Grading
    ids: Sequence[str]
    dataset: Dataset | None = None
    """If they are its rows. Those get few draws, and none blocks by itself."""

    def before(self, id: str) -> Sequence[float]:
        entry = self.gate.entries.get(id)
        return entry.marks.get(self.name, ()) if entry else ()

    def pairs(self, ids: Sequence[str], draws: int | None = None) -> dict[str, Pair]:
        """Of the fixtures that have marks on both sides, from their first draws."""
        each = {
            id: Pair(self.before(id), marks_in(self.drawn[id][:draws], self.name)) for id in ids
        }
        return {id: pair for id, pair in each.items() if pair.before and pair.now}

    @property
    def tolerance(self) -> float | None:
        means = [fmean(marks) for id in self.ids if (marks := self.before(id))]
        return self.grading.tolerance_at(fmean(means)) if means else self.grading.tolerance

    def results(self) -> Iterator[tuple[Sequence[str], _Result]]:
        """Each test with its fixtures: the mean first, and then, if that holds, each fixture."""
        ids = [id for id in self.ids if self.before(id)]
        if not (ids and self.grading.gating):
            return
        alpha, tolerance = self.gate.alpha("grades"), self.tolerance or 0.0
        share = _FIXTURES_SHARE if len(ids) > 1 and not self.dataset else 0
        of_mean = self._test(ids, tolerance, alpha * (1 - share))
        yield ids, of_mean
        if not share or of_mean.fall or of_mean.wanted:
            return
        for id in ids:
            own = self.grading.collapse_at(fmean(self.before(id)))
            result = self._test([id], own, alpha * share / len(ids), alone=True)
            if not (result.fall and self._traded(ids, result.fall.evidence["now"] + tolerance)):
                yield [id], result

    def _traded(self, ids: Sequence[str], low: float) -> bool:
        """Whether no more fixtures are this low than before, so that marks only changed places."""
        pairs = self.pairs(ids).values()
        before, now = (sum(fmean(pair[side]) <= low for pair in pairs) for side in (0, 1))
        return now <= before

    def _test(
        self, ids: Sequence[str], tolerance: float, alpha: float, *, alone: bool = False
    ) -> _Result:
        """Each look takes the same number of draws from every fixture and has its own share of
        `alpha`, so draws that other tests asked for add nothing to its false blocks."""
        fixed, first = self.gate.draws != "auto", min(self.gate.looks[0], MOST_MARKS)
        further: Sequence[int] = FURTHER_LOOKS
        if self.dataset and not fixed:
            first, further = self.gate.least_of_row, [ROW_DRAWS]
        looks = [first, *(look for look in further if look > first and not fixed)]
        for number, look in enumerate(looks):
            answered = [id for id in ids if self.answered(id, look)]
            if any(len(self.drawn[id]) < look for id in answered):
                return _Result(wanted=look)
            by_id = self.pairs(answered, look)
            pairs = list(by_id.values())
            if not pairs or (fall := _mean_fall(pairs)) <= 0.75 * tolerance:
                break
            chance, last = chance_of_lower_marks(pairs), look == looks[-1]
            share = 1 - _EARLY_SHARE * number if last else _EARLY_SHARE
            large = _exceeds(fall - _Z_90 * standard_error(pairs), tolerance)
            if self.dataset and len(pairs) > 1:  # any real edit moves some rows each way
                large &= fall > Z_95 * stdev(pair.fall for pair in pairs) / sqrt(len(pairs))
            # A few fixed draws can establish nothing, so there a collapse is taken at its word.
            collapse = self.grading.collapse_at(fmean(fmean(pair.before) for pair in pairs))
            plain = fixed and not alone and collapse and _exceeds(fall, collapse)
            if (large and chance <= alpha * share) or plain:
                return _Result(self._reason(by_id, tolerance, chance, alone))
            if last or chance > _SCREENS[number]:
                break
        return _Result()

    def answered(self, id: str, draws: int) -> bool:
        """An error or a violation settles the verdict, so that fixture is not drawn again."""
        strict = not self.gate.spec.contract_allowance
        return not any(one.error or (one.violation and strict) for one in self.drawn[id][:draws])

    def _reason(
        self, pairs: dict[str, Pair], tolerance: float, chance: float, alone: bool
    ) -> Reason:
        evidence = {
            "before": fmean(fmean(pair.before) for pair in pairs.values()),
            "now": fmean(fmean(pair.now) for pair in pairs.values()),
            "tolerance": tolerance,
            "chance": chance,
            "fixtures": len(pairs),
            "worst": _fell_most(pairs),
            "alone": alone,
        } | ({"dataset": self.dataset.name} if self.dataset else {})
        return Reason("grade_fell", self.name, evidence)


def _graded(gate: Gate, fixtures: Sequence[Fixture], drawn: Drawn) -> list[_Graded]:
    groups: dict[tuple[str, Grading, Dataset | None], list[str]] = defaultdict(list)
    for fixture in fixtures:
        for name, grading in gradings(fixture.checks).items():
            groups[name, grading, fixture.dataset].append(fixture.id)
    return [
        _Graded(gate, drawn, name, grading, ids, dataset)
        for (name, grading, dataset), ids in groups.items()
    ]


def grade_round(gate: Gate, drawn: Drawn) -> dict[str, range]:
    """The numbers of the draws that are needed to settle a doubtful fall, by fixture."""
    wanted: dict[str, range] = {}
    for graded in _graded(gate, gate.fixtures, drawn):
        for ids, result in graded.results():
            for id in ids:
                if len(drawn[id]) < result.wanted and graded.answered(id, result.wanted):
                    wanted.setdefault(id, range(len(drawn[id]), result.wanted))
    return wanted


def grades(gate: Gate, drawn: Drawn) -> tuple[list[Grade], list[Reason]]:
    """Each check that gave marks, and the falls that block."""
    found, reasons = [], []
    for graded in _graded(gate, gate.fixtures, drawn):
        falls = [result.fall for _, result in graded.results() if result.fall]
        reasons += falls
        if grade := _summary(graded, blocks=bool(falls)):
            found.append(grade)
    return found, reasons


def _summary(graded: _Graded, *, blocks: bool) -> Grade | None:
    fixtures = {
        id: FixtureGrade(fmean(now), fmean(before) if (before := graded.before(id)) else None)
        for id in graded.ids
        if (now := marks_in(graded.drawn[id], graded.name))
    }
    if not fixtures:
        return None
    by_id, grading = graded.pairs(graded.ids), graded.grading
    pairs = list(by_id.values())
    fall, tolerance = _mean_fall(pairs) if pairs else 0.0, graded.tolerance
    repeated = pairs and all(len(pair.before) > 1 and len(pair.now) > 1 for pair in pairs)
    return Grade(
        graded.name,
        fmean(one.mean for one in fixtures.values()),
        fmean(fmean(pair.before) for pair in pairs) if pairs else None,
        0.0 - fall if pairs else None,
        Z_95 * standard_error(pairs) if repeated else None,
        tolerance,
        grading.scale,
        grading.pass_mark,
        grading.gating,
        blocks,
        grading.gating and not blocks and _exceeds(fall, tolerance or 0.0),
        fixtures,
        graded.dataset.name if graded.dataset else None,
        tuple(_fell_most(by_id)),
    )
