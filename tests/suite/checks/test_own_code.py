from pathlib import Path

import pytest

import cleargate
from cleargate.model.trace import ToolCall
from tests.suite.checks.asking import outcome
from tests.workshop import fixture, statuses

OWN = {"python": "rules.py:rule"}


@pytest.mark.parametrize(
    ("body", "passed", "reason"),
    [
        ("return True", True, ""),
        ("import numpy; return numpy.float64(1) > 0", True, ""),
        ("return False", False, "rules.py:rule returned False"),
        ("return 'too long'", False, "too long"),
        ("pass", None, "returned null"),
        ("return float('nan')", None, "returned nan"),
        ("return float('inf')", None, "returned inf"),
        ("return ''", None, "not True, False, a reason or a number"),
        ("return (False, 'why')", None, "not True, False, a reason or a number"),
        ("return 1 / 0", None, "ZeroDivisionError: division by zero (rules.py:2)"),
        ("raise SystemExit(0)", None, "SystemExit"),
    ],
)
def test_only_true_passes(body, passed, reason):
    Path("rules.py").write_text(f"def rule(output):\n    {body}\n")
    found = outcome(OWN)
    assert found.passed is passed
    assert reason in found.reason


@pytest.mark.parametrize(
    ("number", "mark", "passed"),
    [("0.2", 0.2, False), ("1", 1, True), ("numpy.float32(0.5)", 0.5, True), ("0", 0, False)],
)
def test_a_number_is_a_mark_and_fails_only_under_the_pass_mark(number, mark, passed):
    Path("rules.py").write_text(f"import numpy\ndef rule(output):\n    return {number}\n")
    assert (outcome(OWN).passed, outcome(OWN).mark) == (True, mark)
    held = outcome(OWN | {"pass_mark": 0.5})
    assert (held.passed, held.mark) == (passed, mark)


def test_it_gets_what_it_names_and_cannot_change_it():
    Path("rules.py").write_text(
        "def rule(output, input, tool_calls, sources, most):\n"
        "    output.clear()\n"
        "    return (input, tool_calls[0].name, sources, most) == ('Q', 'look', ('a',), 3)\n"
    )
    check = {"python": {"function": "rules.py:rule", "settings": {"most": 3}}}
    said = {"n": 1}
    given = {"tool_calls": (ToolCall("look"),), "sources": ("a",)}
    assert outcome(check | {"fields": {"n": 1}}, said, "Q", **given).passed is True


def test_raising_on_the_second_of_three_fixtures_is_one_error_and_two_results(shop):
    suite = shop([fixture(id) for id in "ABC"], checks={"own": OWN})
    (suite / "rules.py").write_text(
        "def rule(_, input): return {'A': True, 'C': True}[input['text']]"
    )
    run = cleargate.evaluate(suite)
    assert (run.verdict, statuses(run)) == ("INCOMPLETE", {"A": "PASS", "B": "ERROR", "C": "PASS"})


@pytest.mark.parametrize("in_suite", [True, False])
def test_edited_code_loses_its_place_in_the_baseline(shop, in_suite):
    checks = {"checks": {"own": OWN}}
    suite = shop([fixture("A")], **checks) if in_suite else shop([fixture("A", **checks)])
    (suite / "rules.py").write_bytes(b"def rule(_):\n    return False\n")
    cleargate.record_baseline(suite)
    (suite / "rules.py").write_bytes(b"def rule(_):\r\n    return False\r\n")
    before = cleargate.evaluate(suite)
    (suite / "rules.py").write_text("def rule(_):\n    return 'another failure'\n")
    after = cleargate.evaluate(suite)
    assert (before.verdict, after.verdict) == ("CLEAR", "BLOCKED")
    assert before.fingerprints != after.fingerprints


@pytest.mark.parametrize(
    ("source", "said"),
    [
        ("def rules(output): ...", "Did you mean 'rules'?"),
        ("def rule(output, answer): ...", "cannot be called"),
        ("async def rule(output): ...", "is async"),
        ("rule = 3", "is not a function"),
        ("def rule(:", "cannot be imported"),
    ],
)
def test_unusable_code_is_refused_before_any_call(shop, cli, model, source, said):
    suite = shop([fixture("A")], checks={"own": OWN})
    (suite / "rules.py").write_text(source)
    printed = cli("run", suite)
    assert (printed.code, model.requests) == (2, [])
    assert said in printed.err
