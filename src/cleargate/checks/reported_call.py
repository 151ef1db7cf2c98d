"""A tool call as an application reports it."""

from typing import Any

from cleargate.answer import ToolCall
from cleargate.checks.matchers import MISSING, field_of
from cleargate.checks.parse import as_value


def reported_call(item: Any) -> ToolCall | None:
    """From a bare name, our own form, OpenAI's, Anthropic's, or n8n's intermediate steps."""
    if isinstance(item, str):
        return ToolCall(item)
    name = _first(item, "name", "tool", "function.name", "action.tool")
    if not isinstance(name, str):
        return None
    given = _first(item, "arguments", "args", "input", "function.arguments", "action.toolInput")
    result = _first(item, "result", "output", "observation", "error")
    marked = any(item.get(key) for key in ("failed", "is_error", "isError", "error"))
    failed = marked or item.get("status") in ("error", "failed")
    return ToolCall(name, as_value(given), as_value(result), failed)


def _first(item: Any, *names: str) -> Any:
    values = (field_of(item, name) for name in names)
    return next((one for one in values if one is not MISSING and one is not None), None)
