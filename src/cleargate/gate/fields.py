"""Tests of the values in the answers' fields, which can move while every check passes: numbers,
and the mix of paths."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from fractions import Fraction
from functools import cached_property, partial
from statistics import mean, median
from typing import NamedTuple

from cleargate.errors import short_list
from cleargate.gate.draws import Draws, Round, all_answered
from cleargate.gate.kind import Test, Trial, odds, round_for, run_trial, second_looks
from cleargate.gate.rules import TESTABLE_DRAWS, Gate
from cleargate.gate.stats import Stratum
from cleargate.model.answer import Draw
from cleargate.model.baseline import exact
from cleargate.model.fall import Fall, Uncompared
from cleargate.model.subject import Subject
from cleargate.suite.fixture import Fixture
from cleargate.suite.spec import FieldRule, Watch

_SHIFTS = ("rose", "fell", "spread out")
_MOST_UNCOMPARED = 0.1  # of a field's cases; no worst case can be assumed for a number

_MIX_TOLERANCE = Fraction(1, 10)


def _baseline_values(gate: Gate, field: str, fixture: Fixture) -> list[Fraction]:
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
    """Has a watched numeric field risen, fallen or spread out?"""

    weight = 1
    has_best_level = False

    @property
    def size(self) -> int:
        return len(self.gate.spec.watch) * len(self.gate.scopes)

    def wanted(self, draws: Draws, alpha: float) -> Round:
        return round_for((shift.trial for shift in self._shifts(draws, alpha)), draws)

    def falls(self, draws: Draws, alpha: float) -> Sequence[Fall]:
        shown = (shift for shift in self._shifts(draws, alpha) if shift.trial.significant)
        falls = (self._fall(shift, draws) for shift in shown)
        return [fall for fall in falls if fall]

    def lacking(self) -> Iterable[Fixture]:
        fields = self.gate.watched
        return (case for case in self.gate.fixtures for name in fields if self._lacks(case, name))

    def uncompared(self, draws: Draws, alpha: float) -> Sequence[Uncompared]:
        if self.gate.is_baseline_version:
            return []
        gaps = []
        for name in self.gate.watched:
            for cases in self.gate.scopes.values():
                valued = [
                    case
                    for case in cases
                    if any(name in draw.values for draw in draws.candidate[case.id])
                ]
                ids = [case.id for case in valued if self._lacks(case, name)]
                if len(ids) > _MOST_UNCOMPARED * len(valued):
                    subject = Subject("field", name, dataset=cases[0].dataset_name)
                    text = f"the baseline has no values of {subject} for {short_list(ids)}"
                    gaps.append(
                        Uncompared("field_uncompared", subject, text, details={"cases": ids})
                    )
        return gaps

    def most_draws(self) -> Mapping[str, int]:
        return second_looks(self.gate, self.gate.fixtures) if self.gate.watched else {}

    def _lacks(self, case: Fixture, field: str) -> bool:
        entry = self.gate.entries.get(case.id)
        return entry is None or field not in entry.values

    def _shifts(self, draws: Draws, alpha: float) -> Iterator[_Shift]:
        gate = self.gate
        for watch in gate.spec.watch:
            for members in gate.scopes.values():
                cases = [case for case in members if _baseline_values(gate, watch.field, case)]
                for how in _SHIFTS:
                    stratum_of = partial(self._beyond_median, watch.field, how)
                    trial = run_trial(gate, draws, cases, stratum_of, alpha / len(_SHIFTS))
                    yield _Shift(watch, how, cases, trial)

    def _measured(
        self, field: str, how: str, fixture: Fixture, draws: Sequence[Draw]
    ) -> tuple[list[Fraction], list[Fraction]]:
        """Returns the values before and now; for a spread, their distances from the median."""
        before = _baseline_values(self.gate, field, fixture)
        now = [exact(draw.values[field]) for draw in draws if field in draw.values]
        if how != "spread out":
            return before, now
        centre = median(before + now)
        return [abs(value - centre) for value in before], [abs(value - centre) for value in now]

    def _beyond_median(
        self, field: str, how: str, fixture: Fixture, draws: Sequence[Draw]
    ) -> Stratum:
        """Counts a case's values beyond its median, for Mood's test: exact for any distribution."""
        before, now = self._measured(field, how, fixture, draws)
        centre = median(before + now)
        sign = -1 if how == "fell" else 1
        base_hits = sum(sign * (value - centre) > 0 for value in before)
        hits = sum(sign * (value - centre) > 0 for value in now)
        return Stratum(base_hits, len(before), hits, len(now))

    def _fall(self, shift: _Shift, draws: Draws) -> Fall | None:
        """Returns the shift as a fall; None if it is within the tolerance."""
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
        typical_size = mean(
            abs(value) for case in shift.cases for value in _baseline_values(self.gate, field, case)
        )
        return Fall(
            "field_shifted",
            Subject("field", field, dataset=dataset),
            "test",
            text,
            before=float(before),
            now=float(now),
            share=min(1.0, float(abs(now - before) / typical_size)) if typical_size else 1.0,
            cases=shift.trial.cases,
            p_value=shift.trial.p_value,
            details={"shift": how},
        )


class FieldBounds(Test):
    """A numeric field must keep its bounds on every fixture and row, whatever the baseline says."""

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
            (draw.values.get(rule.field), case.id)
            for case in cases
            for draw in _valid_draws(case, draws)
        ]
        if ids := tuple(dict.fromkeys(id for value, id in values if value is None)):
            text = f"The bounds on {named} cannot hold: it is no number for {short_list(ids)}."
            about = {"tag": rule.tag, "fixtures": list(ids)}
            yield Fall("field_not_a_number", subject, "bounds", text, cases=ids, details=about)
        known = sorted((value, id) for value, id in values if value is not None)
        too_low, too_high = [], []
        if rule.floor is not None:
            too_low = [(value, id) for value, id in known if value < rule.floor]
        if rule.ceiling is not None:
            too_high = [(value, id) for value, id in reversed(known) if value > rule.ceiling]
        for outside, end, side, bound, limit in (
            (too_low, "lowest", "under", "floor", rule.floor),
            (too_high, "highest", "over", "ceiling", rule.ceiling),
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
        answered = [case for case in gate.fixtures if _valid_draws(case, draws)]
        if any(field in draw.values for case in answered for draw in _valid_draws(case, draws)):
            return False
        is_whole = not (gate.partial or gate.skipped) and all_answered(draws.candidate)
        expected = is_whole or any(_baseline_values(gate, field, case) for case in answered)
        return bool(answered and expected)


def _valid_draws(fixture: Fixture, draws: Draws) -> list[Draw]:
    if fixture.rejected:
        return []
    return [draw for draw in draws.candidate[fixture.id] if not draw.error and not draw.violation]


class _PathMove(NamedTuple):
    """The test of whether one path's share rose, or of whether it fell."""

    path: str
    is_rise: bool
    cases: Sequence[Fixture]
    trial: Trial

    @property
    def size(self) -> Fraction:
        """How far the path's share moved that way, as a mean over the cases."""
        moves = (
            Fraction(hits, draws) - Fraction(base_hits, base_draws)
            for base_hits, base_draws, hits, draws in self.trial.strata.values()
            if draws and base_draws
        )
        return sum(moves, Fraction()) / len(self.cases)


class PathMix(Test):
    """Has the mix of paths moved? It can move a long way while every answer stays acceptable."""

    weight = 1
    has_best_level = False

    @cached_property
    def _groups(self) -> list[list[Fixture]]:
        """The cases whose paths are tested together."""
        gate = self.gate
        if gate.draws != "auto" or not gate.routing:
            return []
        groups = (list(filter(self._is_mixed, cases)) for cases in gate.scopes.values())
        return [cases for cases in groups if cases]

    def _is_mixed(self, case: Fixture) -> bool:
        entry = self.gate.recorded(case)
        if entry is None or case.id in self.gate.repeated:
            return False
        if case.dataset:  # a row that expects a path is held to it by the dataset's score
            return not case.paths
        return entry.draws >= TESTABLE_DRAWS

    @property
    def size(self) -> int:
        return len(self._groups)

    def wanted(self, draws: Draws, alpha: float) -> Round:
        return round_for((move.trial for move in self._moves(draws, alpha)), draws)

    def falls(self, draws: Draws, alpha: float) -> Sequence[Fall]:
        """The paths whose share really moved, and by more than the tolerance."""
        moves = self._moves(draws, alpha)
        falls = (
            _mix_fall(move)
            for move in moves
            if move.trial.significant
            and move.size > _MIX_TOLERANCE
            and not _is_one_free_choice(move, self.gate, draws)
        )
        return list({fall.subject: fall for fall in falls}.values())

    def most_draws(self) -> Mapping[str, int]:
        return second_looks(self.gate, (case for cases in self._groups for case in cases))

    def _moves(self, draws: Draws, alpha: float) -> Iterator[_PathMove]:
        gate = self.gate
        for cases in self._groups:
            paths = {path for case in cases for path in gate.entries[case.id].paths}
            taken = (draw.path for case in cases for draw in draws.candidate[case.id])
            paths |= {path for path in taken if path is not None}
            for path in sorted(paths):
                for is_rise in (True, False):
                    stratum_of = partial(self._stratum, path, is_rise)
                    trial = run_trial(gate, draws, cases, stratum_of, alpha / (2 * len(paths)))
                    yield _PathMove(path, is_rise, cases, trial)

    def _stratum(
        self, path: str, is_rise: bool, fixture: Fixture, draws: Sequence[Draw]
    ) -> Stratum | None:
        """Returns the draws on the path, or for a fall those off it. A move toward an expected
        path is a fix, so it is not counted."""
        gate = self.gate
        before = gate.entries[fixture.id].paths
        now = [draw.path for draw in draws if draw.path is not None]
        expected = not fixture.paths or path in fixture.paths
        left_to_score = gate.routing is not None and gate.routing.path in gate.judged_by_score
        if not expected and (left_to_score or not is_rise):
            return None
        if expected and fixture.paths and (left_to_score or is_rise):
            # Only the moves among its expected paths count.
            before = {taken: count for taken, count in before.items() if taken in fixture.paths}
            now = [taken for taken in now if taken in fixture.paths]
        base_hits, base_draws = before.get(path, 0), sum(before.values())
        hits = now.count(path)
        if is_rise:
            return Stratum(base_hits, base_draws, hits, len(now))
        return Stratum(base_draws - base_hits, base_draws, len(now) - hits, len(now))


def _is_one_free_choice(move: _PathMove, gate: Gate, draws: Draws) -> bool:
    """Whether a single fixture made the move, among the paths that it lists as acceptable. In a
    small suite that exceeds the tolerance, but only `pin` makes it a fall."""
    moved = move.trial.cases
    if len(moved) != 1:
        return False
    [case] = (case for case in move.cases if case.id in moved)
    taken = {*gate.entries[case.id].paths, *(draw.path for draw in draws.candidate[case.id])}
    return taken.issubset(case.paths or ())


def _mix_fall(move: _PathMove) -> Fall:
    dataset, size, p_value = move.cases[0].dataset_name, float(move.size), move.trial.p_value
    where = f" in the dataset {dataset}" if dataset else ""
    strata = [stratum for stratum in move.trial.strata.values() if stratum.base_draws]
    before = sum(stratum.base_hits / stratum.base_draws for stratum in strata) / len(move.cases)
    if move.is_rise:
        verb, change = "rose", size
    else:
        verb, change = "fell", -size
        before = len(strata) / len(move.cases) - before  # the hits were the draws off the path
    text = (
        f"The share of the path {move.path}{where} {verb} by {size * 100:.0f} points, fixes "
        f"aside, which is more than {_MIX_TOLERANCE * 100}; {odds(p_value)}."
    )
    return Fall(
        "mix_moved",
        Subject("path", move.path, dataset=dataset),
        "test",
        text,
        before=before,
        now=before + change,
        share=size,
        cases=move.trial.cases,
        p_value=p_value,
        details={"by": change, "tolerance": float(_MIX_TOLERANCE)},
    )
