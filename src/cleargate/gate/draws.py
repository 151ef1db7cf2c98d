"""The draws that a run has, and those that it wants next."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import field
from typing import Literal, NamedTuple

from cleargate.model.answer import Draw
from cleargate.model.value import value_class

Drawn = Mapping[str, Sequence[Draw]]
"""Each fixture's draws, in the order of their numbers."""

Side = Literal["candidate", "control", "baseline"]
"""Whose draw it is. The baseline's version gives both of the last two: `control` draws show what
it does today, and `baseline` draws stand in for counts that the baseline lacks."""
SIDES: tuple[Side, ...] = ("candidate", "control", "baseline")


class Key(NamedTuple):
    """Names one draw of a run."""

    fixture: str
    number: int
    side: Side = "candidate"


@value_class
class Round:
    """The numbers of the draws to make, by fixture. It is false if there are none."""

    candidate: Mapping[str, range] = field(default_factory=dict)
    control: Mapping[str, range] = field(default_factory=dict)
    baseline: Mapping[str, range] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.candidate or self.control or self.baseline)

    def __iter__(self) -> Iterator[Key]:
        for side in SIDES:
            for id, numbers in getattr(self, side).items():
                for number in numbers:
                    yield Key(id, number, side)


@value_class
class Draws:
    """A run's draws so far."""

    candidate: Drawn = field(default_factory=dict)
    control: Drawn = field(default_factory=dict)
    baseline: Drawn = field(default_factory=dict)
    fallen: frozenset[str] = frozenset()
    """The fixtures that block by themselves, by the tests so far. Later ones ask about the rest."""

    def of(self, side: Side) -> Drawn:
        drawn: Drawn = getattr(self, side)
        return drawn

    def adding(self, new: Iterable[tuple[Key, Draw]]) -> "Draws":
        """Returns a copy with more draws. Each fixture's must come in order."""
        grown = {side: {id: list(old) for id, old in self.of(side).items()} for side in SIDES}
        for key, draw in new:
            grown[key.side].setdefault(key.fixture, []).append(draw)
        return Draws(grown["candidate"], grown["control"], grown["baseline"])


def path_counts(draws: Iterable[Draw]) -> dict[str, int]:
    """Returns how many of the draws took each path. A Counter is slower on so few."""
    counts: dict[str, int] = {}
    for draw in draws:
        if draw.path is not None:
            counts[draw.path] = counts.get(draw.path, 0) + 1
    return counts


def up_to(drawn: Drawn, counts: Mapping[str, int]) -> dict[str, range]:
    """Returns the numbers of the draws that would bring each fixture to its count."""
    missing = {}
    for id, count in counts.items():
        made = len(drawn.get(id, ()))
        if made < count:
            missing[id] = range(made, count)
    return missing


def all_answered(drawn: Drawn) -> bool:
    """Rates over a suite are given only then: one pass beside nine errors is not 100%."""
    return all(any(draw.error is None for draw in draws) for draws in drawn.values())
