"""What the gate found. Reports render these values and compute nothing."""

from dataclasses import field
from enum import StrEnum
from typing import Annotated

from cleargate.model.baseline import Count
from cleargate.model.fall import Cause, Reason
from cleargate.model.record import IF_SET
from cleargate.model.value import slotted_value_class, value_class


class Verdict(StrEnum):
    CLEAR = "CLEAR"
    BLOCKED = "BLOCKED"
    INCOMPLETE = "INCOMPLETE"

    @property
    def exit_code(self) -> int:
        return {"CLEAR": 0, "BLOCKED": 1, "INCOMPLETE": 3}[self]

    @classmethod
    def of(cls, *, blocks: bool, is_complete: bool) -> "Verdict":
        if blocks:
            return cls.BLOCKED
        return cls.CLEAR if is_complete else cls.INCOMPLETE

    def __repr__(self) -> str:
        return repr(self.value)


class Status(StrEnum):
    """A fixture takes the first that applies."""

    SKIPPED = "SKIPPED"
    CONTRACT_VIOLATION = "CONTRACT_VIOLATION"
    CRITICAL_FAILURE = "CRITICAL_FAILURE"
    REGRESSION = "REGRESSION"
    ERROR = "ERROR"
    FALLEN = "FALLEN"
    """It would be a regression, but its check is judged by its score's allowance alone."""
    KNOWN_FAILURE = "KNOWN_FAILURE"
    FIXED = "FIXED"
    CONFIDENCE_SHIFT = "CONFIDENCE_SHIFT"
    UNSTABLE = "UNSTABLE"
    PASS = "PASS"
    # Only for a dataset's rows: it passed in the baseline and fails now; the reverse; it fails.
    LOST = "LOST"
    GAINED = "GAINED"
    MISSED = "MISSED"

    @property
    def blocks(self) -> bool:
        return self in ("CONTRACT_VIOLATION", "CRITICAL_FAILURE", "REGRESSION")

    def __repr__(self) -> str:
        return repr(self.value)


@slotted_value_class
class CheckResult:
    now: Count
    baseline: Count | None = None
    fell: bool = False
    broken_rules: Annotated[dict[str, int], IF_SET] = field(default_factory=dict)
    """If the check fails: how many draws broke each of its rules."""


@slotted_value_class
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
    """At the last look a fall was likely, but not established."""
    needs_approval: bool = False
    tags: tuple[str, ...] = ()
    rationale: str = ""
    fingerprint: str | None = None
    """So that a deploy can tell whether a fixture that blocked has been edited since."""
    structured_reasons: tuple[Reason, ...] = ()
    """The values that `reasons` puts into words."""
    cause: Cause | None = None
    """Of a regression, where control draws could tell."""
    control: Annotated[Count | None, IF_SET] = None
    """How the baseline's version did in this run's control draws."""
    dataset: Annotated[str | None, IF_SET] = None
    """The name of the dataset, if this is a row."""
    label: Annotated[str | None, IF_SET] = None
    """The class that the row expects."""
    excerpt: Annotated[str, IF_SET] = ""
    """The start of the input of a row that was lost or gained, since its id may be a hash."""


@value_class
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


@value_class
class DatasetScore:
    """The mean of a dataset's rows' pass rates for one check."""

    name: str
    rows: int
    """Those that were answered."""
    compared: int
    """Those of them that the baseline has."""
    gating: bool
    blocks: bool
    value: float | None = None
    """None if over a tenth of its rows have no answer."""
    interval: tuple[float, float] | None = None
    """95%, with rows as the sample."""
    baseline: float | None = None
    change: float | None = None
    """The mean over the compared rows of each row's own change."""
    change_interval: tuple[float, float] | None = None
    detectable_fall: float | None = None
    """About the least fall that a run like this one catches nine times in ten."""

    @property
    def comparable_baseline(self) -> float | None:
        """None if rows that the baseline lacks have moved the score by over half a point."""
        if self.value is None or self.baseline is None or self.change is None:
            return self.baseline
        by_new_rows = self.value - self.baseline - self.change
        return self.baseline if abs(by_new_rows) <= 0.005 else None


@value_class
class LabelScores:
    precision: float
    recall: float
    f1: float


@value_class
class LabelResult:
    label: str
    rows: int
    now: LabelScores
    baseline: LabelScores | None
    collapsed: bool


@value_class
class Confusion:
    """Rows of one label that were given another. Each row is shared out among its draws."""

    expected: str
    answered: str
    rows: float
    baseline_rows: float | None


@value_class
class Classification:
    field: str
    macro_f1: float
    baseline_macro_f1: float | None
    labels: tuple[LabelResult, ...]
    confusions: tuple[Confusion, ...]
    """Those that grew by a row or more, most first. With no baseline, all of that size."""


@value_class
class DatasetResult:
    name: str
    rows: int
    scores: tuple[DatasetScore, ...]
    lost: tuple[str, ...]
    """The ids of the rows that passed in the baseline, and fail now."""
    gained: tuple[str, ...]
    errors: int
    """The rows that have a draw with no answer."""
    classification: Classification | None
    """If the dataset has a `label`."""
    verdict: Verdict = Verdict.CLEAR
    """Of this dataset alone."""
    reasons: tuple[str, ...] = ()
    """Why it blocks, or was not compared."""


@slotted_value_class
class FixtureGrade:
    mean: float
    baseline: float | None


@value_class
class Grade:
    """One graded check over the suite. Each fixture counts once, by the mean of its marks."""

    name: str
    mean: float
    baseline: float | None
    """Over those of its fixtures for which the baseline has marks."""
    change: float | None
    """Of the mean, over the same fixtures."""
    margin: float | None
    """The change's noise: 95% of repeats would be this near. A normal approximation."""
    tolerance: float | None
    scale: tuple[float, float] | None
    pass_mark: float | None
    gating: bool
    blocks: bool = False
    doubtful: bool = False
    """The mean fell by more than the tolerance, but noise could explain that."""
    fixtures: dict[str, FixtureGrade] = field(default_factory=dict)
    dataset: str | None = None
    """Its name, if the marks are of a dataset's rows."""
    fell_most: tuple[str, ...] = ()
    """The few fixtures whose mean fell most."""

    @property
    def title(self) -> str:
        return f"{self.dataset}.{self.name}" if self.dataset else self.name


@value_class
class TagResult:
    tag: str
    fixtures: int
    passing: int
    baseline_passing: int | None
    blocking: int
    errors: int


@value_class
class PathShare:
    path: str
    share: float
    baseline: float | None
    fell: str | None = None
    """The evidence, if it moved too far."""


@value_class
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


@value_class
class Sensitivity:
    """What a run like this one catches nine times in ten."""

    fixture_rate: float | None
    """A typical fixture's pass rate falls to this."""
    score_drop: float | None
    """The largest score falls by this, spread over all its fixtures. An approximation."""
    text: str


@value_class
class Preference:
    """On how many cases a judge preferred the new answer, the baseline's, or neither."""

    name: str
    dataset: str | None
    wins: int
    losses: int
    ties: int
    gating: bool
    blocks: bool
    lost: tuple[str, ...] = ()
    """The ids of the cases on which it preferred the baseline's."""

    @property
    def title(self) -> str:
        return f"{self.dataset}.{self.name}" if self.dataset else self.name
