"""`anthropic/…`: the Messages API."""

from collections.abc import Sequence
from typing import Any

from cleargate.errors import InputError
from cleargate.model.parts import FilePart, Part, TextPart
from cleargate.model.trace import Tokens
from cleargate.targets.models.dialect import (
    CUT_OFF,
    DEFINITION_KEYS,
    REFUSED,
    Completion,
    Dialect,
    Schema,
    joined_text,
    pricing_of,
    types_of,
)
from cleargate.targets.models.protocol import (
    Chat,
    Message,
    ToolRequest,
    ToolResult,
    opening_instructions,
)
from cleargate.traces.values import count, mapping, text_or_none

VERSION = "2026-10-21"
_STRING_FORMATS = "date-time time date duration email hostname uri ipv4 ipv6 uuid"
_FLAWS = {
    "max_tokens": CUT_OFF,
    "model_context_window_exceeded": "the answer was cut off at the end of the context window",
    "pause_turn": "the answer was cut off: the provider paused the turn",
    "refusal": REFUSED,
    "schema_enforcement_failed": "the provider could not hold the answer to the schema",
}


class Anthropic(Dialect):
    base_url = "https://api.anthropic.com"
    key_name = "ANTHROPIC_API_KEY"

    def __init__(self, name: str, params: dict[str, Any]) -> None:
        super().__init__(name, params)
        if params.get("max_tokens") is None:
            raise InputError(
                "the Messages API needs `params.max_tokens`.",
                "Add the value that production sends, such as params: {max_tokens: 1024}.",
            )

    def path(self, base: str) -> str:
        return base.removesuffix("/v1/messages").removesuffix("/v1") + "/v1/messages"

    def headers(self, key: str | None, url: str) -> dict[str, str]:
        return {"anthropic-version": VERSION} | super().headers(key, url)

    def body(self, chat: Chat) -> dict[str, Any]:
        messages = [self.message(message) for message in chat.messages]
        opening = opening_instructions(messages)
        body = {"model": self.name, "messages": messages[len(opening) :], **self.params}
        if opening:
            contents = [message["content"] for message in opening]
            body["system"] = _system([body.get("system"), *contents])
        config = mapping(body.get("output_config"))
        if chat.schema is not None and "format" not in config:
            body["output_config"] = {"format": self.output_format(chat.schema)} | config
        if chat.tools:
            tools = [tool.described("input_schema") for tool in chat.tools]
            body["tools"] = [*(body.get("tools") or ()), *tools]
        return body

    def _output_format(self, contract: Schema) -> dict[str, Any]:
        return {"type": "json_schema", "schema": _strict_schema(contract)}

    def part(self, part: Part) -> dict[str, Any]:
        if isinstance(part, TextPart):
            block: dict[str, Any] = {"type": "text", "text": part.text}
            if part.cache_control:
                block["cache_control"] = part.cache_control
            return block
        source = {"type": "base64", "media_type": part.media_type, "data": part.base64}
        if part.media_type == "text/plain":
            source |= {"type": "text", "data": part.data.decode(errors="replace")}
        kind = "document" if isinstance(part, FilePart) else "image"
        return {"type": kind, "source": source}

    def continues(self, prefill: str, text: str) -> bool:
        return True

    def read(self, data: Any) -> Completion:
        content = mapping(data).get("content")
        if not isinstance(content, list):
            raise ValueError("it has no content")
        text = joined_text(content)
        usage = mapping(data.get("usage"))
        fresh = count(usage.get("input_tokens"))
        read = count(usage.get("cache_read_input_tokens"))
        written = count(usage.get("cache_creation_input_tokens"))
        for_an_hour = count(mapping(usage.get("cache_creation")).get("ephemeral_1h_input_tokens"))
        total = None if fresh is None else fresh + (read or 0) + (written or 0)
        return Completion(
            text,
            _FLAWS.get(text_or_none(data.get("stop_reason")) or ""),
            {"role": "assistant", "content": content},
            tuple(_request(block) for block in content if block.get("type") == "tool_use"),
            Tokens(total, count(usage.get("output_tokens")), read, written, for_an_hour),
            text_or_none(data.get("model")),
            id=text_or_none(data.get("id")),
            pricing=pricing_of(usage),
        )

    def results(self, results: Sequence[ToolResult]) -> list[Message]:
        blocks = []
        for result in results:
            block: dict[str, Any] = {"type": "tool_result", "tool_use_id": result.request.id}
            block["content"] = self.content(result.content)
            if result.failed:
                block["is_error"] = True
            blocks.append(block)
        return [{"role": "user", "content": blocks}]


def _system(contents: list[Any]) -> Any:
    """Returns the system prompt: a single content as it is, or the blocks of several."""
    contents = [content for content in contents if content]
    if len(contents) == 1:
        return contents[0]
    blocks = []
    for content in contents:
        if isinstance(content, list):
            blocks += content
        else:
            blocks.append({"type": "text", "text": content})
    return blocks


def _request(block: dict[str, Any]) -> ToolRequest:
    identifier = text_or_none(block.get("id"))
    name = text_or_none(block.get("name"))
    arguments = block.get("input")
    if not identifier or not name or not isinstance(arguments, dict):
        raise ValueError("a tool call is malformed")
    return ToolRequest(identifier, name, arguments)


def _strict_schema(contract: Any, place: str = "") -> Schema:
    """Returns the contract as `anthropic`'s `parse` method sends it for structured output.

    Objects are closed, and the rules that Anthropic does not take move into the description.
    Raises InputError where that method raises.
    """
    rest = dict(mapping(contract))
    sent: Schema = {}
    for key in DEFINITION_KEYS:
        if key in rest:
            sent[key] = {name: _strict_schema(inner, name) for name, inner in rest.pop(key).items()}
    if "$ref" in rest:
        return sent | {key: rest[key] for key in ("$ref", "description") if key in rest}
    types = types_of(rest)
    written_type = rest.pop("type", None)
    unions = {key: rest.pop(key) for key in ("anyOf", "oneOf", "allOf") if key in rest}
    if rest.get("enum") and all(map(_is_scalar, rest["enum"])):
        sent["enum"], types = rest.pop("enum"), []
    if "const" in rest and _is_scalar(rest["const"]):
        sent["const"], types = rest.pop("const"), []
    if unions:
        key, variants = next(iter(unions.items()))
        sent[key.replace("oneOf", "anyOf")] = [
            _strict_schema(variant, place) for variant in variants
        ]
    elif types:
        sent["type"] = written_type
    elif "enum" not in sent and "const" not in sent:
        cause = f"Anthropic's structured output needs a type for {place or 'the whole answer'}."
        raise InputError(cause, "Give it one in the contract, such as type: string.")
    sent |= {key: rest.pop(key) for key in ("description", "title") if key in rest}
    sent |= _rules_of_types(rest, types, place)
    if rest:
        rules = "{" + ", ".join(f"{key}: {value}" for key, value in rest.items()) + "}"
        if "description" in sent:
            sent["description"] = f"{sent['description']}\n\n{rules}"
        else:
            sent["description"] = rules
    return sent


def _rules_of_types(rest: Schema, types: list[str], place: str) -> Schema:
    """Takes out of `rest` the rules that Anthropic enforces for these types."""
    sent: Schema = {}
    if "object" in types:
        sent["properties"] = {
            name: _strict_schema(inner, f"{place}.{name}".lstrip("."))
            for name, inner in rest.pop("properties", {}).items()
        }
        rest.pop("additionalProperties", None)
        sent["additionalProperties"] = False
        if "required" in rest:
            sent["required"] = rest.pop("required")
    # A rule that is put back goes to the end of `rest`, and so of the description.
    if "string" in types and "format" in rest:
        kind = rest.pop("format")
        if kind in _STRING_FORMATS.split():
            sent["format"] = kind
        else:
            rest["format"] = kind
    if "array" in types and "items" in rest:
        sent["items"] = _strict_schema(rest.pop("items"), f"the items of {place or 'the answer'}")
    if "array" in types and "minItems" in rest:
        least = rest.pop("minItems")
        if least in (0, 1):
            sent["minItems"] = least
        else:
            rest["minItems"] = least
    return sent


def _is_scalar(value: Any) -> bool:
    return not isinstance(value, dict | list)
