"""Statistics of one pass rate: Wilson's interval, Fisher's test, and its Beta posterior."""

from functools import cache
from math import comb, lgamma, log, sqrt

from cleargate.model.baseline import Count

Z_95 = 1.959963984540054


def wilson(share: float, size: float, z: float = Z_95) -> tuple[float, float]:
    """The score interval, at 95% unless `z` says otherwise."""
    pull = z**2 / size
    centre = (share + pull / 2) / (1 + pull)
    half = sqrt(pull * share * (1 - share) + pull**2 / 4) / (1 + pull)
    return max(0.0, centre - half), min(1.0, centre + half)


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
