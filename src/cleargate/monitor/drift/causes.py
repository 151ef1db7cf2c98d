"""The likely cause of a move: what must be held fixed for it to vanish."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from math import copysign, sqrt

from cleargate.errors import some
from cleargate.model.text import percent
from cleargate.monitor.drift.change import Change
from cleargate.monitor.drift.measures import FEWEST, UNREAD, Executions, value_of
from cleargate.monitor.drift.moves import RARE
from cleargate.monitor.drift.report import DriftCause
from cleargate.monitor.drift.summary import Cell


@dataclass(frozen=True)
class Residual:
    """What is left of a move once the version or the segments are held fixed."""

    size: float
    error: float
    rows: int


def likely_cause(change: Change, deployed: Sequence[str]) -> tuple[DriftCause, tuple[str, ...]]:
    """The cause and its evidence. `deployed` are the versions that shipped in the period."""
    spec = change.now.settings.spec
    whole = change.show_change(change.size)
    same_mix = _residual(change, lambda cell: cell.segments)
    if same_mix is None:
        return DriftCause.UNKNOWN, (
            "The two periods have too few segments in common to compare like with like.",
            *_mix_moves(change),
        )
    left = change.show_change(same_mix.size)
    if _vanishes(same_mix, change):
        evidence = f"With the segments reweighted to the same mix, the move is {left}, not {whole}."
        return DriftCause.INPUT_MIX, (evidence, *_mix_moves(change))
    mix = (
        f"With the segments reweighted to the same mix, the move is still {left}."
        if spec.segments
        else "The input mix was not checked, as drift.segments names no column."
    )
    if not change.now.versions or not change.before.versions:
        if deployed:
            return DriftCause.PROMPT, (f"{some(deployed)} was deployed in this period.", mix)
        blind = "Without a version on each execution, the prompt cannot be told from the model."
        return DriftCause.UNKNOWN, (blind, mix)

    same = _residual(change, lambda cell: (cell.version, cell.segments))
    gained, version = max(
        (_part(change.now, name) - _part(change.before, name), name) for name in change.now.versions
    )
    # A version that took over a share of the executions can explain a move of that size at most.
    could_be_prompt = gained >= change.reach / (4 if change.measure.kind == "number" else 2)
    if same and not _vanishes(same, change):
        clear = abs(same.size) > 2.5 * same.error
        if clear or not could_be_prompt:
            both = change.now.versions & change.before.versions
            shared = some(name for name in sorted(both) if both[name] >= RARE)
            moved = change.show_change(same.size)
            evidence = f"On the same prompt version ({shared}), the move is {moved}."
            return DriftCause.MODEL, (evidence, mix) if shared else (mix,)
    if not could_be_prompt:
        return DriftCause.UNKNOWN, ("Neither the version nor the segments explain it.", mix)
    now, before = (percent(_part(one, version)) for one in (change.now, change.before))
    lines = [f"Version {version} ran {now} of these executions, and {before} before."]
    if same and _vanishes(same, change):
        lines.append(f"Within each version, the move is {change.show_change(same.size)}.")
    return DriftCause.PROMPT, (*lines, mix)


def _residual(change: Change, by: Callable[[Cell], Hashable]) -> Residual | None:
    """The move within each kind of execution that both periods have, weighted as in this week."""
    before = change.before.split(by)
    rows, moved, spread = 0, 0.0, 0.0
    for kind, part in change.now.split(by).items():
        if kind in before:
            new, old = part.tally(change.measure), before[kind].tally(change.measure)
            if new.rows and old.rows:
                rows += new.rows
                moved += new.rows * (new.mean - old.mean)
                spread += new.rows**2 * (1 / new.rows + 1 / old.rows)
    if rows < min(FEWEST, change.tallies[0].rows / 2):
        return None
    return Residual(moved / rows, sqrt(change.variance * spread) / rows, rows)


def _vanishes(rest: Residual, change: Change) -> bool:
    left = rest.size * copysign(1, change.size)
    return left < abs(change.size) / 2 and left <= change.bounds[0] + 2 * rest.error


def _part(executions: Executions, version: str) -> float:
    return executions.versions[version] / executions.rows


def _mix_moves(change: Change) -> list[str]:
    """The value of each segment that grew most, if it grew by five points."""
    lines = []
    for segment in change.now.settings.spec.segments:
        by = value_of(segment, change.now.settings)
        now, before = change.now.counts(by), change.before.counts(by)
        shares = [(now[v] / now.total(), before[v] / before.total(), v) for v in sorted(now)]
        new, old, value = max(shares, key=lambda share: share[0] - share[1])
        if new - old >= 0.05 and now[value] >= RARE and UNREAD not in before:
            name = f"{segment} = {value or '(blank)'}"
            lines.append(f"{name} went from {percent(old)} to {percent(new)}.")
    return lines
