"""How likely a move of a share, a mean or the volume is by chance alone."""

from math import erfc, exp, sqrt

from cleargate.gate.stats import log_choose


def shares_p(hits: int, rows: int, hits_before: int, rows_before: int) -> float:
    """Returns the p-value of Fisher's exact test, as twice the smaller tail."""
    if hits * rows_before < hits_before * rows:
        hits, hits_before = rows - hits, rows_before - hits_before
    all_hits, all_rows = hits + hits_before, rows + rows_before
    term = exp(
        log_choose(rows, hits)
        + log_choose(rows_before, hits_before)
        - log_choose(all_rows, all_hits)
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
    """Returns the two-sided p-value of a week's volume, taken as a Poisson count.

    The square root of such a count has a variance of a quarter. `usual` is a median of some weeks,
    which varies up to 1.6 times as much as their mean.
    """
    return normal_p(2 * (sqrt(rows) - sqrt(usual)) / sqrt(1 + min(1, 1.6 / weeks)))
