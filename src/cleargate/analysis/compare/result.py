"""What a comparison found. Reports render these values and compute nothing."""

from dataclasses import dataclass, field
from enum import StrEnum

from cleargate.model.record import Record


class Conclusion(StrEnum):
    DIFFERENT = "DIFFERENT"
    NO_CLEAR_DIFFERENCE = "NO_CLEAR_DIFFERENCE"
    INCOMPLETE = "INCOMPLETE"

    @property
    def exit_code(self) -> int:
        return 3 if self is Conclusion.INCOMPLETE else 0


@dataclass(frozen=True)
class Rate:
    check: str | None
    """None for the draws that pass every gating check."""
    fixtures: int
    value: float | None
    """The mean of its fixtures' rates. None if the check broke on any draw."""
    interval: tuple[float, float] | None
    """95%, with fixtures as the sample."""


@dataclass(frozen=True)
class Variant:
    """One model with one version. If any draw is an error, it has no figures at all."""

    name: str
    model: str | None
    prompt_version: str | None
    run_id: str
    calls: int
    errors: int
    problem: str | None = None
    scores: tuple[Rate, ...] = ()
    violations: int | None = None
    critical_failures: int | None = None
    """Fixtures that would block a release, however well the rest did."""
    latency_median: float | None = None
    latency_p95: float | None = None
    cost: float | None = None
    """US dollars for the target's calls, judges aside. None if the price is unknown."""
    cost_per_1000_calls: float | None = None
    marks: dict[str, float] = field(default_factory=dict)
    """Each graded check's mean."""


@dataclass(frozen=True)
class Difference:
    check: str | None
    ahead: str
    behind: str
    by: float
    """The gap between their scores, from 0 to 1; or between their mean marks."""
    better_on: int
    worse_on: int
    """Fixtures."""
    p_value: float
    """Two-sided, allowing for the comparison's other tests."""
    clear: bool
    of_marks: bool = False


@dataclass(frozen=True)
class Showing:
    """How one variant did on one fixture."""

    passes: int
    path: str | None
    """The commonest."""
    reason: str | None
    """For its first miss."""


@dataclass(frozen=True)
class Disagreement:
    id: str
    expected: str
    variants: dict[str, Showing]


class Comparison(Record):
    suite: str
    conclusion: Conclusion
    fixtures: int
    draws: int
    calls: int
    variants: tuple[Variant, ...]
    differences: tuple[Difference, ...]
    """Every pair of variants, on every score."""
    disagreements: tuple[Disagreement, ...]
    """The fixtures whose passes or path differ, the widest gap first."""
    notes: tuple[str, ...]
