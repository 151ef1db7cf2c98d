"""The exact confidence interval of a share, for a sample whose size need not be whole."""

from itertools import count
from math import exp, lgamma, log, log1p

_TAIL = 0.025


def clopper_pearson(share: float, size: float) -> tuple[float, float]:
    """The 95% interval. From a handful of runs, Wilson's would cover less than 95%."""
    hits, misses = share * size, (1 - share) * size
    low = _beta_quantile(_TAIL, hits, misses + 1) if hits else 0.0
    high = 1 - _beta_quantile(_TAIL, misses, hits + 1) if misses else 1.0
    return low, high


def _beta_quantile(chance: float, a: float, b: float) -> float:
    low, high = 0.0, 1.0
    for _ in range(50):
        middle = (low + high) / 2
        if _beta_cdf(middle, a, b) < chance:
            low = middle
        else:
            high = middle
    return low


def _beta_cdf(x: float, a: float, b: float) -> float:
    """The regularised incomplete beta function, summed as a hypergeometric series."""
    # The series converges quickly only on this side of the distribution's middle.
    return _series(x, a, b) if x <= (a + 1) / (a + b + 2) else 1 - _series(1 - x, b, a)


def _series(x: float, a: float, b: float) -> float:
    total, term = 0.0, 1.0
    for n in count():
        total += term
        term *= x * (a + b + n) / (a + 1 + n)
        if term < total * 1e-16:
            break
    return total * exp(a * log(x) + b * log1p(-x) + lgamma(a + b) - lgamma(a + 1) - lgamma(b))
