"""`anthropic/…`: the Messages API."""

from collections.abc import Sequence
from itertools import takewhile
from typing import Any

from cleargate.errors import InputError
from cleargate.model.parts import FilePart, Part, TextPart
from cleargate.model.trace import Tokens
from cleargate.targets.models.dialect import (
    CUT_OFF,
    REFUSED,
    Completion,
    Dialect,
    joined_text,
    pricing_of,
)
from cleargate.targets.models.protocol import Chat, Message, ToolRequest, ToolResult
from cleargate.targets.models.strict import Schema, for_anthropic
from cleargate.traces.values import count, mapping, word

VERSION = "2026-10-21"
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
        messages = [self.message(one) for one in chat.messages]
        opening = list(takewhile(lambda one: one["role"] in ("system", "developer"), messages))
        body = {"model": self.name, "messages": messages[len(opening) :], **self.params}
        if opening:
            parts = [
                part for part in (body.get("system"), *(m["content"] for m in opening)) if part
            ]
            blocks = [block for part in parts for block in _blocks(part)]
            body["system"] = parts[0] if len(parts) == 1 else blocks
        config = mapping(body.get("output_config"))
        if chat.schema is not None and "format" not in config:
            body["output_config"] = {"format": self.output_format(chat.schema)} | config
        if chat.tools:
            tools = [one.described("input_schema") for one in chat.tools]
            body["tools"] = [*(body.get("tools") or ()), *tools]
        return body

    def _output_format(self, contract: Schema) -> dict[str, Any]:
        return {"type": "json_schema", "schema": for_anthropic(contract)}

    def part(self, part: Part) -> dict[str, Any]:
        if isinstance(part, TextPart):
            cached = {"cache_control": part.cache_control} if part.cache_control else {}
            return {"type": "text", "text": part.text, **cached}
        source = {"type": "base64", "media_type": part.media_type, "data": part.base64}
        if part.media_type == "text/plain":
            source |= {"type": "text", "data": part.data.decode(errors="replace")}
        return {"type": "document" if isinstance(part, FilePart) else "image", "source": source}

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
            _FLAWS.get(word(data.get("stop_reason")) or ""),
            {"role": "assistant", "content": content},
            tuple(_request(block) for block in content if block.get("type") == "tool_use"),
            Tokens(total, count(usage.get("output_tokens")), read, written, for_an_hour),
            word(data.get("model")),
            id=word(data.get("id")),
            pricing=pricing_of(usage),
        )

    def results(self, results: Sequence[ToolResult]) -> list[Message]:
        blocks = [
            {"type": "tool_result", "tool_use_id": result.request.id}
            | {"content": self.content(result.content)}
            | ({"is_error": True} if result.failed else {})
            for result in results
        ]
        return [{"role": "user", "content": blocks}]


def _blocks(content: Any) -> list[Any]:
    return content if isinstance(content, list) else [{"type": "text", "text": content}]


def _request(block: dict[str, Any]) -> ToolRequest:
    identifier, name, given = word(block.get("id")), word(block.get("name")), block.get("input")
    if not identifier or not name or not isinstance(given, dict):
        raise ValueError("a tool call is malformed")
    return ToolRequest(identifier, name, given)
