"""Chat messages in the forms of OpenAI, Anthropic, Gemini, Ollama, OpenTelemetry and Vercel."""

import re
import sys
from collections.abc import Iterator
from typing import Any

from cleargate.model.trace import TYPED_ANSWER, Tokens, ToolUse, TracedMessage
from cleargate.traces.values import (
    as_text,
    first,
    mapping,
    number,
    objects,
    parsed,
    storable,
    word,
)

_ROLES = {"developer": "system", "human": "user", "ai": "assistant", "model": "assistant"}
_BODIES = ("parts", "content", "contents", "refusal")
_TEXTS = (None, "text", "input_text", "output_text", "refusal")
_USES = ("tool_use", "server_tool_use", "tool_call", "tool-call", "function")
_RESULTS = ("tool_result", "tool_call_response", "tool-result")
# What the OpenAI Agents SDK, LangChain and pydantic-ai tell a model when its tool raised.
_FAILURE = re.compile(
    r"\A(An error occurred while running the tool|Error: |Error invoking tool)"
    r"|Fix the errors and try again\.\Z"
)


def sent_messages(request: Any) -> tuple[TracedMessage, ...]:
    """Returns the messages of a whole request, of a list of them, or of a bare prompt."""
    request = parsed(request)
    if not isinstance(request, dict) or "role" in request:
        return tuple(_messages(request, "user"))
    system = first(request, "system", "instructions", "systemInstruction", "system_instruction")
    listed = first(request, "messages", "input", "contents", "prompt")
    return (*system_messages(system), *_messages(listed, "user"))


def system_messages(instructions: Any) -> list[TracedMessage]:
    """Returns the message that a request's instructions stand for, if it has any."""
    opened = parsed(instructions)
    body = opened.get("parts") if isinstance(opened, dict) else opened
    return list(_message({"content": body if objects(body) else instructions}, "system"))


def reply_in(response: Any) -> TracedMessage | None:
    """Returns what the model said in a whole response, or in messages. None if it is neither."""
    value = parsed(response)
    fields = mapping(value)
    if choices := objects(fields.get("choices")):
        message = mapping(choices[0].get("message")) or {"content": choices[0].get("text")}
        value = message | {"role": "assistant"} if any(message.values()) else None
    elif candidates := objects(fields.get("candidates")):
        value = mapping(candidates[0].get("content")) | {"role": "assistant"}
    elif fields.get("object") == "response":
        value = fields.get("output")
    elif "done" in fields and "model" in fields:  # Ollama
        value = fields.get("message") or {"role": "assistant", "content": fields.get("response")}
    items = [item for item in objects(value) or [mapping(value)] if _is_the_models(item)]
    if not items:
        return None
    said = [message for message in _messages(items, "assistant") if message.role == "assistant"]
    if not any("type" in item for item in items):  # a conversation, and not one response's items
        said = said[-1:]
    uses = tuple(use for message in said for use in message.tool_uses)
    texts = [message.text for message in said if message.text]
    return TracedMessage("assistant", texts[-1] if texts else "", uses)


def answer_in(reply: TracedMessage) -> str:
    """Returns a reply's text, or the typed answer that it gives through a tool."""
    typed = [use for use in reply.tool_uses if use.name.startswith(TYPED_ANSWER)]
    return as_text(typed[0].arguments) if typed else reply.text


def tokens_in(usage: Any) -> Tokens:
    """Returns the counts of a response's usage, under any provider's names."""
    fields = mapping(parsed(usage))
    details = mapping(first(fields, "prompt_tokens_details", "input_tokens_details"))
    sent = whole(first(fields, *_SENT))
    written = whole(first(fields, *_WRITTEN))
    read = whole(fields.get("cache_read_input_tokens"))
    stored = whole(fields.get("cache_creation_input_tokens"))
    if sent is not None and "prompt_tokens" not in fields:  # Anthropic counts these apart
        sent += (read or 0) + (stored or 0)
    if sent is not None and (total := whole(first(fields, "total_tokens", "totalTokenCount"))):
        written = max(written or 0, total - sent)  # Gemini counts its thinking only there
    read = read or whole(details.get("cached_tokens") or fields.get("cachedContentTokenCount"))
    for_an_hour = whole(mapping(fields.get("cache_creation")).get("ephemeral_1h_input_tokens"))
    return Tokens(sent, written, read, stored, for_an_hour)


_SENT = ("prompt_tokens", "input_tokens", "promptTokenCount", "prompt_eval_count", "input")
_WRITTEN = ("completion_tokens", "output_tokens", "candidatesTokenCount", "eval_count", "output")


def whole(value: Any) -> int | None:
    """Returns a count of tokens, which a log may write as text."""
    found = number(value)
    return int(found) if found is not None and 0 <= found < 2**31 else None


def _is_the_models(item: dict[str, Any]) -> bool:
    if str(item.get("type")).endswith("_call") and ("call_id" in item or "status" in item):
        return "id" in item or "call_id" in item
    has_body = not item.keys().isdisjoint({*_BODIES, "tool_calls"})
    return has_body and _role(item, "") == "assistant" and item.get("phase") != "commentary"


def _role(message: dict[str, Any], default: str) -> str:
    role = word(message.get("role")) or default
    return _ROLES.get(role, role)


def _messages(value: Any, role: str) -> Iterator[TracedMessage]:
    for item in value if isinstance(value, list) else [value]:
        if isinstance(item, str):
            yield TracedMessage(role, _shared(item))
        elif isinstance(item, dict):
            yield from _item(item, role)


def _item(item: dict[str, Any], role: str) -> Iterator[TracedMessage]:
    """Beside messages, OpenAI's Responses lists calls of tools, their results and reasoning."""
    kind = str(item.get("type"))
    if kind.endswith("_call"):
        named = {"name": kind.removesuffix("_call"), "arguments": item.get("action"), **item}
        yield TracedMessage("assistant", tool_uses=(_use(named),))
    elif kind.endswith("_call_output"):
        yield _result(item)
    elif kind != "reasoning":
        yield from _message(item, _role(item, role))


def _message(message: dict[str, Any], role: str) -> Iterator[TracedMessage]:
    """Yields each tool's result in it as a message of its own, whatever role it came under."""
    body = first(message, *_BODIES)
    parts = objects(body)
    results = [part for part in parts if part.get("type") in _RESULTS or "functionResponse" in part]
    yield from (_result(mapping(part.get("functionResponse")) or part) for part in results)
    if role == "tool" and not results:
        yield _result(message)
        return
    requests = [part for part in parts if part.get("type") in _USES or "functionCall" in part]
    requests += objects(message.get("tool_calls"))
    uses = tuple(_use(mapping(request.get("functionCall")) or request) for request in requests)
    text = _text(body)
    if text or uses:
        yield TracedMessage(role, _shared(text), uses)


def _text(body: Any) -> str:
    if not isinstance(body, list):
        return as_text(body)
    parts = ({"text": part} if isinstance(part, str) else mapping(part) for part in body)
    said = (part for part in parts if part.get("type") in _TEXTS and not part.get("thought"))
    return "".join(as_text(first(part, "text", "content", "refusal")) for part in said)


def _shared(text: str) -> str:
    """Every try sends the same long instructions, and one copy of them is enough."""
    return sys.intern(str(as_text(text)))


def _use(request: dict[str, Any]) -> ToolUse:
    fields = request | mapping(request.get("function"))
    name = as_text(first(fields, "name", "toolName"))
    arguments = storable(first(fields, "arguments", "input", "args"))
    return ToolUse(as_text(first(fields, "call_id", "id", "toolCallId")) or name, name, arguments)


def _result(part: dict[str, Any]) -> TracedMessage:
    id = first(
        part, "tool_call_id", "tool_use_id", "call_id", "toolCallId", "id", "tool_name", "name"
    )
    value = first(part, "content", "contents", "output", "result", "response")
    failed = bool(part.get("is_error"))
    if mapping(value).keys() == {"type", "value"}:  # Vercel
        failed = str(value["type"]).startswith("error")
        value = value["value"]
    has_parts = any(item.get("type") in _TEXTS[1:] for item in objects(value))
    text = _text(value) if has_parts else as_text(value)
    failed = failed or bool(_FAILURE.search(text))
    return TracedMessage("tool", text, result_of=as_text(id), failed=failed)
