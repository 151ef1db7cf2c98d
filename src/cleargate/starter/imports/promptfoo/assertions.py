"""Turns one of promptfoo's assertions into a check that passes the same answers."""

import re
from collections.abc import Callable
from typing import Any

import jsonschema_rs

from cleargate.files.document import as_written, plain
from cleargate.model.value import value_class
from cleargate.starter.imports.imported_suite import (
    Check,
    NotCarried,
    judged,
    literal,
    require_valid,
)

Assertion = dict[str, Any]

SUPPORT = "promptfoo_checks.py"
CODE_KINDS = ("javascript", "python")
_PICKS = re.compile(r"(output|JSON\.parse\(output\))((?:\.(?!length\b)\w+)*);?")
_LISTS = ("contains-all", "contains-any", "icontains-all", "icontains-any")
_RUBRICS = {
    "llm-rubric": "{}",
    "model-graded-closedqa": "The answer meets this requirement: {}",
    "factuality": "The answer does not contradict this statement: {}",
    "model-graded-factuality": "The answer does not contradict this statement: {}",
}
# A cell that starts with one of these names is an assertion, even if it cannot be carried over.
_TYPES = (
    r"i?contains(?:-(?:all|any|json|xml|sql|html))?|equals|regex|starts-with|similar(?::\w+(?=\())?"
    r"|is-(?:json|xml|sql|html|refusal|valid-[a-z-]+)|javascript|python|ruby|webhook|fn|eval|grade"
    r"|cost|latency|levenshtein|rouge-n|bleu|gleu|meteor|perplexity(?:-score)?|classifier|pi"
    r"|llm-rubric|search-rubric|g-eval|model-graded-[a-z]+|factuality|moderation|guardrails"
    r"|(?:answer|conversation)-relevance|context-(?:faithfulness|recall|relevance)|select-best"
    r"|max-score|finish-reason|word-count|tool-call-f1|(?:trace-|trajectory:)[a-z-]+|skill-used"
)
_CELL = re.compile(rf"(not-)?({_TYPES})(?:\((\d*\.?\d+)\))?(?::(.*))?", re.DOTALL)
_OLD_NAMES = {"grade": "llm-rubric", "fn": "javascript", "eval": "javascript"}


def from_cell(cell: str) -> Assertion:
    """Returns the assertion in a cell, such as `contains: Paris`. Plain text is `equals`."""
    match = _CELL.fullmatch(cell.strip())
    if not match:
        return {"type": "equals", "value": cell.strip()}
    negated, kind, threshold, value = match.groups()
    assertion: Assertion = {"type": (negated or "") + _OLD_NAMES.get(kind, kind)}
    if threshold:
        assertion["threshold"] = float(threshold)
    elif kind == "similar":
        assertion["threshold"] = 0.8  # a table has its own default
    if value and value.strip():
        assertion["value"] = value.strip()
    return assertion


@value_class
class AssertionContext:
    """What a test and its provider add to each of the test's assertions."""

    transforms: list[str]
    parsed: bool
    """Whether promptfoo parses the answer before any transform."""
    grader: Callable[[Any], dict[str, Any]]
    """Returns the settings of the model that judges, given the assertion's own provider."""


def kind_of(assertion: Assertion) -> str:
    return str(assertion.get("type")).removeprefix("not-")


def check_of(assertion: Assertion, context: AssertionContext) -> Check:
    """Returns the check for an assertion whose value is filled in. Raises NotCarried."""
    kind, value = kind_of(assertion), assertion.get("value")
    negated = kind != assertion.get("type")
    for key in ("contextTransform", "rubricPrompt"):
        if assertion.get(key):
            raise NotCarried(f"it has a {key}")
    if kind in CODE_KINDS:
        threshold = assertion.get("threshold")
        if not isinstance(threshold, int | float | None):
            raise NotCarried("its threshold is not a number")
        settings = {"value": value, "threshold": threshold, "context": assertion.get("context")}
        return _as_promptfoo(assertion["type"], settings, context)
    if kind in ("is-json", "contains-json"):
        return _as_promptfoo(assertion["type"], {"value": _schema(value)}, context)
    is_reshaped = bool(context.transforms) or context.parsed
    if kind == "equals" and isinstance(value, dict | list):
        if negated or is_reshaped:
            return _as_promptfoo(assertion["type"], {"value": value}, context)
        return {"fields": {"$": {"equals": plain(value)}}}
    if pattern := _pattern(kind, value):
        key, regex_kind = ("lacks_pattern", "not-regex") if negated else ("pattern", "regex")
        check = {"text": {key: pattern, "raw": True}}
        if not is_reshaped:
            return check
        require_valid(check)
        return _as_promptfoo(regex_kind, {"value": pattern}, context)
    if negated:
        raise NotCarried("cleargate has no such check")
    return _measured(assertion, context)


def _as_promptfoo(type: str, given: dict[str, Any], context: AssertionContext) -> Check:
    """Returns a check that the support file runs. Code goes in as a setting, and so stays text."""
    settings = {"type": type}
    settings |= {key: plain(value) for key, value in given.items() if value is not None}
    shape: dict[str, Any] = {"transforms": context.transforms, "parsed": context.parsed}
    settings |= {key: value for key, value in shape.items() if value}
    return {"python": {"function": f"{SUPPORT}:check", "settings": settings}}


def _schema(value: Any) -> Any:
    if not value:
        return None
    if not isinstance(value, dict):
        raise NotCarried("its value is not a JSON Schema")
    try:
        jsonschema_rs.Draft7Validator(plain(value), retriever=_no_other_schema)
    except ValueError as error:
        raise NotCarried(f"its schema is not valid: {str(error).splitlines()[0]}") from None
    return value


def _no_other_schema(address: str) -> Any:
    raise ValueError(f"{address} is outside the schema")


def _measured(assertion: Assertion, context: AssertionContext) -> Check:
    """Returns the check of a cost, a latency, a likeness or a rubric."""
    kind, value = kind_of(assertion), assertion.get("value")
    threshold = assertion.get("threshold")
    if kind in ("cost", "latency"):
        if not isinstance(threshold, int | float):
            raise NotCarried("it has no threshold")
        if kind == "latency":
            return {"limits": {"latency": threshold / 1000}}  # promptfoo's is in milliseconds
        return {"limits": {"cost": float(threshold)}}
    if kind == "similar":
        mark = 0.75 if threshold is None else threshold
        return {"similar": {"reference": _text(value), **_field(context)}, "pass_mark": mark}
    if kind not in _RUBRICS:
        raise NotCarried("cleargate has no such check")
    if threshold is not None:
        raise NotCarried("its threshold is on promptfoo's own score; use a judge with a scale")
    rubric = _RUBRICS[kind].format(_text(value))
    return judged(rubric, _field(context) | context.grader(assertion.get("provider")))


def _field(context: AssertionContext) -> dict[str, str]:
    """Returns the `field` that the transforms pick. A model cannot be shown any other result."""
    keys: list[str] = []
    is_parsed = context.parsed
    for code in context.transforms:
        picked = _PICKS.fullmatch(code.strip())
        if not picked or (picked[1] == "output") != is_parsed:
            raise NotCarried("a model would grade the answer without its transform")
        keys += picked[2].split(".")[1:]
        is_parsed = True
    if not keys:
        return {}
    return {"field": ".".join(keys)}


def _pattern(kind: str, value: Any) -> str | None:
    """Returns the pattern for an assertion on text, or None for any other kind.

    It takes a pattern because promptfoo finds parts of words too, and in the letter case given.
    """
    case = "(?i)" if kind.startswith("icontains") else ""
    if kind in _LISTS:
        if isinstance(value, str) and re.search(r'(?:^|,)\s*"', value):
            raise NotCarried("its items are in quotes; write them as a list in YAML")
        items = value
        if isinstance(value, str):
            items = [item.strip() for item in value.split(",") if item.strip()]
        if not isinstance(items, list) or not items:
            raise NotCarried("its value is not a list")
        texts = [literal(_text(item)) for item in items]
        if kind.endswith("any"):
            return case + "|".join(texts)
        return case + "(?s)^" + "".join(f"(?=.*{text})" for text in texts)
    if kind in ("contains", "icontains"):
        return case + literal(_text(value))
    if kind == "starts-with":
        return rf"^\s*{literal(_text(value))}"
    if kind == "equals":
        return rf"^\s*{literal(_text(value).strip())}\s*$"
    if kind == "regex":
        return _text(value)
    return None


def _text(value: Any) -> str:
    text = str(value).lower() if isinstance(value, bool) else as_written(value)
    if not isinstance(text, str) or not text:
        raise NotCarried("its value is missing, or is not text")
    return text
