"""A whole response as the server-sent events in which its provider streams it."""

import json

from tests.servers.loopback import Raw


def streamed(provider, response, request):
    events = {"openai": _openai, "responses": _responses, "anthropic": _anthropic}[provider]
    lines = []
    for event in events(response, request):
        name = f"event: {event['type']}\n" if "type" in event else ""
        lines.append(f"{name}data: {json.dumps(event)}\n\n")
    end = "data: [DONE]\n\n" if provider == "openai" else ""
    return Raw("".join(lines) + end, headers={"content-type": "text/event-stream"})


def _pieces(text):
    return [text[start : start + 4] for start in range(0, len(text or ""), 4)]


def _openai(response, request):
    [choice] = response["choices"]
    head = {key: response[key] for key in ("id", "created", "model")}
    head["object"] = "chat.completion.chunk"
    deltas = [{"role": "assistant", "content": ""}]
    deltas += [{"content": piece} for piece in _pieces(choice["message"]["content"])]
    for index, call in enumerate(choice["message"].get("tool_calls", ())):
        function = call["function"]
        opening = call | {"index": index, "function": function | {"arguments": ""}}
        deltas.append({"tool_calls": [opening]})
        for piece in _pieces(function["arguments"]):
            deltas.append({"tool_calls": [{"index": index, "function": {"arguments": piece}}]})
    for delta in deltas:
        yield head | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]}
    yield head | {"choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]}
    if request.get("stream_options", {}).get("include_usage"):
        yield head | {"choices": [], "usage": response["usage"]}


def _responses(response, request):
    started = response | {"status": "in_progress", "output": [], "usage": None}
    yield {"type": "response.created", "response": started}
    for index, item in enumerate(response["output"]):
        place = {"output_index": index}
        empty = item | {"content": []} if item["type"] == "message" else item
        yield {"type": "response.output_item.added", **place, "item": empty}
        for part in item.get("content", ()):
            within = place | {"item_id": item["id"], "content_index": 0}
            yield {"type": "response.content_part.added", **within, "part": part | {"text": ""}}
            for piece in _pieces(part.get("text")):
                yield {"type": "response.output_text.delta", **within, "delta": piece}
        yield {"type": "response.output_item.done", **place, "item": item}
    yield {"type": f"response.{response['status']}", "response": response}


def _anthropic(response, request):
    usage = response["usage"]
    started = response | {"content": [], "stop_reason": None, "usage": usage | {"output_tokens": 1}}
    yield {"type": "message_start", "message": started}
    for index, block in enumerate(response["content"]):
        if block["type"] == "text":
            empty = block | {"text": ""}
            deltas = [{"type": "text_delta", "text": piece} for piece in _pieces(block["text"])]
        else:
            empty = block | {"input": {}}
            pieces = _pieces(json.dumps(block["input"]))
            deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in pieces]
        yield {"type": "content_block_start", "index": index, "content_block": empty}
        for delta in deltas:
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    delta = {"stop_reason": response["stop_reason"], "stop_sequence": None}
    written = {"output_tokens": usage["output_tokens"]}
    yield {"type": "message_delta", "delta": delta, "usage": written}
    yield {"type": "message_stop"}
