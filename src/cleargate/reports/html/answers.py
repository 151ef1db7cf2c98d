"""A run's fixtures with their stored inputs and answers, ready to show."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from cleargate.errors import CleargateError
from cleargate.gate.result import FixtureResult
from cleargate.model.answer import Draw
from cleargate.redaction import redact
from cleargate.reports import words
from cleargate.runs.run import Run
from cleargate.runs.stored_draws import load_draws
from cleargate.store import Store

LONGEST = 20_000


@dataclass(frozen=True)
class Alike:
    """Draws with the same answer and outcome. They are shown once."""

    draws: Sequence[Draw]

    @property
    def numbers(self) -> str:
        """Such as "Draws 1–3, 5"."""
        spans: list[list[int]] = []
        for number in (draw.number + 1 for draw in self.draws):
            if spans and spans[-1][-1] == number - 1:
                spans[-1][1:] = [number]
            else:
                spans.append([number])
        listed = ", ".join("–".join(map(str, span)) for span in spans)
        return f"{'Tries' if len(self.draws) > 1 else 'Try'} {listed}"

    @property
    def faults(self) -> list[str]:
        draw = self.draws[0]
        if fault := draw.error or draw.violation:
            return [fault]
        missed = {name: one.reason for name, one in draw.outcomes.items() if not one.passed}
        return [why if why.startswith(name) else f"{name}: {why}" for name, why in missed.items()]

    @property
    def latency(self) -> str:
        times = [draw.answer.latency for draw in self.draws if draw.answer.latency is not None]
        ends = map(words.seconds, (min(times), max(times)) if times else ())
        return " to ".join(dict.fromkeys(ends))


@dataclass(frozen=True)
class Shown:
    result: FixtureResult
    input: Any
    now: Sequence[Alike]
    before: Alike | None
    """The baseline's commonest answer."""
    before_draws: int


class Answers:
    """Draws that the store has lost cost a report its details, never its verdict."""

    def __init__(self, store: Store, run_id: str | None) -> None:
        self.drawn: dict[str, list[Draw]] = {}
        self.inputs: dict[str, Any] = {}
        self.fault: str | None = None
        try:
            if run_id:
                self.drawn, self.inputs = load_draws(store, run_id)
        except CleargateError as error:
            self.fault = error.cause

    def of(self, id: str) -> list[Alike]:
        groups: dict[str, list[Draw]] = {}
        for draw in self.drawn.get(id, ()):
            answer = draw.answer
            said = (
                answer.text,
                answer.interim_texts,
                answer.tool_calls,
                answer.sources,
                answer.steps,
            )
            turns = [(turn.text, turn.tool_calls, turn.sources) for turn in answer.turns]
            judged = (draw.passed, draw.error, draw.violation, draw.outcomes)
            groups.setdefault(repr((said, turns, judged)), []).append(draw)
        return [Alike(draws) for draws in groups.values()]


def shown(run: Run, now: Answers, before: Answers) -> Iterator[Shown]:
    for result in words.by_urgency(run):
        id = result.id
        # The baseline's answer to an input that was edited since would mislead.
        earlier = before.of(id) if before.inputs.get(id) == now.inputs.get(id) else []
        commonest = max(earlier, key=lambda alike: len(alike.draws), default=None)
        yield Shown(
            result, now.inputs.get(id), now.of(id), commonest, len(before.drawn.get(id, ()))
        )


def written(value: Any) -> str:
    """Text as it is, anything else as JSON, and a very long one cut with a word of that."""
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
    if len(text) <= LONGEST:
        return text
    text = redact(text)  # before the cut, which could leave half a secret
    return f"{text[:LONGEST]}\n… and {max(0, len(text) - LONGEST):,} more characters, in the store."
