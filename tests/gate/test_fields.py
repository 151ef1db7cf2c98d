from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import fisher_exact, median_test

from cleargate.gate.draws import Draws
from cleargate.gate.fields import WatchedFields
from cleargate.suite.spec import GateSpec
from tests.gate.judged import draw, fixtures, gate_of, played


def values(*numbers):
    return [draw(quality=float(number)) for number in numbers]


def watching(size, before, **keys):
    spec = GateSpec.model_validate({"watch": [{"field": "quality", **keys}]})
    return gate_of(fixtures(size), [before] * size, spec=spec)


def test_one_fixture_is_moods_median_test_made_exact():
    before, now = range(20), [30, 31, 32, 33, 34, 35, 36, 2.5]
    gate = watching(1, values(*before))
    drawn = {"0": values(*now)}
    gate = replace(gate, least=8)
    found = WatchedFields(gate).falls(Draws(drawn), alpha=0.1)[0]
    table = median_test(now, before, ties="below").table
    assert found.p_value == pytest.approx(fisher_exact(table, "greater").pvalue)


@pytest.mark.parametrize(
    ("now", "said"),
    [
        ((7, 8), "rose: its mean went from 5 to 7.5"),
        ((2, 3), "fell: its mean went from 5 to 2.5"),
        ((0, 10), "spread out"),
    ],
)
def test_a_shift_blocks_and_is_named(now, said):
    _, decision = played(watching(10, values(4, 6)), [values(*now)] * 10)
    assert decision.verdict == "BLOCKED"
    assert any(said in fall.sentence for fall in decision.falls)


def test_the_same_distribution_or_a_shift_within_the_tolerance_is_clear():
    assert played(watching(10, values(4, 6)), [values(6, 4)] * 10)[1].verdict == "CLEAR"
    assert played(watching(10, values(5), tolerance=0.5), [values(5.5)] * 10)[1].verdict == "CLEAR"


def test_a_field_that_vanished_does_not_pass_for_steady():
    _, decision = played(watching(3, values(5)), [[draw()]] * 3)
    assert [(fall.kind, fall.subject.name) for fall in decision.falls] == [
        ("field_lost", "quality")
    ]


def test_the_distribution_agrees_with_numpy():
    numbers = [3, 9, 1, 14, 7, 8]
    _, decision = played(gate_of(fixtures(6), [[draw()]] * 6), [values(n) for n in numbers])
    (found,) = decision.distributions
    assert found.quartiles == pytest.approx(np.quantile(numbers, [0.25, 0.5, 0.75]))
    assert (found.lowest, found.mean, found.highest) == (1, 7, 14)


@pytest.mark.parametrize(
    ("value", "verdict"), [(1.9, "BLOCKED"), (2, "CLEAR"), (5, "CLEAR"), (5.1, "BLOCKED")]
)
def test_a_field_may_touch_its_bounds(value, verdict):
    spec = GateSpec.model_validate({"bounds": [{"field": "quality", "floor": 2, "ceiling": 5}]})
    gate = gate_of(fixtures(1), [values(3)], spec=spec)
    assert played(gate, [values(value)])[1].verdict == verdict
