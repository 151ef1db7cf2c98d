"""A critical check must hold in every draw of every fixture and row."""

from collections.abc import Sequence

from cleargate.gate.draws import Draws
from cleargate.gate.kind import Test
from cleargate.gate.misses import check_fall
from cleargate.gate.repeats import counted_draws
from cleargate.gate.rules import critical_failures
from cleargate.model.baseline import Count
from cleargate.model.fall import Fall, Tries


class CriticalChecks(Test):
    has_best_level = False

    def falls(self, draws: Draws, alpha: float) -> Sequence[Fall]:
        gate = self.gate
        falls = []
        for fixture in gate.fixtures:
            own = counted_draws(gate, fixture, draws.candidate[fixture.id])
            if all(draw.passed for draw in own):
                continue
            for name in critical_failures(fixture, own):
                tries = Tries(gate.base(fixture, name), Count.of(draw.holds(name) for draw in own))
                falls.append(check_fall(gate, fixture, own, name, tries, "critical"))
        return falls
