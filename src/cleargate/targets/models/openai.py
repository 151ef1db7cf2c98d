"""`openai/…`: Chat Completions, as OpenAI, Azure and compatible servers speak it."""

from collections.abc import Sequence
from typing import Any
from urllib.parse import urlsplit

from cleargate.targets.http.response import excerpt, parse
from cleargate.targets.models.dialect import (
    CUT_OFF,
    FILTERED,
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

_FLAWS = {"length": CUT_OFF, "model_length": CUT_OFF, "content_filter": FILTERED}
# The server failed part of the way through: OpenRouter, vLLM and DeepSeek, in that order.
_BROKEN = ("error", "abort", "insufficient_system_resource")
_AZURE = (".openai.azure.com", ".cognitiveservices.azure.com", ".services.ai.azure.com")


class OpenAI(Dialect):
    base_url = "https://api.openai.com/v1"
    key_name = "OPENAI_API_KEY"

    def path(self, base: str) -> str:
        return base.removesuffix("/chat/completions") + "/chat/completions"

    def headers(self, key: str | None, url: str) -> dict[str, str]:
        parts = urlsplit(url)
        if key and ("api-version=" in parts.query or (parts.hostname or "").endswith(_AZURE)):
            return {"api-key": key}
        return super().headers(key, url)

    def body(self, chat: Chat) -> dict[str, Any]:
        body = {"model": self.name, "messages": list(chat.messages), **self.params}
        if chat.schema is not None:
            wanted = {"name": "answer", "strict": True, "schema": chat.schema}
            body.setdefault("response_format", {"type": "json_schema", "json_schema": wanted})
        if chat.tools:
            functions = (
                {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
                for tool in chat.tools
            )
            tools = [{"type": "function", "function": function} for function in functions]
            body["tools"] = [*(body.get("tools") or ()), *tools]
        return body

    def read(self, data: Any) -> Completion:
        choices = mapping(data).get("choices")
        if not isinstance(choices, list) or not choices:
            raise ValueError("it has no choices")
        choice = mapping(choices[0])
        finish, message = word(choice.get("finish_reason")), choice.get("message")
        if finish in _BROKEN or choice.get("error"):
            raise ValueError("the server failed while it wrote")
        if finish == "content_filter":
            message = mapping(message)
        elif not isinstance(message, dict) or not message:
            raise ValueError("it has no message")
        text, refusal = message.get("content"), word(message.get("refusal"))
        if isinstance(text, list):
            refusals = (word(mapping(part).get("refusal")) for part in text)
            text, refusal = joined_text(text), refusal or next(filter(None, refusals), None)
        calls = message.get("tool_calls") or []
        if not isinstance(text, str | None) or not isinstance(calls, list):
            raise ValueError("its message is malformed")
        usage = mapping(data.get("usage"))
        details = mapping(usage.get("prompt_tokens_details"))
        return Completion(
            text,
            f"{REFUSED}: {excerpt(refusal)}" if refusal else _FLAWS.get(finish or ""),
            message,
            tuple(_request(mapping(call)) for call in calls),
            Tokens(
                count(usage.get("prompt_tokens")),
                count(usage.get("completion_tokens")),
                count(details.get("cached_tokens")),
                count(details.get("cache_write_tokens")),
            ),
            word(data.get("model")),
            word(data.get("system_fingerprint")),
            word(data.get("id")),
        )

    def results(self, results: Sequence[ToolResult]) -> list[Message]:
        return [
            {"role": "tool", "tool_call_id": result.request.id, "content": result.text}
            for result in results
        ]


def _request(call: dict[str, Any]) -> ToolRequest:
    function = mapping(call.get("function"))
    if not (name := word(function.get("name"))):
        raise ValueError("a tool call has no name")
    return ToolRequest(word(call.get("id")) or "", name, _arguments(function.get("arguments")))


def _arguments(written: Any) -> Any:
    if written is None or written == "":
        return {}
    if not isinstance(written, str):
        return written if isinstance(written, dict) else str(written)
    try:
        value = parse(written)
    except ValueError:
        return written
    return value if isinstance(value, dict) else written
