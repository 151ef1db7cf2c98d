"""Reads the answer, version, tool calls and sources out of the JSON that an application returns."""

import json
from dataclasses import replace
from typing import Any

from cleargate.errors import Outage
from cleargate.model.answer import Answer
from cleargate.model.trace import ToolCall
from cleargate.suite.checks.matchers import MISSING, field_of, show
from cleargate.suite.checks.parse import Violation, parse_json
from cleargate.suite.checks.question import reported_call
from cleargate.suite.target import ResponseSpec, TargetSpec


def with_own_report(answer: Answer, target: TargetSpec) -> Answer:
    """A field that the suite names must be there: its absence would read as "no tool ran".

    Reported tool calls replace those that were seen. Raises Outage if another version answered,
    as that says nothing about the one under test.
    """
    spec = target.response
    if answer.text is None or answer.flaw:
        return answer
    try:
        try:
            data = parse_json(answer.text, lenient=False)
        except Violation:
            reports = answer.text.lstrip().startswith("{") and f'"{spec.tool_calls}"' in answer.text
            if reports or any(getattr(spec, key) for key in spec.model_fields_set):
                raise
            return answer
        if spec.version:
            _require_version(field_of(data, spec.version), spec.version, target.prompt)
        if (reported := _listed(data, spec, "tool_calls")) is not None:
            calls = tuple(map(_tool_call, reported))
            answer = replace(answer, tool_calls=calls, tools_unseen=False)
        answer = replace(answer, sources=tuple(_listed(data, spec, "sources") or ()))
        return replace(answer, text=_text(data, spec.answer)) if spec.answer else answer
    except Violation as violation:
        return replace(answer, flaw=str(violation))


def _require_version(found: Any, name: str, asked: str | None) -> None:
    if found is MISSING or found is None:
        cause = f"the response has no {name}, so it does not say which version answered."
        raise Outage(cause, "Have every response give it, or correct target.response.version.")
    if isinstance(found, bool) or not isinstance(found, str | int):
        cause = f"the response gives the version as {show(found)}, which is not text."
        raise Outage(cause, 'Have it send text, such as "1.10": as a number, that would be 1.1.')
    if str(found) != asked:
        cause = f"version {asked} was asked for, but the response's {name} is {show(found)}."
        raise Outage(cause, f"Make the application run {asked}, then run again.")


def _text(data: Any, name: str) -> str:
    value = field_of(data, name)
    if value is MISSING or value is None:
        raise Violation(f"the response has no {name}: {show(data)}")
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _listed(data: Any, spec: ResponseSpec, key: str) -> list[Any] | None:
    """Returns the list that the application reports; None if it reports no such thing."""
    name = getattr(spec, key)
    if not name:
        return None
    value = field_of(data, name)
    if isinstance(value, list):
        return value
    if key not in spec.model_fields_set:
        return None
    if value is None:
        return []
    raise Violation(f"the response has no list at {name}")


def _tool_call(item: Any) -> ToolCall:
    if (call := reported_call(item)) is None:
        raise Violation(f"a reported tool call has no name: {show(item)}")
    return call
