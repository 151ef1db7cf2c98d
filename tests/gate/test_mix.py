import pytest
from scipy.stats import hypergeom

from cleargate.suite.spec import Routing
from tests.gate.judged import draw, fixtures, gate_of, played

ROUTING = Routing(path="path", confidence="confidence", threshold=0.65, fallback="fallback")
A, B = [draw("a")], [draw("b")]


def test_the_chance_of_a_move_is_hypergeometric():
    gate = gate_of(fixtures(2), [A, A], routing=ROUTING)
    _, decision = played(gate, [A + B, A + B])
    [found] = [fall for fall in decision.falls if fall.subject.name == "b"]
    assert found.p_value == pytest.approx(hypergeom.pmf(4, 28, 4, 8) ** 2)
    assert (found.before, found.now) == (0, 0.5)
    assert decision.verdict == "BLOCKED"


@pytest.mark.parametrize(("moved", "verdict"), [(2, "CLEAR"), (3, "BLOCKED")])
def test_acceptable_answers_may_move_ten_points_and_no_more(moved, verdict):
    gate = gate_of(fixtures(20), [A] * 20, routing=ROUTING)
    _, decision = played(gate, [B] * moved + [A] * (20 - moved))
    assert decision.verdict == verdict
    assert {path.path: path.share for path in decision.paths}["b"] == pytest.approx(moved / 20)


def test_a_fix_may_move_the_mix_any_distance():
    gate = gate_of(fixtures(10, ("a",)), [[draw("b", passed=False)]] * 10, routing=ROUTING)
    assert played(gate, [A] * 10)[1].verdict == "CLEAR"


def test_a_large_move_that_chance_explains_does_not_block():
    gate = gate_of(fixtures(2), [A + B] * 2, routing=ROUTING)
    assert played(gate, [B + B + A] * 2)[1].verdict == "CLEAR"
