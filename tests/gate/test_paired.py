"""The statistics of datasets, against SciPy and scikit-learn."""

from random import Random

import numpy as np
import pytest
from scipy import stats
from sklearn import metrics

from benchmarks.datasets import CASES, run
from cleargate.gate.entries import entry_of
from cleargate.gate.paired import (
    Pair,
    change_interval,
    losses,
    p_value_among_others,
    p_value_by_draws,
    p_value_by_rows,
)
from cleargate.gate.rules import Gate
from cleargate.gate.verdict import simulate
from cleargate.model.answer import PASSED, Answer, Draw, Outcome
from cleargate.model.baseline import Count
from cleargate.suite.checks.check import Check
from cleargate.suite.fixture import NO_LABEL, Dataset, Fixture


def pairs_of(before, now, draws=(4, 4)):
    return [Pair(Count(a, draws[0]), Count(b, draws[1])) for a, b in zip(before, now, strict=True)]


@pytest.mark.parametrize("draws", [(4, 4), (4, 2), (3, 4)])
@pytest.mark.parametrize("seed", range(3))
def test_the_test_by_rows_is_the_paired_permutation_test(seed, draws):
    random = Random(seed)
    before = [random.randint(2, draws[0]) for _ in range(11)]
    now = [random.randint(0, draws[1]) for _ in range(11)]
    twelfths = np.array(now) * (12 // draws[1]) - np.array(before) * (12 // draws[0])
    wanted = stats.permutation_test(
        (twelfths,), np.sum, permutation_type="samples", alternative="less", n_resamples=np.inf
    )
    found = p_value_by_rows(pairs_of(before, now, draws))
    assert found == pytest.approx(wanted.pvalue if twelfths.sum() < 0 else 1)


@pytest.mark.parametrize(("lost", "gained"), [(6, 0), (40, 22), (900, 800), (1600, 1500)])
def test_with_one_draw_it_is_mcnemars_test(lost, gained):
    pairs = pairs_of([1] * lost + [0] * gained + [1], [0] * lost + [1] * gained + [1], (1, 1))
    wanted = stats.binomtest(gained, lost + gained, alternative="less").pvalue
    assert p_value_by_rows(pairs) == pytest.approx(wanted, rel=1e-6)
    assert p_value_by_draws(pairs) == pytest.approx(wanted)


def test_a_label_is_held_to_the_others_by_fishers_test():
    own = pairs_of([4] * 8 + [0], [0] * 6 + [4, 2, 0])
    others = pairs_of([3] * 100 + [1] * 50, [1] * 12 + [4] * 88 + [0] * 50)
    wanted = stats.fisher_exact([[6, 2], [12, 88]], alternative="greater").pvalue
    assert p_value_among_others(losses(own), losses(own + others)) == pytest.approx(wanted)


def test_the_interval_of_the_change_is_the_paired_one():
    random = Random(0)
    before, now = ([random.randint(0, 4) for _ in range(300)] for _ in range(2))
    wanted = stats.ttest_rel(np.array(now) / 4, np.array(before) / 4).confidence_interval()
    assert change_interval(pairs_of(before, now)) == pytest.approx(tuple(wanted), abs=0.0005)


def test_precision_recall_and_f1_are_scikit_learns():
    random, labels, dataset = Random(1), list("abcde"), Dataset("d", "$")
    check = Check("answer", lambda _: PASSED)
    rows = [
        Fixture(str(n), checks=(check,), dataset=dataset, label=random.choice(labels))
        for n in range(120)
    ]

    def draw(row, right):
        wrong = random.choice(["a", "b", "c", "d", NO_LABEL])
        label = row.label if random.random() < right and row.label != "e" else wrong
        passed = label == row.label
        return Draw(row.id, 0, Answer(), passed, {"answer": Outcome(passed)}, label=label)

    before = {row.id: [draw(row, 0.8) for _ in range(4)] for row in rows}
    gate = Gate(rows, {row.id: entry_of(row, before[row.id]) for row in rows})
    now, decision = simulate(gate, lambda id, n: [draw(rows[int(id)], 0.5) for _ in range(n)])
    [result] = decision.datasets
    found, matrices = result.classification, []
    for drawn, side, macro in (
        (before, "baseline", found.baseline_macro_f1),
        (now.candidate, "now", found.macro_f1),
    ):
        both = ([row.label for row in rows for _ in drawn[row.id]],)
        both += ([draw.label for row in rows for draw in drawn[row.id]],)
        options = {"labels": labels, "zero_division": 0}
        wanted = metrics.precision_recall_fscore_support(*both, **options)
        for name, values in zip(("precision", "recall", "f1"), wanted[:3], strict=True):
            assert [getattr(getattr(label, side), name) for label in found.labels] == pytest.approx(
                values
            )
        assert macro == pytest.approx(metrics.f1_score(*both, average="macro", **options))
        matrices.append(metrics.confusion_matrix(*both, labels=[*labels, NO_LABEL]) / 4)
    assert result.scores[0].value == pytest.approx(metrics.accuracy_score(*both))
    growth, names = matrices[1] - matrices[0], [*labels, NO_LABEL]
    grown = {(names[a], names[b]): growth[a, b] for a, b in np.argwhere(growth >= 1) if a != b}
    assert len(grown) > 3
    assert {
        (confusion.expected, confusion.answered): confusion.rows - confusion.baseline_rows
        for confusion in found.confusions
    } == pytest.approx(grown)


@pytest.mark.parametrize(
    "case",
    [case for case in CASES if case.at_least or case.at_most < 1],
    ids=lambda pair: pair.change,
)
def test_a_slice_of_the_benchmark_is_in_keeping_with_its_target(case):
    trials = 16
    blocked, calls = run(case, trials, seed=1)
    assert stats.binom.ppf(0.01, trials, case.at_least) <= blocked
    assert blocked <= stats.binom.ppf(0.99, trials, case.at_most)
    assert calls <= 4
