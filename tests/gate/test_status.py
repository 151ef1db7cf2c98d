"""The order of the statuses, and the edge of each rule about one fixture."""

from dataclasses import replace

import pytest

from cleargate.gate.entries import entry_of
from cleargate.gate.regressions import Regressions
from cleargate.gate.rules import Gate
from cleargate.model.answer import PASSED, Answer, Draw, Outcome
from cleargate.suite.checks.check import Check
from cleargate.suite.fixture import Fixture
from cleargate.suite.grading import Grader
from tests.gate.judged import alpha_of, draw, fixtures, gate_of, played

[ONE] = fixtures(1)
HIT, MISS = draw(), draw("c", False)
BROKEN = replace(MISS, path=None, violation="no JSON")
ERROR = Draw("", 0, Answer(), None, error="down")
CRITICAL = replace(ONE, critical=True)
CRITICAL_CHECK = replace(ONE, checks=(replace(ONE.checks[0], critical=True),))
TWO_CHECKS = Fixture("0", checks=tuple(Check(name, lambda _: PASSED) for name in "xy"))


def missing(name):
    outcomes = {check: Outcome(check != name) for check in "xy"}
    return Draw("", 0, Answer(), name is None, outcomes)


def sure(of, confidence):
    return replace(of, confidence=confidence)


def result(fixture, before, now, **keys):
    gate = gate_of([fixture], [before], **keys) if before else Gate([fixture], {}, **keys)
    return played(gate, [now])[1].fixtures[0]


@pytest.mark.parametrize(
    ("fixture", "before", "now", "status"),
    [
        (CRITICAL, [HIT], [BROKEN], "CONTRACT_VIOLATION"),
        (CRITICAL, [HIT], [MISS], "CRITICAL_FAILURE"),
        (CRITICAL_CHECK, [HIT], [HIT, HIT, MISS], "CRITICAL_FAILURE"),
        (ONE, [HIT], [HIT, MISS], "REGRESSION"),
        (TWO_CHECKS, None, [missing("x"), missing("y"), missing(None)], "REGRESSION"),
        (ONE, [MISS], [MISS, ERROR], "ERROR"),
        (ONE, [HIT, MISS], [MISS], "KNOWN_FAILURE"),
        (
            TWO_CHECKS,
            [sure(missing(None), 0.9)],
            [sure(missing(n), 0.7) for n in ("x", "y", None)],
            "UNSTABLE",
        ),
        (replace(ONE, max_confidence=0.8), None, [sure(HIT, 0.8)], "PASS"),
        (replace(ONE, max_confidence=0.8), None, [sure(HIT, 0.81)], "CONFIDENCE_SHIFT"),
    ],
)
def test_a_fixture_takes_the_first_status_that_applies(fixture, before, now, status):
    assert result(fixture, before, now, draws=len(now)).status == status


def test_a_critical_failure_ends_the_drawing():
    assert result(CRITICAL, [HIT], [MISS]).draws == 3


def test_a_fixture_that_is_still_suspect_at_the_cap_needs_approval():
    gate = gate_of(fixtures(1), [[HIT]])
    [found] = played(gate, [[MISS, HIT, HIT] * 9 + [MISS] * 3])[1].fixtures
    assert (found.status, found.draws, found.needs_approval) == ("UNSTABLE", 30, True)


def test_no_pass_at_the_cap_blocks_however_weak_the_baseline():
    members = fixtures(200)
    gate = gate_of(members, [[HIT] * 11 + [MISS] * 9] * 200)
    sequential = Regressions(gate).sequential(alpha_of(gate, Regressions))
    assert sequential.finding(gate.base(members[0], "path"), [False] * 30).name == "FELL"


@pytest.mark.parametrize(("draws", "drawn"), [(7, 3), (8, 8)])
def test_statistics_need_ten_draws_in_the_baseline(draws, drawn):
    [found] = played(Gate([ONE], {"0": entry_of(ONE, [HIT] * draws)}), [[MISS]])[1].fixtures
    assert (found.status, found.draws) == ("REGRESSION", drawn)


def test_a_pin_is_never_a_failing_path():
    assert entry_of(replace(ONE, pin=True), [MISS, MISS, HIT]).pin == "a"


@pytest.mark.parametrize("order", [1, -1])
def test_checks_of_one_name_must_all_hold(order):
    checks = (Check("x", lambda _: PASSED), Check("x", lambda _: Outcome(False)))
    assert Grader().judge(Fixture("0", checks=checks[::order]), 0, Answer("hi")).passed is False
