"""OpenTelemetry's OTLP JSON, as its own instrumentation, OpenLLMetry, OpenInference, pydantic-ai,
Vercel's AI SDK and Langfuse's SDK fill it."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from cleargate.model.trace import ModelCall, Tokens, ToolCall, TracedMessage
from cleargate.traces.messages import (
    reply_in,
    sent_messages,
    system_messages,
    token_count,
    tokens_in,
)
from cleargate.traces.spans import Span
from cleargate.traces.values import as_text, first, mapping, number, objects, parsed, storable

Attributes = Mapping[str, Any]

_SIGNALS = ("resourceSpans", "resourceLogs", "resourceMetrics")
_KIND = (
    "langfuse.observation.type",
    "openinference.span.kind",
    "ai.operationId",
    "gen_ai.operation.name",
    "llm.request.type",
    "traceloop.span.kind",
)
_CHATS = ("generation", "llm", "chat", "completion", "text_completion", "generate_content")
_VERCEL_CHATS = (".dogenerate", ".dostream")
_TOOLS = ("tool", "execute_tool", "ai.toolcall")
_MODEL = (
    "gen_ai.response.model",
    "llm.model_name",
    "langfuse.observation.model.name",
    "gen_ai.request.model",
    "embedding.model_name",
    "ai.model.id",
)
_INPUT = ("langfuse.observation.input", "input.value", "traceloop.entity.input")
_ASKED = (*_INPUT, "gen_ai.input.messages", "ai.prompt", "pydantic_ai.all_messages")
_OUTPUT = ("langfuse.observation.output", "output.value", "traceloop.entity.output")
_SENT = ("gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens", "llm.token_count.prompt")
_WRITTEN = (
    "gen_ai.usage.output_tokens",
    "gen_ai.usage.completion_tokens",
    "llm.token_count.completion",
)
_CACHED = ("gen_ai.usage.cache_read.input_tokens", "llm.token_count.prompt_details.cache_read")
_WRAPPERS = ("message", "tool_call", "message_content")  # OpenInference's, around each item


def is_otlp(record: Mapping[str, Any]) -> bool:
    return any(signal in record for signal in _SIGNALS)


def records_in(export: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    """Yields each span, with its resource's attributes under `resource`, and each log event of a
    model call. Both have a `traceId`."""
    for group in objects(export.get("resourceSpans")):
        resource = attributes_in(mapping(group.get("resource")))
        for scope in objects(group.get("scopeSpans")):
            yield from (span | {"resource": resource} for span in objects(scope.get("spans")))
    for group in objects(export.get("resourceLogs")):
        for scope in objects(group.get("scopeLogs")):
            events = objects(scope.get("logRecords"))
            yield from (event for event in events if _event_name(event).startswith("gen_ai."))


def spans_of(records: Sequence[dict[str, Any]]) -> list[Span]:
    """Returns the spans among one trace's records, each once, and with its log events."""
    events: dict[str, dict[str, dict[str, Any]]] = defaultdict(dict)
    spans = {}
    for record in records:
        id = str(record.get("spanId"))
        if "resource" in record:
            spans[id] = record
        else:  # exports may overlap
            events[id][as_text(record)] = record
    return [span_of(record, list(events[id].values())) for id, record in spans.items()]


def span_of(record: Mapping[str, Any], log_events: Sequence[dict[str, Any]] = ()) -> Span:
    events = [*objects(record.get("events")), *log_events]
    attributes: dict[str, Any] = {}
    for holder in (*events, record):
        attributes |= attributes_in(holder)
    start = (number(record.get("startTimeUnixNano")) or 0) / 1e9
    end = (number(record.get("endTimeUnixNano")) or 0) / 1e9
    resource = mapping(record.get("resource"))
    span = Span(
        str(record.get("spanId")),
        str(record.get("parentSpanId")),
        start,
        max(start, end),
        _error(record, attributes),
        input=first(attributes, *_ASKED),
        output=first(attributes, *_OUTPUT),
        fields={**resource, **record, **attributes, "attributes": attributes},
    )
    kind = str(first(attributes, *_KIND) or "").lower()
    if kind in _TOOLS:
        return replace(span, tool=_tool(span, attributes))
    is_unnamed_call = not kind and any(name.startswith("gen_ai.") for name in attributes)
    is_embedding = kind.startswith("embedding") or kind.endswith(".doembed")
    if kind in _CHATS or kind.endswith(_VERCEL_CHATS) or is_embedding or is_unnamed_call:
        return replace(span, call=replace(call_in(span, events), is_embedding=is_embedding))
    return span


def attributes_in(holder: Mapping[str, Any], key: str = "attributes") -> dict[str, Any]:
    return {str(pair.get("key")): _value(pair.get("value")) for pair in objects(holder.get(key))}


def _value(typed: Any) -> Any:
    """Returns the bare value. OTLP wraps each in an object whose one key names its type."""
    kind = next((name for name in mapping(typed) if name.endswith("Value")), "")
    value = mapping(typed).get(kind)
    if kind == "arrayValue":
        return list(map(_value, objects(mapping(value).get("values"))))
    if kind == "kvlistValue":
        return attributes_in(mapping(value), "values")
    if kind == "intValue" and value:
        return int(value)
    return value


def _event_name(event: Mapping[str, Any]) -> str:
    return str(first(event, "eventName", "name") or attributes_in(event).get("event.name"))


def _error(record: Mapping[str, Any], attributes: Attributes) -> str | None:
    status = mapping(record.get("status"))
    has_failed = status.get("code") in (2, "2", "STATUS_CODE_ERROR")
    if not (has_failed or attributes.get("langfuse.observation.level") == "ERROR"):
        return None
    why = status.get("message") or first(attributes, "exception.message", "error.type")
    return as_text(why) or "it failed"


def _tool(span: Span, attributes: Attributes) -> ToolCall:
    names = ("gen_ai.tool.name", "tool.name", "ai.toolCall.name", "traceloop.entity.name")
    name = first(attributes, *names) or span.fields.get("name")
    arguments = first(attributes, "gen_ai.tool.call.arguments", "ai.toolCall.args", *_INPUT)
    result = first(attributes, "gen_ai.tool.call.result", "ai.toolCall.result", *_OUTPUT)
    return ToolCall(as_text(name), storable(arguments), storable(result), span.error is not None)


def call_in(span: Span, events: Sequence[dict[str, Any]] = ()) -> ModelCall:
    """Returns what the span says of a call, with no regard to its kind."""
    attributes = span.fields["attributes"]
    usage = attributes.get("langfuse.observation.usage_details")
    if usage:
        tokens = tokens_in(usage)
    else:
        counts = [token_count(first(attributes, *names)) for names in (_SENT, _WRITTEN, _CACHED)]
        tokens = Tokens(*counts)
    costs = mapping(parsed(attributes.get("langfuse.observation.cost_details")))
    cost = first(attributes, "operation.cost", "gen_ai.usage.cost", "llm.cost.total")
    reply = None if span.error else _reply(attributes, events)
    return ModelCall(
        model=as_text(first(attributes, *_MODEL)) or None,
        messages=_sent(attributes, events),
        reply=reply,
        tokens=tokens,
        cost=number(costs.get("total", cost)),
        error=span.error,
        latency=span.end - span.start,
    )


def _sent(attributes: Attributes, events: Sequence[dict[str, Any]]) -> tuple[TracedMessage, ...]:
    in_events = []
    for event in events:
        name = _event_name(event)
        if name.startswith("gen_ai.") and name.endswith(".message"):
            in_events.append({"role": name.split(".")[1], **_body(event)})
    messages = (
        first(attributes, "gen_ai.input.messages", "ai.prompt.messages")
        or _numbered(attributes, "llm.input_messages.")
        or _numbered(attributes, "gen_ai.prompt.")
        or in_events
        or first(attributes, "gen_ai.prompt", *_INPUT)
    )
    system = system_messages(attributes.get("gen_ai.system_instructions"))
    return (*system, *sent_messages(messages))


def _reply(attributes: Attributes, events: Sequence[dict[str, Any]]) -> TracedMessage | None:
    choices = [_body(event) for event in events if _event_name(event) == "gen_ai.choice"]
    listed = (
        _numbered(attributes, "llm.output_messages.")
        or _numbered(attributes, "gen_ai.completion.")[:1]
        or [mapping(parsed(choice.get("message"))) for choice in choices[:1]]
    )
    text = first(attributes, "ai.response.text", "ai.response.object")
    requests = parsed(attributes.get("ai.response.toolCalls"))
    if text or requests:
        listed = [{"content": text, "tool_calls": requests}]
    messages = [{"role": "assistant", **message} for message in listed]
    said = attributes.get("gen_ai.output.messages") or messages
    if said:
        return reply_in(said)
    return logged_reply(first(attributes, "gen_ai.completion", *_OUTPUT))


def logged_reply(output: Any) -> TracedMessage | None:
    """Returns the reply in an output that may be a response, a message, or the bare answer."""
    if output in (None, ""):
        return None
    return reply_in(output) or TracedMessage("assistant", as_text(output))


def _body(event: Mapping[str, Any]) -> dict[str, Any]:
    return mapping(parsed(_value(event.get("body")))) or attributes_in(event)


def _numbered(attributes: Attributes, prefix: str) -> list[dict[str, Any]]:
    """Returns the list that attributes such as `PREFIX0.message.role` spell out."""
    tree: dict[str, Any] = {}
    for name, value in attributes.items():
        steps = [step for step in name.removeprefix(prefix).split(".") if step not in _WRAPPERS]
        if name.startswith(prefix) and steps and steps[0].isdecimal():
            branch = tree
            for step in steps[:-1]:
                branch = mapping(branch.setdefault(step, {}))
            branch[steps[-1]] = value
    return objects(_with_lists(tree))


def _with_lists(tree: Any) -> Any:
    if not isinstance(tree, dict):
        return tree
    if all(map(str.isdecimal, tree)):
        return [_with_lists(tree[place]) for place in sorted(tree, key=int)]
    return {name: _with_lists(value) for name, value in tree.items()}
