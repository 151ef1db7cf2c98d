"""What every kind of test is, and the words that their findings share."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

from cleargate.gate.draws import Draws, Round
from cleargate.gate.rules import Gate
from cleargate.model.fall import Fall, Uncompared
from cleargate.suite.fixture import Fixture


@dataclass(frozen=True)
class Test:
    """One way in which a version can be worse. Its methods are pure.

    A kind of test says only how it compares draws with `gate.entries`. It then gets the rest by
    being asked again: about the best level, and about the control draws, which gives the cause.
    `alpha` is the share of the false-block rate for each of its `size` statistical tests.
    """

    gate: Gate

    weight: ClassVar[int] = 0
    """Its part of the false-block rate, beside the weights of the other kinds."""
    has_best_level: ClassVar[bool] = True
    """False if it does not compare passes or marks, so that no level is better than another."""
    finds_own_cause: ClassVar[bool] = False

    @property
    def size(self) -> int:
        """How many statistical tests it makes on this gate."""
        return 0

    def wanted(self, draws: Draws, alpha: float) -> Round:
        """Returns the draws that it needs after the first look. Empty once it can decide."""
        return Round()

    def falls(self, draws: Draws, alpha: float) -> Sequence[Fall]:
        """Returns what the draws show to block."""
        raise NotImplementedError

    def lacking(self) -> Iterable[Fixture]:
        """Returns the cases for which it needs more than the baseline has. It is asked before any
        call, so that the baseline's version can fill the gap."""
        return ()

    def uncompared(self, draws: Draws, alpha: float) -> Sequence[Uncompared]:
        """Returns what it could not compare, where that could hide a fall."""
        return ()

    def most_draws(self) -> Mapping[str, int]:
        """Returns the most draws that it may want of the candidate, by fixture."""
        return {}


def odds(p_value: float) -> str:
    """Returns a p-value as a clause."""
    if p_value < 1e-6:
        return "chance alone does that less than once in a million runs"
    runs = float(f"{1 / p_value:.2g}")
    return f"chance alone does that once in {runs:,.0f} runs"


def worst_first(falls: Mapping[str, float]) -> tuple[str, ...]:
    """Returns the ids of the cases that fell at all, given how far each one did."""
    fell = [id for id, fall in falls.items() if fall > 0]
    return tuple(sorted(fell, key=lambda id: -falls[id]))
