"""The steps that a tracing tool recorded for one answer, and the trace that they add up to."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import field, replace
from typing import Any

from cleargate.model.trace import TYPED_ANSWER, ModelCall, ToolCall, ToolUse, Trace, TracedMessage
from cleargate.model.value import slotted_value_class
from cleargate.traces.messages import answer_in, sent_messages
from cleargate.traces.values import as_text, mapping, objects, parsed, storable


@slotted_value_class
class Span:
    """A call of a model, a run of a tool, or a step around those."""

    id: str
    parent: str
    start: float
    end: float
    """Both in seconds since 1970."""
    error: str | None = None
    call: ModelCall | None = None
    tool: ToolCall | None = None
    input: Any = None
    output: Any = None
    """What a step around the calls was given, and what it returned."""
    fields: Mapping[str, Any] = field(default_factory=dict)
    """All that the tool recorded, under its own names."""


def trace_of(spans: Sequence[Span]) -> Trace:
    """Returns the trace of one answer's spans, in whatever order they come."""
    spans = sorted(spans, key=lambda span: (span.start, -span.end))
    calls = tuple(model_calls_in(spans))
    chats = [call for call in calls if not call.is_embedding]
    ids = {span.id for span in spans}
    roots = [span for span in spans if span.parent not in ids and not (span.call or span.tool)]
    questions = [_question(root.input) for root in roots] + [call.question for call in chats]
    question = next((text for text in questions if text), "")
    returned = next((root.output for root in roots[::-1] if _is_plain_text(root.output)), "")
    error = next((root.error for root in roots if root.error), None)
    if chats and not returned:  # a call that failed is no error if a later one made up for it
        error = error or chats[-1].error
    answer = returned or _final_answer(chats)
    if not chats and not answer:
        answer = next((as_text(root.output) for root in roots[::-1] if root.output), "")
    if error:
        answer = ""
    tool_calls = _with_tools_that_ran(tool_calls_in(calls), spans)
    return Trace(question, answer, error, calls, tool_calls)


def model_calls_in(spans: Sequence[Span]) -> Iterator[ModelCall]:
    """Yields each call once, also where a framework and its SDK have both recorded it."""
    of_calls = {span.id: span for span in spans if span.call}
    doubles = set()
    for inner in of_calls.values():
        outer = of_calls.get(inner.parent)
        if outer and outer.call and inner.call and not inner.call.is_embedding:
            if outer.call.reply and not inner.call.reply:
                doubles.add(inner.id)
            else:
                doubles.add(outer.id)
    return (span.call for span in of_calls.values() if span.call and span.id not in doubles)


def tool_calls_in(calls: Sequence[ModelCall], answer: Any = None) -> tuple[ToolCall, ...]:
    """Returns the tools that the models asked for, with the results that they were then sent.

    A request that only carries the typed `answer` is left out.
    """
    tool_calls = []
    for number, call in enumerate(calls, 1):
        if not call.reply:
            continue
        for use in call.reply.tool_uses:
            result = _result_of(use, calls[number:])
            is_answer = result is None and answer and use.arguments == answer
            if is_answer or use.name.startswith(TYPED_ANSWER):
                continue
            value = storable(result.text) if result else None
            failed = bool(result and result.failed)
            tool_calls.append(ToolCall(use.name, use.arguments, value, failed))
    return tuple(tool_calls)


def _result_of(use: ToolUse, later: Sequence[ModelCall]) -> TracedMessage | None:
    messages = (message for call in later for message in reversed(call.messages))
    return next((message for message in messages if message.result_of == use.id), None)


def _with_tools_that_ran(asked: Sequence[ToolCall], spans: Sequence[Span]) -> tuple[ToolCall, ...]:
    """Returns the calls that models asked for, completed from the tools' own spans.

    A tool's span knows whether it raised, and shows a tool that no model asked for.
    """
    calls = list(asked)
    unmatched = list(range(len(calls)))
    for ran in (span.tool for span in spans if span.tool):
        place = next((place for place in unmatched if calls[place].name == ran.name), None)
        if place is None:
            calls.append(ran)
            continue
        unmatched.remove(place)
        call = calls[place]
        result = ran.result if call.result is None else call.result
        calls[place] = replace(call, result=result, failed=call.failed or ran.failed)
    return tuple(call for call in calls if not call.name.startswith(TYPED_ANSWER))


def _final_answer(calls: Sequence[ModelCall]) -> str:
    """Returns the last reply's answer, or else the arguments of its only request for a tool."""
    if not calls or calls[-1].reply is None:
        return ""
    reply = calls[-1].reply
    answer = answer_in(reply)
    if not answer and len(reply.tool_uses) == 1:
        return as_text(reply.tool_uses[0].arguments)
    return answer


def _is_plain_text(value: Any) -> bool:
    return isinstance(parsed(value), str) and bool(value.strip())


def _question(given: Any) -> str:
    """Returns the user's words in what a step was given, if it was given one text or messages."""
    value = parsed(given)
    fields = mapping(value)
    if objects(fields.get("messages")) or objects(value):
        return ModelCall(messages=sent_messages(value)).question
    if fields and fields.keys() <= {"args", "kwargs"}:
        values = list(mapping(fields.get("kwargs")).values())
        if isinstance(fields.get("args"), list):
            values += fields["args"]
    elif fields:
        values = list(fields.values())
    else:
        values = [value]
    if len(values) == 1 and isinstance(values[0], str):
        return as_text(values[0])
    return ""
