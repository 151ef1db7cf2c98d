"""Reads a dataset of pydantic-evals: its cases, and the evaluators that come with that library."""

import json
from datetime import timedelta
from typing import Any

from pydantic import TypeAdapter, ValidationError

from cleargate.files.document import Document, plain
from cleargate.starter.imports.imported_suite import (
    Check,
    ImportedSuite,
    ImportSettings,
    NotCarried,
    add_check,
    agreeing_with,
    judged,
    listed,
    literal,
    matching,
)
from cleargate.traces.values import mapping

# The argument that `Name: value` sets.
_FIRST_ARGUMENT = {
    "Equals": "value",
    "Contains": "value",
    "IsInstance": "type_name",
    "MaxDuration": "seconds",
    "LLMJudge": "rubric",
}


def are_cases(value: Any) -> bool:
    cases = listed(mapping(value).get("cases"))
    return any("inputs" in mapping(case) for case in cases)


def read_cases(document: Document, settings: ImportSettings) -> ImportedSuite:
    suite = ImportedSuite("pydantic-evals", settings.target)
    dataset = plain(document.value)
    if dataset.get("report_evaluators"):
        suite.leave_out(
            document.where(["report_evaluators"]), "report_evaluators", "they are not read"
        )
    for index, case in enumerate(map(mapping, listed(dataset["cases"]))):
        where = document.where(["cases", index])
        evaluators = [*listed(dataset.get("evaluators")), *listed(case.get("evaluators"))]
        try:
            fixture = _fixture(case, evaluators, where, suite, settings)
        except NotCarried as why:
            suite.leave_out(where, "the whole case", why)
            continue
        suite.add(case.get("name") or f"case-{index + 1}", fixture)
    suite.send_inputs()
    return suite


def _fixture(
    case: dict[str, Any],
    evaluators: list[Any],
    where: str,
    suite: ImportedSuite,
    settings: ImportSettings,
) -> dict[str, Any]:
    if case.get("inputs") is None:
        raise NotCarried("it has no inputs")
    expected = case.get("expected_output")
    checks: dict[str, Check] = {}
    for evaluator in evaluators:
        name, arguments = _call_of(evaluator)
        if name == "EqualsExpected" and expected is None:
            continue
        try:
            if name == "LLMJudge":
                check = judged(_rubric(arguments, expected), suite.judge(settings))
            else:
                check = _check(name, arguments, expected)
            add_check(checks, name, check)
        except NotCarried as why:
            suite.leave_out(where, name, why)
    if checks:
        return {"input": case["inputs"], "checks": checks}
    if expected is None:
        raise NotCarried("it has neither an evaluator that came over nor an expected output")
    fixture = {"input": case["inputs"], **agreeing_with(_text(expected), suite.judge(settings))}
    suite.note("Where a case has no evaluator, a judge compares with its expected output.")
    return fixture


def _call_of(evaluator: Any) -> tuple[str, dict[str, Any]]:
    """Returns the name and arguments of `Name`, `Name: value` or `Name: {key: value}`."""
    if not isinstance(evaluator, dict) or len(evaluator) != 1:
        return str(evaluator)[:60], {}
    [(name, given)] = evaluator.items()
    if isinstance(given, dict):
        return name, given
    return name, {_FIRST_ARGUMENT.get(name, "value"): given}


def _check(name: str, arguments: dict[str, Any], expected: Any) -> Check:
    if name == "EqualsExpected":
        return _equal_to(expected)
    if name not in _FIRST_ARGUMENT:
        raise NotCarried("cleargate has no such check; write it as a python check")
    value = arguments.get(_FIRST_ARGUMENT[name])
    if value is None:
        raise NotCarried(f"it has no {_FIRST_ARGUMENT[name]}")
    if name == "Equals":
        return _equal_to(value)
    if name == "Contains":
        return _containing(value, arguments, expected)
    if name == "MaxDuration":
        return {"limits": {"latency": _seconds(value)}}
    if value != "str":
        raise NotCarried("an answer has no Python class; name the class as output_contract")
    return matching(r"\S")


def _equal_to(value: Any) -> Check:
    if isinstance(value, str):
        return matching(rf"^\s*{literal(value.strip())}\s*$")
    return {"fields": {"$": {"equals": value}}}


def _containing(value: Any, arguments: dict[str, Any], expected: Any) -> Check:
    """Returns the check for `Contains`.

    Its meaning depends on the output's type, which only the expected output can tell here.
    """
    is_text = isinstance(value, str) and not isinstance(expected, dict | list)
    if is_text or arguments.get("as_strings"):
        flags = "" if arguments.get("case_sensitive", True) else "(?i)"
        return matching(flags + literal(value))
    if isinstance(value, dict) and not isinstance(expected, list):
        return {"fields": {key: {"equals": item} for key, item in value.items()}}
    if isinstance(expected, dict):
        raise NotCarried("it asks for a key; require that in output_contract")
    return {"fields": {"$": {"includes": [value]}}}


def _seconds(value: Any) -> float:
    try:
        return TypeAdapter(timedelta).validate_python(value).total_seconds()
    except ValidationError:
        raise NotCarried("its seconds are not a duration") from None


def _rubric(arguments: dict[str, Any], expected: Any) -> str:
    rubric = arguments.get("rubric")
    if not isinstance(rubric, str):
        raise NotCarried("it has no rubric")
    if arguments.get("assertion") is False:
        raise NotCarried("it only gives a score; use a judge with a scale")
    if arguments.get("include_expected_output") and expected is not None:
        return f"{rubric}\n\nThe expected output is:\n{_text(expected)}"
    return rubric


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
