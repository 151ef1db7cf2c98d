"""A chart as plain values, which `plot.html` draws.

Places become percentages of the chart's box, so its text keeps its size on any screen.
"""

from collections.abc import Callable, Sequence
from math import ceil, floor, log10

from cleargate.model.text import Unit, spelled
from cleargate.model.value import value_class

SHAPES = ("circle", "square", "triangle", "diamond", "down", "cross")
"""Series differ by shape as well as by colour."""


@value_class
class Axis:
    low: float
    high: float
    ticks: Sequence[tuple[float, str]]
    title: str = ""

    def along(self, value: float) -> float:
        """Returns the value's place, as a percentage of the way from `low` to `high`."""
        return round(100 * min(1, max(0, (value - self.low) / (self.high - self.low))), 2)

    def down(self, value: float) -> float:
        return round(100 - self.along(value), 2)


@value_class
class Marker:
    x: float
    y: float
    title: str
    shape: str = "circle"
    look: str = "s0"
    """Classes of the style sheet."""
    interval: tuple[float, float] | None = None
    link: str | None = None


@value_class
class Line:
    points: Sequence[tuple[float, float]]
    look: str = "s0"


@value_class
class Bar:
    start: float
    end: float
    height: float
    title: str


@value_class
class Rule:
    """An upright line with a label, such as the threshold."""

    x: float
    label: str
    look: str = ""
    title: str = ""


@value_class
class LegendEntry:
    label: str
    shape: str
    look: str = "s0"


@value_class
class Plot:
    description: str
    x: Axis
    y: Axis
    marks: Sequence[Marker] = ()
    lines: Sequence[Line] = ()
    bars: Sequence[Bar] = ()
    rules: Sequence[Rule] = ()
    keys: Sequence[LegendEntry] = ()
    title: str = ""
    latest: str = ""
    """A value to show beside the title."""


def from_zero(highest: float, show: Callable[[float], str], title: str = "") -> Axis:
    """Returns an axis from 0 to a round number, in at most five steps."""
    highest = highest if highest > 0 else 1
    unit = 10.0 ** floor(log10(highest / 5))
    step = next(unit * times for times in (1, 2, 5, 10) if highest / (unit * times) <= 5 + 1e-9)
    steps = ceil(highest / step - 1e-9)
    return Axis(0, steps * step, [(n * step, show(n * step)) for n in range(steps + 1)], title)


def share_axis(highest: float = 1, title: str = "") -> Axis:
    return from_zero(max(highest, 0.05), "{:.0%}".format, title)


def axis_for(values: Sequence[float], unit: Unit, *, from_top: bool) -> Axis:
    """Returns an axis that holds the values. With `from_top`, one of shares runs from 100% to just
    under the lowest, so that a fall of a few points shows."""
    lowest, highest = min(values), max(values)
    if unit in ("share", "fine share") and from_top:
        down = share_axis(1 - lowest)
        return Axis(1 - down.high, 1, [(1 - step, f"{1 - step:.0%}") for step, _ in down.ticks])
    if unit in ("share", "fine share"):
        return share_axis(highest)
    if lowest >= 0:
        return from_zero(highest, lambda value: spelled(value, unit))
    ends = (lowest, max(highest, 0))
    return Axis(*ends, [(end, spelled(end, unit)) for end in ends])


def confidence_axis(title: str) -> Axis:
    return from_zero(1, "{:.1f}".format, title)


def in_turn(labels: Sequence[str], most: int) -> Axis:
    """Returns an axis with a slot for each label. At most `most` are named, the last always."""
    named = range(len(labels) - 1, -1, -ceil(len(labels) / most))
    return Axis(-0.5, len(labels) - 0.5, [(place, labels[place]) for place in named])
