"""Reads a model's call from its request and response on the wire, streamed or not."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from cleargate.model.trace import ModelCall, Tokens
from cleargate.traces.messages import reply_in, sent_messages, tokens_in
from cleargate.traces.values import as_text, first, mapping, objects, parsed, text_or_none

_MODEL_IN_PATH = re.compile(r"/(?:models?|deployments)/([^/:]+)")
_EMBEDS = re.compile(r"(/embed|/embeddings|:embedContent)/?$")
_LONGEST_ERROR = 300


def call_over_http(url: str, request: bytes, status: int, body: bytes) -> ModelCall:
    """Returns the call, without its cost. A response that was streamed is put together."""
    sent = mapping(parsed(request.decode(errors="replace")))
    text = body.decode(errors="replace")
    response = _whole_response(text)
    model = text_or_none(first(response, "model", "modelVersion")) or text_or_none(
        sent.get("model")
    )
    in_path = _MODEL_IN_PATH.search(url)
    if in_path and not model:
        model = in_path[1]
    is_embedding = bool(_EMBEDS.search(url))
    messages = () if is_embedding else sent_messages(sent)
    if status >= 400 or response.get("error"):
        why = mapping(response.get("error")).get("message") or response.get("error") or text
        error = f"HTTP {status}: {as_text(why)}"[:_LONGEST_ERROR]
        return ModelCall(model, messages, error=error, is_embedding=is_embedding)
    tokens = tokens_in(first(response, "usage", "usageMetadata") or response)
    if is_embedding:
        return ModelCall(model, tokens=Tokens(tokens.input, 0), is_embedding=True)
    return ModelCall(model, messages, reply_in(response), tokens)


def server_events(text: str) -> Iterator[tuple[str, str]]:
    """Yields the name and the data of each event. The text's lines end in a line feed."""
    for block in text.split("\n\n"):
        fields = [line.partition(":") for line in block.split("\n")]
        names = [value.strip() for key, _, value in fields if key == "event"]
        data = [value.removeprefix(" ") for key, _, value in fields if key == "data"]
        if data or names == ["error"]:
            name = names[-1] if names else ""
            yield name, "\n".join(data)


def _whole_response(body: str) -> dict[str, Any]:
    """Returns a model's response as it would have come without streaming; empty if it is none."""
    value = parsed(body)
    if isinstance(value, dict):
        return value
    text = body.replace("\r\n", "\n")
    pieces = [data for _, data in server_events(text)] or text.split("\n")
    chunks = objects(value) or objects(list(map(parsed, pieces)))
    if not chunks:
        return {}
    if errors := [chunk for chunk in chunks if chunk.get("error")]:
        return errors[0]
    if any("choices" in chunk for chunk in chunks):
        return _of_chat_completions(chunks)
    if chunks[0].get("type") == "message_start":
        return _of_anthropic(chunks)
    if "candidates" in chunks[0]:
        return _of_gemini(chunks)
    if "done" in chunks[0]:
        return _of_ollama(chunks)
    return _of_responses(chunks)


def _of_chat_completions(chunks: Sequence[dict[str, Any]]) -> dict[str, Any]:
    response: dict[str, Any] = {}
    texts = []
    calls: dict[str, dict[str, str]] = {}
    for chunk in chunks:
        response |= {key: value for key, value in chunk.items() if value}
        for choice in objects(chunk.get("choices"))[:1]:
            delta = mapping(choice.get("delta"))
            texts.append(text_or_none(delta.get("content") or choice.get("text")) or "")
            for piece in objects(delta.get("tool_calls")):
                function = mapping(piece.get("function"))
                empty = {"id": "", "name": "", "arguments": ""}
                call = calls.setdefault(str(piece.get("index", piece.get("id"))), empty)
                call["id"] = call["id"] or text_or_none(piece.get("id")) or ""
                call["name"] = call["name"] or text_or_none(function.get("name")) or ""
                call["arguments"] += text_or_none(function.get("arguments")) or ""
    message = {"role": "assistant", "content": "".join(texts), "tool_calls": list(calls.values())}
    return response | {"choices": [{"message": message}]}


def _of_anthropic(events: Sequence[dict[str, Any]]) -> dict[str, Any]:
    message = mapping(events[0].get("message"))
    usage = mapping(message.get("usage"))
    blocks: list[dict[str, Any]] = []
    for event in events:
        usage |= {key: value for key, value in mapping(event.get("usage")).items() if value}
        if event.get("type") == "content_block_start":
            blocks.append(mapping(event.get("content_block")))
        delta = mapping(event.get("delta"))
        for piece, key in (("text", "text"), ("partial_json", "arguments")):
            if blocks and text_or_none(delta.get(piece)):
                blocks[-1][key] = (text_or_none(blocks[-1].get(key)) or "") + delta[piece]
    return message | {"content": blocks, "usage": usage}


def _of_gemini(chunks: Sequence[dict[str, Any]]) -> dict[str, Any]:
    parts = []
    for chunk in chunks:
        for candidate in objects(chunk.get("candidates"))[:1]:
            parts += objects(mapping(candidate.get("content")).get("parts"))
    return chunks[-1] | {"candidates": [{"content": {"parts": parts}}]}


def _of_ollama(chunks: Sequence[dict[str, Any]]) -> dict[str, Any]:
    pieces = [
        mapping(chunk.get("message")) or {"content": chunk.get("response")} for chunk in chunks
    ]
    text = "".join(text_or_none(piece.get("content")) or "" for piece in pieces)
    calls = [call for piece in pieces for call in objects(piece.get("tool_calls"))]
    return chunks[-1] | {"message": {"role": "assistant", "content": text, "tool_calls": calls}}


def _of_responses(events: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """Returns the last response. If reading stopped early, its output is the items so far."""
    responses = [event["response"] for event in events if mapping(event.get("response"))]
    if not responses:
        return {}
    last: dict[str, Any] = responses[-1]
    done = [
        event.get("item") for event in events if event.get("type") == "response.output_item.done"
    ]
    return last | {"output": last.get("output") or done}
