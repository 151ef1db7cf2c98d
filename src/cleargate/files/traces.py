"""Model calls as tracing tools log them: OpenTelemetry's OTLP JSON, and chat messages."""

from collections.abc import Iterator
from typing import Any

from cleargate.files.nested import DECODER, as_cell, opened

_SIGNALS = ("resourceSpans", "resourceLogs", "resourceMetrics")
_NO_ANSWER = ("embeddings", "execute_tool", "retrieval", "create_agent")


def is_otlp(record: dict[str, Any]) -> bool:
    return any(signal in record for signal in _SIGNALS)


def model_calls(export: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """One record for each span that has GenAI attributes and gives an answer.

    A record holds the span's fields, its attributes and its resource's, and also `id`, `time`,
    `latency` in seconds, `input` (the last user message) and `output` (the answer).
    """
    for resource in export.get("resourceSpans") or ():
        shared = _attributes((resource.get("resource") or {}).get("attributes"))
        for scope in resource.get("scopeSpans") or ():
            for span in scope.get("spans") or ():
                own: dict[str, Any] = {}
                for holder in (*(span.get("events") or ()), span):
                    own |= _attributes(holder.get("attributes"))
                is_call = any(name.startswith("gen_ai.") for name in own)
                if is_call and own.get("gen_ai.operation.name") not in _NO_ANSWER:
                    fields = {**shared, **span, **own, "attributes": own, "resource": shared}
                    yield _summary(span, own) | fields


def answer_text(logged: str) -> str:
    """The text of an answer that was logged as a whole API response or as a chat message."""
    value = opened(logged)
    if isinstance(value, dict) and isinstance(choices := value.get("choices"), list) and choices:
        value = choices[0].get("message") if isinstance(choices[0], dict) else None
    elif isinstance(value, dict) and value.get("object") == "response":  # OpenAI's Responses
        value = value.get("output")
    text = _last_message(value, "assistant")
    return logged if text is None else text


def _summary(span: dict[str, Any], attributes: dict[str, Any]) -> dict[str, Any]:
    start, end = span.get("startTimeUnixNano"), span.get("endTimeUnixNano")
    return {
        "id": span.get("spanId"),
        "span_id": span.get("spanId"),
        "trace_id": span.get("traceId"),
        "time": start,
        "latency": (int(end) - int(start)) / 1e9 if start and end else None,
        "input": _said(attributes, "gen_ai.input.messages", "gen_ai.prompt", "user"),
        "output": _said(attributes, "gen_ai.output.messages", "gen_ai.completion", "assistant"),
    }


def _said(attributes: dict[str, Any], name: str, older: str, role: str) -> Any:
    """What a role said last. Older instrumentation has an attribute for each numbered message."""
    numbered: list[dict[str, Any]] = []
    while (prefix := f"{older}.{len(numbered)}") + ".role" in attributes or (
        f"{prefix}.content" in attributes
    ):
        content = attributes.get(f"{prefix}.content")
        numbered.append({"role": attributes.get(f"{prefix}.role", role), "content": content})
    messages = attributes.get(name) or numbered or attributes.get(older)
    text = _last_message(opened(messages), role)
    return messages if text is None else text


def _last_message(value: Any, role: str) -> str | None:
    """The text of the role's last message, or None if the value holds no such message."""
    for message in reversed(value if isinstance(value, list) else [value]):
        if isinstance(message, dict) and message.get("role") == role:
            if not message.keys() & {"parts", "content", "refusal"}:
                continue
            body = message.get("parts") or message.get("content") or message.get("refusal")
            if not isinstance(body, list):
                return as_cell(body)
            parts = (one for one in body if isinstance(one, dict))
            texts = (one for one in parts if one.get("type") in ("text", "output_text", "refusal"))
            said = (one.get("content") or one.get("text") or one.get("refusal") for one in texts)
            return "".join(map(as_cell, said))
    return None


def _attributes(pairs: Any) -> dict[str, Any]:
    return {pair["key"]: _value(pair.get("value") or {}) for pair in pairs or ()}


def _value(typed: dict[str, Any]) -> Any:
    """OTLP wraps each value in an object whose one key names its type."""
    kind = next((name for name in typed if name.endswith("Value")), "")
    value: Any = typed.get(kind)
    if kind == "arrayValue":
        return [_value(item) for item in value.get("values") or ()]
    if kind == "kvlistValue":
        return _attributes(value.get("values"))
    return DECODER.decode(value) if kind == "intValue" and value else value
