"""`anthropic/…`: the Messages API."""

from collections.abc import Sequence
from itertools import takewhile
from typing import Any

from cleargate.errors import InputError
from cleargate.targets.models.dialect import (
    CUT_OFF,
    REFUSED,
    Completion,
    Dialect,
    Tokens,
    count,
    joined_text,
    mapping,
    word,
)
from cleargate.targets.models.protocol import Chat, Message, ToolRequest, ToolResult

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
                "an anthropic/… model needs `params.max_tokens`.",
                "Add the value that production sends, such as params: {max_tokens: 1024}.",
            )

    def path(self, base: str) -> str:
        return base.removesuffix("/v1/messages").removesuffix("/v1") + "/v1/messages"

    def headers(self, key: str | None, url: str) -> dict[str, str]:
        return {"anthropic-version": "2026-10-21"} | super().headers(key, url)

    def body(self, chat: Chat) -> dict[str, Any]:
        opening = list(takewhile(lambda one: one["role"] in ("system", "developer"), chat.messages))
        body = {"model": self.name, "messages": list(chat.messages[len(opening) :]), **self.params}
        if opening:
            parts = [
                part for part in (body.get("system"), *(m["content"] for m in opening)) if part
            ]
            blocks = [block for part in parts for block in _blocks(part)]
            body["system"] = parts[0] if len(parts) == 1 else blocks
        if chat.schema is not None:
            wanted = {"format": {"type": "json_schema", "schema": chat.schema}}
            body["output_config"] = wanted | mapping(body.get("output_config"))
        if chat.tools:
            tools = [
                {"name": one.name, "description": one.description, "input_schema": one.parameters}
                for one in chat.tools
            ]
            body["tools"] = [*(body.get("tools") or ()), *tools]
        return body

    def read(self, data: Any) -> Completion:
        content = mapping(data).get("content")
        if not isinstance(content, list):
            raise ValueError("it has no content")
        text = joined_text(content)
        usage = mapping(data.get("usage"))
        fresh = count(usage.get("input_tokens"))
        read = count(usage.get("cache_read_input_tokens"))
        written = count(usage.get("cache_creation_input_tokens"))
        total = None if fresh is None else fresh + (read or 0) + (written or 0)
        return Completion(
            text,
            _FLAWS.get(word(data.get("stop_reason")) or ""),
            {"role": "assistant", "content": content},
            tuple(_request(block) for block in content if block.get("type") == "tool_use"),
            Tokens(total, count(usage.get("output_tokens")), read, written),
            word(data.get("model")),
            id=word(data.get("id")),
        )

    def results(self, results: Sequence[ToolResult]) -> list[Message]:
        blocks = [
            {"type": "tool_result", "tool_use_id": result.request.id, "content": result.text}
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
