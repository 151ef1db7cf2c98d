"""Model calls in a log that is read by its columns: OTLP's spans, and answers as responses."""

from collections.abc import Iterator
from typing import Any

from cleargate.traces import otlp
from cleargate.traces.messages import answer_in, reply_in

_NO_ANSWER = ("embeddings", "execute_tool", "retrieval", "create_agent")


def model_calls(export: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Yields a record for each span that has GenAI attributes, or is a call, and gives an answer.

    A record holds the span's fields, its attributes and its resource's, and also `id`, `time`,
    `latency` in seconds, `input` (the last user message) and `output` (the answer).
    """
    for record in otlp.records_in({"resourceSpans": export.get("resourceSpans")}):
        span = otlp.span_of(record)
        attributes = span.fields["attributes"]
        is_of_model = span.call or any(name.startswith("gen_ai.") for name in attributes)
        is_embedding = span.call and span.call.is_embedding
        if is_embedding or not is_of_model or attributes.get("gen_ai.operation.name") in _NO_ANSWER:
            continue
        call = span.call or otlp.call_in(span)
        start, end = record.get("startTimeUnixNano"), record.get("endTimeUnixNano")
        latency = (int(end) - int(start)) / 1e9 if start and end else None
        yield {
            "id": record.get("spanId"),
            "span_id": record.get("spanId"),
            "trace_id": record.get("traceId"),
            "time": start,
            "latency": latency,
            "input": call.question,
            "output": answer_in(call.reply) if call.reply else "",
            **span.fields,
        }


def answer_text(logged: str) -> str:
    """Returns the text of an answer that was logged as a whole API response or as a message."""
    reply = reply_in(logged)
    return answer_in(reply) if reply else logged
