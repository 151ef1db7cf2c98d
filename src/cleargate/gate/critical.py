"""Faults of single draws that block whatever the baseline says: a failed critical check, or a
broken contract."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from cleargate.gate.draws import Drawn, Draws, Round, up_to
from cleargate.gate.entries import counted_draws
from cleargate.gate.kind import Test
from cleargate.gate.rules import critical_failures
from cleargate.gate.stats import upper_tail
from cleargate.gate.status import check_fall, violation_fall
from cleargate.model.baseline import Count, exact
from cleargate.model.fall import Fall, Tries
from cleargate.model.subject import Subject

_ENOUGH = 4  # violations that the allowance must cover, before a share says much
_VIOLATIONS_SHARE = 0.1  # of the false-block rate


class CriticalChecks(Test):
    """A critical check must hold in every draw of every fixture and row."""

    has_best_level = False

    def falls(self, draws: Draws, alpha: float) -> Sequence[Fall]:
        gate = self.gate
        falls = []
        for fixture in gate.fixtures:
            counted = counted_draws(gate, fixture, draws.candidate[fixture.id])
            if all(draw.passed for draw in counted):
                continue
            for name in critical_failures(fixture, counted):
                now = Count.of(draw.holds(name) for draw in counted)
                tries = Tries(gate.base(fixture, name), now)
                falls.append(check_fall(gate, fixture, counted, name, tries, "critical"))
        return falls


class _Tally(NamedTuple):
    violations: int
    draws: int


class ContractViolations(Test):
    """Do more draws break the contract than `contract_allowance` allows?"""

    has_best_level = False

    def wanted(self, draws: Draws, alpha: float) -> Round:
        gate = self.gate
        count = self._draws_to_tell(draws.candidate)
        if not count:
            return Round()
        counts = {
            fixture.id: count
            for fixture in gate.standalone_fixtures
            if gate.can_draw(fixture, draws.candidate[fixture.id])
        }
        return Round(up_to(draws.candidate, counts))

    def falls(self, draws: Draws, alpha: float) -> Sequence[Fall]:
        gate, tally = self.gate, self._tally(draws.candidate)
        if not self._is_past_allowance(tally):
            return []
        falls = []
        for fixture in gate.fixtures:
            counted = counted_draws(gate, fixture, draws.candidate[fixture.id])
            if any(draw.violation for draw in counted):
                falls.append(violation_fall(gate, fixture, counted))
        if allowance := gate.spec.contract_allowance:
            text = (
                f"{tally.violations:,} of {tally.draws:,} answers broke the contract, more than "
                f"the allowance of {allowance:g}."
            )
            of_suite = Fall(
                "contract_past_allowance",
                Subject("contract", "contract"),
                "contract",
                text,
                share=tally.violations / tally.draws,
                cases=tuple(fall.subject.name for fall in falls),
                details={"count": tally.violations, "draws": tally.draws, "allowance": allowance},
            )
            falls.append(of_suite)
        return falls

    def most_draws(self) -> Mapping[str, int]:
        if not self.gate.spec.contract_allowance:
            return {}
        return {fixture.id: self.gate.looks[-1] for fixture in self.gate.standalone_fixtures}

    def _tally(self, drawn: Drawn, first: int | None = None) -> _Tally:
        """Counts all draws, or the first few of each fixture."""
        draws = [draw for fixture in self.gate.fixtures for draw in drawn[fixture.id][:first]]
        return _Tally(sum(draw.violation is not None for draw in draws), len(draws))

    def _is_past_allowance(self, tally: _Tally) -> bool:
        return tally.violations > exact(self.gate.spec.contract_allowance) * tally.draws

    def _draws_to_tell(self, drawn: Drawn) -> int:
        """Returns the draws that each fixture needs before the share is judged; 0 if no more.

        One violation in 30 draws is over an allowance of 0.02, even if the true share is far less.
        """
        gate, allowance = self.gate, self.gate.spec.contract_allowance
        if not allowance or gate.draws != "auto":
            return 0
        first = self._tally(drawn, gate.looks[0])
        if not (self._is_past_allowance(first) or self._is_past_allowance(self._tally(drawn))):
            return 0
        if allowance * first.draws >= _ENOUGH:
            return 0
        at_allowance = [(1 - allowance, allowance)] * first.draws
        p_value = upper_tail(at_allowance, first.violations)  # the binomial test
        if p_value <= gate.spec.false_block_rate * _VIOLATIONS_SHARE:
            return 0
        enough = (look for look in gate.looks if allowance * look * len(gate.fixtures) >= _ENOUGH)
        return next(enough, gate.looks[-1])
