"""Joins several calls into one answer: the turns of a conversation, or the steps of a chain."""

import os
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

from cleargate.model.answer import Answer
from cleargate.model.trace import known_sum
from cleargate.model.value import slotted_value_class
from cleargate.suite.checks.parse import as_value


def total(parts: Sequence[Answer]) -> Answer:
    """Returns the last part, with the time, tokens, cost, calls and sources of them all.

    One unknown price makes the total unknown.
    """
    paid = [part for part in parts if part.model_calls is not None]
    costs = [part.cost for part in paid if part.error is None or part.trace]
    cost = None if None in costs else known_sum(costs)
    return replace(
        parts[-1],
        cached=any(part.cached for part in parts),
        latency=known_sum(part.latency for part in parts),
        input_tokens=known_sum(part.input_tokens for part in parts),
        output_tokens=known_sum(part.output_tokens for part in parts),
        cost=cost,
        model=_last_known(part.model for part in parts),
        system_fingerprint=_last_known(part.system_fingerprint for part in parts),
        response_id=_last_known(part.response_id for part in parts),
        warnings=tuple(dict.fromkeys(text for part in parts for text in part.warnings)),
        interim_texts=tuple(text for part in parts for text in part.interim_texts),
        tool_calls=tuple(call for part in parts for call in part.tool_calls),
        sources=next((part.sources for part in reversed(parts) if part.sources), ()),
        model_calls=known_sum(part.model_calls for part in parts),
        trace=tuple(call for part in parts for call in part.trace),
        stray_calls=tuple(call for part in parts for call in part.stray_calls),
        tools_unseen=all(part.tools_unseen for part in parts),
    )


def blamed_on(answer: Answer, part: str) -> Answer:
    """Returns the answer, with its error or flaw saying which part had it."""
    if answer.error is not None:
        answer = replace(answer, error=f"{part}: {answer.error}")
    if answer.flaw:
        answer = replace(answer, flaw=f"{part}: {answer.flaw}")
    return answer


def failed(answer: Answer) -> bool:
    return answer.error is not None or bool(answer.flaw)


def _last_known(names: Iterable[str | None]) -> str | None:
    return next(filter(None, reversed(list(names))), None)


MEMORY = ("history", "conversation")
"""The names under which an application gets the earlier turns, and an id for the draw."""


@slotted_value_class
class Turns:
    """What a fixture sends to an application: an input for each turn."""

    inputs: tuple[Any, ...]
    timeout: float
    preview: str

    def __str__(self) -> str:
        return self.preview


async def converse(turns: int, ask: Callable[[Sequence[Answer]], Awaitable[Answer]]) -> Answer:
    """Asks each turn, and returns their total. `ask` gets the answers so far.

    A turn with no usable answer ends the conversation.
    """
    if turns == 1:
        return await ask(())
    answers: list[Answer] = []
    for number in range(1, turns + 1):
        answers.append(await ask(answers))
        if failed(answers[-1]):
            return replace(blamed_on(total(answers), f"turn {number}"), turns=tuple(answers))
    return replace(total(answers), turns=tuple(answers))


def memory_of(
    inputs: Sequence[Any], earlier: Sequence[Answer], conversation: str
) -> dict[str, Any]:
    """Returns the values of `MEMORY`, as an application gets them."""
    turns = zip(inputs, earlier, strict=False)
    history = [{"input": input, "answer": as_value(answer.text)} for input, answer in turns]
    return {"history": history, "conversation": conversation}


def conversation_id() -> str:
    """Returns a new id, so that an application's memory cannot carry from draw to draw."""
    return f"cleargate-{os.urandom(16).hex()}"
