"""Tests across fixtures: a cheap first look, then more draws only where it shows something."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from cleargate.gate.control import split
from cleargate.gate.rules import Drawn, Gate
from cleargate.gate.stats import Stratum, chance_of_rise
from cleargate.gate.status import can_draw, has_fallen
from cleargate.model.answer import Draw
from cleargate.suite.fixture import Fixture

SCREEN = 0.03  # a first look with a higher p-value than this settles the matter


@dataclass(frozen=True)
class RunDraws:
    """A run's draws so far, and which of them a test across fixtures may use."""

    gate: Gate
    drawn: Drawn
    decided: Collection[str]
    """Fixtures that block by themselves or have errors. The tests ask about the rest."""

    @classmethod
    def of(cls, gate: Gate, drawn: Drawn) -> "RunDraws":
        drawn, control = split(drawn)
        decided = {
            one.id
            for one in gate.promises
            if not all(draw.passed for draw in drawn[one.id])
            and (
                not can_draw(gate, one, drawn[one.id])
                or has_fallen(gate, one, drawn[one.id], control.get(one.id, ()))
            )
        }
        return cls(gate, drawn, decided)


@dataclass(frozen=True)
class Trial:
    fell: bool = False
    chance: float = 1.0
    """The p-value."""
    strata: Sequence[Stratum] = ()
    short: Sequence[str] = ()
    """The fixtures that need more draws before it can be decided."""


def trial(
    evidence: RunDraws,
    fixtures: Sequence[Fixture],
    stratum: Callable[[Fixture, Sequence[Draw]], Stratum | None],
    alpha: float,
    large: Callable[[Sequence[Stratum]], bool] = lambda _: True,
) -> Trial:
    """Only the second look can block, and it takes the same number of draws from every fixture,
    so neither the first look nor other tests' extra draws add to its false blocks."""
    gate, drawn = evidence.gate, evidence.drawn
    members = [one for one in fixtures if one.id not in evidence.decided and not one.dataset]

    def look(draws: int) -> tuple[float, list[Stratum]]:
        strata = [one for f in members if (one := stratum(f, drawn[f.id][:draws]))]
        return chance_of_rise(strata), strata

    chance, strata = look(gate.looks[0])
    if chance > max(SCREEN, alpha):
        return Trial()
    if short := [one.id for one in members if len(drawn[one.id]) < gate.group_look]:
        return Trial(short=short)
    if gate.group_look > gate.looks[0]:
        chance, strata = look(gate.group_look)
    return Trial(chance <= alpha and large(strata), chance, strata)
