"""What a version's own wobble is, and what it costs."""

from dataclasses import dataclass
from typing import Any

from cleargate.model.baseline import Count
from cleargate.model.record import Record
from cleargate.suite.spec import Draws


@dataclass(frozen=True)
class Flip:
    """A fixture whose draws disagree on a check or on the path."""

    id: str
    count: Count
    baseline: Count | None
    paths: dict[str, int]
    checks: dict[str, Count]
    """Those that passed in some draws only."""
    violations: int
    reason: str | None
    """The commonest for a miss."""


@dataclass(frozen=True)
class Movement:
    """One score, from run to run."""

    name: str
    fixtures: int
    mean: float
    range: tuple[float, float]
    """Where 95% of runs land."""
    allowance: float
    floor: float
    """The tightest rules that would keep to the suite's false-block rate."""


@dataclass(frozen=True)
class Cause:
    rule: str
    rate: float
    """Of the simulated runs. One run can have several causes."""
    fixtures: tuple[str, ...] = ()


@dataclass(frozen=True)
class FalseBlocks:
    """How often the gate blocks a version against a baseline of that same version."""

    draws: Draws
    rate: float
    interval: tuple[float, float]
    """95%."""
    worth: float
    """The number of independent runs that the real draws amount to."""
    simulated: int
    calls: float
    """Of a run, on average."""
    causes: tuple[Cause, ...]


class Wobble(Record):
    suite: str
    prompt_version: str | None
    model: str | None
    params: dict[str, Any]
    run_id: str
    """The run that holds the draws."""
    calls: int
    fixtures: int
    draws: int
    """Of each fixture, at least."""
    budget: float
    false_blocks: FalseBlocks
    under_auto: FalseBlocks | None
    """For a suite of fixed draws that wobbles."""
    flips: tuple[Flip, ...]
    scores: tuple[Movement, ...]
    run_draws: int
    """Of each fixture, in the runs that `scores` describes."""
    contract_allowance: float | None
    """The one that would fit, if any draw broke the contract."""
    notes: tuple[str, ...]
