import numpy as np
import pytest
from scipy.stats import fisher_exact, hypergeom

from cleargate.gate.stats import Stratum, p_value_of_more_hits


@pytest.mark.parametrize(
    "stratum", [Stratum(0, 20, 3, 8), Stratum(4, 20, 5, 8), Stratum(9, 10, 3, 3)]
)
def test_one_fixture_is_fishers_exact_test(stratum):
    table = [
        [stratum.hits, stratum.draws - stratum.hits],
        [stratum.base_hits, stratum.base_draws - stratum.base_hits],
    ]
    assert p_value_of_more_hits([stratum]) == pytest.approx(fisher_exact(table, "greater").pvalue)


@pytest.mark.parametrize("size", [2, 30, 400])
def test_many_fixtures_are_a_convolution_of_hypergeometrics(size):
    random = np.random.default_rng(size)
    pairs = zip(random.binomial(20, 0.2, size), random.binomial(8, 0.2, size), strict=True)
    strata = [Stratum(int(before), 20, int(now), 8) for before, now in pairs]
    strata += [Stratum(0, 20, 8, 8)] * (1 + size // 100)
    chances = np.ones(1)
    for stratum in strata:
        chances = np.convolve(
            chances, hypergeom.pmf(range(9), 28, stratum.base_hits + stratum.hits, 8)
        )
    expected = chances[sum(stratum.hits for stratum in strata) :].sum()
    assert p_value_of_more_hits(strata) == pytest.approx(expected, rel=1e-6)


def test_a_fall_or_no_data_is_no_rise():
    assert p_value_of_more_hits([Stratum(10, 20, 1, 8)]) == 1
    assert p_value_of_more_hits([Stratum(0, 0, 8, 8), Stratum(0, 20, 0, 8)]) == 1
    assert p_value_of_more_hits([]) == 1


def test_more_draws_of_a_hard_fixture_are_no_rise():
    """Pooled, these would go from 25% to 45%."""
    assert p_value_of_more_hits([Stratum(10, 20, 15, 30), Stratum(0, 20, 0, 3)] * 20) == 1
