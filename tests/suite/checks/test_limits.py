import pytest

from tests.suite.checks.asking import outcome


@pytest.mark.parametrize(
    ("rule", "took", "passed"),
    [
        ({"latency": 2}, {"latency": 2.0}, True),
        ({"latency": 2}, {"latency": 2.01}, False),
        ({"latency": 2}, {}, None),
        ({"cost": 0.3}, {"cost": 0.1 + 0.2}, True),
        ({"cost": 0.3}, {"cost": 0.300001}, False),
        ({"cost": 0}, {"cost": 0.0}, True),
        ({"cost": 0}, {"cost": 1e-7}, False),
        ({"cost": 1}, {}, None),
        ({"cost": 1}, {"cost": 0.0, "cached": True}, None),
        ({"cost": 1, "latency": 2}, {"latency": 3.0}, False),
    ],
)
def test_a_limit_holds_fails_or_cannot_be_told(rule, took, passed):
    assert outcome({"limits": rule}, **took).passed is passed
