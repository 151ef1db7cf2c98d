from itertools import cycle, islice, product
from random import Random

import numpy as np
import pytest
from scipy import stats

from benchmarks.grade_simulation import CASES, trial
from cleargate.gate.entries import entry_of
from cleargate.gate.grades import Marks, standard_error
from cleargate.gate.regressions import Regressions
from cleargate.gate.rules import Gate
from cleargate.gate.stats import Samples, p_value_of_lower_values
from cleargate.model.answer import PASSED, Answer, Draw, Outcome
from cleargate.model.embedding import centre, similarities_within, similarity, unit
from cleargate.suite.checks.check import Check, Grading
from cleargate.suite.fixture import Dataset, Fixture
from tests.gate.judged import alpha_of, played

HIGH, LOW = [5, 5, 4, 5, 5, 4, 5, 5, 4, 5], [3, 4, 3, 3, 4, 3, 3, 4, 3, 3]
JUDGE, ROWS = Grading(0.2, scale=(1, 5)), Dataset("rows")


def marked(marks):
    return [Draw("", 0, Answer(), True, {"quality": Outcome(True, mark=mark)}) for mark in marks]


def play(before, now, grading=JUDGE, dataset=None, **keys):
    """Each fixture's marks come round again for as long as they are asked for."""
    check = Check("quality", lambda _: PASSED, grading.gating, grading=grading)
    members = [Fixture(str(n), checks=(check,), dataset=dataset) for n in range(len(before))]
    depth = keys.get("draws", 4 if dataset else 8)
    entries = {
        member.id: entry_of(member, marked(islice(cycle(marks), depth)))
        for member, marks in zip(members, before, strict=True)
    }
    drawn, decision = played(Gate(members, entries, **keys), [marked(marks) for marks in now])
    return decision, [len(each) for each in drawn.values()]


@pytest.mark.parametrize(("seed", "top"), list(product(range(4), (5, 61))))
def test_one_fixtures_chance_is_scipys_exact_permutation_test(seed, top):
    random = Random(seed)
    before, now = (
        [top, *random.choices(range(1, top + 1), k=7)],
        [1, *random.choices([1, 3, 4], k=4)],
    )
    expected = stats.permutation_test(
        (now, before), lambda a, b: sum(a), alternative="less", n_resamples=np.inf
    )
    assert p_value_of_lower_values([Samples(before, now)]) == pytest.approx(expected.pvalue)


def test_with_one_draw_a_side_it_is_scipys_paired_permutation_test():
    before, now = [5, 4, 5, 3, 5, 4, 2, 5, 5, 4], [3, 4, 1, 4, 4, 2, 3, 5, 2, 3]
    expected = stats.permutation_test(
        (now, before),
        lambda a, b: sum(a),
        permutation_type="samples",
        alternative="less",
        n_resamples=np.inf,
    )
    pairs = [Samples([a], [b]) for a, b in zip(before, now, strict=True)]
    assert p_value_of_lower_values(pairs) == pytest.approx(expected.pvalue)


def test_on_thousands_of_rows_it_is_scipys_sign_test():
    pairs = [Samples([5], [4])] * 1580 + [Samples([4], [5])] * 1420
    expected = stats.binomtest(1420, 3000, alternative="less").pvalue
    assert p_value_of_lower_values(pairs) == pytest.approx(expected)


def test_rounding_fractions_keeps_the_chance_near_scipys():
    random = Random(0)
    before, now = ([random.gauss(mean, 0.05) for _ in range(8)] for mean in (0.9, 0.86))
    expected = stats.permutation_test(
        (now, before), lambda a, b: sum(a), alternative="less", n_resamples=np.inf
    )
    assert p_value_of_lower_values([Samples(before, now)]) == pytest.approx(
        expected.pvalue, rel=0.2
    )


def test_the_standard_error_is_welchs():
    pair = Samples(HIGH[:8], LOW[:3])
    welch = stats.ttest_ind(*pair, equal_var=False).statistic
    assert pair.fall / standard_error([pair]) == pytest.approx(welch)


def test_a_baselines_answers_are_marked_against_each_other_as_a_further_one_is():
    vectors = [unit(row) for row in np.random.default_rng(0).normal(1, 1, (6, 16)).tolist()]
    cosines = np.array(vectors) @ np.array(vectors).T
    assert similarities_within(vectors) == pytest.approx((cosines.sum(1) - 1) / 5, abs=1e-3)
    assert similarity(vectors[0], centre(vectors[1:])) == pytest.approx(
        cosines[0, 1:].mean(), abs=1e-3
    )


@pytest.mark.parametrize("size", [1, 2, 5])
def test_a_fall_blocks_and_the_same_marks_shuffled_do_not(size):
    decision, _ = play([HIGH] * size, [LOW] * size)
    assert [(fall.kind, fall.subject.name) for fall in decision.falls] == [
        ("grade_fell", "quality")
    ]
    for seed in range(10):
        shuffled = [Random(seed * 9 + n).sample(HIGH, 10) for n in range(size)]
        assert play([HIGH] * size, shuffled)[0].verdict == "CLEAR"


def test_marks_that_only_change_fixtures_do_not_block():
    marks = [[5], [5], [4], [1], [5], [3], [5], [2]]
    for seed in range(10):
        assert play(marks, Random(seed).sample(marks, 8))[0].verdict == "CLEAR"


def test_steady_marks_and_a_rise_need_no_further_draws():
    for before, now in ((HIGH, HIGH), (LOW, HIGH)):
        decision, draws = play([before] * 3, [now] * 3)
        assert (decision.verdict, draws) == ("CLEAR", [3, 3, 3])


@pytest.mark.parametrize(
    ("grading", "before", "now", "verdict"),
    [
        (JUDGE, 4.7, 4.5, "CLEAR"),
        (JUDGE, 4.7, 4.49, "BLOCKED"),
        (Grading(1.5), 4.7, 3.3, "CLEAR"),
        (Grading(0), 4.7, 4.69, "BLOCKED"),
        (Grading(), 200, 191, "CLEAR"),
        (Grading(), 200, 189, "BLOCKED"),
        (Grading(), -200, -211, "BLOCKED"),
        (Grading(gating=False), 200, 0, "CLEAR"),
    ],
)
def test_only_a_fall_past_the_tolerance_blocks(grading, before, now, verdict):
    decision, _ = play([[before]] * 4, [[now]] * 4, grading)
    assert decision.verdict == verdict
    assert (decision.grades[0].baseline, decision.grades[0].mean) == pytest.approx((before, now))


def test_one_fixture_among_many_blocks_only_if_it_collapses():
    decision, draws = play([[5]] * 50, [[2], *[[5]] * 49])
    assert [(fall.subject.fixture, fall.cases) for fall in decision.falls] == [("0", ("0",))]
    assert set(draws[1:]) == {3}
    assert play([[5]] * 50, [[4], *[[5]] * 49])[0].verdict == "CLEAR"


def test_a_fall_that_noise_could_explain_is_doubtful():
    decision, _ = play([[5, 1, 5, 5]], [[1, 5]])
    assert (decision.verdict, decision.grades[0].doubtful) == ("CLEAR", True)


def test_with_too_few_fixed_draws_for_a_test_a_collapse_still_blocks():
    assert play([[5], [4]], [[3], [3]], draws=1)[0].verdict == "BLOCKED"
    assert play([[5], [4]], [[4], [4]], draws=1)[0].verdict == "CLEAR"


def test_a_datasets_rows_are_judged_together_on_at_most_four_draws():
    random = Random(0)
    before, same, lower = (
        [random.sample(marks, 4) for _ in range(60)] for marks in (HIGH, HIGH, LOW)
    )
    for now, verdict in ((same, "CLEAR"), ([[1], *same[1:]], "CLEAR"), (lower, "BLOCKED")):
        decision, draws = play(before, now, dataset=ROWS)
        assert (decision.verdict, max(draws) <= 4) == (verdict, True)


def test_the_tests_of_marks_share_the_false_block_rate():
    checks = tuple(Check(name, lambda _: PASSED, grading=JUDGE) for name in "ab")
    fixture = Fixture("0", checks=checks)
    draw = Draw("", 0, Answer(), True, dict.fromkeys("ab", Outcome(True, mark=5)))
    gate = Gate([fixture], {"0": entry_of(fixture, [draw] * 20)})
    assert 2 * alpha_of(gate, Marks) + 2 * alpha_of(gate, Regressions) == pytest.approx(0.01)


@pytest.mark.parametrize(
    "case", [case for case in CASES if case.before is case.now], ids=lambda c: c.name
)
def test_unchanged_marks_are_seldom_blocked_however_skewed(case):
    random = Random(case.name)
    blocked = sum(trial(case, 3, random)[0] for _ in range(300))
    assert stats.binomtest(blocked, 300, 0.01, alternative="greater").pvalue > 0.01
