"""A seeded slice of the simulation. The full one measures rates; this catches a collapse."""

from itertools import product

import pytest
from scipy.stats import binom

from benchmarks.shadow_simulation import CASES, TARGET, run
from cleargate.monitor.shadow.decision import permutation_p_value

TRIALS = 25


@pytest.mark.parametrize(
    "case", [case for case in CASES if case.should_block is not None], ids=lambda case: case.name
)
def test_the_slice_is_in_keeping_with_its_target(case):
    blocked, _ = run(case, TRIALS, seed=1)
    right = blocked if case.should_block else TRIALS - blocked
    assert right >= binom.ppf(0.01, TRIALS, TARGET)


def test_the_chance_is_that_of_counting_every_split():
    sets = [(1, 1, -0.5, -0.5, -0.5, -0.5), (0.5, -0.5, 0.5, -0.5, 0.5, -0.5), (0, 0, 1, -1, 0, 0)]
    totals = [sum(values) for values in product(*sets)]
    assert permutation_p_value(sets) == pytest.approx(sum(total >= 1.5 for total in totals) / 216)
