"""The mix of paths, which can move a long way while every answer stays acceptable."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from fractions import Fraction
from functools import partial

from cleargate.gate.result import PathShare
from cleargate.gate.rules import Gate, all_answered
from cleargate.gate.stats import Stratum
from cleargate.gate.trials import RunDraws, Trial, trial
from cleargate.model.answer import Draw
from cleargate.model.reason import Reason
from cleargate.suite.fixture import Fixture

TOLERANCE = Fraction(1, 10)


def mix_trials(evidence: RunDraws) -> dict[tuple[str, bool], Trial]:
    """By path, and whether the test is for a rise."""
    gate = evidence.gate
    paths = {path for fixture in gate.mixed for path in gate.entries[fixture.id].paths}
    paths |= {d.path for one in gate.mixed for d in evidence.drawn[one.id] if d.path is not None}
    return {
        (path, rise): trial(
            evidence,
            gate.mixed,
            partial(_moves, gate, path, rise),
            gate.alpha("mix") / (2 * len(paths)),
            lambda strata: _size(strata, len(gate.mixed)) > TOLERANCE,
        )
        for path in sorted(paths)
        for rise in (True, False)
    }


def _moves(
    gate: Gate, path: str, rise: bool, fixture: Fixture, draws: Sequence[Draw]
) -> Stratum | None:
    """Counts that a move toward an expected path cannot raise."""
    before = gate.entries[fixture.id].paths
    now = [draw.path for draw in draws if draw.path is not None]
    expected = not fixture.paths or path in fixture.paths
    left_to_score = gate.routing is not None and gate.routing.path in gate.allowed
    if not expected and (left_to_score or not rise):
        return None
    if expected and fixture.paths and (left_to_score or rise):
        before = {one: count for one, count in before.items() if one in fixture.paths}
        now = [one for one in now if one in fixture.paths]
    on_path = Stratum(before.get(path, 0), sum(before.values()), now.count(path), len(now))
    if rise:
        return on_path
    base_hits, base_draws, hits, count = on_path
    return Stratum(base_draws - base_hits, base_draws, count - hits, count)


def _size(strata: Sequence[Stratum], fixtures: int) -> Fraction:
    moves = (
        Fraction(one.hits, one.draws) - Fraction(one.base_hits, one.base_draws)
        for one in strata
        if one.draws and one.base_draws
    )
    return sum(moves, Fraction()) / fixtures


def _counted(draws: Sequence[Draw]) -> dict[str, int]:
    paths = [draw.path for draw in draws if draw.path is not None]
    return {path: paths.count(path) for path in set(paths)}


def _shares(fixtures: Iterable[Mapping[str, int]]) -> dict[str, float]:
    """Each fixture weighs the same, however many draws it got."""
    totals: dict[str, float] = defaultdict(float)
    answered = [paths for paths in fixtures if paths]
    for paths in answered:
        for path, count in paths.items():
            totals[path] += count / sum(paths.values())
    return {path: total / len(answered) for path, total in totals.items()}


def mix_reasons(evidence: RunDraws) -> list[Reason]:
    """The paths whose share really moved, and by more than the tolerance."""
    reasons = {}
    for (path, rise), found in mix_trials(evidence).items():
        if found.fell:
            size = float(_size(found.strata, len(evidence.gate.mixed)))
            about = {"by": size if rise else -size, "tolerance": float(TOLERANCE)}
            reasons[path] = Reason("mix_moved", path, about | {"chance": found.chance})
    return list(reasons.values())


def path_mix(evidence: RunDraws, moved: Sequence[Reason]) -> list[PathShare]:
    gate = evidence.gate
    if not gate.routing:
        return []
    now = _shares(_counted(evidence.drawn[fixture.id]) for fixture in gate.fixtures)
    before = _shares(gate.entries[f.id].paths for f in gate.fixtures if f.id in gate.entries)
    shown = {*now, *before} if now and all_answered(evidence.drawn) else {r.subject for r in moved}
    return [
        PathShare(path, now.get(path, 0), before.get(path, 0) if before else None)
        for path in sorted(shown)
    ]
