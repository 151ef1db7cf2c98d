"""What drift measures, how a measure moved, and the incident that a move becomes."""

from enum import StrEnum
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict

from cleargate.model.record import IF_SET

RARE = 3
"""A value in fewer executions may be another column's, from a row whose cells slipped."""


class Level(StrEnum):
    OK = "OK"
    WARNING = "WARNING"
    CRITICAL = "CRITICAL"
    NO_DATA = "NO_DATA"

    @property
    def rank(self) -> int:
        return {"WARNING": 1, "CRITICAL": 2}.get(self, 0)


class ReportPart(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class Measure(ReportPart):
    """A number that describes some executions: a share or a confidence, a mean `mark` or `number`.

    `check` is the share of answers that fail a check, and `contract` that break the contract.
    `match` is the share that pass a check which the suite puts to tagged fixtures only.
    """

    kind: Literal[
        "path",
        "low_confidence",
        "confidence",
        "missing",
        "check",
        "match",
        "contract",
        "error",
        "mark",
        "number",
    ]
    of: str = ""
    """The path, the check or the column."""
    label: str
    key: Annotated[str, IF_SET] = ""
    """The name of its sums in a summary, if it is scored. An edited check gets another."""
    critical: Annotated[bool, IF_SET] = False
    """The suite marks the check critical."""
    span: Annotated[float, IF_SET] = 0.0
    """For a mark: the top of its scale less the bottom, if they are known."""


class Group(ReportPart):
    """The executions of one prompt version, or with one value of a segment."""

    segment: str | None
    """None for a version."""
    value: str
    label: str

    @classmethod
    def named(cls, segment: str | None, value: str) -> Self:
        label = f"{segment} = {value}" if segment else f"version {value}"
        return cls(segment=segment, value=value, label=label)


class Move(ReportPart):
    """One measure in the reference and in this week, overall or in a group."""

    measure: Measure
    group: Group | None = None
    before: float | None
    now: float | None
    rows_before: int
    rows_now: int
    shown_before: str
    shown_now: str
    shown_change: str
    level: Level = Level.OK

    @property
    def rare(self) -> bool:
        """Whether this is a path that hardly any execution took."""
        taken = (self.now or 0) * self.rows_now + (self.before or 0) * self.rows_before
        return self.measure.kind == "path" and round(taken) < RARE


class Incident(ReportPart):
    """A measure that moved one way and raised an alarm. The next week's check carries it on."""

    measure: Measure
    group: Group | None
    sign: int
    """1 for a rise, and -1 for a fall."""
    slow: bool
    normal: tuple[str, ...]
    """The weeks that it is measured against."""
    since: str
    last: str
    origin: str
    """Names its cause. Incidents with one origin open one hold."""
    level: Level = Level.OK
    size: float = 0.0
    """Its level and size when it was last new, or when it had all but ended."""
    told: bool = False
    """False if it was found only in looking back, at weeks that had no report."""
    ended: bool = False
