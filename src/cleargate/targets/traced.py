"""Gives an application's answer the model calls that were seen inside it."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import lru_cache

from cleargate.application.model_calls import Exchange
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
from cleargate.suite.model_spec import Price
from cleargate.targets.models.prices import Tariff
from cleargate.traces.exchanges import call_over_http


def calls_in(exchanges: Iterable[Exchange], price: Price | None) -> list[ModelCall]:
    """Returns the calls with their costs. A request that found no server is none."""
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
    return replace(call, cost=stated if cost is None else cost)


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
    return replace(
        answer,
        model_calls=len(calls),
        trace=tuple(without_repeats(calls)),
        input_tokens=known_sum(call.tokens.input for call in calls),
        output_tokens=known_sum(call.tokens.output for call in calls),
        cost=cost_of(calls),
        model=chats[-1].model if chats else None,
    )


def as_free(answer: Answer) -> Answer:
    """Returns the answer of an application whose calls can be seen. If it showed none, it made
    none, and so cost nothing."""
    if answer.turns:
        answer = replace(answer, turns=tuple(map(as_free, answer.turns)))
    if answer.model_calls is not None or answer.error or not answer.asked:
        return answer
    return replace(answer, model_calls=0, cost=0.0, tools_unseen=False)


def _without_content(call: ModelCall) -> ModelCall:
    """It may be about another case than the one that it is stored with. Only the names of the
    tools that it asked for are kept."""
    uses = tuple(ToolUse("", use.name) for use in call.reply.tool_uses) if call.reply else ()
    reply = TracedMessage("assistant", tool_uses=uses) if uses else None
    return replace(call, messages=(), reply=reply)
