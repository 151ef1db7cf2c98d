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
    DEFINITION_KEYS,
    FILTERED,
    REFUSED,
    Completion,
    Dialect,
    Schema,
    joined_text,
    pricing_of,
    types_of,
)
from cleargate.targets.models.protocol import Chat, Message, ToolRequest, ToolResult
from cleargate.traces.values import count, mapping, objects, text_or_none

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
        messages = list(map(self.message, chat.messages))
        body = {"model": self.name, "messages": messages, **self.params}
        if chat.schema is not None:
            body.setdefault("response_format", self.output_format(chat.schema))
        if chat.tools:
            functions = (tool.described("parameters") for tool in chat.tools)
            tools = [{"type": "function", "function": function} for function in functions]
            body["tools"] = [*(body.get("tools") or ()), *tools]
        return body

    def _output_format(self, contract: Schema) -> dict[str, Any]:
        schema = strict_schema(contract)
        # A model reads the name, so a contract that was always sent as written keeps its old one.
        name = "answer" if schema == contract else format_name(schema)
        return _json_schema(name, schema)

    def part(self, part: Part) -> dict[str, Any]:
        if isinstance(part, TextPart):
            return {"type": "text", "text": part.text} | cache_breakpoint(part)
        if isinstance(part, ImagePart):
            image = {"url": part.data_url}
            if part.detail:
                image["detail"] = part.detail
            return {"type": "image_url", "image_url": image}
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
        finish = (text_or_none(choice.get("finish_reason")) or "").partition(":")[0]
        message = choice.get("message")
        if finish in _BROKEN or choice.get("error"):
            raise ValueError("the server failed while it wrote")
        if finish in ("content_filter", "function_call_filter"):
            message = mapping(message)
        elif not isinstance(message, dict) or not message:
            raise ValueError("it has no message")
        text = message.get("content")
        if isinstance(text, list):
            text = joined_text(text)
        calls = message.get("tool_calls") or []
        if not (text is None or isinstance(text, str)) or not isinstance(calls, list):
            raise ValueError("its message is malformed")
        refusal = _refusal(message)
        flaw = f"{REFUSED}: {excerpt(refusal)}" if refusal else _FLAWS.get(finish)
        return Completion(
            text,
            flaw,
            message,
            tuple(map(_request, map(mapping, calls))),
            _tokens(mapping(data.get("usage"))),
            text_or_none(data.get("model")),
            text_or_none(data.get("system_fingerprint")),
            text_or_none(data.get("id")),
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


class LocalDialect(OpenAI):
    """For a model inside cleargate, which takes a contract as it is written."""

    def _output_format(self, contract: Schema) -> dict[str, Any]:
        return _json_schema("answer", contract)


def format_name(schema: Schema) -> str:
    """Returns the name of a pydantic model, which is its schema's title."""
    title = str(schema.get("title", ""))
    return title if re.fullmatch(r"[\w-]{1,64}", title, re.ASCII) else "answer"


def cache_breakpoint(part: TextPart) -> dict[str, Any]:
    """Returns OpenAI's form of `cache_control`."""
    return {"prompt_cache_breakpoint": {"mode": "explicit"}} if part.cache_control else {}


def _json_schema(name: str, schema: Schema) -> dict[str, Any]:
    return {"type": "json_schema", "json_schema": {"name": name, "strict": True, "schema": schema}}


def _is_json(text: str) -> bool:
    try:
        parse(text)
    except ValueError:
        return False
    return True


def _refusal(message: dict[str, Any]) -> str | None:
    """Returns the words of a refusal, from the message or from a part of its content."""
    for holder in (message, *objects(message.get("content"))):
        if refusal := text_or_none(holder.get("refusal")):
            return refusal
    return None


def _tokens(usage: dict[str, Any]) -> Tokens:
    sent = count(usage.get("prompt_tokens"))
    written = count(usage.get("completion_tokens"))
    total = count(usage.get("total_tokens"))
    if sent is not None and total:
        written = max(written or 0, total - sent)  # Gemini counts its thinking only there
    details = mapping(usage.get("prompt_tokens_details"))
    cache_read = count(details.get("cached_tokens"))
    return Tokens(sent, written, cache_read, count(details.get("cache_write_tokens")))


def _request(call: dict[str, Any]) -> ToolRequest:
    function = mapping(call.get("function"))
    name = text_or_none(function.get("name"))
    if not name:
        raise ValueError("a tool call has no name")
    return ToolRequest(
        text_or_none(call.get("id")) or "", name, arguments_of(function.get("arguments"))
    )


def arguments_of(written: Any) -> Any:
    """Returns a call's arguments as a mapping, or as written if they are no JSON object."""
    if written is None or written == "":
        return {}
    if not isinstance(written, str):
        return written if isinstance(written, dict) else str(written)
    try:
        value = parse(written)
    except ValueError:
        return written
    return value if isinstance(value, dict) else written


def strict_schema(contract: Schema) -> Schema:
    """Returns the contract as `openai`'s `parse` methods send it for structured output.

    Objects are closed, and every field is required.
    """

    def convert(written: Any, inlining: tuple[str, ...]) -> Any:
        if not isinstance(written, dict):
            return written
        schema = dict(written)
        if len(schema.get("allOf", ())) == 1 and isinstance(schema["allOf"][0], dict):
            schema |= schema.pop("allOf")[0]
        if schema.get("default", True) is None:
            del schema["default"]
        reference = schema.get("$ref")
        if reference and len(schema) > 1:  # OpenAI takes no key beside a $ref
            target = _referred_to(contract, reference)
            if target is None or reference in inlining:
                return {"$ref": reference}
            del schema["$ref"]
            schema |= {key: value for key, value in target.items() if key not in schema}
            return convert(schema, (*inlining, reference))
        for key in (*DEFINITION_KEYS, "properties"):
            if key in schema:
                schema[key] = {
                    name: convert(inner, inlining) for name, inner in schema[key].items()
                }
        if "discriminator" in schema and "oneOf" in schema and "anyOf" not in schema:
            schema["anyOf"] = schema.pop("oneOf")  # the same, as the tags differ
        for key in ("anyOf", "allOf"):
            if key in schema:
                schema[key] = [convert(variant, inlining) for variant in schema[key]]
        if "items" in schema:
            schema["items"] = convert(schema["items"], inlining)
        return _closed(schema)

    return dict(convert(contract, ()))


def _closed(schema: Schema) -> Schema:
    """An object that does not list its fields stays open: closed, no answer could be valid."""
    required = schema.get("required", [])
    if "properties" not in schema or not schema["properties"].keys() >= set(required):
        return schema
    if "object" in types_of(schema):
        schema.setdefault("additionalProperties", False)
    if "required" not in schema or len(required) < len(schema["properties"]):
        schema["required"] = list(schema["properties"])
    return schema


def _referred_to(contract: Schema, reference: str) -> Schema | None:
    if not reference.startswith("#/"):
        return None
    target: Any = contract
    for name in reference.split("/")[1:]:
        target = mapping(target).get(name)
    return target if isinstance(target, dict) else None
