"""The result of `wobble`: how much one version's answers vary, and the false blocks it causes."""

from dataclasses import dataclass
from typing import Any

from cleargate.model.baseline import Count
from cleargate.model.record import Record
from cleargate.suite.spec import DrawCount


@dataclass(frozen=True)
class Flip:
    """A fixture whose draws disagree on a check or on the path."""

    id: str
    count: Count
    baseline: Count | None
    paths: dict[str, int]
    checks: dict[str, Count]
    """The checks that passed in some draws only."""
    violations: int
    reason: str | None
    """The commonest reason why a draw failed."""


@dataclass(frozen=True)
class Movement:
    """How far one score varies from run to run."""

    name: str
    fixtures: int
    mean: float
    range: tuple[float, float]
    """Where 95% of runs land."""
    allowance: float
    floor: float
    """The tightest rules that would keep to the suite's false-block rate."""


@dataclass(frozen=True)
class BlockingRule:
    """A rule that blocked simulated runs of an unchanged version."""

    rule: str
    rate: float
    """The share of simulated runs that it blocked. One run can have several causes."""
    fixtures: tuple[str, ...] = ()


@dataclass(frozen=True)
class FalseBlocks:
    """How often the gate blocks a version against a baseline of that same version."""

    draws: DrawCount
    rate: float
    interval: tuple[float, float]
    """The 95% confidence interval of `rate`."""
    worth: float
    """The number of independent runs that the real draws amount to."""
    simulated: int
    calls: float
    """The mean number of calls in a run."""
    causes: tuple[BlockingRule, ...]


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
    """The fewest draws that any fixture had."""
    budget: float
    false_blocks: FalseBlocks
    under_auto: FalseBlocks | None
    """What `draws: auto` would give, for a suite of fixed draws whose answers vary."""
    flips: tuple[Flip, ...]
    scores: tuple[Movement, ...]
    run_draws: int
    """The draws of each fixture in the runs that `scores` describes."""
    contract_allowance: float | None
    """The allowance that would fit, if any draw broke the contract."""
    notes: tuple[str, ...]
