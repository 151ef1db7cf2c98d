"""Two-sided p-values. They are written out here because importing SciPy takes a second."""

from math import erfc, exp, lgamma, sqrt


def shares_p(hits: int, rows: int, hits_before: int, rows_before: int) -> float:
    """Fisher's exact test, as twice the smaller tail."""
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
    """For Poisson counts, whose square roots have a variance of a quarter.

    `usual` is a median of some weeks, which varies up to 1.6 times as much as their mean.
    """
    return normal_p(2 * (sqrt(rows) - sqrt(usual)) / sqrt(1 + min(1, 1.6 / weeks)))


def _log_choose(n: int, k: int) -> float:
    return lgamma(n + 1) - lgamma(k + 1) - lgamma(n - k + 1)
