"""The mix of paths, which can move a long way while every answer stays acceptable."""

from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction
from functools import cached_property, partial
from typing import NamedTuple

from cleargate.gate.draws import Draws, Round
from cleargate.gate.exact import Stratum
from cleargate.gate.kind import Test, odds
from cleargate.gate.rules import TESTABLE_DRAWS
from cleargate.gate.trials import Trial, round_for, second_looks, trial
from cleargate.model.answer import Draw
from cleargate.model.fall import Fall
from cleargate.model.subject import Subject
from cleargate.suite.fixture import Fixture

TOLERANCE = Fraction(1, 10)


class _Move(NamedTuple):
    """The test of whether one path's share rose, or of whether it fell."""

    path: str
    is_rise: bool
    cases: Sequence[Fixture]
    trial: Trial

    @property
    def size(self) -> Fraction:
        moves = (
            Fraction(hits, draws) - Fraction(base_hits, base_draws)
            for base_hits, base_draws, hits, draws in self.trial.strata.values()
            if draws and base_draws
        )
        return sum(moves, Fraction()) / len(self.cases)


class PathMix(Test):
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
        falls = (_fall(move) for move in moves if move.trial.significant and move.size > TOLERANCE)
        return list({fall.subject: fall for fall in falls}.values())

    def most_draws(self) -> Mapping[str, int]:
        return second_looks(self.gate, (case for cases in self._groups for case in cases))

    def _moves(self, draws: Draws, alpha: float) -> Iterator[_Move]:
        gate = self.gate
        for cases in self._groups:
            paths = {path for case in cases for path in gate.entries[case.id].paths}
            taken = (draw.path for case in cases for draw in draws.candidate[case.id])
            paths |= {path for path in taken if path is not None}
            for path in sorted(paths):
                for is_rise in (True, False):
                    stratum_of = partial(self._stratum, path, is_rise)
                    found = trial(gate, draws, cases, stratum_of, alpha / (2 * len(paths)))
                    yield _Move(path, is_rise, cases, found)

    def _stratum(
        self, path: str, is_rise: bool, fixture: Fixture, draws: Sequence[Draw]
    ) -> Stratum | None:
        """Returns the draws on the path, or for a fall those off it. A move toward an expected
        path is a fix, so it is not counted."""
        gate = self.gate
        before = gate.entries[fixture.id].paths
        now = [draw.path for draw in draws if draw.path is not None]
        expected = not fixture.paths or path in fixture.paths
        left_to_score = gate.routing is not None and gate.routing.path in gate.allowed
        if not expected and (left_to_score or not is_rise):
            return None
        if expected and fixture.paths and (left_to_score or is_rise):
            before = {taken: count for taken, count in before.items() if taken in fixture.paths}
            now = [taken for taken in now if taken in fixture.paths]
        base_hits, base_draws = before.get(path, 0), sum(before.values())
        hits = now.count(path)
        if is_rise:
            return Stratum(base_hits, base_draws, hits, len(now))
        return Stratum(base_draws - base_hits, base_draws, len(now) - hits, len(now))


def _fall(move: _Move) -> Fall:
    dataset, size, p_value = move.cases[0].dataset_name, float(move.size), move.trial.p_value
    where = f" in the dataset {dataset}" if dataset else ""
    text = (
        f"The share of the path {move.path}{where} {'rose' if move.is_rise else 'fell'} by "
        f"{size * 100:.0f} points, fixes aside, which is more than {TOLERANCE * 100}; "
        f"{odds(p_value)}."
    )
    strata = [stratum for stratum in move.trial.strata.values() if stratum.base_draws]
    before = sum(stratum.base_hits / stratum.base_draws for stratum in strata) / len(move.cases)
    if not move.is_rise:
        before = len(strata) / len(move.cases) - before
    change = size if move.is_rise else -size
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
        details={"by": change, "tolerance": float(TOLERANCE)},
    )
