from pathlib import Path

import pytest
from pydantic import ValidationError

from cleargate.files.document import parse_yaml
from cleargate.files.dotted import MISSING, field_of
from cleargate.suite.checks.matchers import Matcher
from tests.suite.checks.asking import outcome


def matcher(text):
    return Matcher.model_validate(parse_yaml(f"it: {text}", Path("it.yaml")).value["it"])


@pytest.mark.parametrize(
    ("written", "matching", "others"),
    [
        ("standard_review", ["standard_review"], ["review", "", "Standard_Review", None]),
        ("8", [8, 8.0], [28, 8.01, [8]]),
        ("'8'", ["8"], [8]),
        ("1", [1], [True]),
        ("false", [False], [0, None, ""]),
        ("null", [None], [0, False, "null"]),
        ("1.10", [1.1, "1.10"], ["1.1"]),
        ("no", ["no"], [False]),
        ("{equals: {a: [1]}}", [{"a": [1.0]}], [{"a": [True]}, {"a": [1], "b": 2}]),
        ("{one_of: [a, 2]}", ["a", 2.0], ["ab", ["a"]]),
        ("{min: 0}", [0, 0.1], [-0.1, True, "1", None]),
        ("{min: 0.65, max: 0.7}", [0.65, 0.7], [0.649, 0.701]),
        ("{max: 0}", [0, -1], [0.1, False]),
        ("{pattern: 'c_[0-9]+$'}", ["id c_12"], ["c_12x", 12, ["c_12"]]),
        ("{sequence: [a, b]}", [["a", "b"]], [["b", "a"], ["a"], ["a", "b", "b"], "ab"]),
        ("{sequence: []}", [[]], [["a"], None]),
        ("{includes: [a, b]}", [["b", "c", "a"]], [["a"], "ab", {"a": 1, "b": 1}]),
        ("{excludes: a}", [[], ["ab"]], [["b", "a"], "b", None]),
        ("{count: 0}", [[]], [[1], "", {}]),
        ("{count: {min: 1, max: 2}}", [[1], [1, 2]], [[], [1, 2, 3]]),
        ("{each: {min: 1}}", [[], [1, 2]], [[1, 0], 1]),
        ("{each: {fields: {a.b: 1}}}", [[{"a": {"b": 1}}]], [[{"a": {"b": 1}}, {"a": {}}], [1]]),
        ("{includes: a, count: 1}", [["a"]], [["a", "b"], ["b"]]),
    ],
)
def test_what_matches(written, matching, others):
    rule = matcher(written)
    assert [value for value in matching if list(rule.faults(value))] == []
    assert [value for value in [*others, MISSING] if not list(rule.faults(value))] == []


@pytest.mark.parametrize(
    ("written", "why"),
    [
        ("{}", "has no rule"),
        ("{min: null}", "has no rule"),
        ("{oneof: [a]}", "unknown key"),
        ("{one_of: []}", "at least 1"),
        ("{min: 2, max: 1}", "min above max"),
        ("{min: true}", "must be a number"),
        ("{pattern: '('}", "not a regular expression"),
        ("{fields: {}}", "at least 1"),
    ],
)
def test_a_matcher_that_could_never_fail_or_pass_is_refused(written, why):
    with pytest.raises(ValidationError, match=why):
        matcher(written)


def test_dotted_names():
    output = {"a": [{"b": 0}], "x.y": 1}
    found = [field_of(output, name) for name in ("a.0.b", "x.y", "$", "a.1", "a.b", "a.0.b.c")]
    assert found == [0, 1, output, MISSING, MISSING, MISSING]


def test_a_reason_names_the_field_the_item_and_both_values():
    check = {"fields": {"items": {"each": {"fields": {"score": {"max": 1}}}}}}
    found = outcome(check, {"items": [{"score": 1}, {"score": 1.5}]})
    assert found.reason == "items.1.score is 1.5, over 1"
    assert "fenced" in outcome(check, '```{"items": []}```').reason
