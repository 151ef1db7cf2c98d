"""A failed check lists every rule that was broken, each under a label of its own."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cleargate import limits, redaction
from cleargate.files.dotted import MISSING
from cleargate.model.answer import Answer
from cleargate.model.trace import ToolCall
from cleargate.suite.checks.judge import read_judge_reply
from cleargate.suite.checks.matchers import MOST_PARTS, Matcher
from cleargate.suite.checks.parse import Violation, parse_json
from cleargate.suite.grading import Grader, pin_outcome
from cleargate.suite.load import load_suite
from tests.suite.checks.asking import outcome
from tests.workshop import write_yaml

ORDER = {"id": 7, "lines": [{"price": 5.39}, {"price": 2}]}


def labels(check, said="Fine.", **more):
    return list(outcome(check, said, **more).broken)


@pytest.fixture
def grade(tmp_path):
    """Grades the answers, one for each turn, by a suite of one fixture."""

    def graded(fixture, *texts, grader=None, **suite):
        (tmp_path / "app.py").write_text(
            "def answer(input, history): ...\ndef no(output): return False\n"
        )
        suite |= {"name": "app", "target": {"python": "app.py:answer"}}
        write_yaml(tmp_path / "suite.yaml", suite | {"fixtures": [{"id": "A", **fixture}]})
        turns = tuple(map(Answer, texts))
        answer = turns[0] if len(turns) == 1 else Answer(texts[-1], turns=turns)
        return (grader or Grader()).judge(load_suite(tmp_path).fixtures[0], 0, answer)

    return graded


def test_each_phrase_is_a_rule_and_the_first_gives_the_reason():
    check = {"text": {"contains": ["red", "blue"], "lacks": ["cat", "dog"], "pattern": "^x"}}
    found = outcome(check, "A red dog")
    assert found.reason == 'the answer lacks blue: "A red dog"'
    assert found.broken == {
        "text.contains[1]": found.reason,
        "text.lacks[1]": "the answer holds dog",
        "text.pattern": 'the answer does not match /^x/: "A red dog"',
    }
    assert labels(check, "x red blue") == []


@pytest.mark.parametrize(
    ("matcher", "value", "broken"),
    [
        (1, 2, ["equals"]),
        ({"one_of": [1, 2], "min": 4, "max": 9}, 3, ["one_of", "min"]),
        ({"min": 4, "max": 9}, "5", ["min", "max"]),
        (
            {"includes": ["a", "b"], "excludes": ["c", "d"]},
            ["b", "d"],
            ["includes[0]", "excludes[1]"],
        ),
        (
            {"excludes": ["c", "d"], "count": 1},
            "cd",
            ["excludes[0]", "excludes[1]", "count.equals"],
        ),
        ({"each": {"min": 1, "max": 2}}, [1, 3, 0, 4], ["each.max", "each.min"]),
        ({"each": {"min": 1, "max": 2}}, None, ["each.min", "each.max"]),
        (
            {"fields": {"a": {"max": 1}, "b": 1, "c": 1}},
            {"a": 2, "b": 1},
            ["fields.a.max", "fields.c.equals"],
        ),
        ({"sequence": ["a", "b"]}, ["a", "x", "y"], ["sequence[1]", "sequence (no more items)"]),
        ({"sequence": []}, None, ["sequence (no more items)"]),
        ({"equals": ORDER}, ORDER | {"id": 8, "x": 1}, ["equals.id", "equals (no other keys)"]),
        ({"equals": {"li@example.com": 1}}, {"li@example.com": 2}, ["equals[key 0]"]),
    ],
)
def test_the_rules_of_a_matcher(matcher, value, broken):
    assert labels({"fields": {"it": matcher}}, {"it": value}) == [f"fields.it.{b}" for b in broken]


def test_a_wrong_part_of_an_object_is_named():
    said = {"id": 7, "lines": [{"price": 53.9}, {"price": 2}]}
    broken = outcome({"fields": {"$": {"equals": ORDER}}}, said).broken
    assert list(broken) == ["fields.$.equals.lines[0].price"]
    assert broken["fields.$.equals.lines[0].price"] == "lines.0.price is 53.9, not 5.39"


def test_the_parts_of_a_long_value_are_bounded():
    expected = list(range(3 * MOST_PARTS))
    check = {"fields": {"$": {"sequence": expected}}}
    assert len(labels(check, [])) == MOST_PARTS + 1
    assert labels(check, [*expected[:-1], -1]) == ["fields.$.sequence (the rest)"]


def test_a_dotted_name_is_not_taken_for_a_rule():
    check = {"fields": {"a": {"count": {"max": 0}}, "a.count": {"max": 0}, "a.0": 2}}
    assert labels(check, {"a": [1]}) == [
        "fields.a.count.max",
        'fields."a.count".max',
        "fields.a.0.equals",
    ]


KEYS = st.sampled_from("ab")
VALUES = st.recursive(
    st.sampled_from([None, True, 0, 1, 3, "a"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner),
    max_leaves=4,
)
MATCHERS = st.recursive(
    st.fixed_dictionaries({"equals": VALUES})
    | st.fixed_dictionaries({"sequence": st.lists(VALUES, max_size=2)})
    | st.sampled_from([{"min": 1, "max": 2}, {"pattern": "a"}, {"includes": 0, "excludes": 1}]),
    lambda inner: (
        st.fixed_dictionaries({"each": inner, "count": inner})
        | st.fixed_dictionaries({"fields": st.dictionaries(KEYS, inner, min_size=1)})
    ),
    max_leaves=3,
)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(MATCHERS, VALUES)
def test_a_missing_field_breaks_every_rule_that_any_value_can(written, value):
    matcher = Matcher.model_validate(written)
    every = [fault.rule for fault in matcher.faults(MISSING)]
    assert len(set(every)) == len(every) > 0
    assert {fault.rule for fault in matcher.faults(value)} <= set(every)


def test_missing_prose_breaks_the_rules_that_read_it():
    check = {
        "text": {"field": "reply", "lacks": ["a", "b"], "no_invented_figures": True},
        "tools": {"field": "reply", "verdict": "PASS", "none_of": "buy"},
        "retrieval": {"field": "reply", "refusal": "No.", "found": ["x", "y"], "cited": "x"},
    }
    assert labels(check, {"other": 1}, sources=("x",)) == [
        *("text.lacks[0]", "text.lacks[1]", "text.no_invented_figures", "tools.verdict"),
        *("retrieval.refusal", "retrieval.found[1]", "retrieval.cited[0]"),
    ]


def test_the_rules_of_tools():
    arguments = {"refund": {"amount": {"min": 1, "max": 9}}}
    check = {"tools": {"all_of": ["find", "refund"], "none_of": ["a", "b"], "arguments": arguments}}
    calls = (ToolCall("refund", {"amount": 10}), ToolCall("b"))
    assert labels(check, tool_calls=calls) == [
        *("tools.all_of[0]", "tools.none_of[1]", "tools.arguments.refund.amount.max")
    ]
    assert labels(check, tool_calls=(ToolCall("find"),)) == [
        *("tools.all_of[1]", "tools.arguments.refund"),
        *("tools.arguments.refund.amount.min", "tools.arguments.refund.amount.max"),
    ]


def test_a_rule_that_cannot_tell_is_not_broken_and_hides_none():
    check = {"limits": {"latency": 1, "cost": 1}}
    assert labels(check, latency=2, cost=2) == ["limits.latency", "limits.cost"]
    assert labels(check, cost=2) == ["limits.cost"]
    assert (outcome(check, cost=0).passed, labels(check, cost=0)) == (None, [])


def test_a_slow_pattern_hides_no_later_rule(monkeypatch):
    monkeypatch.setattr(limits, "PATTERN_SECONDS", 0.05)
    check = {"text": {"pattern": "^(a|aa)+$", "lacks_pattern": "!"}}
    assert labels(check, "a" * 200 + "!") == ["text.lacks_pattern"]


def test_every_turn_and_every_check_of_one_name_has_its_own_labels(grade):
    rule = {"text": {"lacks": "bad"}}
    fixture = {
        "turns": [{"input": "1"}, {"input": "2", "checks": {"it": rule}}],
        "checks": {"it": rule | {"turns": "every"}},
    }
    found = grade(fixture, "bad", "bad", checks={"it": rule}).outcomes["it"]
    assert found.reason == "turn 1: the answer holds bad"
    assert list(found.broken) == [
        *("turn 1: fixture: text.lacks[0]", "turn 2: fixture: text.lacks[0]"),
        *("turn 2: text.lacks[0]", "turn 1: suite: text.lacks[0]", "turn 2: suite: text.lacks[0]"),
    ]
    assert found.broken["turn 2: text.lacks[0]"] == "turn 2: the answer holds bad"


def test_expect_and_the_kinds_of_one_name_have_their_own_labels(grade):
    check = {"fields": {"day": "+1 day"}, "python": "app.py:no"}
    fixture = {"input": "1", "expect": {"day": "+2 days"}, "checks": {"day": check}}
    draw = grade(fixture, '{"day": 0}', checks={"day": check}, relative_dates=True)
    assert list(draw.outcomes["day"].broken) == [
        *("expect.day.equals", "fields.day.equals", "python"),
        *("suite: fields.day.equals", "suite: python"),
    ]


def test_a_violation_lists_no_rules(grade):
    found = grade({"input": "1", "expect": {"a": 1}}, " ").outcomes["a"]
    assert (found.passed, found.broken) == (False, {})


def test_a_pin_is_one_rule():
    assert list(pin_outcome("a", "b").broken) == ["pin"]


def test_a_reason_that_cuts_the_answer_leaves_no_part_of_a_secret():
    secret = "tok-55501234.abcdefghijklmnop"
    redaction.hide(secret)
    refused = (ToolCall("pay", failed=True),)
    with pytest.raises(Violation) as violation:
        parse_json("x" * 45 + secret, lenient=False)
    reasons = [
        str(violation.value),
        outcome({"text": {"contains": "y"}}, "x" * 62 + secret).reason,
        outcome({"text": {"no_invented_figures": True}}, secret).reason,
        outcome({"tools": {"no_false_success": True}}, f"Sent {secret}", tool_calls=refused).reason,
        read_judge_reply(Answer(json.dumps({"reason": "x" * 285 + secret, "pass": False}))).reason,
    ]
    assert [reason for reason in reasons if not reason or "55501234" in reason] == []
