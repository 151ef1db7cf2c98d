"""One number of a result, which every format spells in the same way."""

from dataclasses import dataclass
from typing import Literal

from cleargate.model.text import UNKNOWN, dollars, percent, seconds

Tone = Literal["bad", "warn", "good", "plain"]
Unit = Literal["count", "share", "fine share", "mark", "ratio", "seconds", "dollars"]
"""A fine share has a decimal, since a dataset can tell 81.5% from 82%."""


def spelled(value: float | str | None, unit: Unit) -> str:
    """Returns the value as a report shows it. A text stays as it is."""
    if value is None:
        return UNKNOWN
    if isinstance(value, str):
        return value
    match unit:
        case "count":
            return f"{value:,.0f}"
        case "share":
            return percent(value)
        case "fine share":
            return f"{value:.1%}"
        case "mark":
            return f"{value:.4g}"
        case "ratio":
            return f"{value:.3f}"
        case "seconds":
            return seconds(value)
        case "dollars":
            return dollars(value)


def moved(before: float | str | None, now: float | str | None, unit: Unit = "count") -> str:
    """Returns such as "0.95 → 0.82"; or the second value alone, if there is no first."""
    if before in (None, UNKNOWN):
        return spelled(now, unit)
    return f"{spelled(before, unit)} → {spelled(now, unit)}"


@dataclass(frozen=True)
class Figure:
    label: str
    value: int | float | str | None
    unit: Unit = "count"
    before: int | float | str | None = None
    total: int | None = None
    """For a count, what it is out of."""
    interval: tuple[float, float] | None = None
    """95%."""
    tone: Tone = "plain"
    note: str = ""
    link: str | None = None
    """A path in the dashboard."""
    key: str = ""
    """Its name in frames and JUnit, such as `score.path`. Only scores and marks have one."""

    @property
    def now(self) -> str:
        out_of = "" if self.total is None else f" of {self.total:,}"
        return spelled(self.value, self.unit) + out_of

    @property
    def text(self) -> str:
        """Such as "8 of 10", or "83.0% → 75.0%"."""
        return self.now if self.before is None else moved(self.before, self.value, self.unit)

    @property
    def with_note(self) -> str:
        return f"{self} · {self.note}" if self.note else str(self)

    def __str__(self) -> str:
        return f"{self.label}: {self.text}"
