"""What a kind of test is built from: its base class, its shared words, and the trial.

A trial is a test across cases: a cheap first look, then more draws only where it shows something.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import field
from typing import ClassVar

from cleargate.gate.draws import Draws, Round, up_to
from cleargate.gate.rules import Gate
from cleargate.gate.stats import Stratum, p_value_of_more_hits
from cleargate.model.answer import Draw
from cleargate.model.fall import Fall, Uncompared
from cleargate.model.value import value_class
from cleargate.suite.fixture import Fixture

SCREEN = 0.03  # a first look with a higher p-value than this settles the matter


@value_class
class Test:
    """One way in which a version can be worse. Its methods are pure.

    A kind of test says only how it compares draws with `gate.entries`. It then gets the rest by
    being asked again: about the best level, and about the control draws, which gives the cause.
    `alpha` is the significance level of each of its `size` statistical tests.
    """

    gate: Gate

    weight: ClassVar[int] = 0
    """Its part of the false-block rate, beside the weights of the other kinds."""
    has_best_level: ClassVar[bool] = True
    """False if it does not compare passes or marks, so that no level is better than another."""
    finds_own_cause: ClassVar[bool] = False
    """True if it asks for control draws itself, and its falls come with their causes."""

    @property
    def size(self) -> int:
        """How many statistical tests it makes. They split its part of the false-block rate."""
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


@value_class
class Trial:
    """The outcome of one test across cases."""

    significant: bool = False
    p_value: float = 1.0
    strata: Mapping[str, Stratum] = field(default_factory=dict)
    """By case. A hit is whatever the test counts, such as a miss of a check."""
    wanted: Mapping[str, int] = field(default_factory=dict)
    """The draws that each case needs, if the first look leaves a doubt."""

    @property
    def rises(self) -> dict[str, float]:
        """By case, how far its share of hits rose."""
        return {
            id: stratum.hits / stratum.draws - stratum.base_hits / stratum.base_draws
            for id, stratum in self.strata.items()
            if stratum.draws and stratum.base_draws
        }

    @property
    def cases(self) -> tuple[str, ...]:
        return worst_first(self.rises)


def run_trial(
    gate: Gate,
    draws: Draws,
    cases: Sequence[Fixture],
    stratum_of: Callable[[Fixture, Sequence[Draw]], Stratum | None],
    alpha: float,
) -> Trial:
    """Tests whether hits rose among fixtures, or among one dataset's rows. Cases that block by
    themselves or have errors are left out.

    Only the second look can block, and it takes the same number of draws from every case, so
    neither the first look nor other tests' extra draws add to its false blocks.
    """
    drawn = draws.candidate
    members = [
        case
        for case in cases
        if case.id not in draws.fallen and gate.can_draw(case, drawn[case.id])
    ]
    if not members:
        return Trial()

    def look(count: int) -> Trial:
        by_case = {case.id: stratum_of(case, drawn[case.id][:count]) for case in members}
        strata = {id: stratum for id, stratum in by_case.items() if stratum}
        p_value = p_value_of_more_hits(strata.values())
        return Trial(p_value <= alpha, p_value, strata)

    first_count, second_count = gate.group_looks(members[0].dataset)
    first = look(first_count)
    if first.p_value > max(SCREEN, alpha):
        return Trial()
    if any(len(drawn[case.id]) < second_count for case in members):
        return Trial(wanted={case.id: second_count for case in members})
    return first if second_count == first_count else look(second_count)


def round_for(trials: Iterable[Trial], draws: Draws) -> Round:
    """Returns the draws that any of the trials needs."""
    counts = {id: count for trial in trials for id, count in trial.wanted.items()}
    return Round(up_to(draws.candidate, counts))


def second_looks(gate: Gate, cases: Iterable[Fixture]) -> dict[str, int]:
    """Returns the most draws that a trial may want of each case."""
    return {case.id: gate.group_looks(case.dataset)[1] for case in cases}
