"""Completes an application's answer with what it reports, or was seen, to have done."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

from cleargate.application.model_calls import Exchange
from cleargate.errors import Outage
from cleargate.files.dotted import MISSING, field_of
from cleargate.model.answer import Answer
from cleargate.model.trace import (
    ModelCall,
    ToolCall,
    ToolUse,
    TracedMessage,
    cost_of,
    known_sum,
    without_repeats,
)
from cleargate.suite.checks.differences import show
from cleargate.suite.checks.parse import Violation, parse_json
from cleargate.suite.checks.rules import reported_call
from cleargate.suite.model_spec import Price
from cleargate.suite.target import ResponseSpec, TargetSpec
from cleargate.targets.models.prices import Tariff
from cleargate.traces.exchanges import call_over_http


def with_own_report(answer: Answer, target: TargetSpec) -> Answer:
    """Returns the answer with the text, tool calls and sources that its JSON reports.

    A field that the suite names must be there: its absence would read as "no tool ran". Reported
    tool calls replace those that were seen. Raises Outage if another version answered, as that
    says nothing about the one under test.
    """
    spec = target.response
    if answer.text is None or answer.flaw:
        return answer
    try:
        data = parse_json(answer.text, lenient=False)
    except Violation as violation:
        if _must_be_json(answer.text, spec):
            return replace(answer, flaw=str(violation))
        return answer
    try:
        if spec.version:
            _require_version(field_of(data, spec.version), spec.version, target.prompt)
        reported = _reported_list(data, spec, "tool_calls")
        if reported is not None:
            calls = tuple(map(_tool_call, reported))
            answer = replace(answer, tool_calls=calls, tools_unseen=False)
        answer = replace(answer, sources=tuple(_reported_list(data, spec, "sources") or ()))
        if spec.answer:
            answer = replace(answer, text=_reported_text(data, spec.answer))
    except Violation as violation:
        return replace(answer, flaw=str(violation))
    return answer


def _must_be_json(text: str, spec: ResponseSpec) -> bool:
    looks_like_a_report = text.lstrip().startswith("{") and f'"{spec.tool_calls}"' in text
    return looks_like_a_report or any(getattr(spec, key) for key in spec.model_fields_set)


def _require_version(version: Any, name: str, asked: str | None) -> None:
    if version is MISSING or version is None:
        cause = f"the response has no {name}, so it does not say which version answered."
        raise Outage(cause, "Have every response give it, or correct target.response.version.")
    if isinstance(version, bool) or not isinstance(version, str | int):
        cause = f"the response gives the version as {show(version)}, which is not text."
        raise Outage(cause, 'Have it send text, such as "1.10": as a number, that would be 1.1.')
    if str(version) != asked:
        cause = f"version {asked} was asked for, but the response's {name} is {show(version)}."
        raise Outage(cause, f"Make the application run {asked}, then run again.")


def _reported_text(data: Any, name: str) -> str:
    value = field_of(data, name)
    if value is MISSING or value is None:
        raise Violation(f"the response has no {name}: {show(data)}")
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _reported_list(data: Any, spec: ResponseSpec, key: str) -> list[Any] | None:
    """Returns the list that the application reports; None if it reports no such thing."""
    name = getattr(spec, key)
    if not name:
        return None
    value = field_of(data, name)
    if isinstance(value, list):
        return value
    if key not in spec.model_fields_set:
        return None
    if value is None:
        return []
    raise Violation(f"the response has no list at {name}")


def _tool_call(reported: Any) -> ToolCall:
    call = reported_call(reported)
    if call is None:
        raise Violation(f"a reported tool call has no name: {show(reported)}")
    return call


def calls_in(exchanges: Iterable[Exchange], price: Price | None) -> list[ModelCall]:
    """Returns the calls with their costs. A request that found no server is left out."""
    calls = []
    for exchange in sorted(exchanges, key=lambda exchange: exchange.started):
        if exchange.status is None and "Connect" in str(exchange.error):
            continue
        body = b"".join(exchange.chunks)
        call = call_over_http(exchange.url, exchange.request, exchange.status or 0, body)
        if exchange.status is None:
            call = replace(call, error=f"no response ({exchange.error or 'it was still awaited'})")
        calls.append(priced(replace(call, latency=exchange.seconds), price, exchange.url))
    return calls


def priced(call: ModelCall, price: Price | None, url: str | None = None) -> ModelCall:
    """Returns the call with its cost: at the suite's price; else as recorded; else as listed."""
    if call.error:
        return replace(call, cost=0.0)
    stated = _tariff("", None, price).cost(call.tokens) if price else None
    if stated is not None and not call.is_embedding:
        return replace(call, cost=stated)
    cost = call.cost
    if cost is None and call.model:
        cost = _tariff(call.model, url, None).cost(call.tokens)
    if cost is None:
        cost = stated
    return replace(call, cost=cost)


@lru_cache(256)
def _tariff(model: str, url: str | None, price: Price | None) -> Tariff:
    return Tariff(model, url, price, else_by_name=True)


def with_trace(
    answer: Answer,
    calls: Sequence[ModelCall],
    tool_calls: Sequence[ToolCall] = (),
    strays: Sequence[ModelCall] = (),
) -> Answer:
    """Returns the answer with these calls, and with their tokens and cost."""
    if strays:
        answer = replace(answer, stray_calls=tuple(map(_without_content, strays)))
    if tool_calls:
        answer = replace(answer, tool_calls=tuple(tool_calls))
    if not calls:
        return answer
    chats = [call for call in calls if not call.is_embedding]
    model = chats[-1].model if chats else None
    return replace(
        answer,
        model_calls=len(calls),
        trace=tuple(without_repeats(calls)),
        input_tokens=known_sum(call.tokens.input for call in calls),
        output_tokens=known_sum(call.tokens.output for call in calls),
        cost=cost_of(calls),
        model=model,
    )


def free_if_no_calls(answer: Answer) -> Answer:
    """Returns the answer of an application whose calls can be seen. If it showed none, it made
    none, and so cost nothing."""
    if answer.turns:
        answer = replace(answer, turns=tuple(map(free_if_no_calls, answer.turns)))
    if answer.model_calls is not None or answer.error or not answer.asked:
        return answer
    return replace(answer, model_calls=0, cost=0.0, tools_unseen=False)


def _without_content(call: ModelCall) -> ModelCall:
    """Returns the call with no content but the names of the tools that it asked for.

    A stray call may be about another case than the one that it is stored with.
    """
    reply = None
    if call.reply and call.reply.tool_uses:
        uses = tuple(ToolUse("", use.name) for use in call.reply.tool_uses)
        reply = TracedMessage("assistant", tool_uses=uses)
    return replace(call, messages=(), reply=reply)
