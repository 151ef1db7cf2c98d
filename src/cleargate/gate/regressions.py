"""Does one fixture pass a check less often than it did?"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from cleargate.gate.draws import Draws, Round, up_to
from cleargate.gate.entries import EVERY_RULE, counted_draws, rule_count, rules_broken_by
from cleargate.gate.kind import Test
from cleargate.gate.sequential import (
    LAST_LOOKS,
    Controlled,
    Finding,
    Sequential,
    cause_of,
    control_draws_at,
    draws_for_cause,
)
from cleargate.gate.status import check_fall, confidence_shift, violation_fall
from cleargate.model.answer import Draw
from cleargate.model.baseline import Count
from cleargate.model.fall import Basis, Fall, Tries
from cleargate.suite.fixture import Fixture

_CONTROL_SHARE = 0.25  # of a check's share: that test has many draws, and needs little


class _Series(NamedTuple):
    """A check's outcomes, or those of one of its rules. An error counts as a pass."""

    rule: str | None
    base: Count | None
    outcomes: list[bool]
    control: list[bool | None]
    """Those of the control draws, with None for an error."""


class _CheckFinding(NamedTuple):
    """A check's worst finding, with the series that gave it."""

    name: str
    finding: Finding
    series: _Series


class Regressions(Test):
    """Tests each gating check of each fixture by itself."""

    weight = 12
    finds_own_cause = True

    @property
    def size(self) -> int:
        """One for each check that ever passed, and one for the rules of each known failure."""
        count = 0
        for id, bases in self.gate.tested.items():
            for name, base in bases.items():
                if base.passes:
                    count += 1
                if name in self.gate.entries[id].broken_rules:
                    count += 1
        return count

    def sequential(self, alpha: float) -> Sequential:
        """Returns the test against the baseline. It runs again with the later counts added."""
        if self.gate.controlled:
            alpha *= 1 - _CONTROL_SHARE
        if self.gate.later:
            alpha /= 2
        return Sequential(alpha, self.gate.looks)

    def with_control(self, alpha: float) -> Controlled:
        return Controlled(alpha * _CONTROL_SHARE, self._control_looks)

    @property
    def _control_looks(self) -> tuple[int, ...]:
        looks = self.gate.looks
        return (*looks, *(look for look in LAST_LOOKS if look > looks[-1]))

    def wanted(self, draws: Draws, alpha: float) -> Round:
        if self.gate.draws != "auto":
            return Round()
        candidate = {}
        control = {}
        for fixture in self.gate.standalone_fixtures:
            candidate[fixture.id], control[fixture.id] = self._next_look(fixture, draws, alpha)
        return Round(up_to(draws.candidate, candidate), up_to(draws.control, control))

    def _next_look(self, fixture: Fixture, draws: Draws, alpha: float) -> tuple[int, int]:
        """Returns how many draws the fixture should have next, and how many control draws."""
        gate, drawn = self.gate, draws.candidate[fixture.id]
        if fixture.id in gate.repeated or not gate.can_draw(fixture, drawn):
            return 0, 0
        if fixture.id in draws.fallen:
            return 0, 0
        checks = self._findings(fixture, draws, alpha)
        controlled = self._has_control(fixture, draws)
        if fell := [check.series for check in checks if check.finding is Finding.FELL]:
            _, base, outcomes, control = fell[0]
            if base and controlled:
                return 0, draws_for_cause(base, Count.of(outcomes), control)
            return 0, 0
        if doubtful := [check.series for check in checks if check.finding is Finding.OPEN]:
            look = min(look for look in self._control_looks if look > len(drawn))
            beside = max(control_draws_at(series.base, look) for series in doubtful if series.base)
            return (look, beside) if controlled else (look, 0)
        if gate.at_best or not confidence_shift(gate, fixture, drawn).open:
            return 0, 0
        if Count.of(draw.passed for draw in drawn).passing:
            return min(look for look in gate.looks if look > len(drawn)), 0
        return 0, 0

    def falls(self, draws: Draws, alpha: float) -> Sequence[Fall]:
        falls: list[Fall] = []
        for fixture in self.gate.standalone_fixtures:
            checks = self._findings(fixture, draws, alpha)
            fell = [check for check in checks if check.finding is Finding.FELL]
            counted = counted_draws(self.gate, fixture, draws.candidate[fixture.id])
            falls += (self._fall(fixture, counted, check) for check in fell)
            if not (fell or self.gate.at_best or self.gate.recorded(fixture)):
                falls += self._failing_as_a_whole(fixture, counted)
        return falls

    def suspects(self, fixture: Fixture, draws: Draws, alpha: float) -> list[str]:
        """Returns the checks whose fall is likely at the last look, but not shown."""
        checks = self._findings(fixture, draws, alpha)
        return [check.name for check in checks if check.finding is Finding.SUSPECT]

    def lacking(self) -> Iterable[Fixture]:
        gate = self.gate
        if not gate.edited_checks:
            return
        for fixture in gate.standalone_fixtures:
            edited = gate.edited_checks.intersection(fixture.gating)
            if gate.recorded(fixture) and not all(gate.base(fixture, name) for name in edited):
                yield fixture

    @property
    def last_look(self) -> int:
        is_controlled = self.gate.asks_control(None)
        return self._control_looks[-1] if is_controlled else self.gate.looks[-1]

    def most_draws(self) -> Mapping[str, int]:
        return {id: self.last_look for id, bases in self.gate.tested.items() if bases}

    def _has_control(self, fixture: Fixture, draws: Draws) -> bool:
        """Whether control draws can be had. A retired model gives only errors, and so has none."""
        control = draws.control.get(fixture.id, ())
        return self.gate.controlled and (not control or any(not draw.error for draw in control))

    def _findings(self, fixture: Fixture, draws: Draws, alpha: float) -> list[_CheckFinding]:
        """Returns the gating checks that did not simply hold."""
        counted = counted_draws(self.gate, fixture, draws.candidate[fixture.id])
        if all(draw.passed for draw in counted):
            return []
        control = draws.control.get(fixture.id, ())
        controlled = self._has_control(fixture, draws)
        findings = []
        for name in self._checks(fixture):
            of_each_series = (
                _CheckFinding(name, self._test(fixture, name, series, controlled, alpha), series)
                for series in self._series(fixture, name, counted, control)
            )
            worst = max(of_each_series, key=lambda check: check.finding)
            if worst.finding is not Finding.HELD:
                findings.append(worst)
        return findings

    def _checks(self, fixture: Fixture) -> Sequence[str]:
        if not self.gate.at_best:
            return fixture.gating
        entry = self.gate.entries.get(fixture.id)
        with_best = entry.best.checks if entry else {}
        return [name for name in fixture.gating if name in with_best]

    def _series(
        self, fixture: Fixture, name: str, draws: Sequence[Draw], control: Sequence[Draw]
    ) -> Iterator[_Series]:
        """Yields the whole check; then, if it is a known failure, each rule that used to hold."""
        base = self.gate.base(fixture, name)
        outcomes = [draw.holds(name) is not False for draw in draws]
        yield _Series(None, base, outcomes, [draw.holds(name) for draw in control])
        if base is None:
            return
        broken_before = self.gate.entries[fixture.id].broken_rules.get(name)
        if not broken_before:
            return
        broken = {rule for draw in draws for rule in rules_broken_by(draw, name)}
        for rule in sorted(broken - {EVERY_RULE}):
            held = rule_count(broken_before, rule, base.draws)
            if held.passing:
                outcomes = [_keeps(draw, name, rule) is not False for draw in draws]
                yield _Series(rule, held, outcomes, [_keeps(draw, name, rule) for draw in control])

    def _is_tested(self, fixture: Fixture, name: str, base: Count | None) -> bool:
        return bool(base and base.passes and name in self.gate.tested[fixture.id])

    def _test(
        self, fixture: Fixture, name: str, series: _Series, controlled: bool, alpha: float
    ) -> Finding:
        rule, base, outcomes, control = series
        if all(outcomes):
            return Finding.HELD
        if not (base and self._is_tested(fixture, name, base)):
            must_pass = base is None or (base.passing and name not in self.gate.judged_by_score)
            if must_pass and not Count.of(outcomes).passing:
                return Finding.FELL
            return Finding.HELD
        # The baseline's own counts are always asked, so later runs cannot make a decline the norm.
        findings = [self.sequential(alpha).finding(base, outcomes)]
        later = self.gate.later.get(fixture.id, {}).get(name)
        if later and rule is None:
            findings.append(self.sequential(alpha).finding(base + later, outcomes))
        if controlled:
            findings.append(self.with_control(alpha).finding(base, outcomes, control))
        return max(findings)

    def _fall(self, fixture: Fixture, draws: Sequence[Draw], check: _CheckFinding) -> Fall:
        name = check.name
        rule, base, outcomes, control_outcomes = check.series
        now = Count.of(outcomes) if rule else Count.of(draw.holds(name) for draw in draws)
        basis: Basis = "test" if self._is_tested(fixture, name, base) else "tries"
        fall = check_fall(self.gate, fixture, draws, name, Tries(base, now, rule), basis)
        control = Count.of(control_outcomes)
        if base is None or self.gate.at_best:
            return fall
        details = {**fall.details, "control": control.pair}
        if not control.draws:
            if self.gate.unchanged:
                return replace(fall, cause="MODEL", details=details)
            return fall
        cause = cause_of(base, Count.of(outcomes), control)
        today = "still passes" if cause == "CHANGE" else "also fails: it passed"
        text = f"{fall.text}. Today the baseline's version {today} {control}"
        return replace(fall, text=text, cause=cause, control_draws=control.draws, details=details)

    def _failing_as_a_whole(self, fixture: Fixture, draws: Sequence[Draw]) -> list[Fall]:
        """A new fixture must pass most draws, even if each one misses another check."""
        if Count.of(draw.passed is not False for draw in draws).passing:
            return []
        counts = {name: Count.of(draw.holds(name) for draw in draws) for name in fixture.gating}
        falls = [
            check_fall(self.gate, fixture, draws, name, Tries(None, now), "tries")
            for name, now in counts.items()
            if now.passes < now.draws
        ]
        return falls or [replace(violation_fall(self.gate, fixture, draws), basis="tries")]


def _keeps(draw: Draw, check: str, rule: str) -> bool | None:
    """Whether the draw kept one rule of a check; None for an error."""
    if draw.holds(check) is None:
        return None
    return {rule, EVERY_RULE}.isdisjoint(rules_broken_by(draw, check))
