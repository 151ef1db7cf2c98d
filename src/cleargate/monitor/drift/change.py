"""How far one measure moved, and how likely that is by chance."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from math import erfc, exp, inf, lgamma, sqrt
from statistics import fmean, median

from cleargate.monitor.drift.measures import FEWEST, Executions
from cleargate.monitor.drift.moves import RARE, Group, Measure, Move
from cleargate.monitor.drift.summary import Tally

NUMBER_WARNING = 0.25
"""A number such as latency raises a WARNING when its mean moves by this part of itself."""

_MEANS = ("confidence", "mark", "number")


@dataclass(frozen=True)
class Change:
    """One measure of one group, now and before."""

    measure: Measure
    group: Group | None
    now: Executions
    before: Executions
    all_rows: int
    """How many executions the week has, in every group."""
    earlier: Sequence[Executions] = ()
    """The weeks before this one, in order and whole."""

    @cached_property
    def tallies(self) -> tuple[Tally, Tally]:
        return self.now.tally(self.measure), self.before.tally(self.measure)

    @property
    def comparable(self) -> bool:
        fewest = FEWEST if self.measure.kind in _MEANS else 1
        return all(tally.rows >= fewest for tally in self.tallies)

    @property
    def stray(self) -> bool:
        """Whether a row or two make the whole move, which is then no alarm however unlikely."""
        rows = min(tally.rows for tally in self.tallies)
        return self.measure.kind not in _MEANS and round(abs(self.size) * rows) < RARE

    @property
    def size(self) -> float:
        """The change in the mean, rounded so that a move from 0.7 to 0.8 is not past 0.10."""
        now, before = self.tallies
        return round(now.mean - before.mean, 9)

    @property
    def scale(self) -> float:
        """What a size is a part of: 1 for a share, a mark's scale, or else the mean before."""
        if self.measure.span or self.measure.kind not in ("mark", "number") or not self.comparable:
            return self.measure.span or 1
        now, before = self.tallies
        return abs(before.mean) or abs(now.mean) or 1

    @property
    def reach(self) -> float:
        """The size as a part of the scale, from 0 to 1."""
        return min(1, round(abs(self.size) / self.scale, 9))

    @property
    def weight(self) -> float:
        """The share of all the week's executions that the move affects."""
        return round(self.reach * self.now.rows / self.all_rows, 9)

    @property
    def is_whole(self) -> bool:
        """Whether it is about every execution, as it is for a version that runs alone."""
        return self.now.rows == self.all_rows

    @property
    def bounds(self) -> tuple[float, float]:
        """The sizes past which the move is a WARNING, and CRITICAL."""
        if self.measure.kind == "number":
            return NUMBER_WARNING * self.scale, inf
        spec = self.now.settings.spec
        return (
            (0, 0)
            if self.measure.critical
            else (spec.warning * self.scale, spec.critical * self.scale)
        )

    @cached_property
    def usual(self) -> float:
        """How much the measure usually changes from one week to the next, beyond sampling.

        It is a standard deviation, and 0 unless the earlier weeks clearly show such changes.
        """
        segment = self.group if self.group and self.group.segment else None
        weekly = (week.within(segment).tally(self.measure) for week in self.earlier)
        pairs = list(pairwise(tally for tally in weekly if tally.rows >= FEWEST))
        if not segment and self.measure.kind != "number":  # a CRITICAL jump is never usual
            critical = self.now.settings.spec.critical * self.scale
            pairs = [(old, new) for old, new in pairs if abs(new.mean - old.mean) <= critical]
        if len(pairs) < 3:
            return 0
        squares = [(new.mean - old.mean) ** 2 for old, new in pairs]
        # The median is deaf to one odd week. For normal changes it is 0.455 of their variance.
        seen = min(fmean(squares), median(squares) / 0.455)
        sampling = fmean(_variance(*pair) * sum(1 / one.rows for one in pair) for pair in pairs)
        beyond_luck = seen > sampling * (1 + 4 / sqrt(len(pairs)))
        return sqrt(seen - sampling) if beyond_luck else 0

    @property
    def variance(self) -> float:
        """The variance of one execution's value, over both periods."""
        return _variance(*self.tallies)

    @property
    def error(self) -> float:
        return sqrt(self.variance * sum(1 / tally.rows for tally in self.tallies))

    @property
    def p_value(self) -> float:
        now, before = self.tallies
        if self.measure.kind in _MEANS:
            return normal_p(self.size / self.error)
        return shares_p(round(now.total), now.rows, round(before.total), before.rows)

    def show(self, value: float) -> str:
        if self.measure.kind == "number":
            return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
        return f"{value:.2f}" if self.measure.kind in _MEANS else f"{value:.1%}"

    def show_change(self, size: float) -> str:
        if self.measure.kind == "number":
            return f"{round(size / self.scale, 2) + 0:+.0%}"
        if self.measure.kind in _MEANS:
            return f"{round(size, 2) + 0:+.2f}"
        return f"{round(size * 100, 1) + 0:+.1f} points"

    def move(self) -> Move:
        now, before = self.tallies
        return Move(
            measure=self.measure,
            group=self.group,
            before=before.mean if before.rows else None,
            now=now.mean if now.rows else None,
            rows_before=before.rows,
            rows_now=now.rows,
            shown_before=self.show(before.mean) if before.rows else "–",
            shown_now=self.show(now.mean) if now.rows else "–",
            shown_change=self.show_change(self.size) if now.rows and before.rows else "",
        )


def _variance(one: Tally, other: Tally) -> float:
    both = Tally(one.rows + other.rows, one.total + other.total, one.squares + other.squares)
    return max(both.squares / both.rows - both.mean**2, 1e-12)


def shares_p(hits: int, rows: int, hits_before: int, rows_before: int) -> float:
    """The p-value of Fisher's exact test, as twice the smaller tail."""
    if hits * rows_before < hits_before * rows:
        hits, hits_before = rows - hits, rows_before - hits_before
    all_hits, all_rows = hits + hits_before, rows + rows_before
    term = exp(
        _log_choose(rows, hits)
        + _log_choose(rows_before, hits_before)
        - _log_choose(all_rows, all_hits)
    )
    tail = 0.0
    while term > tail * 1e-12:
        tail += term
        term *= (rows - hits) * (all_hits - hits)
        hits += 1
        term /= hits * (rows_before - all_hits + hits)
    return min(1.0, 2 * tail)


def normal_p(z: float) -> float:
    return erfc(abs(z) / sqrt(2))


def volume_p(rows: int, usual: float, weeks: int) -> float:
    """The two-sided p-value of a week's volume, taken as a Poisson count.

    The square root of such a count has a variance of a quarter. `usual` is a median of some weeks,
    which varies up to 1.6 times as much as their mean.
    """
    return normal_p(2 * (sqrt(rows) - sqrt(usual)) / sqrt(1 + min(1, 1.6 / weeks)))


def _log_choose(n: int, k: int) -> float:
    return lgamma(n + 1) - lgamma(k + 1) - lgamma(n - k + 1)
