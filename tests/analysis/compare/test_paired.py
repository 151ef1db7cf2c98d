import itertools

import numpy as np
import pytest
from scipy import stats

from cleargate.analysis.comparison import ALPHA, FEWEST, adjusted_p_values, p_value_of_gap


@pytest.mark.parametrize(("better", "worse"), [(1, 0), (6, 0), (3, 9), (7, 7), (5200, 5000)])
def test_with_one_draw_it_is_the_exact_binomial_test(better, worse):
    gaps = [1] * better + [-1] * worse + [0] * 20
    assert p_value_of_gap(gaps) == pytest.approx(stats.binomtest(better, better + worse).pvalue)


@pytest.mark.parametrize("gaps", [[3, 1, -2, 0, 3, 3, 1, 2], [-20, -1, 4, -7, -7], [2, -2], [0, 0]])
def test_with_more_draws_it_is_the_exact_permutation_test(gaps):
    found = stats.permutation_test([gaps], np.sum, permutation_type="samples", n_resamples=np.inf)
    assert p_value_of_gap(gaps) == pytest.approx(found.pvalue)


def test_no_number_of_draws_makes_up_for_too_few_fixtures():
    assert p_value_of_gap([1000] * (FEWEST - 1)) > ALPHA > p_value_of_gap([1] * FEWEST)


def test_holm_allows_only_for_distinct_tests_that_could_be_clear():
    eight, seven, two = [1] * 8, [1] * 7, [1] * 2
    expected = [2 * 2 / 256, 2 / 128, 2 * 2 / 256, 2 / 4]
    assert adjusted_p_values([eight, seven, eight, two]) == pytest.approx(expected)


def test_variants_that_are_alike_are_seldom_told_apart():
    """Exactly, over all ways in which each of 14 fixtures is passed by just one of three."""
    wrong = 0
    for winners in itertools.combinations_with_replacement(range(3), 14):
        pairs = itertools.combinations(range(3), 2)
        tests = [[(winner == a) - (winner == b) for winner in winners] for a, b in pairs]
        counts = [winners.count(variant) for variant in range(3)]
        clear = min(adjusted_p_values(tests)) <= ALPHA
        wrong += clear * stats.multinomial.pmf(counts, 14, [1 / 3] * 3)
    assert 0 < wrong <= ALPHA
