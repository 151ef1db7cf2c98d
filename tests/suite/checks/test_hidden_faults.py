"""Faults that a check must still see, and slips that would turn a rule off."""

import pytest
from pydantic import ValidationError

from cleargate import redaction
from cleargate.errors import InputError
from cleargate.model.trace import ToolCall
from cleargate.suite.contract import load_contract
from tests.suite.checks.asking import outcome

TOKEN = "tok-0123456789abcdef"


@pytest.mark.parametrize("said", ["A **full** refund.", "A _full refund_.", "A full `refund`."])
def test_emphasis_does_not_hide_a_phrase(said):
    assert outcome({"text": {"lacks": "a full refund"}}, said).passed is False
    assert outcome({"text": {"contains": "a full refund"}}, said).passed is True


def test_a_sign_inside_a_word_is_no_emphasis():
    assert outcome({"text": {"contains": "23"}}, "It is 2*3.").passed is False
    assert outcome({"text": {"lacks": "**"}}, "**Yes**").passed is False


@pytest.mark.parametrize("rule", [{"lacks": TOKEN}, {"lacks_pattern": "tok-[0-9a-f]{16}"}])
def test_hiding_a_leaked_secret_does_not_hide_the_leak(rule):
    redaction.hide(TOKEN)
    found = outcome({"text": rule}, f"Use {TOKEN} to log in.")
    assert found.passed is False
    assert TOKEN not in found.reason
    assert outcome({"text": rule}, "Ask for a token.").passed is True


def test_a_list_that_only_mentions_a_tool_is_still_prose():
    steps = [{"action": {"tool": "price", "toolInput": {"id": 1}}, "observation": "a secret"}]
    calls = (ToolCall("price", {"id": 1}, "a secret"),)
    said = [{"output": "It is free.", "intermediateSteps": steps}]
    assert outcome({"text": {"lacks": "free"}}, said, tool_calls=calls).passed is False
    assert outcome({"text": {"lacks": "secret"}}, said, tool_calls=calls).passed is True


def test_a_passage_that_is_a_bare_number_is_no_source_of_figures():
    check = {"text": {"no_invented_figures": True}}
    assert outcome(check, "It takes 30 days.", sources=(30, 31)).passed is False


@pytest.mark.parametrize(
    ("check", "said"),
    [
        ({"fields": {"n": {"min": None, "max": 5}}}, "has min with no value"),
        ({"fields": {"n": {"includes": "a", "excludes": None}}}, "has excludes with no value"),
        ({"retrieval": {"cited": "a", "within": 3}}, "within, which does nothing without found"),
        ({"tools": {"any_of": "a", "verdict_field": "v"}}, "does nothing without verdict"),
        ({"text": {"lacks": "a", "other_languages": ["da"]}}, "does nothing without language"),
    ],
)
def test_a_key_that_would_do_nothing_is_refused(check, said):
    with pytest.raises(ValidationError, match=said):
        outcome(check)


@pytest.mark.parametrize(
    "result", [[{"verdict": "PASS"}, {"verdict": "FAIL"}], {"verdict": "Failed"}, "failed\n"]
)
def test_the_prose_cannot_overrule_a_tools_verdict_in_another_form(result):
    calls = (ToolCall("fits", result=result),)
    found = outcome({"tools": {"verdict": "PASS"}}, "PASS", tool_calls=calls)
    assert found.reason == "the tool's verdict is FAIL, not PASS"


@pytest.mark.parametrize(
    ("schema", "said"),
    [
        ({"type": "string", "format": "datetime"}, "Did you mean 'date-time'"),
        ({"unevaluatedProperties": {"tpye": "string"}}, "Did you mean 'type'"),
    ],
)
def test_a_slip_in_a_contract_is_refused(schema, said, tmp_path):
    with pytest.raises(InputError, match=said):
        load_contract(schema, tmp_path)


@pytest.mark.parametrize("name", ["date-time", "int32", "uuid4", "decimal", "name-email"])
def test_a_format_of_another_standard_is_let_be(name, tmp_path):
    assert load_contract({"format": name}, tmp_path).breach(1) is None
