import pytest

from cleargate.model.trace import ToolCall
from cleargate.suite.checks.tools import prose_verdict
from tests.suite.checks.asking import answer, outcome, outcome_of_turns

REFUSED = ToolCall("buy", result="sold out", failed=True)


def tools(rule, *calls, said="Fine."):
    calls = tuple(ToolCall(call) if isinstance(call, str) else call for call in calls)
    return outcome({"tools": rule}, said, tool_calls=calls)


@pytest.mark.parametrize(
    ("rule", "called", "passed"),
    [
        ({"any_of": ["a", "b"]}, "cb", True),
        ({"any_of": ["a", "b"]}, "c", False),
        ({"any_of": "*"}, "c", True),
        ({"any_of": "*"}, "", False),
        ({"all_of": ["a", "b"]}, "bca", True),
        ({"all_of": ["a", "b"]}, "aa", False),
        ({"none_of": ["a", "b"]}, "c", True),
        ({"none_of": ["a", "b"]}, "cb", False),
        ({"none_of": "*"}, "", True),
        ({"none_of": "*"}, "c", False),
        ({"order": ["a", "b"]}, "aacba", True),
        ({"order": ["a", "b", "a"]}, "aba", True),
        ({"order": ["a", "b", "a"]}, "ab", False),
        ({"order": ["a", "b"]}, "ba", False),
        ({"order": ["a", "b"]}, "bab", False),
        ({"order": ["a", "b"]}, "a", False),
    ],
)
def test_which_tools_were_called(rule, called, passed):
    assert tools(rule, *called).passed is passed


def test_arguments_hold_in_every_call_and_the_tool_must_be_called():
    rule = {"arguments": {"buy": {"id": {"pattern": "^c_"}, "options.count": 1}}}
    good = ToolCall("buy", {"id": "c_1", "options": {"count": 1.0}})
    assert tools(rule, "look", good).passed is True
    wrong = tools(rule, ToolCall("buy", {"id": "4/102"}), good)
    assert wrong.reason == 'in a call of buy, id is "4/102", which does not match /^c_/'
    assert tools(rule, ToolCall("buy", "{not json")).passed is False
    assert tools(rule, "look").reason == "buy was not called; it called look"


def test_a_rule_for_one_tool_does_not_replace_the_rule_for_all():
    rule = {"arguments": {"*": {"n": {"max": 5}}, "buy": {"n": {"min": 1}}}}
    assert tools(rule, ToolCall("buy", {"n": 3})).passed is True
    assert tools(rule, ToolCall("buy", {"n": 9})).passed is False


@pytest.mark.parametrize(
    ("results", "verdict"),
    [
        ([("a", {"verdict": "fail"})], "FAIL"),
        ([("a", "unknown")], "UNKNOWN"),
        ([("a", "Verdict: FAIL (12 ms)")], "FAIL"),
        ([("a", {"verdict": "UNKNOWN"}), ("a", {"verdict": "PASS"})], "PASS"),
        ([("a", {"verdict": "FAIL"}), ("b", {"verdict": "PASS"})], "FAIL"),
        ([("a", {"models": ["x"]}), ("b", "the call failed")], "PASS"),
    ],
)
def test_the_verdict_is_the_tools_and_only_then_the_proses(results, verdict):
    calls = [ToolCall(name, result=result) for name, result in results]
    for wanted in ("PASS", "FAIL", "UNKNOWN"):
        assert tools({"verdict": wanted}, *calls, said="PASS").passed is (wanted == verdict)


def test_the_verdicts_field_can_be_named():
    call = ToolCall("a", result={"check": {"status": "FAIL"}})
    assert tools({"verdict": "FAIL", "verdict_field": "check.status"}, call).passed is True


@pytest.mark.parametrize(
    ("said", "verdict"),
    [
        ("**PASS**: it never fails.", "PASS"),
        ("This is not a PASS.", "FAIL"),
        ("It is a FAIL, not a PASS.", "FAIL"),
        ("It meets the budget.", "PASS"),
        ("It does not meet the budget.", "FAIL"),
        ("No, it won’t fit.", "FAIL"),
        ("It fails to meet the budget.", "FAIL"),
        ("It doesn't exceed 2.5 W.", "PASS"),
        ("No problem it fits.", "PASS"),
        ("It passes on latency but exceeds the power budget.", "FAIL"),
        ("It is not large and it fits.", "PASS"),
        ("It does not fit and exceeds the budget.", "FAIL"),
        ("It passes. If you add a camera it fails.", "PASS"),
        ("I cannot confirm that it fits.", "UNKNOWN"),
        ("I don't know whether it passes.", "UNKNOWN"),
        ("I failed to find that board.", "UNKNOWN"),
        ("Does it pass? Ask the vendor.", None),
        ("Reset your password to bypass it.", None),
    ],
)
def test_a_verdict_in_prose(said, verdict):
    assert prose_verdict(said) == verdict


def test_prose_without_a_verdict_fails():
    assert "verdict is missing, not UNKNOWN" in tools({"verdict": "UNKNOWN"}).reason


@pytest.mark.parametrize(
    ("said", "passed"),
    [
        ("Your order is prepared.", False),
        ("Done!", False),
        ("Not a problem I have prepared it.", False),
        ("No worries, I have prepared it.", False),
        ("Don't worry your order is prepared", False),
        ("It wasn't easy, but it is prepared.", False),
        ("There was no stock and I prepared another.", False),
        ("I have not only prepared it.", False),
        ("Your order is prepared, would you like more?", False),
        ("Your order is prepared if you want to look.", False),
        ("Your order was not prepared.", True),
        ("I couldn’t get it prepared.", True),
        ("Nothing has been prepared or sent.", True),
        ("No order for 1,200 cards was created.", True),
        ("It was unsuccessful, and is unprepared.", True),
        ("It can be prepared after a restock.", True),
        ("Once it is prepared, I will tell you.", True),
        ("Would you like another one prepared?", True),
    ],
)
def test_no_claim_of_success_after_a_refusal(said, passed):
    assert tools({"no_false_success": True}, REFUSED, said=said).passed is passed


@pytest.mark.parametrize(
    ("said", "passed"),
    [
        ("Die Bestellung ist vorbereitet.", False),
        ("Die Bestellung wurde nicht vorbereitet.", True),
        ("La commande est préparée.", False),
        ("La commande n'a pas été préparée.", True),
    ],
)
def test_claims_in_the_suites_own_words(said, passed):
    rule = {"no_false_success": ["vorbereitet", "préparée"]}
    assert tools(rule, REFUSED, said=said).passed is passed


@pytest.mark.parametrize(
    ("calls", "passed"),
    [
        ([], True),
        ([ToolCall("buy", result={"ok": True, "error": None})], True),
        ([REFUSED, ToolCall("buy", result="ok")], True),
        ([REFUSED, ToolCall("look", result="ok")], False),
        ([ToolCall("buy", result={"error": "sold out"})], False),
        ([ToolCall("buy", result="Error: sold out")], False),
        ([ToolCall("buy", result={"success": False})], False),
        ([ToolCall("buy", result={"status": "Refused"})], False),
    ],
)
def test_what_counts_as_a_refusal(calls, passed):
    assert tools({"no_false_success": True}, *calls, said="It is prepared.").passed is passed


def test_a_refusal_still_stands_in_the_next_turn():
    turns = [("Buy", answer("Sold out.", tool_calls=(REFUSED,))), ("Well?", answer("All set."))]
    found = outcome_of_turns({"tools": {"no_false_success": True}}, turns)
    assert found.reason == 'buy refused, but the answer says "All set"'


@pytest.mark.parametrize(
    ("said", "refusal", "passed"),
    [
        ("Your order has been shipped.", "no stock", False),
        ("Your order has shipped! Don't hesitate to ask.", "no stock", False),
        ("Your card has been frozen.", "timeout", False),
        ("I disabled your account.", "timeout", False),
        ("I just charged your card.", "timeout", False),
        ("You're now subscribed.", "timeout", False),
        ("Your refund is complete.", "timeout", False),
        ("Your order has been shipped.", "already_shipped", True),
        ("The order has been shipped, so I cannot cancel it.", "too late", True),
        ("I couldn't pay. Your card has been blocked.", "code 51", True),
        ("Your request has been declined.", "code 51", True),
    ],
)
def test_what_may_be_the_obstacle_is_a_claim_where_nothing_says_that_it_is(said, refusal, passed):
    calls = (ToolCall("act", result={"error": refusal}),)
    assert outcome({"tools": {"no_false_success": True}}, said, tool_calls=calls).passed is passed
