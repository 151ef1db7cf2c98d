"""A week of executions as counts, which is all that a comparison needs."""

from collections.abc import Mapping
from datetime import datetime
from typing import Annotated, NamedTuple

from pydantic import Field, field_serializer

from cleargate.model.record import Record

FULL = 10_000
"""Confidence is kept in whole ten-thousandths, so that no sum depends on the order of rows."""

BINS = 20


class Tally(NamedTuple):
    """A count of values, with their sum and their sum of squares."""

    rows: int
    total: float
    squares: float

    @property
    def mean(self) -> float:
        return self.total / self.rows


class Cell(NamedTuple):
    """The executions that share a version, a path and every segment. A blank is `""`."""

    version: str
    path: str
    segments: tuple[str, ...]
    rows: int
    rated: int = 0
    """How many have a confidence."""
    low: int = 0
    """How many are under the threshold."""
    total: int = 0
    squares: int = 0
    scores: Mapping[str, Tally] = {}
    """The sums of its scored answers and numbers, by the key of the measure."""


class WeekSummary(Record):
    week: str
    roles: tuple[str, ...]
    """Which of `version`, `path` and `confidence` were read."""
    segments: tuple[str, ...]
    threshold: float | None
    cells: tuple[Cell, ...]
    histogram: tuple[int, ...]
    """Confidence, in `BINS` equal bins."""
    first: int
    last: int
    """The seconds from the week's start to its first and last execution."""
    hours: Annotated[dict[str, dict[int, int]], Field(exclude=True)] = {}  # noqa: RUF012 - pydantic copies it
    """By version, its executions in each hour from the week's start. They are not stored."""

    @field_serializer("cells")
    def _without_empty_scores(self, cells: tuple[Cell, ...]) -> list[tuple[object, ...]]:
        return [tuple(cell) if cell.scores else cell[:-1] for cell in cells]

    @property
    def rows(self) -> int:
        return sum(cell.rows for cell in self.cells)


class Acknowledgement(Record):
    """A person's statement that a week's behaviour is intended. The reference starts there."""

    week: str
    by: str
    reason: str
    at: datetime
    synthetic: bool = False
    """Given for made-up executions, so production's reference stays."""
