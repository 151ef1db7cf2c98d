"""Tests across cases: a cheap first look, then more draws only where it shows something."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from cleargate.gate.draws import Draws, Round, up_to
from cleargate.gate.exact import Stratum, p_value_of_more_hits
from cleargate.gate.kind import worst_first
from cleargate.gate.rules import Gate
from cleargate.model.answer import Draw
from cleargate.suite.fixture import Fixture

SCREEN = 0.03  # a first look with a higher p-value than this settles the matter


@dataclass(frozen=True)
class Trial:
    significant: bool = False
    p_value: float = 1.0
    strata: Mapping[str, Stratum] = field(default_factory=dict)
    """By case."""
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


def trial(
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
        found = {case.id: stratum_of(case, drawn[case.id][:count]) for case in members}
        strata = {id: stratum for id, stratum in found.items() if stratum}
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
    counts = {id: count for found in trials for id, count in found.wanted.items()}
    return Round(up_to(draws.candidate, counts))


def second_looks(gate: Gate, cases: Iterable[Fixture]) -> dict[str, int]:
    """Returns the most draws that a trial may want of each case."""
    return {case.id: gate.group_looks(case.dataset)[1] for case in cases}
