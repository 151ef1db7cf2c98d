"""Turns one of promptfoo's assertions into a check that passes the same answers."""

import re
from collections.abc import Callable
from typing import Any

from cleargate.files.document import as_written, plain
from cleargate.starter.imports.found import NotCarried, literal

Assertion = dict[str, Any]
Check = dict[str, Any]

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
    """An `__expected` cell of a table, such as `contains: Paris`. Plain text means `equals`."""
    if not (match := _CELL.fullmatch(cell.strip())):
        return {"type": "equals", "value": cell.strip()}
    negated, kind, threshold, value = match.groups()
    assertion: Assertion = {"type": (negated or "") + _OLD_NAMES.get(kind, kind)}
    threshold = threshold or ("0.8" if kind == "similar" else "")  # a table has its own default
    assertion |= {"threshold": float(threshold)} if threshold else {}
    return assertion | ({"value": value.strip()} if value and value.strip() else {})


def check_of(assertion: Assertion, grader: Callable[[], dict[str, Any]]) -> Check:
    """Raises NotCarried. `grader` gives the settings of the model that judges."""
    written, value = str(assertion.get("type")), assertion.get("value")
    kind, negated = written.removeprefix("not-"), written.startswith("not-")
    threshold = assertion.get("threshold")
    for key in ("transform", "contextTransform", "rubricPrompt"):
        if assertion.get(key):
            raise NotCarried(f"it has a {key}")
    if kind in ("is-json", "contains-json"):
        settings = {"schema": plain(value)} if value else {}
        settings |= {"expected": False} if negated else {}
        function = f"json_checks.py:{kind.replace('-', '_')}"
        return {"python": {"function": function, "settings": settings} if settings else function}
    if kind == "equals" and isinstance(value, dict | list) and not negated:
        return {"fields": {"$": {"equals": plain(value)}}}
    if pattern := _pattern(kind, value):
        return {"text": {"lacks_pattern" if negated else "pattern": pattern, "raw": True}}
    if negated:
        raise NotCarried("cleargate has no such check")
    if kind in ("cost", "latency"):
        if not isinstance(threshold, int | float):
            raise NotCarried("it has no threshold")
        return {"limits": {kind: threshold / 1000 if kind == "latency" else float(threshold)}}
    if kind == "similar":
        mark = 0.75 if threshold is None else threshold
        return {"similar": {"reference": _text(value)}, "pass_mark": mark}
    if kind in _RUBRICS:
        if threshold is not None:
            raise NotCarried("its threshold is on promptfoo's own score; use a judge with a scale")
        return {"judge": {"rubric": _RUBRICS[kind].format(_text(value)), **grader()}, "gate": True}
    if kind in ("javascript", "python", "ruby"):
        raise NotCarried("it is code; write it again as a python check")
    raise NotCarried("cleargate has no such check")


def _pattern(kind: str, value: Any) -> str | None:
    """promptfoo looks for parts of words too, and in the case given, so these become patterns."""
    case = "(?i)" if kind.startswith("icontains") else ""
    if kind in _LISTS:
        if isinstance(value, str) and re.search(r'(?:^|,)\s*"', value):
            raise NotCarried("its items are in quotes; write them as a list in YAML")
        items = value.split(",") if isinstance(value, str) else value
        if not isinstance(items, list) or not items:
            raise NotCarried("its value is not a list")
        texts = [literal(_text(one).strip() if items is not value else _text(one)) for one in items]
        if kind.endswith("any"):
            return case + "|".join(texts)
        return case + "(?s)^" + "".join(f"(?=.*{text})" for text in texts)
    if kind in ("contains", "icontains"):
        return case + literal(_text(value))
    if kind == "starts-with":
        return rf"^\s*{literal(_text(value))}"
    if kind == "equals":
        return rf"^\s*{literal(_text(value).strip())}\s*$"
    return _text(value) if kind == "regex" else None


def _text(value: Any) -> str:
    text = str(value).lower() if isinstance(value, bool) else as_written(value)
    if not isinstance(text, str) or not text:
        raise NotCarried("its value is missing, or is not text")
    return text
