"""Statistics that several tests share: Wilson's interval, and a stratified exact test."""

from collections import Counter
from collections.abc import Iterable
from functools import cache
from math import comb, sqrt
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


def chance_of_fall(before: Count, now: Count) -> float:
    """Fisher's exact one-sided p-value that a pass rate has fallen."""
    misses = (before.draws - before.passes, now.draws - now.passes)
    return chance_of_rise([Stratum(misses[0], before.draws, misses[1], now.draws)])
