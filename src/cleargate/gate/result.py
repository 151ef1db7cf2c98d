"""What the gate found. Reports render these values and compute nothing."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Annotated

from cleargate.model.baseline import Count
from cleargate.model.reason import Reason
from cleargate.model.record import IF_SET


class Verdict(StrEnum):
    CLEAR = "CLEAR"
    BLOCKED = "BLOCKED"
    INCOMPLETE = "INCOMPLETE"

    @property
    def exit_code(self) -> int:
        return {"CLEAR": 0, "BLOCKED": 1, "INCOMPLETE": 3}[self]

    def __repr__(self) -> str:
        return repr(self.value)


class Status(StrEnum):
    """A fixture takes the first that applies."""

    SKIPPED = "SKIPPED"
    CONTRACT_VIOLATION = "CONTRACT_VIOLATION"
    CRITICAL_FAILURE = "CRITICAL_FAILURE"
    REGRESSION = "REGRESSION"
    ERROR = "ERROR"
    KNOWN_FAILURE = "KNOWN_FAILURE"
    FIXED = "FIXED"
    CONFIDENCE_SHIFT = "CONFIDENCE_SHIFT"
    UNSTABLE = "UNSTABLE"
    PASS = "PASS"

    @property
    def blocks(self) -> bool:
        return self in ("CONTRACT_VIOLATION", "CRITICAL_FAILURE", "REGRESSION")

    def __repr__(self) -> str:
        return repr(self.value)


@dataclass(frozen=True, slots=True)
class CheckResult:
    now: Count
    baseline: Count | None = None
    fell: bool = False
    broken_rules: Annotated[dict[str, int], IF_SET] = field(default_factory=dict)
    """If the check fails: how many draws broke each of its rules."""


@dataclass(frozen=True, slots=True)
class FixtureResult:
    id: str
    status: Status
    draws: int = 0
    """Errors included."""
    passes: int = 0
    errors: int = 0
    reasons: tuple[str, ...] = ()
    expected: str = ""
    baseline: Count | None = None
    path: str | None = None
    """The commonest."""
    baseline_path: str | None = None
    confidence: float | None = None
    """The median."""
    baseline_confidence: float | None = None
    checks: dict[str, CheckResult] = field(default_factory=dict)
    suspect: bool = False
    """Still suspect at the cap."""
    needs_approval: bool = False
    tags: tuple[str, ...] = ()
    rationale: str = ""
    fingerprint: str | None = None
    """So that a deploy can tell whether a fixture that blocked has been edited since."""
    structured_reasons: tuple[Reason, ...] = ()
    """The values that `reasons` puts into words."""


@dataclass(frozen=True)
class Score:
    """The mean of its fixtures' pass rates for one check."""

    name: str
    tag: str | None
    fixtures: int
    value: float | None
    """None if one of its fixtures has no answer."""
    interval: tuple[float, float] | None
    """95%, with fixtures as the sample."""
    baseline: float | None
    """Over those of its fixtures that the baseline has."""
    gating: bool
    fell: str | None = None
    """The evidence, if it blocks for that."""
    under_floor: str | None = None

    @property
    def blocks(self) -> bool:
        return bool(self.fell or self.under_floor)


@dataclass(frozen=True)
class TagResult:
    tag: str
    fixtures: int
    passing: int
    baseline_passing: int | None
    blocking: int
    errors: int


@dataclass(frozen=True)
class PathShare:
    path: str
    share: float
    baseline: float | None
    fell: str | None = None
    """The evidence, if it moved too far."""


@dataclass(frozen=True)
class Distribution:
    """A numeric output field over the suite or a tag. Each fixture counts once, by its median,
    except in the lowest and highest value."""

    field: str
    tag: str | None
    fixtures: int
    lowest: float
    quartiles: tuple[float, float, float]
    highest: float
    mean: float


@dataclass(frozen=True)
class Sensitivity:
    """What a run like this one catches nine times in ten."""

    fixture_rate: float | None
    """A typical fixture's pass rate falls to this."""
    score_drop: float | None
    """The largest score falls by this, spread over all its fixtures. An approximation."""
    text: str
