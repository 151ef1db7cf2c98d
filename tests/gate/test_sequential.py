import itertools
from math import log

import numpy as np
import pytest
from scipy.stats import betabinom, binom

from cleargate.gate import sequential
from cleargate.gate.sequential import Finding, Sequential
from cleargate.model.baseline import Count

STEADY = Count(20, 20)


def drawn_until_decided(test, base, outcomes):
    for look in test.looks:
        if (finding := test.finding(base, outcomes[:look])) is not Finding.OPEN:
            return finding, look
    raise AssertionError("still open at the cap")


@pytest.mark.parametrize("base", [STEADY, Count(14, 20), Count(3, 10)], ids=str)
@pytest.mark.parametrize(("passes", "draws"), [(0, 3), (1, 8), (7, 12), (30, 30)])
def test_the_evidence_is_a_binomial_over_a_beta_binomial(base, passes, draws):
    a, b = base.passes + 0.5, base.draws - base.passes + 0.5
    ratio = binom.pmf(passes, draws, 0.3 * a / (a + b)) / betabinom.pmf(passes, draws, a, b)
    assert sequential._evidence(base, passes, draws) == pytest.approx(log(ratio))


@pytest.mark.parametrize("base", [STEADY, Count(15, 20)], ids=str)
def test_the_chance_of_a_catch_is_that_of_every_sequence_added_up(base):
    test, rate = Sequential(0.002, (3, 5, 8, 11)), 0.35
    caught = [
        sum(outcomes)
        for outcomes in itertools.product((True, False), repeat=11)
        if drawn_until_decided(test, base, outcomes)[0] is Finding.FELL
    ]
    assert test.catches(base, rate) == pytest.approx(
        sum(rate**k * (1 - rate) ** (11 - k) for k in caught)
    )


@pytest.mark.parametrize("alpha", [0.00075, 0.00015, 0.000015])
def test_no_true_rate_blocks_an_unchanged_check_more_than_its_share(alpha):
    test = Sequential(alpha)
    worst = max(
        sum(binom.pmf(k, 20, rate) * test.catches(Count(k, 20), rate) for k in range(1, 21))
        for rate in np.arange(0.15, 1, 0.1)
    )
    assert alpha / 10 < worst <= alpha


def test_the_worst_case_at_one_look_is_a_sum_of_binomial_tails():
    rates, threshold = np.arange(1, 50) / 50, 3.0

    def blocks(k):
        a, b, passes = k + 0.5, 20.5 - k, np.arange(13)
        ratio = binom.logpmf(passes, 12, 0.3 * a / 21) - betabinom.logpmf(passes, 12, a, b)
        return binom.cdf(np.argmin(ratio >= threshold) - 1, 12, rates)

    expected = sum(binom.pmf(k, 20, rates) * blocks(k) for k in range(1, 21)).max()
    assert sequential.worst_false_block(20, (12,), threshold) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("base", "outcomes", "expected"),
    [
        (STEADY, [True] * 30, (Finding.HELD, 3)),
        (STEADY, [False] * 30, (Finding.FELL, 8)),
        (Count(11, 20), [False] * 30, (Finding.FELL, 30)),
        (STEADY, [True, False] * 14 + [False] * 2, (Finding.SUSPECT, 30)),
        (Count(14, 20), [True, False, False] * 10, (Finding.HELD, 12)),
        (Count(9, 20), [False] * 30, (Finding.HELD, 3)),
    ],
)
def test_it_draws_only_until_it_can_tell(base, outcomes, expected):
    assert drawn_until_decided(Sequential(0.000015), base, outcomes) == expected


def test_one_miss_is_looked_into_and_let_go():
    finding, draws = drawn_until_decided(Sequential(0.00015), STEADY, [False] + [True] * 29)
    assert finding is Finding.HELD
    assert 3 < draws <= 8
