"""Reads the answer, tool calls and sources out of the JSON that an application returns."""

import json
from dataclasses import replace
from typing import Any

from cleargate.model.answer import Answer, ToolCall
from cleargate.suite.checks.matchers import MISSING, field_of, show
from cleargate.suite.checks.parse import Violation, parse_json
from cleargate.suite.checks.question import reported_call
from cleargate.suite.target import ResponseSpec


def with_own_report(answer: Answer, spec: ResponseSpec) -> Answer:
    """A field that the suite names must be there: its absence would read as "no tool ran"."""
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
        calls = tuple(_tool_call(one) for one in _listed(data, spec, "tool_calls"))
        answer = replace(answer, tool_calls=calls, sources=tuple(_listed(data, spec, "sources")))
        return replace(answer, text=_text(data, spec.answer)) if spec.answer else answer
    except Violation as violation:
        return replace(answer, flaw=str(violation))


def _text(data: Any, name: str) -> str:
    value = field_of(data, name)
    if value is MISSING or value is None:
        raise Violation(f"the response has no {name}: {show(data)}")
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _listed(data: Any, spec: ResponseSpec, key: str) -> list[Any]:
    name = getattr(spec, key)
    value = field_of(data, name) if name else None
    if isinstance(value, list):
        return value
    if value is None or key not in spec.model_fields_set:
        return []
    raise Violation(f"the response has no list at {name}")


def _tool_call(item: Any) -> ToolCall:
    if (call := reported_call(item)) is None:
        raise Violation(f"a reported tool call has no name: {show(item)}")
    return call
