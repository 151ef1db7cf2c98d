import random

import numpy as np
import pytest
from scipy import stats
from sklearn.calibration import calibration_curve
from sklearn.metrics import brier_score_loss, roc_auc_score

from cleargate.gate.calibration import Observation, calibrate
from tests.workshop import answering, fixture, say

LEVELS = (0.5, 0.65, 0.75, 0.85, 0.95)


def sample(size, accuracy, seed=0, levels=LEVELS):
    chance = random.Random(seed)
    stated = [chance.choice(levels) for _ in range(size)]
    return [Observation(str(n), c, chance.random() < accuracy(c)) for n, c in enumerate(stated)]


def counted(*groups):
    """From (confidence, right answers, wrong answers)."""
    pairs = [(c, n < right) for c, right, wrong in groups for n in range(right + wrong)]
    return [Observation(str(n), *pair) for n, pair in enumerate(pairs)]


def test_weighted_brier_score_and_auc_agree_with_scikit_learn():
    seen = [
        observation._replace(weight=1 + n % 7)
        for n, observation in enumerate(sample(300, lambda c: c))
    ]
    _, stated, right, weights = zip(*seen, strict=True)
    found = calibrate(seen, 0.65)
    assert found.brier.value == pytest.approx(
        brier_score_loss(right, stated, sample_weight=weights)
    )
    assert found.advice.auc == pytest.approx(roc_auc_score(right, stated, sample_weight=weights))


def test_calibration_error_agrees_with_scikit_learns_curve():
    seen = sample(400, lambda c: 0.7, levels=(0.55, 0.62, 0.68, 0.75, 0.85, 0.93, 0.99))
    _, stated, right, _ = zip(*seen, strict=True)
    accuracy, confidence = calibration_curve(right, stated, n_bins=10)
    counts = np.histogram(stated, np.linspace(0.5, 1, 6))[0]
    expected = np.average(abs(accuracy - confidence), weights=counts)
    assert calibrate(seen, 0.65).ece.value == pytest.approx(expected)


def test_a_bands_interval_is_scipys_wilson_interval():
    band = calibrate(counted((0.9, 14, 6)), 0.65).bands[-1]
    assert band.interval == pytest.approx(stats.binomtest(14, 20).proportion_ci(method="wilson"))
    assert band.reading == "overconfident"


def test_more_draws_of_the_same_fixtures_narrow_nothing():
    seen = sample(40, lambda c: c)
    once, often = calibrate(seen, 0.65), calibrate(seen * 20 + seen[:3] * 10, 0.65)
    assert (often.ece, often.brier, often.advice) == (once.ece, once.brier, once.advice)


def test_uneven_weights_count_as_fewer_cases():
    seen = [Observation(str(n), 0.9, n % 2 == 0, 3 if n < 10 else 1) for n in range(40)]
    kish = stats.binomtest(15, 30)  # 60² / 120 = 30 cases
    assert calibrate(seen, 0.65).bands[-1].interval == pytest.approx(
        kish.proportion_ci(method="wilson")
    )


@pytest.mark.parametrize("gap", [0, 0.05, 0.3])
@pytest.mark.parametrize("size", [20, 150])
def test_the_intervals_cover_the_true_values(size, gap):
    brier = np.mean([gap**2 + (c - gap) * (1 - c + gap) for c in LEVELS])
    found = [calibrate(sample(size, lambda c: c - gap, seed), 0.65) for seed in range(200)]
    least = stats.binom.ppf(0.001, 200, 0.95)
    assert sum(result.ece.interval[0] <= gap <= result.ece.interval[1] for result in found) >= least
    assert (
        sum(result.brier.interval[0] <= brier <= result.brier.interval[1] for result in found)
        >= least
    )


def test_the_lowest_threshold_that_reaches_the_target_is_advised():
    advice = calibrate(counted((0.5, 50, 50), (0.8, 97, 3), (0.9, 198, 2)), 0.4).advice
    assert (advice.finding, advice.threshold, advice.fallback_share) == ("threshold", 0.8, 0.25)
    assert advice.accuracy == pytest.approx(295 / 300)
    exact = stats.binomtest(295, 300, alternative="greater").proportion_ci(1 - 0.05 / 3).low
    assert advice.least_accuracy == pytest.approx(exact, abs=0.003)


def test_trying_many_thresholds_does_not_find_one_by_luck():
    levels = [n / 100 for n in range(50, 100)]
    runs = [calibrate(sample(200, lambda c: 0.895, seed, levels), 0.65) for seed in range(200)]
    lucky = sum(run.advice.finding == "threshold" for run in runs)
    assert lucky <= stats.binom.ppf(0.999, 200, 0.05)


@pytest.mark.parametrize(
    ("groups", "finding", "words"),
    [
        ([(0.9, 8, 0)], "cannot tell", "too few cases"),
        ([(0.5, 2, 4), (0.9, 15, 0)], "cannot tell", "At 0.9, 29% would fall back"),
        ([(0.9, 30, 10)], "no signal", "always 0.9"),
        ([(0.7, 70, 30), (0.9, 70, 30)], "no signal", "50% of the time"),
        ([(0.7, 7, 3), (0.9, 7, 3)], "cannot tell", "cannot tell"),
        ([(0.5, 20, 80), (0.9, 70, 30)], "out of reach", "70.0% of the rest"),
        ([(85, 30, 10)], "cannot tell", "85 is not between 0 and 1"),
    ],
)
def test_no_threshold_is_advised_that_the_data_does_not_support(groups, finding, words):
    advice = calibrate(counted(*groups), 0.65).advice
    assert (advice.finding, advice.threshold) == (finding, None)
    assert words in advice.text


def test_no_answers_give_no_figures():
    assert calibrate([], 0.65).lines == []


def test_a_run_reports_the_scores_and_advises_on_the_suites_target(shop, model, cli):
    model.reply = answering({f"F{n}": say("slow", 0.7) for n in range(10)})
    gate = {"draws": 1, "target_accuracy": 0.8}
    out = cli("run", shop([fixture(f"F{n}") for n in range(40)], gate=gate)).out
    assert "Calibration error 0.250" in out  # (10 × 0.7 + 30 × 0.1) / 40
    assert "Brier score 0.130" in out  # (10 × 0.49 + 30 × 0.01) / 40
    assert "A threshold of 0.9 reaches 80% accuracy: 25% would fall back" in out


def test_the_order_of_draws_changes_no_digit():
    seen = [
        Observation(case, 0.9, n > 0)
        for case, k in zip("AB", (8, 7), strict=True)
        for n in range(k)
    ]
    turned = [seen[n:] + seen[:n] for n in range(len(seen))]
    assert len({calibrate(each, 0.65) for each in turned}) == 1
