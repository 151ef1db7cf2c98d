"""Joins several calls into one answer: the turns of a conversation, or the steps of a chain."""

import os
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from cleargate.model.answer import Answer
from cleargate.suite.checks.parse import as_value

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
        response_id=_last(one.response_id for one in parts),
        warnings=tuple(dict.fromkeys(text for one in parts for text in one.warnings)),
        interim_texts=tuple(text for one in parts for text in one.interim_texts),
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


MEMORY = ("history", "conversation")
"""The names under which an application gets the earlier turns, and an id for the draw."""


@dataclass(frozen=True, slots=True)
class Turns:
    inputs: tuple[Any, ...]
    timeout: float
    preview: str

    def __str__(self) -> str:
        return self.preview


async def converse(turns: int, ask: Callable[[Sequence[Answer]], Awaitable[Answer]]) -> Answer:
    """`ask` gets the answers so far. A turn with no usable answer ends the conversation."""
    if turns == 1:
        return await ask(())
    answers: list[Answer] = []
    for number in range(1, turns + 1):
        answers.append(await ask(answers))
        if failed(answers[-1]):
            return replace(blamed(total(answers), f"turn {number}"), turns=tuple(answers))
    return replace(total(answers), turns=tuple(answers))


def history(inputs: Sequence[Any], answers: Sequence[Answer]) -> list[dict[str, Any]]:
    """The earlier turns, as a function or an endpoint gets them."""
    turns = zip(inputs, answers, strict=False)
    return [{"input": input, "answer": as_value(answer.text)} for input, answer in turns]


def conversation_id() -> str:
    """New for each draw, so that an application's memory cannot carry from one to the next."""
    return f"cleargate-{os.urandom(16).hex()}"
