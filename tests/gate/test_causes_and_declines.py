"""Seeded slices of the benchmarks of causes and of slow declines. They catch a collapse."""

import pytest
from scipy.stats import binom

from benchmarks import causes, decline
from benchmarks.scoring import OF_ROWS

pytestmark = pytest.mark.slow

TRIALS = 12
each_scoring = pytest.mark.parametrize("scoring", OF_ROWS, ids=lambda scoring: scoring.name)


def least_of(rate, trials):
    """Returns the count that a true rate falls short of once in 500 slices."""
    return binom.ppf(0.002, trials, rate)


@each_scoring
@pytest.mark.parametrize("cause", causes.CAUSES)
def test_a_fall_of_eight_points_is_given_its_true_cause(scoring, cause):
    found = causes.measure(scoring, cause, TRIALS, seed=1)
    blocked = round(found["blocked"] * TRIALS)
    assert blocked >= TRIALS / 2
    assert round(found["right"] * blocked) >= least_of(causes.LEAST_RIGHT, blocked)
    assert round(found["wrong"] * blocked) <= binom.ppf(0.99, blocked, causes.MOST_WRONG)


@each_scoring
def test_a_decline_of_two_points_a_release_is_stopped_by_ten_points(scoring):
    trials = 6
    never_stopped = decline.first_stops(scoring, trials, seed=1)[None]
    assert trials - never_stopped >= least_of(decline.LEAST_STOPPED, trials)


@each_scoring
def test_twenty_unchanged_releases_go_through(scoring):
    stopped = decline.unchanged_stops(scoring, trials=1, seed=1)
    assert sum(stopped) <= binom.ppf(0.99, len(stopped), decline.MOST_BLOCKED)
