"""A fixture's turns, one after another."""

import os
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from cleargate.answer import Answer
from cleargate.checks.parse import as_value
from cleargate.targets.totals import blamed, failed, total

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
