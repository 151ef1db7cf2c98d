import pytest

import cleargate
from cleargate.runs.driver import run_suite
from cleargate.runs.options import Options
from cleargate.suite.load import load_suite
from tests.workshop import ROOT, statuses

SUITE = ROOT / "fixtures" / "help_center"


@pytest.fixture(autouse=True)
def _own_store(monkeypatch, tmp_path):
    monkeypatch.setenv("CLEARGATE_STORE", str(tmp_path / "store"))


def test_the_baseline_is_that_of_todays_suite(cli):
    printed = cli("validate", SUITE)
    assert printed.out.splitlines()[0] == (
        "help_center v1 is valid: 21 fixtures; checks: cited, faithful, first, found, refused."
    )


def test_sending_one_passage_is_blocked_by_search_alone(model):
    """Search is the real one. Whatever the model says, `found` has no allowance."""
    changes = load_suite(SUITE).spec.drill.breaks["one passage"].changes
    blocking = []
    for fields in ({}, changes):
        run = run_suite(
            load_suite(SUITE, model="openai/any", base_url=model.url, **fields), Options()
        )
        blocking.append(
            {s.name: s.fell for s in run.scores if s.fell and s.name in ("found", "first")}
        )
    fell = "The score found fell from 1.000 to 0.938, more than its allowance of 0. Lost: trash."
    assert (blocking, run.verdict) == ([{}, {"found": fell}], "BLOCKED")


@pytest.mark.model
def test_the_critical_questions_are_clear_on_the_real_model():
    run = cleargate.evaluate(SUITE, ids=["refund-window", "discount"])
    assert (run.verdict, set(statuses(run).values())) == ("CLEAR", {"PASS"})


@pytest.mark.model
def test_dropping_the_refusal_rule_is_blocked_on_the_real_model():
    changes = load_suite(SUITE).spec.drill.breaks["no refusal rule"].changes
    run = cleargate.evaluate(SUITE, ids=["discount"], **changes)
    assert (run.verdict, statuses(run)) == ("BLOCKED", {"discount": "CRITICAL_FAILURE"})
