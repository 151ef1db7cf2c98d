"""Server-sent events, and the whole response that a model's stream of them spells out."""

from collections.abc import Iterator, Sequence
from typing import Any

from cleargate.traces.values import mapping, objects, parsed, word


def server_events(text: str) -> Iterator[tuple[str, str]]:
    """Yields the name and the data of each event. The text's lines end in a line feed."""
    for block in text.split("\n\n"):
        fields = [line.partition(":") for line in block.split("\n")]
        names = [value.strip() for key, _, value in fields if key == "event"]
        data = [value.removeprefix(" ") for key, _, value in fields if key == "data"]
        if data or names == ["error"]:
            yield names[-1] if names else "", "\n".join(data)


def whole_response(body: str) -> dict[str, Any]:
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
            texts.append(word(delta.get("content") or choice.get("text")) or "")
            for piece in objects(delta.get("tool_calls")):
                function = mapping(piece.get("function"))
                empty = {"id": "", "name": "", "arguments": ""}
                call = calls.setdefault(str(piece.get("index", piece.get("id"))), empty)
                call["id"] = call["id"] or word(piece.get("id")) or ""
                call["name"] = call["name"] or word(function.get("name")) or ""
                call["arguments"] += word(function.get("arguments")) or ""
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
            if blocks and word(delta.get(piece)):
                blocks[-1][key] = (word(blocks[-1].get(key)) or "") + delta[piece]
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
    text = "".join(word(piece.get("content")) or "" for piece in pieces)
    calls = [call for piece in pieces for call in objects(piece.get("tool_calls"))]
    return chunks[-1] | {"message": {"role": "assistant", "content": text, "tool_calls": calls}}


def _of_responses(events: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """The last event has it all, unless the application stopped reading before that."""
    responses = [event["response"] for event in events if mapping(event.get("response"))]
    done = [
        event.get("item") for event in events if event.get("type") == "response.output_item.done"
    ]
    return responses[-1] | {"output": responses[-1].get("output") or done} if responses else {}
