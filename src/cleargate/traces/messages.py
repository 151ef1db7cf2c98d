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
    text_or_none,
)

_ROLES = {"developer": "system", "human": "user", "ai": "assistant", "model": "assistant"}
_BODIES = ("parts", "content", "contents", "refusal")
_TEXTS = ("text", "input_text", "output_text", "refusal")
_USES = ("tool_use", "server_tool_use", "tool_call", "tool-call", "function")
_RESULTS = ("tool_result", "tool_call_response", "tool-result")
_SENT = ("prompt_tokens", "input_tokens", "promptTokenCount", "prompt_eval_count", "input")
_WRITTEN = ("completion_tokens", "output_tokens", "candidatesTokenCount", "eval_count", "output")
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
    parts = opened.get("parts") if isinstance(opened, dict) else opened
    content = parts if objects(parts) else instructions
    return list(_message({"content": content}, "system"))


def reply_in(response: Any) -> TracedMessage | None:
    """Returns what the model said in a whole response, or in messages. None if it is neither."""
    output = _output_of(parsed(response))
    listed = objects(output) or [mapping(output)]
    items = [item for item in listed if _is_from_the_model(item)]
    if not items:
        return None
    said = [message for message in _messages(items, "assistant") if message.role == "assistant"]
    if not any("type" in item for item in items):  # a conversation, and not one response's items
        said = said[-1:]
    uses = tuple(use for message in said for use in message.tool_uses)
    last_text = next((message.text for message in reversed(said) if message.text), "")
    return TracedMessage("assistant", last_text, uses)


def _output_of(response: Any) -> Any:
    """Returns the message or the items in a provider's response, and any other value as it is."""
    fields = mapping(response)
    if choices := objects(fields.get("choices")):
        message = mapping(choices[0].get("message")) or {"content": choices[0].get("text")}
        if not any(message.values()):
            return None
        return message | {"role": "assistant"}
    if candidates := objects(fields.get("candidates")):
        return mapping(candidates[0].get("content")) | {"role": "assistant"}
    if fields.get("object") == "response":
        return fields.get("output")
    if "done" in fields and "model" in fields:  # Ollama
        return fields.get("message") or {"role": "assistant", "content": fields.get("response")}
    return response


def answer_in(reply: TracedMessage) -> str:
    """Returns a reply's text, or the typed answer that it gives through a tool."""
    for use in reply.tool_uses:
        if use.name.startswith(TYPED_ANSWER):
            return as_text(use.arguments)
    return reply.text


def tokens_in(usage: Any) -> Tokens:
    """Returns the counts of a response's usage, under any provider's names."""
    fields = mapping(parsed(usage))
    details = mapping(first(fields, "prompt_tokens_details", "input_tokens_details"))
    sent = token_count(first(fields, *_SENT))
    written = token_count(first(fields, *_WRITTEN))
    read = token_count(fields.get("cache_read_input_tokens"))
    stored = token_count(fields.get("cache_creation_input_tokens"))
    if sent is not None and "prompt_tokens" not in fields:  # Anthropic counts these apart
        sent += (read or 0) + (stored or 0)
    total = token_count(first(fields, "total_tokens", "totalTokenCount"))
    if sent is not None and total:
        written = max(written or 0, total - sent)  # Gemini counts its thinking only there
    if not read:
        read = token_count(details.get("cached_tokens") or fields.get("cachedContentTokenCount"))
    stored_by_lifetime = mapping(fields.get("cache_creation"))
    for_an_hour = token_count(stored_by_lifetime.get("ephemeral_1h_input_tokens"))
    return Tokens(sent, written, read, stored, for_an_hour)


def token_count(value: Any) -> int | None:
    """Returns a count of tokens, which a log may write as text."""
    amount = number(value)
    if amount is None or not 0 <= amount < 2**31:
        return None
    return int(amount)


def _is_from_the_model(item: dict[str, Any]) -> bool:
    if str(item.get("type")).endswith("_call") and ("call_id" in item or "status" in item):
        return "id" in item or "call_id" in item
    has_body = not item.keys().isdisjoint({*_BODIES, "tool_calls"})
    return has_body and _role(item, "") == "assistant" and item.get("phase") != "commentary"


def _role(message: dict[str, Any], default: str) -> str:
    role = text_or_none(message.get("role")) or default
    return _ROLES.get(role, role)


def _messages(value: Any, role: str) -> Iterator[TracedMessage]:
    items = value if isinstance(value, list) else [value]
    for item in items:
        if isinstance(item, str):
            yield TracedMessage(role, _interned(item))
        elif isinstance(item, dict):
            yield from _item(item, role)


def _item(item: dict[str, Any], role: str) -> Iterator[TracedMessage]:
    """Yields the item as messages. OpenAI's Responses also lists calls, results and reasoning."""
    kind = str(item.get("type"))
    if kind.endswith("_call"):
        named = {"name": kind.removesuffix("_call"), "arguments": item.get("action"), **item}
        yield TracedMessage("assistant", tool_uses=(_tool_use(named),))
    elif kind.endswith("_call_output"):
        yield _tool_result(item)
    elif kind != "reasoning":
        yield from _message(item, _role(item, role))


def _message(message: dict[str, Any], role: str) -> Iterator[TracedMessage]:
    """Yields the message, after each tool's result in it, whatever role that came under."""
    body = first(message, *_BODIES)
    parts = objects(body)
    results = [part for part in parts if part.get("type") in _RESULTS or "functionResponse" in part]
    yield from (_tool_result(mapping(part.get("functionResponse")) or part) for part in results)
    if role == "tool" and not results:
        yield _tool_result(message)
        return
    requests = [part for part in parts if part.get("type") in _USES or "functionCall" in part]
    requests += objects(message.get("tool_calls"))
    uses = tuple(_tool_use(mapping(request.get("functionCall")) or request) for request in requests)
    text = _text(body)
    if text or uses:
        yield TracedMessage(role, _interned(text), uses)


def _text(body: Any) -> str:
    if not isinstance(body, list):
        return as_text(body)
    texts = []
    for part in body:
        if isinstance(part, str):
            texts.append(as_text(part))
        elif isinstance(part, dict) and _is_said(part):
            texts.append(as_text(first(part, "text", "content", "refusal")))
    return "".join(texts)


def _is_said(part: dict[str, Any]) -> bool:
    """Returns whether the part is text, and not thinking. A part with no type is text."""
    kind = part.get("type")
    return (kind is None or kind in _TEXTS) and not part.get("thought")


def _interned(text: str) -> str:
    """Returns the one shared copy of the text, as every try sends the same long instructions."""
    return sys.intern(str(as_text(text)))


def _tool_use(request: dict[str, Any]) -> ToolUse:
    fields = request | mapping(request.get("function"))
    name = as_text(first(fields, "name", "toolName"))
    arguments = storable(first(fields, "arguments", "input", "args"))
    return ToolUse(as_text(first(fields, "call_id", "id", "toolCallId")) or name, name, arguments)


def _tool_result(part: dict[str, Any]) -> TracedMessage:
    id = first(
        part, "tool_call_id", "tool_use_id", "call_id", "toolCallId", "id", "tool_name", "name"
    )
    value = first(part, "content", "contents", "output", "result", "response")
    failed = bool(part.get("is_error"))
    if mapping(value).keys() == {"type", "value"}:  # Vercel
        failed = str(value["type"]).startswith("error")
        value = value["value"]
    has_parts = any(item.get("type") in _TEXTS for item in objects(value))
    text = _text(value) if has_parts else as_text(value)
    failed = failed or bool(_FAILURE.search(text))
    return TracedMessage("tool", text, result_of=as_text(id), failed=failed)
