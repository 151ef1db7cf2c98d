"""Resampled figures against the arithmetic of binomials."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import binom

from cleargate.analysis import wobble_rates as module
from cleargate.analysis.wobble_rates import contract_allowance, false_blocks, movements
from cleargate.gate.rules import Gate
from cleargate.model.answer import PASSED
from cleargate.suite.spec import GateSpec
from tests.gate.judged import draw, fixtures

PASS, MISS = draw(), draw("c", passed=False)
BROKEN = replace(MISS, path=None, violation="it is no JSON")
(ONE,) = fixtures(1)


def near(found, expected):
    low, high = binom.interval(0.999, found.simulated, expected)
    return low <= found.rate * found.simulated <= high


def spec(**keys):
    return GateSpec.model_validate(keys)


@pytest.fixture(autouse=True)
def _fewer_simulations(monkeypatch):
    monkeypatch.setattr(module, "_JUDGEMENTS", 500)


@pytest.mark.parametrize(
    ("gate", "miss", "expected", "rule"),
    [
        (Gate([ONE], {}, draws=1), MISS, 0.8 * 0.2, module.FIXED),
        (Gate([replace(ONE, critical=True)], {}), MISS, 1 - 0.8**3, module.CRITICAL),
        (Gate([ONE], {}), BROKEN, 1 - 0.8**3, module.CONTRACT),
        (
            Gate([ONE], {}, spec(scores={"path": {"allowance": 1, "floor": 0.5}})),
            MISS,
            0.104,
            module.FLOOR,
        ),
        (Gate([ONE], {}, spec(scores={"path": {"allowance": 0}}), 1), MISS, 0.16, module.ALLOWANCE),
    ],
)
def test_each_hard_rule_is_counted_and_named(gate, miss, expected, rule):
    found = false_blocks(gate, {"0": [PASS] * 16 + [miss] * 4})
    assert near(found, expected)
    assert [cause.rule for cause in found.causes] == [rule]
    assert found.interval[0] < expected < found.interval[1]


def test_a_pin_is_drawn_anew_with_each_baseline():
    pool = [
        replace(drawn, outcomes=drawn.outcomes | {"pin": PASSED})
        for drawn in (draw("a"), draw("b"))
    ]
    assert near(false_blocks(Gate([replace(ONE, pin=True)], {}, draws=1), {"0": pool * 10}), 0.5)


def test_the_interval_covers_a_failure_too_rare_to_have_been_seen(monkeypatch):
    monkeypatch.setattr(module, "_JUDGEMENTS", 100)
    gate = Gate([replace(ONE, critical=True)], {})
    intervals = [
        false_blocks(gate, {"0": [MISS] * k + [PASS] * (20 - k)}).interval for k in range(13)
    ]
    for rate in (0.005, 0.05, 0.1, 0.2, 0.3):
        covered = [
            k for k, (low, high) in enumerate(intervals) if low <= 1 - (1 - rate) ** 3 <= high
        ]
        assert binom.pmf(covered, 20, rate).sum() >= 0.95


def test_the_allowance_and_the_floor_are_the_tightest_that_keep_the_budget():
    members = fixtures(10)
    (found,) = movements(Gate(members, {}), {member.id: [PASS] * 4 + [MISS] for member in members})
    before, now = np.arange(201)[:, None], np.arange(31)
    chances = binom.pmf(before, 200, 0.8) * binom.pmf(now, 30, 0.8)
    drops = before / 200 - now / 30
    assert chances[drops > found.allowance].sum() == pytest.approx(0.01, abs=0.0015)
    assert found.floor == pytest.approx(binom.ppf(0.01, 30, 0.8) / 30, abs=0.001)
    assert found.range == pytest.approx(np.array(binom.interval(0.95, 30, 0.8)) / 30, abs=0.034)


@pytest.mark.parametrize("draws", ["auto", 1])
def test_the_contract_allowance_that_it_advises_ends_those_blocks(draws):
    members = fixtures(4)
    pool = {member.id: [PASS] * 20 for member in members} | {"0": [PASS] * 16 + [BROKEN] * 4}
    gate = Gate(members, {}, draws=draws)
    allowance = contract_allowance(gate, pool)
    found = false_blocks(replace(gate, spec=spec(contract_allowance=allowance)), pool)
    assert 0 < allowance < 0.4
    assert sum(cause.rate for cause in found.causes if cause.rule == module.CONTRACT) <= 0.03
