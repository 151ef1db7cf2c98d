"""Spells numbers and texts in the same way for every message and every format of report."""

import re
from collections.abc import Sequence
from typing import Literal

from cleargate.model.value import value_class

UNKNOWN = "–"


def shorten(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"


def plural(count: int, noun: str) -> str:
    ending = "" if count == 1 else "s"
    return f"{count:,} {noun}{ending}"


def percent(share: float | None) -> str:
    """Returns a whole percentage, which is never rounded to 100% or 0%."""
    if share is None:
        return UNKNOWN
    if 0.995 <= share < 1:
        return ">99%"
    if 0 < share <= 0.005:
        return "<1%"
    return f"{share:.0%}"


def seconds(value: float | None) -> str:
    if value is None:
        return UNKNOWN
    return f"{value * 1000:.0f} ms" if value < 1 else f"{value:.1f} s"


def dollars(cost: float | None) -> str:
    if cost is None:
        return "unknown"
    return f"${cost:.4f}" if 0 < cost < 1 else f"${cost:,.2f}"


def decimal(value: float | None) -> str:
    """Returns a third place where it has one, or 0.649 would seem to meet a threshold of 0.65."""
    return UNKNOWN if value is None else f"{value:.3f}".removesuffix("0")


def interval(bounds: tuple[float, float] | None) -> str:
    """Returns an interval of shares, such as "70–80%"."""
    return f"{bounds[0] * 100:.0f}–{bounds[1] * 100:.0f}%" if bounds else UNKNOWN


_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ufffe\uffff]")


def visible(text: str, *, lines: bool = False) -> str:
    """Returns the text with its control characters spelt out, so that they do nothing."""

    def spelt(match: re.Match[str]) -> str:
        if match[0] in "\n\t":
            return match[0] if lines else " "
        return match[0].encode("unicode_escape").decode()

    return _CONTROLS.sub(spelt, text)


def shared_start(old: Sequence[object], new: Sequence[object]) -> int:
    """Returns how many items, such as words, both begin with."""
    for place, (before, now) in enumerate(zip(old, new, strict=False)):
        if before != now:
            return place
    return min(len(old), len(new))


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


@value_class
class Figure:
    """One number of a result."""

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
