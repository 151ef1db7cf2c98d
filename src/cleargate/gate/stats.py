"""The gate's statistics: of one pass rate, and exact tests over many cases.

Each test over many cases adds up one number for each case, and asks `upper_tail` how often chance
gives so high a total.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache
from math import comb, exp, gcd, lgamma, log, sqrt
from statistics import fmean
from typing import TYPE_CHECKING, NamedTuple

from cleargate.model.baseline import Count

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

Z_95 = 1.959963984540054
_PRIOR = 0.5  # Jeffreys', for a pass rate

Chances = tuple[float, ...]
"""The chance of each whole number, from 0 up."""

STEPS = 60
"""Numbers are rounded to this many steps. Whole marks on the usual scales lose nothing."""
_SHORT = 256  # a longer distribution loses its negligible ends
_NEGLIGIBLE = 1e-20
_MOST_PRODUCTS = 20_000_000  # past this, a Fourier transform is faster than multiplying out
_TRANSFORM_NOISE = 1e-16


def wilson(share: float, size: float, z: float = Z_95) -> tuple[float, float]:
    """Returns Wilson's interval of a share in a sample of `size`, at 95% unless `z` differs."""
    pull = z**2 / size  # toward one half, and stronger in a small sample
    centre = (share + pull / 2) / (1 + pull)
    half_width = sqrt(pull * share * (1 - share) + pull**2 / 4) / (1 + pull)
    return max(0.0, centre - half_width), min(1.0, centre + half_width)


@cache
def p_value_of_fall(before: Count, now: Count) -> float:
    """Returns Fisher's exact one-sided p-value that a pass rate has fallen; 1 if it has not."""
    if now.passes * before.draws >= before.passes * now.draws:
        return 1.0
    both = before + now
    misses = both.draws - both.passes
    # The ways to pick the new draws from all the draws, and get this few passes or fewer.
    ways = sum(comb(both.passes, k) * comb(misses, now.draws - k) for k in range(now.passes + 1))
    return ways / comb(both.draws, now.draws)


def likely_rate(count: Count) -> float:
    """Returns the mean of the pass rate's Beta posterior."""
    return (count.passes + _PRIOR) / (count.draws + 2 * _PRIOR)


def log_likelihood_at(rate: float, count: Count) -> float:
    """Returns the log likelihood of a sequence of draws with this count, at a true pass rate."""
    return count.passes * log(rate) + (count.draws - count.passes) * log(1 - rate)


def log_likelihood_after(known: Count, count: Count) -> float:
    """Returns the log likelihood of a sequence of draws with this count, if their true pass rate
    is that of the `known` draws. It is averaged over that rate's Beta posterior."""
    return _log_beta(known + count) - _log_beta(known)


def _log_beta(count: Count) -> float:
    hits, misses = count.passes + _PRIOR, count.draws - count.passes + _PRIOR
    return lgamma(hits) + lgamma(misses) - lgamma(hits + misses)


class _Total(NamedTuple):
    """The distribution of a sum: the chance of `lowest`, of the next number, and so on."""

    lowest: int
    chances: "NDArray[np.float64]"


def upper_tail(parts: Iterable[Chances], observed: int) -> float:
    """Returns the chance that independent whole numbers add up to `observed` or more."""
    import numpy as np

    totals = [
        _repeated(_Total(0, np.array(chances)), count)
        for chances, count in sorted(Counter(parts).items())
    ]
    if not totals:
        return float(observed <= 0)
    while len(totals) > 1:  # in pairs, so that thousands of cases need few long convolutions
        unpaired = totals[len(totals) // 2 * 2 :]
        totals = [*map(_added, totals[::2], totals[1::2]), *unpaired]
    lowest, chances = totals[0]
    return min(1.0, float(chances[max(0, observed - lowest) :].sum()))


def _repeated(part: _Total, count: int) -> _Total:
    """Returns the distribution of the sum of `count` independent copies, by repeated doubling."""
    if count == 1:
        return part
    half = _repeated(part, count // 2)
    doubled = _added(half, half)
    return _added(doubled, part) if count % 2 else doubled


def _added(first: _Total, second: _Total) -> _Total:
    """Returns the distribution of the sum of two independent totals: their convolution."""
    import numpy as np

    lowest = first.lowest + second.lowest
    size = len(first.chances) + len(second.chances) - 1
    if len(first.chances) * len(second.chances) <= _MOST_PRODUCTS:
        chances = np.convolve(first.chances, second.chances)
        negligible = _NEGLIGIBLE
    else:
        padded = 1 << size.bit_length()
        spectrum = np.fft.rfft(first.chances, padded) * np.fft.rfft(second.chances, padded)
        chances = np.fft.irfft(spectrum, padded)[:size].clip(0)
        negligible = _TRANSFORM_NOISE
    if size <= _SHORT:
        return _Total(lowest, chances)
    kept = np.flatnonzero(chances > negligible)
    return _Total(lowest + int(kept[0]), chances[kept[0] : kept[-1] + 1])


class Stratum(NamedTuple):
    """How often something happened to one case, in the baseline's draws and in the new ones."""

    base_hits: int
    base_draws: int
    hits: int
    draws: int


def p_value_of_more_hits(strata: Iterable[Stratum]) -> float:
    """Returns the one-sided p-value that hits have become more common; 1 if they have not.

    This is the exact Cochran-Mantel-Haenszel test, and with one stratum it is Fisher's. Given how
    many hits a case has in all, those in the new draws are hypergeometric.
    """
    margins = []
    observed = 0
    expected = 0.0
    for base_hits, base_draws, hits, draws in strata:
        all_draws = base_draws + draws
        all_hits = base_hits + hits
        if base_draws and draws and 0 < all_hits < all_draws:
            margins.append((all_draws, all_hits, draws))
            observed += hits
            expected += draws * all_hits / all_draws
    if observed <= expected:
        return 1.0
    return upper_tail((_hypergeometric(*margin) for margin in margins), observed)


@cache
def _hypergeometric(all_draws: int, all_hits: int, draws: int) -> Chances:
    """Returns the chance of each number of hits, in `draws` picked at random from all the draws."""
    all_misses = all_draws - all_hits
    fewest = max(0, draws - all_misses)
    log_ways = (
        log_choose(all_hits, hits) + log_choose(all_misses, draws - hits)
        for hits in range(fewest, min(all_hits, draws) + 1)
    )
    log_all_ways = log_choose(all_draws, draws)
    return (0.0,) * fewest + tuple(exp(ways - log_all_ways) for ways in log_ways)


def log_choose(total: int, chosen: int) -> float:
    """Returns the logarithm of the number of ways to choose."""
    return lgamma(total + 1) - lgamma(chosen + 1) - lgamma(total - chosen + 1)


def p_value_by_signs(moves: Iterable[int]) -> float:
    """Returns the p-value of so low a sum, if each case was as likely to move up as down.

    This is the paired permutation test. With moves of 1, it is McNemar's exact test.
    """
    moved = [move for move in moves if move]
    divisor = gcd(*moved)  # smaller numbers give the same p-value sooner
    total_down = sum(-move // divisor for move in moved if move < 0)
    return upper_tail((_coin(abs(move) // divisor) for move in moved), total_down)


@cache
def _coin(size: int) -> Chances:
    """Returns the distribution of a number that is as likely to be 0 as `size`."""
    return (0.5, *[0.0] * (size - 1), 0.5)


class Samples(NamedTuple):
    """One case's numbers on two sides, such as its marks. A pass is 1, and a miss is 0."""

    before: Sequence[float]
    now: Sequence[float]

    @property
    def fall(self) -> float:
        return fmean(self.before) - fmean(self.now)

    @property
    def swapped(self) -> "Samples":
        return Samples(self.now, self.before)


def p_value_of_lower_values(cases: Sequence[Samples]) -> float:
    """Returns the one-sided p-value of the new values' total, by permutation within each case.

    If nothing has changed, it was chance which of a case's values went to which side. So the test
    is exact for any number of draws, and however skewed the values are.
    """
    tops = [max(*before, *now) for before, now in cases]
    widest = max(top - min(*case.before, *case.now) for case, top in zip(cases, tops, strict=True))
    if not widest:
        return 1.0
    # Each value becomes whole steps under its case's top, so low values give a high total.
    shortfalls = [
        [round((top - value) / widest * STEPS) for value in (*case.now, *case.before)]
        for case, top in zip(cases, tops, strict=True)
    ]
    divisor = gcd(*(step for steps in shortfalls for step in steps))
    observed = 0
    parts = []
    for case, steps in zip(cases, shortfalls, strict=True):
        whole = [step // divisor for step in steps]
        observed += sum(whole[: len(case.now)])
        parts.append(_subset_totals(tuple(sorted(whole)), len(case.now)))
    return upper_tail(parts, observed)


@lru_cache(maxsize=4096)
def _subset_totals(numbers: tuple[int, ...], count: int) -> Chances:
    """Returns the chance of each total, when `count` of the sorted numbers are picked at random."""
    import numpy as np

    size = sum(numbers[-count:]) + 1
    ways = np.zeros((count + 1, size))
    ways[0, 0] = 1  # by how many numbers are picked, then by their total
    for number in numbers:
        ways[1:, number:] += ways[:-1, : size - number].copy()
    return tuple((ways[count] / ways[count].sum()).tolist())


def p_value_by_cases(cases: Sequence[Samples]) -> float:
    """Returns the one-sided p-value of the fall, with each case's change of mean as the unit."""
    falls = [case.fall for case in cases]
    widest = max(map(abs, falls), default=0)
    if sum(falls) <= 0 or not widest:
        return 1.0
    return p_value_by_signs(round(-fall / widest * STEPS) for fall in falls)
