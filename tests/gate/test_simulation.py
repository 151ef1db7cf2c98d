"""A seeded slice of the simulation. The full one measures rates; this catches a collapse."""

import pytest
from scipy.stats import binom

from benchmarks.gate_simulation import CASES, NONE, Case, run

pytestmark = pytest.mark.slow

SLICE = [case for case in CASES if case.at_least or case.at_most]


@pytest.mark.parametrize("case", SLICE, ids=lambda case: f"{case.suite}: {case.change}")
def test_the_slice_is_in_keeping_with_its_target(case):
    trials = max(8, (3000 if case.at_most else 1500) // case.size)
    blocks, calls = run(case, trials, seed=1)
    if case.at_most:
        assert blocks["cleargate"] <= binom.ppf(0.99, trials, case.at_most)
        assert calls <= (case.most_calls or 5)
    else:
        assert blocks["cleargate"] >= binom.ppf(0.01, trials, case.at_least)


def test_the_usual_rules_block_as_often_as_arithmetic_says():
    trials = 300
    blocks, _ = run(Case(NONE, 5, trials), trials, seed=1)
    # Four fixtures at 0.99, and one between 0.6 and 0.9, whose mean 3p² - 2p³ is 0.8325.
    for rule, holds in (("any miss", 0.99**4 * 0.75), ("2 of 3", 0.999702**4 * 0.8325)):
        low, high = binom.interval(0.999, trials, 1 - holds)
        assert low <= blocks[rule] <= high
