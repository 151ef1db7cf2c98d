"""Statistics on a dataset's rows, each drawn on two versions. The row is the unit."""

from collections import Counter
from collections.abc import Sequence
from math import exp, fsum, lgamma, log, sqrt
from statistics import NormalDist, fmean
from typing import NamedTuple

from cleargate.gate.stats import Z_95, Stratum, chance_of_rise
from cleargate.model.baseline import Count

_STEPS = 12  # a change in a pass rate of up to four draws is a whole number of twelfths
_MOST_EXACT = 2000  # with more changed rows than this, the normal curve is as good


class Pair(NamedTuple):
    """One row's passes of one check, in the baseline and in this run."""

    before: Count
    now: Count

    @property
    def change(self) -> float:
        return self.now.passes / self.now.draws - self.before.passes / self.before.draws

    @property
    def lost(self) -> bool:
        """It passed most draws, and now fails most."""
        return self.before.passing and 2 * self.now.passes < self.now.draws

    @property
    def gained(self) -> bool:
        return Pair(self.now, self.before).lost


def mean_rate(counts: Sequence[Count]) -> float:
    """Each row weighs the same, however many draws it got."""
    return fmean(one.passes / one.draws for one in counts)


def chance_by_rows(pairs: Sequence[Pair]) -> float:
    """The one-sided p-value of the fall, if each row was as likely to move up as down.

    This is the paired permutation test. With one draw a row, it is McNemar's exact test.
    """
    moves = [move for pair in pairs if (move := round(pair.change * _STEPS))]
    if sum(moves) >= 0:
        return 1.0
    if len(moves) > _MOST_EXACT:
        return NormalDist(0, sqrt(sum(move**2 for move in moves))).cdf(sum(moves))
    import numpy as np

    chances = np.ones(1)  # of each total of the moves that go up
    for size, rows in Counter(map(abs, moves)).items():
        spread = np.zeros(size * rows + 1)
        spread[::size] = [exp(_log_choose(rows, up) - rows * log(2)) for up in range(rows + 1)]
        chances = np.convolve(chances, spread)
    return min(1.0, float(chances[: sum(move for move in moves if move > 0) + 1].sum()))


def chance_by_draws(pairs: Sequence[Pair]) -> float:
    """The exact one-sided p-value of the fall, if no row's true pass rate has changed."""
    return chance_of_rise(
        Stratum(before.draws - before.passes, before.draws, now.draws - now.passes, now.draws)
        for before, now in pairs
    )


def chance_among_others(own: Sequence[Pair], every: Sequence[Pair]) -> float:
    """Fisher's one-sided p-value that a label's rows were lost more often than the dataset's.

    `every` includes `own`. Only rows that passed in the baseline could be lost.
    """
    held, all_held = (sum(one.before.passing for one in each) for each in (own, every))
    lost, all_lost = (sum(one.lost for one in each) for each in (own, every))
    ways = (
        _log_choose(all_lost, count) + _log_choose(all_held - all_lost, held - count)
        for count in range(lost, min(held, all_lost) + 1)
    )
    return min(1.0, fsum(exp(one - _log_choose(all_held, held)) for one in ways))


def change_interval(pairs: Sequence[Pair]) -> tuple[float, float] | None:
    """95%, of the mean change, by the normal curve. None for a single row."""
    if len(pairs) < 2:
        return None
    centre, half = fmean(pair.change for pair in pairs), Z_95 * _standard_error(pairs)
    return max(-1.0, centre - half), min(1.0, centre + half)


def detectable_fall(pairs: Sequence[Pair], level: float, power: float = 0.9) -> float | None:
    """About the least fall that `chance_by_rows` finds at this level, beside the moves that these
    rows show. None if there are too few rows, or passes, for any."""
    rows, normal = len(pairs), NormalDist()
    if rows < 2:
        return None
    z, noise = normal.inv_cdf(1 - level) + normal.inv_cdf(power), _standard_error(pairs) ** 2
    # A fall of f, made of whole rows, adds about f / rows to the variance of the mean change.
    own = z**2 / rows
    fall = (own + sqrt(own**2 + 4 * z**2 * noise)) / 2
    return fall if fall <= mean_rate([pair.before for pair in pairs]) else None


def _standard_error(pairs: Sequence[Pair]) -> float:
    changes = [pair.change for pair in pairs]
    centre = fmean(changes)
    return sqrt(fsum((one - centre) ** 2 for one in changes) / (len(pairs) - 1) / len(pairs))


def _log_choose(total: int, some: int) -> float:
    return lgamma(total + 1) - lgamma(some + 1) - lgamma(total - some + 1)
