"""A seeded slice of the simulation. The full one measures rates; this catches a collapse."""

import pytest
from scipy.stats import binom

from benchmarks.drift_simulation import CASES, run

pytestmark = pytest.mark.slow

SLICE = [case for case in CASES if case.at_least or (case.at_most and case.rows in (60, 250))]


@pytest.mark.parametrize("case", SLICE, ids=lambda case: f"{case.name}, {case.rows} rows")
def test_the_slice_is_in_keeping_with_its_target(case):
    trials = 40 if case.at_most else 12
    hits = run(case, trials, seed=1)
    if case.at_most:
        assert hits <= binom.ppf(0.99, trials, case.at_most)
    else:
        assert hits >= binom.ppf(0.01, trials, case.at_least)
