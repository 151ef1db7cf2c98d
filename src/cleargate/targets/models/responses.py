"""`openai/…` with `api: responses`: OpenAI's Responses API."""

from collections.abc import Sequence
from typing import Any

from cleargate.errors import InputError
from cleargate.model.parts import ImagePart, Part, TextPart, text_of
from cleargate.model.trace import Tokens
from cleargate.targets.http.response import excerpt
from cleargate.targets.models.dialect import (
    CUT_OFF,
    FILTERED,
    REFUSED,
    Completion,
    Schema,
    joined_text,
    pricing_of,
)
from cleargate.targets.models.openai import (
    OpenAI,
    arguments_of,
    cache_breakpoint,
    format_name,
    strict_schema,
)
from cleargate.targets.models.protocol import Chat, Message, ToolRequest, ToolResult
from cleargate.traces.values import count, mapping, objects, text_or_none

_FLAWS = {"max_output_tokens": CUT_OFF, "content_filter": FILTERED}
_REFUSED_PARAMS = {
    "input": "Use a prompt file.",
    "background": "Remove it: answers are awaited.",
    "conversation": "Remove it, or each try would see the earlier ones. Use a fixture's turns.",
    "max_tokens": "Write max_output_tokens.",
    "max_completion_tokens": "Write max_output_tokens.",
    "reasoning_effort": "Write reasoning: {effort: …}.",
    "response_format": "Write text: {format: …}, or set structured_output.",
}
_OUTPUT = "output"
"""The key under which a reply keeps all its items, with the reasoning, to be sent back."""


class Responses(OpenAI):
    def __init__(self, name: str, params: dict[str, Any]) -> None:
        super().__init__(name, params)
        for key, fix in _REFUSED_PARAMS.items():
            if params.get(key):
                raise InputError(f"with api: responses, `params` cannot set `{key}`.", fix)

    def path(self, base: str) -> str:
        return base.removesuffix("/responses") + "/responses"

    def body(self, chat: Chat) -> dict[str, Any]:
        items: list[Message] = []
        for message in chat.messages:
            if message.get("role") != "assistant":
                items.append(self.message(message))
            elif _OUTPUT in message:
                items += message[_OUTPUT]
            else:  # only the user's side may have parts
                items.append(message | {"content": text_of(message["content"])})
        body = {"model": self.name, "input": items, **self.params}
        if chat.schema is not None:
            body["text"] = {"format": self.output_format(chat.schema)} | mapping(body.get("text"))
        if chat.tools:
            # Without `strict`, this API would hold the model to a stricter form of the schema.
            tools = [
                {"type": "function", "strict": False} | tool.described("parameters")
                for tool in chat.tools
            ]
            body["tools"] = [*(body.get("tools") or ()), *tools]
        return body

    def _output_format(self, contract: Schema) -> dict[str, Any]:
        schema = strict_schema(contract)
        return {
            "type": "json_schema",
            "name": format_name(schema),
            "strict": True,
            "schema": schema,
        }

    def part(self, part: Part) -> dict[str, Any]:
        if isinstance(part, TextPart):
            return {"type": "input_text", "text": part.text} | cache_breakpoint(part)
        if isinstance(part, ImagePart):
            detail = part.detail or "auto"
            return {"type": "input_image", "image_url": part.data_url, "detail": detail}
        return {"type": "input_file", "filename": part.name, "file_data": part.data_url}

    def continues(self, prefill: str, text: str) -> bool:
        return False

    def read(self, data: Any) -> Completion:
        output = mapping(data).get("output")
        status = text_or_none(mapping(data).get("status"))
        if status not in (None, "completed", "incomplete"):
            raise ValueError(f"its status is {excerpt(status or '')}")
        if not isinstance(output, list) or not all(isinstance(item, dict) for item in output):
            raise ValueError("it has no output")
        answer: list[Any] = []
        commentary: list[str | None] = []
        for item in output:
            if item.get("type") == "message":
                parts = item.get("content")
                if not isinstance(parts, list):
                    raise ValueError("a message is malformed")
                if item.get("phase") in (None, "final_answer"):
                    answer += parts
                else:
                    commentary.append(joined_text(parts, "output_text"))
        usage = mapping(data.get("usage"))
        details = mapping(usage.get("input_tokens_details"))
        return Completion(
            joined_text(answer, "output_text"),
            _flaw(data),
            {"role": "assistant", _OUTPUT: output},
            tuple(_request(item) for item in output if item.get("type") == "function_call"),
            Tokens(
                count(usage.get("input_tokens")),
                count(usage.get("output_tokens")),
                count(details.get("cached_tokens")),
                count(details.get("cache_write_tokens")),
            ),
            text_or_none(data.get("model")),
            id=text_or_none(data.get("id")),
            interim_texts=tuple(filter(None, commentary)),
            pricing=pricing_of(data),
        )

    def results(self, results: Sequence[ToolResult]) -> list[Message]:
        return [
            {
                "type": "function_call_output",
                "call_id": result.request.id,
                "output": self.content(result.content),
            }
            for result in results
        ]


def _flaw(data: dict[str, Any]) -> str | None:
    messages = [item for item in data["output"] if item.get("type") == "message"]
    for message in messages:
        for part in objects(message["content"]):
            if part.get("type") == "refusal":
                return f"{REFUSED}: {excerpt(str(part.get('refusal')))}"
    if all(holder.get("status") != "incomplete" for holder in (data, *messages)):
        return None
    details = mapping(data.get("incomplete_details"))
    reason = text_or_none(details.get("reason")) or "no reason given"
    return _FLAWS.get(reason) or f"the provider left the answer incomplete: {excerpt(reason)}"


def _request(item: dict[str, Any]) -> ToolRequest:
    identifier, name = text_or_none(item.get("call_id")), text_or_none(item.get("name"))
    if not identifier or not name:
        raise ValueError("a tool call is malformed")
    return ToolRequest(identifier, name, arguments_of(item.get("arguments")))
