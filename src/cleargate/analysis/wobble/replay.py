"""The gate's own rounds and verdict, on draws that need no calls."""

from collections.abc import Callable, Sequence

from cleargate.gate.rules import Drawn, Gate
from cleargate.gate.verdict import Decision, decide, next_round
from cleargate.model.answer import Draw

Source = Callable[[str, int], Sequence[Draw]]
"""Gives that many more draws of a fixture."""


def replay(gate: Gate, source: Source) -> tuple[Drawn, Decision]:
    drawn: dict[str, list[Draw]] = {fixture.id: [] for fixture in gate.fixtures}
    while wanted := next_round(gate, drawn):
        for id, numbers in wanted.items():
            drawn[id] += source(id, len(numbers))
    return drawn, decide(gate, drawn)
