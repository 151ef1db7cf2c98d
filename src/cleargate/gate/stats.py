"""Statistics that several tests share: Wilson's interval, and a stratified exact test."""

from collections import Counter
from collections.abc import Iterable
from functools import cache
from math import comb, lgamma, log, sqrt
from typing import NamedTuple

from cleargate.model.baseline import Count

Z_95 = 1.959963984540054


def wilson(share: float, size: float, z: float = Z_95) -> tuple[float, float]:
    """The score interval, at 95% unless `z` says otherwise."""
    pull = z**2 / size
    centre = (share + pull / 2) / (1 + pull)
    half = sqrt(pull * share * (1 - share) + pull**2 / 4) / (1 + pull)
    return max(0.0, centre - half), min(1.0, centre + half)


_NEGLIGIBLE = 1e-20


class Stratum(NamedTuple):
    """One fixture."""

    base_hits: int
    base_draws: int
    hits: int
    draws: int


def chance_of_rise(strata: Iterable[Stratum]) -> float:
    """The one-sided p-value that hits have become more common; 1 if they have not.

    This is the exact Cochran-Mantel-Haenszel test. Given how many hits a fixture has in all, those
    in the new draws are hypergeometric, and the sum over fixtures is their convolution.
    """
    margins: Counter[tuple[int, int, int]] = Counter()
    observed, expected = 0, 0.0
    for base_hits, base_draws, hits, draws in strata:
        total, all_hits = base_draws + draws, base_hits + hits
        if base_draws and draws and 0 < all_hits < total:
            margins[total, all_hits, draws] += 1
            observed += hits
            expected += draws * all_hits / total
    if observed <= expected:
        return 1.0
    import numpy as np

    chances, least = np.ones(1), 0
    for margin in sorted(margins.elements()):
        chances = np.convolve(chances, _hypergeometric(*margin))
        if len(chances) > 256:
            kept = np.flatnonzero(chances > _NEGLIGIBLE)
            chances, least = chances[kept[0] : kept[-1] + 1], least + int(kept[0])
    return min(1.0, float(chances[max(0, observed - least) :].sum()))


@cache
def _hypergeometric(total: int, hits: int, draws: int) -> list[float]:
    return [
        comb(hits, drawn) * comb(total - hits, draws - drawn) / comb(total, draws)
        for drawn in range(min(hits, draws) + 1)
    ]


@cache
def chance_of_fall(before: Count, now: Count) -> float:
    """Fisher's exact one-sided p-value that a pass rate has fallen; 1 if it has not."""
    if now.passes * before.draws >= before.passes * now.draws:
        return 1.0
    both = before + now
    misses = both.draws - both.passes
    ways = sum(comb(both.passes, k) * comb(misses, now.draws - k) for k in range(now.passes + 1))
    return ways / comb(both.draws, now.draws)


_PRIOR = 0.5  # Jeffreys'


def likely_rate(count: Count) -> float:
    """The mean of the pass rate's Beta posterior."""
    return (count.passes + _PRIOR) / (count.draws + 2 * _PRIOR)


def log_chance_at(rate: float, count: Count) -> float:
    """Of one sequence of draws with this count, if `rate` is the true pass rate."""
    return count.passes * log(rate) + (count.draws - count.passes) * log(1 - rate)


def log_chance_after(known: Count, count: Count) -> float:
    """Of one sequence of draws with this count, if they share the true pass rate of `known`."""
    return _log_beta(known + count) - _log_beta(known)


def _log_beta(count: Count) -> float:
    hits, misses = count.passes + _PRIOR, count.draws - count.passes + _PRIOR
    return lgamma(hits) + lgamma(misses) - lgamma(hits + misses)
