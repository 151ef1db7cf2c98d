"""Numeric output fields: their bounds, and shifts in their distributions."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from fractions import Fraction
from functools import partial
from statistics import mean, median
from typing import NamedTuple

from cleargate.errors import some
from cleargate.gate.draws import Draws, Round, all_answered
from cleargate.gate.exact import Stratum
from cleargate.gate.kind import Test, odds
from cleargate.gate.rules import Gate
from cleargate.gate.trials import Trial, round_for, second_looks, trial
from cleargate.model.answer import Draw
from cleargate.model.baseline import exact
from cleargate.model.fall import Fall, Uncompared
from cleargate.model.subject import Subject
from cleargate.suite.fixture import Fixture
from cleargate.suite.spec import FieldRule, Watch

_SHIFTS = ("rose", "fell", "spread out")
_MOST_UNCOMPARED = 0.1  # of a field's cases; no worst case can be assumed for a number


def _before(gate: Gate, field: str, fixture: Fixture) -> list[Fraction]:
    entry = gate.entries.get(fixture.id)
    counts = entry.values.get(field, {}) if entry else {}
    return [Fraction(value) for value, count in counts.items() for _ in range(count)]


class _Shift(NamedTuple):
    """The test of whether one field moved in one way, over the fixtures or one dataset's rows."""

    watch: Watch
    how: str
    cases: Sequence[Fixture]
    trial: Trial


class WatchedFields(Test):
    weight = 1
    has_best_level = False

    @property
    def size(self) -> int:
        return len(self.gate.spec.watch) * len(self.gate.scopes)

    def wanted(self, draws: Draws, alpha: float) -> Round:
        return round_for((shift.trial for shift in self._shifts(draws, alpha)), draws)

    def falls(self, draws: Draws, alpha: float) -> Sequence[Fall]:
        shown = (shift for shift in self._shifts(draws, alpha) if shift.trial.significant)
        return [fall for shift in shown if (fall := self._fall(shift, draws))]

    def lacking(self) -> Iterable[Fixture]:
        fields = self.gate.watched
        return (case for case in self.gate.fixtures for name in fields if self._lacks(case, name))

    def uncompared(self, draws: Draws, alpha: float) -> Sequence[Uncompared]:
        gaps = []
        for name in () if self.gate.is_baseline_version else self.gate.watched:
            for cases in self.gate.scopes.values():
                valued = [
                    case
                    for case in cases
                    if any(name in draw.values for draw in draws.candidate[case.id])
                ]
                ids = [case.id for case in valued if self._lacks(case, name)]
                if len(ids) > _MOST_UNCOMPARED * len(valued):
                    subject = Subject("field", name, dataset=cases[0].dataset_name)
                    text = f"the baseline has no values of {subject} for {some(ids)}"
                    gaps.append(
                        Uncompared("field_uncompared", subject, text, details={"cases": ids})
                    )
        return gaps

    def most_draws(self) -> Mapping[str, int]:
        return second_looks(self.gate, self.gate.fixtures if self.gate.watched else ())

    def _lacks(self, case: Fixture, field: str) -> bool:
        entry = self.gate.entries.get(case.id)
        return entry is None or field not in entry.values

    def _shifts(self, draws: Draws, alpha: float) -> Iterator[_Shift]:
        gate = self.gate
        for watch in gate.spec.watch:
            for members in gate.scopes.values():
                cases = [case for case in members if _before(gate, watch.field, case)]
                for how in _SHIFTS:
                    stratum_of = partial(self._beyond_median, watch.field, how)
                    found = trial(gate, draws, cases, stratum_of, alpha / len(_SHIFTS))
                    yield _Shift(watch, how, cases, found)

    def _measured(
        self, field: str, how: str, fixture: Fixture, draws: Sequence[Draw]
    ) -> tuple[list[Fraction], list[Fraction]]:
        """Returns the values before and now; for a spread, their distances from the median."""
        before = _before(self.gate, field, fixture)
        now = [exact(draw.values[field]) for draw in draws if field in draw.values]
        if how != "spread out":
            return before, now
        centre = median(before + now)
        return [abs(value - centre) for value in before], [abs(value - centre) for value in now]

    def _beyond_median(
        self, field: str, how: str, fixture: Fixture, draws: Sequence[Draw]
    ) -> Stratum:
        """Mood's median test, a case at a time: exact, whatever the field's distribution."""
        before, now = self._measured(field, how, fixture, draws)
        centre = median(before + now)
        sign = -1 if how == "fell" else 1
        base_hits = sum(sign * (value - centre) > 0 for value in before)
        hits = sum(sign * (value - centre) > 0 for value in now)
        return Stratum(base_hits, len(before), hits, len(now))

    def _fall(self, shift: _Shift, draws: Draws) -> Fall | None:
        """None if the shift is within the tolerance."""
        field, how = shift.watch.field, shift.how
        sides = (self._measured(field, how, case, draws.candidate[case.id]) for case in shift.cases)
        means = [(mean(before), mean(now)) for before, now in sides if now]
        before, now = (mean(side) for side in zip(*means, strict=True))
        if abs(now - before) <= exact(shift.watch.tolerance):
            return None
        dataset = shift.cases[0].dataset_name
        where = f" of the dataset {dataset}" if dataset else ""
        measure = "mean distance from the median" if how == "spread out" else "mean"
        text = (
            f"The field {field}{where} {how}: its {measure} went from {float(before):.4g} "
            f"to {float(now):.4g}; {odds(shift.trial.p_value)}."
        )
        size = mean(abs(value) for case in shift.cases for value in _before(self.gate, field, case))
        return Fall(
            "field_shifted",
            Subject("field", field, dataset=dataset),
            "test",
            text,
            before=float(before),
            now=float(now),
            share=min(1.0, float(abs(now - before) / size)) if size else 1.0,
            cases=shift.trial.cases,
            p_value=shift.trial.p_value,
            details={"shift": how},
        )


class FieldBounds(Test):
    """What blocks over fixtures and rows alike, whatever the baseline says."""

    has_best_level = False

    def falls(self, draws: Draws, alpha: float) -> Sequence[Fall]:
        falls = [fall for rule in self.gate.spec.bounds for fall in self._broken(rule, draws)]
        for name in self.gate.watched:
            if self._is_lost(name, draws):
                text = f"The watched field {name} is a number in no answer."
                falls.append(Fall("field_lost", Subject("field", name), "bounds", text, share=1))
        return falls

    def _broken(self, rule: FieldRule, draws: Draws) -> Iterator[Fall]:
        subject = Subject("field", rule.field, tag=rule.tag)
        named = f"{rule.field} over the tag {rule.tag}" if rule.tag else rule.field
        cases = [case for case in self.gate.fixtures if rule.tag in (None, *case.tags)]
        values = [
            (draw.values.get(rule.field), case.id) for case in cases for draw in _valid(case, draws)
        ]
        if ids := tuple(dict.fromkeys(id for value, id in values if value is None)):
            text = f"The bounds on {named} cannot hold: it is no number for {some(ids)}."
            about = {"tag": rule.tag, "fixtures": list(ids)}
            yield Fall("field_not_a_number", subject, "bounds", text, cases=ids, details=about)
        known = sorted((value, id) for value, id in values if value is not None)
        too_low = [found for found in known if rule.floor is not None and found[0] < rule.floor]
        too_high = [
            found for found in known if rule.ceiling is not None and found[0] > rule.ceiling
        ]
        for outside, end, side, bound, limit in (
            (too_low, "lowest", "under", "floor", rule.floor),
            (too_high[::-1], "highest", "over", "ceiling", rule.ceiling),
        ):
            if not outside:
                continue
            value, worst = outside[0]
            ids = tuple(dict.fromkeys(id for _, id in outside))
            yield Fall(
                "field_out_of_bounds",
                subject,
                "bounds",
                f"The {end} {named} is {value:g} ({worst}), {side} its {bound} of {limit:g}.",
                now=value,
                share=len(ids) / len(cases),
                cases=ids,
                details={"tag": rule.tag, "value": value, "fixture": worst, bound: limit},
            )

    def _is_lost(self, field: str, draws: Draws) -> bool:
        """A watched field that no answer has any more, or never had, must not pass for steady."""
        gate = self.gate
        answered = [case for case in gate.fixtures if _valid(case, draws)]
        if any(field in draw.values for case in answered for draw in _valid(case, draws)):
            return False
        is_whole = not (gate.partial or gate.skipped) and all_answered(draws.candidate)
        expected = is_whole or any(_before(gate, field, case) for case in answered)
        return bool(answered and expected)


def _valid(fixture: Fixture, draws: Draws) -> list[Draw]:
    own = () if fixture.rejected else draws.candidate[fixture.id]
    return [draw for draw in own if not draw.error and not draw.violation]
