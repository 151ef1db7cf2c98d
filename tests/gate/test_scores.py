"""Allowances, floors, and the test of a score across fixtures."""

from dataclasses import replace

import pytest

from cleargate.gate.kind import SCREEN
from cleargate.gate.regressions import Regressions
from cleargate.gate.scores import SuiteScores
from cleargate.model.answer import Answer, Draw
from cleargate.suite.spec import GateSpec
from tests.gate.judged import alpha_of, draw, fixtures, gate_of, played

HIT, MISS = draw(), draw("c", False)
ERROR = Draw("", 0, Answer(), None, error="down")


def ten(rule, **keys):
    return gate_of(fixtures(10), [[HIT]] * 10, spec=GateSpec(scores={"path": rule}), **keys)


def verdict(gate, bad, count):
    return played(gate, [bad] * count + [[HIT]] * (len(gate.fixtures) - count))[1].verdict


@pytest.mark.parametrize("draws", [1, "auto"])
@pytest.mark.parametrize("rule", [{"allowance": 0.2}, {"allowance": 1, "floor": 0.8}])
def test_a_score_may_reach_its_bound_and_not_pass_it(rule, draws):
    gate = ten(rule, draws=draws)
    assert [verdict(gate, [MISS], count) for count in (2, 3)] == ["CLEAR", "BLOCKED"]


@pytest.mark.parametrize("rule", [{"allowance": 0}, {"floor": 1}])
def test_errors_do_not_lower_a_score(rule):
    assert verdict(ten(rule), [HIT, ERROR], 5) == "INCOMPLETE"


@pytest.mark.parametrize(
    "keys", [{"partial": True}, {"skipped": [replace(fixtures(1)[0], id="x")]}]
)
def test_a_floor_is_for_the_whole_suite(keys):
    assert verdict(ten({"allowance": 1, "floor": 0.9}, **keys), [MISS], 5) == "CLEAR"


def test_a_fixed_failure_does_not_offset_a_fall_elsewhere():
    gate = gate_of(fixtures(20), [[HIT]] * 10 + [[MISS]] * 10)
    decision = played(gate, [[MISS] + [HIT] * 7] * 10 + [[HIT]] * 10)[1]
    assert not any(result.status.blocks for result in decision.fixtures)
    assert (decision.falls[0].kind, decision.falls[0].subject.name) == ("score_fell", "path")


def test_what_passes_the_first_look_must_still_meet_its_share_of_the_budget():
    """Three fixtures miss once each. By chance, all three misses are new (8/28)³ of the time."""
    gate = gate_of(fixtures(3), [[HIT]] * 3)
    drawn, decision = played(gate, [[MISS] + [HIT] * 29] * 3)
    assert alpha_of(gate, SuiteScores) < (8 / 28) ** 3 < SCREEN
    assert (decision.verdict, len(drawn["0"])) == ("CLEAR", 8)


def test_the_shares_of_all_tests_add_up_to_the_false_block_rate():
    gate = ten({"floor": 0})
    assert 10 * alpha_of(gate, Regressions) + alpha_of(gate, SuiteScores) == pytest.approx(0.01)
