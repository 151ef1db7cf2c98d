import json
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from cleargate.model.answer import Answer
from cleargate.suite.checks.check import Check
from cleargate.suite.checks.matchers import Matcher, fields_test
from cleargate.suite.checks.parse import Violation, parse_json, parse_text
from cleargate.suite.contract import load_contract
from cleargate.suite.fixture import Fixture
from cleargate.suite.grading import Grader
from cleargate.suite.spec import Routing
from tests.workshop import CONTRACT, ROUTING

GOOD = '{"path": "fast", "confidence": 0.9}'
FAST = Fixture("A", "Q", (Check("path", fields_test({"path": Matcher(equals="fast")})),))
PROPERTY = settings(max_examples=60, deadline=None, database=None)
VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text('a`"\\{}\né😀')
    | st.sampled_from(["```", "</think>", "NaN"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text("k`"), inner, max_size=3),
    max_leaves=6,
)


def judged(text, *, lenient=False, contract=True, **more):
    schema = load_contract(CONTRACT, Path()) if contract else None
    return Grader(schema, Routing(**ROUTING), lenient).judge(FAST, 0, Answer(text, **more))


@pytest.mark.parametrize(
    ("text", "why"),
    [
        (f"```json\n{GOOD}\n```", "fenced"),
        (f"```{GOOD}```", "fenced"),
        (f"Here it is:\n````JSON\n{GOOD}\n````\nAnything else?", "fenced"),
        (f'<think>{{"path": "no"}}</think>\n{GOOD}', "thinking text"),
        (f"<think>Hm.</think>```json\n{GOOD}\n```", "thinking text"),
        (f"a draft</think>{GOOD}", "prose around"),
    ],
)
def test_wrapped_json_is_a_violation_unless_parsing_is_lenient(text, why):
    assert why in judged(text).violation
    assert judged(text, lenient=True).passed is True


@pytest.mark.parametrize("lenient", [False, True])
@pytest.mark.parametrize(
    ("text", "why"),
    [
        (f"Sure! {GOOD}", "prose around"),
        (f"{GOOD} Hope that helps.", "prose around"),
        (GOOD + GOOD, "prose around"),
        ("I would rather not.", "not JSON"),
        ("{'path': 'fast'}", "not valid JSON"),
        ('{"path": "fast",}', "not valid JSON"),
        (GOOD[:-1], "cut off"),
        (GOOD[:12], "cut off"),
        (GOOD.replace("0.9", "NaN"), "NaN"),
        (GOOD.replace("0.9", "-Infinity"), "Infinity"),
        (GOOD.replace("0.9", "1e999"), "too large"),
        pytest.param(GOOD.replace("0.9", "9" * 5000), "too large", id="5000 digits"),
        (GOOD.replace("fast", "\\ud83d"), "half of a Unicode character"),
        pytest.param("[" * 100 + "]" * 100, "nested", id="deep"),
        pytest.param("[" * 200_000, "nested", id="deeper"),
        ("", "empty"),
        (" \n", "empty"),
        (None, "empty"),
    ],
)
def test_a_violation_says_which(text, why, lenient):
    draw = judged(text, lenient=lenient)
    assert (draw.passed, draw.holds("path"), draw.error) == (False, False, None)
    assert why in draw.violation


@pytest.mark.parametrize("contract", [True, False])
@pytest.mark.parametrize(
    ("text", "named"),
    [
        (GOOD.replace("0.9", "true"), "confidence"),
        (GOOD.replace("0.9", '"0.9"'), "confidence"),
        (GOOD.replace("0.9", "null"), "confidence"),
        ('{"path": "fast"}', "confidence"),
        (GOOD.replace('"fast"', "null"), "path"),
        ("null", ""),
        (f"[{GOOD}]", ""),
    ],
)
def test_a_wrong_or_missing_field_is_a_violation(text, named, contract):
    draw = judged(text, contract=contract)
    assert draw.passed is False
    assert named in draw.violation


@pytest.mark.parametrize("text", [f"```json\n{GOOD}", f"<think>{GOOD}"])
def test_lenient_parsing_does_not_complete_a_cut_off_answer(text):
    assert "cut off" in judged(text, lenient=True).violation


def test_a_providers_refusal_is_a_violation_and_no_answer_is_an_error():
    assert judged(GOOD, flaw="the model refused").violation == "the model refused"
    draw = judged(None, error="HTTP 500")
    assert (draw.passed, draw.violation, draw.outcomes) == (None, None, {})


@pytest.mark.parametrize(
    ("confidence", "path"), [("0.65", "fast"), ("0.649", "fallback"), ("0", "fallback")]
)
def test_checks_see_the_path_after_routing(confidence, path):
    draw = judged(GOOD.replace("0.9", confidence))
    assert (draw.path, draw.stated_path, draw.passed) == (path, "fast", path == "fast")


def test_text_loses_its_thinking_only_when_lenient():
    assert parse_text("<think>No.</think> Yes.", lenient=True) == "Yes."
    assert parse_text("<think>No.</think> Yes.", lenient=False) == "<think>No.</think> Yes."
    with pytest.raises(Violation, match="empty"):
        parse_text("<think>No.</think>", lenient=True)


@seed(1)
@PROPERTY
@given(VALUES, st.booleans(), st.booleans())
def test_bare_json_is_untouched_even_with_backticks_in_a_string(value, lenient, escaped):
    value = {"note": "```json", "value": value}
    assert parse_json(json.dumps(value, ensure_ascii=escaped), lenient=lenient) == value


@seed(1)
@PROPERTY
@given(VALUES)
def test_any_fenced_object_is_unwrapped_only_when_lenient(value):
    value = {"value": value, "note": "</think>"}
    text = f"```json\n{json.dumps(value)}\n```"
    assert parse_json(text, lenient=True) == value
    with pytest.raises(Violation, match="fenced"):
        parse_json(text, lenient=False)


@seed(1)
@PROPERTY
@given(VALUES, st.data())
def test_no_part_of_an_object_passes_for_the_whole(value, data):
    text = json.dumps({"value": value})
    with pytest.raises(Violation):
        parse_json(text[: data.draw(st.integers(0, len(text) - 1))], lenient=True)


@seed(1)
@PROPERTY
@given(st.lists(st.sampled_from([*'{}[]",:1e-\n\\', "```", "<think>", "</think>", "NaN", "null"])))
def test_any_text_gives_json_or_a_violation(parts):
    with suppress(Violation):
        value = parse_json("".join(parts), lenient=True)
        assert json.loads(json.dumps(value, allow_nan=False)) == value
