"""`openai/…`: Chat Completions, as OpenAI, Azure and compatible servers speak it."""

import re
from collections.abc import Sequence
from typing import Any
from urllib.parse import urlsplit

from cleargate.model.parts import ImagePart, Part, TextPart
from cleargate.model.trace import Tokens
from cleargate.targets.http.response import excerpt, parse
from cleargate.targets.models.dialect import (
    BAD_OUTPUT,
    CUT_OFF,
    FILTERED,
    REFUSED,
    Completion,
    Dialect,
    joined_text,
    pricing_of,
)
from cleargate.targets.models.protocol import Chat, Message, ToolRequest, ToolResult
from cleargate.targets.models.strict import Schema, for_openai
from cleargate.traces.values import count, mapping, word

_FLAWS = {
    "length": CUT_OFF,
    "model_length": CUT_OFF,
    "content_filter": FILTERED,
    "function_call_filter": BAD_OUTPUT,  # Gemini
}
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
        messages = [self.message(one) for one in chat.messages]
        body = {"model": self.name, "messages": messages, **self.params}
        if chat.schema is not None:
            body.setdefault("response_format", self.output_format(chat.schema))
        if chat.tools:
            functions = (tool.described("parameters") for tool in chat.tools)
            tools = [{"type": "function", "function": function} for function in functions]
            body["tools"] = [*(body.get("tools") or ()), *tools]
        return body

    def _output_format(self, contract: Schema) -> dict[str, Any]:
        schema = for_openai(contract)
        # A model reads the name, so a contract that was always sent as written keeps its old one.
        return _json_schema("answer" if schema == contract else format_name(schema), schema)

    def part(self, part: Part) -> dict[str, Any]:
        if isinstance(part, TextPart):
            return {"type": "text", "text": part.text} | cache_breakpoint(part)
        if isinstance(part, ImagePart):
            detail = {"detail": part.detail} if part.detail else {}
            return {"type": "image_url", "image_url": {"url": part.data_url} | detail}
        return {"type": "file", "file": {"filename": part.name, "file_data": part.data_url}}

    def continues(self, prefill: str, text: str) -> bool:
        """OpenAI starts afresh, and some gateways go on. JSON shows which of the two happened."""
        if self.params.get("continue_final_message"):  # vLLM
            return not self.params.get("echo")
        return not _is_json(text) and _is_json(prefill + text)

    def read(self, data: Any) -> Completion:
        choices = mapping(data).get("choices")
        if not isinstance(choices, list) or not choices:
            raise ValueError("it has no choices")
        choice = mapping(choices[0])
        # Gemini adds its reason: "content_filter: PROHIBITED_CONTENT".
        finish = (word(choice.get("finish_reason")) or "").partition(":")[0]
        message = choice.get("message")
        if finish in _BROKEN or choice.get("error"):
            raise ValueError("the server failed while it wrote")
        if finish in ("content_filter", "function_call_filter"):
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
        sent, written = count(usage.get("prompt_tokens")), count(usage.get("completion_tokens"))
        if sent is not None and (total := count(usage.get("total_tokens"))):
            written = max(written or 0, total - sent)  # Gemini counts its thinking only there
        return Completion(
            text,
            f"{REFUSED}: {excerpt(refusal)}" if refusal else _FLAWS.get(finish),
            message,
            tuple(_request(mapping(call)) for call in calls),
            Tokens(
                sent,
                written,
                count(details.get("cached_tokens")),
                count(details.get("cache_write_tokens")),
            ),
            word(data.get("model")),
            word(data.get("system_fingerprint")),
            word(data.get("id")),
            pricing=pricing_of(data),
        )

    def results(self, results: Sequence[ToolResult]) -> list[Message]:
        messages: list[Message] = [
            {"role": "tool", "tool_call_id": result.request.id, "content": result.text}
            for result in results
        ]
        # A tool's message can hold only text, so its images follow in one from the user.
        if images := [image for result in results for image in result.images]:
            messages.append({"role": "user", "content": self.content(images)})
        return messages


class InProcess(OpenAI):
    """For a model inside cleargate, which takes a contract as it is written."""

    def _output_format(self, contract: Schema) -> dict[str, Any]:
        return _json_schema("answer", contract)


def format_name(schema: Schema) -> str:
    """The name of a pydantic model, which is its schema's title."""
    title = str(schema.get("title", ""))
    return title if re.fullmatch(r"[\w-]{1,64}", title, re.ASCII) else "answer"


def cache_breakpoint(part: TextPart) -> dict[str, Any]:
    """OpenAI's form of `cache_control`."""
    return {"prompt_cache_breakpoint": {"mode": "explicit"}} if part.cache_control else {}


def _json_schema(name: str, schema: Schema) -> dict[str, Any]:
    return {"type": "json_schema", "json_schema": {"name": name, "strict": True, "schema": schema}}


def _is_json(text: str) -> bool:
    try:
        parse(text)
    except ValueError:
        return False
    return True


def _request(call: dict[str, Any]) -> ToolRequest:
    function = mapping(call.get("function"))
    if not (name := word(function.get("name"))):
        raise ValueError("a tool call has no name")
    return ToolRequest(word(call.get("id")) or "", name, arguments_of(function.get("arguments")))


def arguments_of(written: Any) -> Any:
    """A call's arguments as a mapping, or as they were written if they are no JSON object."""
    if written is None or written == "":
        return {}
    if not isinstance(written, str):
        return written if isinstance(written, dict) else str(written)
    try:
        value = parse(written)
    except ValueError:
        return written
    return value if isinstance(value, dict) else written
