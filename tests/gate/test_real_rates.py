"""A seeded slice of the benchmark on real models' pass rates. It catches a collapse."""

from random import Random

import pytest
from scipy.stats import binom, fisher_exact

from benchmarks.real_rates import CASES, TARGETED, measure, most_calls
from cleargate.gate.sequential import LAST_LOOKS, LOOKS, Controlled, Finding
from cleargate.gate.stats import p_value_of_fall
from cleargate.model.baseline import Count

pytestmark = pytest.mark.slow

TRIALS = 30


@pytest.mark.parametrize("model", TARGETED)
@pytest.mark.parametrize("case", CASES[:5], ids=lambda case: case.change)
def test_the_slice_is_in_keeping_with_its_target(model, case):
    found = measure(model, case, TRIALS, seed=1)
    if case.at_least:
        assert round(found["blocked"] * TRIALS) >= binom.ppf(0.002, TRIALS, case.at_least)
        assert found["CHANGE"] >= 0.9 * found["blocked"]
    else:
        assert round(found["stopped"] * TRIALS) <= binom.ppf(0.99, TRIALS, 0.03)
        assert found["release"] <= most_calls(model)


def test_the_chance_of_a_fall_is_fishers():
    random = Random(0)
    for _ in range(100):
        sizes = random.randint(1, 70), random.randint(1, 60)
        now, before = sorted((Count(random.randint(0, n), n) for n in sizes), key=lambda c: c.rate)
        table = [[count.passes, count.draws - count.passes] for count in (now, before)]
        expected = fisher_exact(table, alternative="less").pvalue if now.rate < before.rate else 1
        assert p_value_of_fall(before, now) == pytest.approx(expected)


@pytest.mark.parametrize("rate", [0.3, 0.6, 0.9])
def test_the_test_on_control_draws_keeps_to_its_share_however_long_it_draws(rate):
    test, random = Controlled(0.05, LOOKS + LAST_LOOKS), Random(0)

    def blocks():
        base, now, control = ([random.random() < rate for _ in range(n)] for n in (10, 60, 50))
        return test.finding(Count.of(base), now, control) is Finding.FELL

    assert 0 < sum(blocks() for _ in range(1000)) <= 50
