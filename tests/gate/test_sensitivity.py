"""What a report says that a run could have missed is held to runs of the gate itself."""

from random import Random

import pytest
from scipy.stats import binom, binomtest

from cleargate.gate.sensitivity import sensitivity
from cleargate.gate.stats import wilson
from cleargate.gate.verdict import simulate
from tests.gate.judged import draw, fixtures, gate_of

PASS, MISS = draw(), draw("b", passed=False)


def blocks(gate, rates, trials):
    random = Random(1)

    def source(id, count):
        return [PASS if random.random() < rates[int(id)] else MISS for _ in range(count)]

    return sum(simulate(gate, source)[1].verdict == "BLOCKED" for _ in range(trials))


@pytest.mark.parametrize("draws", [1, 3, 9])
def test_with_fixed_draws_it_is_a_binomial_tail(draws):
    rate = sensitivity(gate_of(fixtures(2), [[PASS]] * 2, draws=draws)).fixture_rate
    assert binom.cdf(draws // 2, draws, rate) >= 0.9 - 1e-12
    assert binom.cdf(draws // 2, draws, rate + 0.05) < 0.9


def test_the_fixtures_fall_that_it_names_is_caught_nine_times_in_ten():
    gate = gate_of(fixtures(3), [[PASS]] * 3)
    rate = sensitivity(gate).fixture_rate
    assert blocks(gate, [rate, 1, 1], 300) >= binom.ppf(0.001, 300, 0.9)
    assert blocks(gate, [rate + 0.15, 1, 1], 300) < 270


def test_the_scores_fall_that_it_names_is_caught_nine_times_in_ten():
    gate = gate_of(fixtures(20), [[PASS]] * 16 + [[PASS] * 3 + [MISS]] * 4)
    drop = sensitivity(gate).score_drop
    assert 0.03 < drop < 0.2
    assert blocks(gate, [1 - drop] * 16 + [0.75 - drop] * 4, 100) >= binom.ppf(0.001, 100, 0.9)


@pytest.mark.parametrize(("passes", "size"), [(0, 7), (59, 66), (10, 10)])
def test_intervals_are_wilsons(passes, size):
    expected = binomtest(passes, size).proportion_ci(method="wilson")
    assert wilson(passes / size, size) == pytest.approx(tuple(expected), abs=1e-12)
