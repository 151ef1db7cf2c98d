"""The logs that are read as traces. A new one is two functions, and a line in `FORMATS`."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from cleargate.model.trace import ModelCall, ToolCall
from cleargate.model.value import value_class
from cleargate.traces import otlp
from cleargate.traces.messages import sent_messages, tokens_in
from cleargate.traces.spans import Span
from cleargate.traces.values import as_text, first, mapping, number, parsed, storable

Logged = dict[str, Any]
_MILLISECONDS = 1e11  # no time in seconds is this late


@value_class
class LogFormat:
    recognises: Callable[[Mapping[str, Any]], bool]
    """Whether one of a log's records is in this format."""
    parts: Callable[[Logged], Iterable[tuple[str, Logged]]]
    """Gives what a record holds, each with the id of its trace."""
    spans: Callable[[Sequence[Logged]], list[Span]]
    """Gives the spans of one trace's parts."""


def seconds_of(time: Any) -> float:
    """Returns a time in seconds since 1970. Raises ValueError if it is not a time."""
    stamp = number(time)
    if stamp is not None:
        return stamp / 1000 if stamp > _MILLISECONDS else stamp
    moment: datetime = time
    if not isinstance(time, datetime):
        moment = datetime.fromisoformat(as_text(time).strip())
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def _otlp_parts(export: Logged) -> Iterator[tuple[str, Logged]]:
    for record in otlp.records_in(export):
        yield as_text(record.get("traceId") or record.get("spanId")), record


def _is_litellm(record: Mapping[str, Any]) -> bool:
    return "startTime" in record and not record.keys().isdisjoint({"messages", "call_type"})


def _litellm_parts(payload: Logged) -> Iterator[tuple[str, Logged]]:
    # Its `trace_id` may be a whole session's, and a cached reply may have the first one's `id`.
    own_id = f"{payload.get('id')}@{payload.get('startTime')}"
    yield as_text(payload.get("litellm_call_id")) or own_id, payload


def _litellm_spans(payloads: Sequence[Logged]) -> list[Span]:
    spans = {}
    for payload in payloads:
        start = seconds_of(payload["startTime"])
        end = seconds_of(payload.get("endTime") or payload["startTime"])
        response = payload.get("response")
        is_empty = parsed(response) == {}
        has_failed = payload.get("status") == "failure" or (is_empty and not payload.get("status"))
        error = as_text(payload.get("error_str")) or None
        if has_failed and not error:
            error = "it failed"
        reply = None if error or is_empty else otlp.logged_reply(response)
        call = ModelCall(
            model=as_text(payload.get("model")) or None,
            messages=sent_messages(payload.get("messages")),
            reply=reply,
            tokens=tokens_in(payload),
            cost=number(payload.get("response_cost")),
            error=error,
            latency=end - start,
            is_embedding="embedding" in str(payload.get("call_type")),
        )
        id = f"{payload.get('id')}@{start}"
        spans[id] = Span(id, "", start, end, error, call, fields=payload)
    return list(spans.values())


def _is_langfuse(record: Mapping[str, Any]) -> bool:
    has_trace = not record.keys().isdisjoint({"trace_id", "traceId"})
    return has_trace and "type" in record and first(record, "start_time", "startTime") is not None


def _langfuse_parts(observation: Logged) -> Iterator[tuple[str, Logged]]:
    yield as_text(first(observation, "trace_id", "traceId", "id")), observation


def _langfuse_spans(observations: Sequence[Logged]) -> list[Span]:
    latest = {as_text(observation.get("id")): observation for observation in observations}
    return [_langfuse_span(id, observation) for id, observation in latest.items()]


def _langfuse_span(id: str, fields: Logged) -> Span:
    # Langfuse's exports spell names with underscores, and its API in camel case.
    start = first(fields, "start_time", "startTime")
    end = first(fields, "end_time", "endTime") or start
    error = None
    if str(fields.get("level")).upper() == "ERROR":
        error = as_text(first(fields, "status_message", "statusMessage")) or "it failed"
    span = Span(
        id,
        as_text(first(fields, "parent_observation_id", "parentObservationId")),
        seconds_of(start),
        seconds_of(end),
        error,
        input=fields.get("input"),
        output=fields.get("output"),
        fields=fields,
    )
    kind = str(fields.get("type")).upper()
    if kind == "TOOL":
        name = as_text(fields.get("name"))
        tool = ToolCall(name, storable(span.input), storable(span.output), error is not None)
        return replace(span, tool=tool)
    if kind not in ("GENERATION", "EMBEDDING"):
        return span
    costs = mapping(parsed(first(fields, "cost_details", "costDetails")))
    reply = None if error else otlp.logged_reply(span.output)
    call = ModelCall(
        model=as_text(first(fields, "provided_model_name", "providedModelName", "model")) or None,
        messages=sent_messages(span.input),
        reply=reply,
        tokens=tokens_in(first(fields, "usage_details", "usageDetails", "usage")),
        cost=number(costs.get("total", first(fields, "total_cost", "totalCost"))),
        error=error,
        latency=span.end - span.start,
        is_embedding=kind == "EMBEDDING",
    )
    return replace(span, call=call)


FORMATS = {
    "otlp": LogFormat(otlp.is_otlp, _otlp_parts, otlp.spans_of),
    "langfuse": LogFormat(_is_langfuse, _langfuse_parts, _langfuse_spans),
    "litellm": LogFormat(_is_litellm, _litellm_parts, _litellm_spans),
}


def format_of(record: Mapping[str, Any]) -> str | None:
    """Returns the name of the format that a log's record is in, if any."""
    return next((name for name, known in FORMATS.items() if known.recognises(record)), None)
