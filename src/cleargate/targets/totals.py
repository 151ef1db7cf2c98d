"""One answer out of the several calls that made it."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TypeVar

from cleargate.answer import Answer

N = TypeVar("N", int, float)


def total(parts: Sequence[Answer], paid: Sequence[Answer] | None = None) -> Answer:
    """The last part, with the time, tokens, cost, tool calls and sources of them all.

    `paid` are the parts that cost money, if not all do. One unknown price makes the total unknown.
    """
    costs = [one.cost for one in (parts if paid is None else paid) if one.error is None]
    return replace(
        parts[-1],
        cached=any(one.cached for one in parts),
        latency=_sum(one.latency for one in parts),
        input_tokens=_sum(one.input_tokens for one in parts),
        output_tokens=_sum(one.output_tokens for one in parts),
        cost=None if None in costs else _sum(costs),
        model=_last(one.model for one in parts),
        system_fingerprint=_last(one.system_fingerprint for one in parts),
        tool_calls=tuple(call for one in parts for call in one.tool_calls),
        sources=next((one.sources for one in reversed(parts) if one.sources), ()),
    )


def blamed(answer: Answer, part: str) -> Answer:
    """The answer, with its error or flaw saying which part had it."""
    error = None if answer.error is None else f"{part}: {answer.error}"
    return replace(answer, error=error, flaw=answer.flaw and f"{part}: {answer.flaw}")


def failed(answer: Answer) -> bool:
    return answer.error is not None or bool(answer.flaw)


def _sum(values: Iterable[N | None]) -> N | None:
    known = [value for value in values if value is not None]
    return sum(known) if known else None


def _last(names: Iterable[str | None]) -> str | None:
    return next(filter(None, reversed(list(names))), None)
