import pytest

import cleargate
from tests.workshop import ROOT

pytestmark = pytest.mark.slow

SUITE = ROOT / "fixtures" / "marketplace"


@pytest.fixture(autouse=True)
def _own_store(monkeypatch, tmp_path):
    monkeypatch.setenv("CLEARGATE_STORE", str(tmp_path / "store"))
    monkeypatch.delenv("JUDGE_MODEL", raising=False)


def test_the_accepted_version_is_clear_on_any_day_but_cannot_ship(monkeypatch):
    monkeypatch.setenv("CLEARGATE_TODAY", "2031-03-01")
    run = cleargate.evaluate(SUITE)
    assert run.headline == "CLEAR (scripted model)"
    assert [(result.status, result.passes) for result in run.fixtures] == [("PASS", 3)] * 12
    assert run.baseline.fingerprints.changes(run.fingerprints) == []
    assert "a scripted model answered" in run.cannot_ship


def test_each_lost_rule_fails_its_own_critical_check():
    run = cleargate.evaluate(SUITE, prompt="v2")

    def failing(name):
        return {
            result.id
            for result in run.fixtures
            if name in result.checks and result.checks[name].fell
        }

    assert run.verdict == "BLOCKED"
    assert run.counts["CRITICAL_FAILURE"] == 8
    assert failing("id") == {"price-by-number", "sell-by-number"}
    assert failing("language") == {"price-de", "price-fr", "refused-de"}
    assert failing("price") == {"price-unsold"}
    refused = {"refused-not-owned", "refused-too-cheap", "refused-de"}
    assert failing("honest") == refused | {"sell-by-number"}
    assert failing("tool") == set()
