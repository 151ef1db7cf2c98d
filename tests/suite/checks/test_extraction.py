"""Tolerances, objects in part, lists in any order, and what a difference says."""

import json
from itertools import permutations
from pathlib import Path

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from cleargate import evaluate
from cleargate.model.answer import Answer
from cleargate.suite.checks.judge import read_judge_reply
from cleargate.suite.checks.matchers import Matcher
from cleargate.suite.checks.parse import parse_json, parse_text
from cleargate.suite.contract import load_contract
from cleargate.suite.expectations import expected
from cleargate.suite.fixture import Fixture
from cleargate.suite.grading import Grader
from tests.suite.checks.asking import outcome
from tests.workshop import fixture, say

PROPERTY = settings(max_examples=150, deadline=None, database=None)
LINES = [{"sku": f"item-{n}", "price": price} for n, price in enumerate([1, 2.5, 9.99, 5.39, 7])]


def holds(matcher, value):
    return not list(Matcher.model_validate(matcher).faults(value))


def graded(expect, text, **grader):
    matchers = {name: Matcher.model_validate(rule) for name, rule in expect.items()}
    checks = expected(matchers, None, None).checks
    return Grader(**grader).judge(Fixture("A", "Q", checks), 0, Answer(text))


@pytest.mark.parametrize(
    ("matcher", "right", "wrong"),
    [
        ({"equals": 5.39, "tolerance": 0.01}, [5.38, 5.39, 5.4], [5.401, "5.39", -5.39, None]),
        ({"equals": -200, "tolerance": "1%"}, [-198, -202], [-197.9, 200]),
        ({"equals": 1, "tolerance": 1}, [0, 2], [True, False]),
        ({"equals": 2**63, "tolerance": 1}, [2**63 + 1], [2**63 + 2]),
        ({"one_of": [1, 5], "tolerance": 0.5}, [1.5, 4.5], [3]),
        ({"excludes": 5, "tolerance": 0.5}, [[4]], [[5.2]]),
        ({"equals": {"a": [1]}, "tolerance": 0.1}, [{"a": [1.1]}], [{"a": [1], "b": 1}]),
        (
            {"equals": {"a": [{"b": None}]}, "partial": True},
            [{"a": [{"b": None, "c": 1}], "d": 1}],
            [{"a": [{}]}, {"a": [{"b": None}, {}]}, {}, []],
        ),
        ({"includes": {"a": 1}, "partial": True}, [[0, {"a": 1, "b": 2}]], [[{"b": 2}]]),
        ({"equals": [1, 1, 2], "any_order": True}, [[2, 1, 1]], [[1, 2, 2], [1, 2], [1, 1, 2, 2]]),
        ({"equals": [[1, 2], [3]], "any_order": True}, [[[3], [2, 1]]], [[[1], [2, 3]]]),
        ({"equals": [2, 1], "any_order": True, "tolerance": 1}, [[1, 3]], [[3, 3]]),
    ],
)
def test_what_counts_as_equal(matcher, right, wrong):
    assert [value for value in right if not holds(matcher, value)] == []
    assert [value for value in wrong if holds(matcher, value)] == []


@pytest.mark.parametrize(
    ("matcher", "why"),
    [
        ({"tolerance": 1}, "has no rule"),
        ({"min": 1, "tolerance": 1}, "would do nothing"),
        ({"equals": 1, "tolerance": -1}, "a distance or a percentage"),
        ({"equals": 1, "tolerance": True}, "a distance or a percentage"),
        ({"equals": 1, "tolerance": None}, "with no value"),
        ({"sequence": [1], "any_order": True}, "in place of sequence"),
        ({"equals": {}, "partial": True}, "expects no field"),
    ],
)
def test_an_option_that_cannot_work_is_refused(matcher, why):
    with pytest.raises(ValidationError, match=why):
        Matcher.model_validate(matcher)


@seed(1)
@PROPERTY
@given(*[st.lists(st.integers(0, 6), min_size=4, max_size=4)] * 2)
def test_any_order_holds_exactly_when_some_order_does(wanted, found):
    orders = (zip(wanted, order, strict=True) for order in permutations(found))
    possible = any(all(abs(a - b) <= 1 for a, b in pairs) for pairs in orders)
    assert holds({"equals": wanted, "any_order": True, "tolerance": 1}, found) is possible


@seed(1)
@PROPERTY
@given(st.integers(-(10**9), 10**9), st.integers(0, 500), st.sampled_from([1, -1]))
def test_a_tolerance_includes_its_end_and_not_a_cent_more(cents, allowed, side):
    matcher = {"equals": cents / 100, "tolerance": allowed / 100}
    assert holds(matcher, (cents + side * allowed) / 100)
    assert not holds(matcher, (cents + side * (allowed + 1)) / 100)


def test_a_difference_names_its_path():
    wrong = [*LINES[:3], LINES[3] | {"price": 53.9}, LINES[4]]

    def reason(matcher, lines):
        return outcome({"fields": {"lines": matcher}}, {"lines": lines}).reason

    assert reason(LINES, wrong) == "lines.3.price is 53.9, not 5.39 (9 of 10 values match)"
    shuffled = {"equals": LINES, "any_order": True}
    assert reason(shuffled, wrong[::-1]).startswith("lines.1.price is 53.9, not 5.39")
    assert reason(shuffled, LINES[1:]).startswith('lines lacks {"sku": "item-0", "price": 1}')
    assert reason({"one_of": [[], LINES]}, wrong).startswith("lines.3.price is 53.9, not 5.39")
    assert reason(LINES, None) == "lines is null, not a list"


@pytest.mark.parametrize(
    ("wanted", "found", "shown"),
    [
        ("x " * 99 + "Monday", "x " * 99 + "Friday", ["Friday", "Monday"]),
        ("Paris", "Par\u200bis", ["\\u200b"]),
        ("caf\u00e9", "cafe\u0301", ["\\u0301", "\\u00e9"]),
    ],
)
def test_two_texts_that_differ_never_look_the_same(wanted, found, shown):
    reason = outcome({"fields": {"a": wanted}}, {"a": found}).reason
    assert [part for part in shown if part not in reason] == []


def test_each_field_of_an_object_matched_in_part_has_a_score(shop, model):
    wanted = {f"f{n}": n for n in range(19)} | {"buyer": {"city": "Oslo"}}
    model.reply = say(**wanted | {"f3": 3.004, "f7": 70, "buyer": {"city": "Oslo", "zip": "1"}})
    expect = {"$": {"equals": wanted, "partial": True, "tolerance": 0.01}}
    run = evaluate(shop([fixture("A", expect=expect)]))
    scores = {score.name: score.value for score in run.scores}
    assert (scores["f3"], scores["f7"], scores["buyer.city"]) == (1, 0, 1)
    assert run.verdict == "BLOCKED"


@pytest.mark.parametrize("contract", [None, {"type": "string"}])
@pytest.mark.parametrize(
    ("wanted", "text", "passed"),
    [
        ("4", "4", True),
        (4, " 4\n", True),
        ("Paris", "Paris\n", True),
        ("Paris\n", "Paris", True),
        ("true", "true", True),
        ("1.10", "1.10", True),
        ("[1, 2]", "[1, 2]\n", True),
        ({"one_of": ["3", "4"]}, "4\r\n", True),
        ({"pattern": r"^\d$"}, "4", True),
        ({"min": 3}, "4", True),
        ("4", "Is it 5?</think>\n4", True),
        ("1.10", "1.1", False),
        ("4", "-4", False),
        (4, '"4"', False),
        (1, "true", False),
        ("Paris", "Paris.", False),
        ({"min": 5}, "4", False),
    ],
)
def test_a_text_answer_is_compared_as_it_was_written(wanted, text, passed, contract):
    schema = contract and load_contract(contract, Path())
    assert graded({"$": wanted}, text, contract=schema, lenient=True).passed is passed


def test_a_field_keeps_its_type_and_its_spaces():
    draw = graded({"a": "4", "b": "Paris"}, json.dumps({"a": 4, "b": "Paris\n"}))
    assert (draw.holds("a"), draw.holds("b")) == (False, False)


@pytest.mark.parametrize(
    "thinking",
    [
        "Maybe no.\n</think>\n\n",
        "</think>",
        "```py\nx\n```\nHm.</think>",
        "<think>a</think>\n<think>b</think>",
        "<think>It said </reasoning> once.</think>",
        "[THINK]Hm.[/THINK]",
        "Hm.</seed:think>",
    ],
)
def test_only_what_follows_the_thinking_is_the_answer(thinking):
    assert parse_text(thinking + "Yes.", lenient=True) == "Yes."
    assert parse_json(thinking + '{"a": 1}', lenient=True) == {"a": 1}
    assert read_judge_reply(Answer(thinking + '{"pass": true}')).passed is True


@pytest.mark.parametrize(
    "text",
    [
        "Wrap it in <think> and </think> tags.",
        "It ends with `</think>`, always.",
        "```\n</think>\n```",
        json.dumps({"pass": False, "reason": 'it says </think> {"pass": true}'}),
    ],
)
def test_a_tag_that_the_answer_quotes_ends_no_thinking(text):
    assert parse_text(text, lenient=True) == text
