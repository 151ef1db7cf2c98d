"""A chart for each figure of the runs, and one for drift, with the releases drawn over them all."""

from bisect import bisect
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from zoneinfo import ZoneInfo

from cleargate.dashboard.briefs import Brief
from cleargate.errors import some
from cleargate.model.figure import Figure
from cleargate.model.text import shorten
from cleargate.monitor.drift import weeks
from cleargate.monitor.drift.moves import Level
from cleargate.monitor.drift.report import DriftReport
from cleargate.monitor.history import Event
from cleargate.reports import plot
from cleargate.reports.html.site import when
from cleargate.reports.plot import Axis, Key, Line, Mark, Plot, Rule
from cleargate.reports.report import tone_of

RUNS = 100
_KEYS = (
    Key("full run", "circle"),
    Key("blocked", "cross", "bad"),
    Key("partial or incomplete", "circle", "s4 hollow"),
    Key("baseline", "square", "s4"),
)
_LEVELS = Axis(-0.3, 2.3, [(0, "OK"), (1, "Warning"), (2, "Critical")])


def end_of(week: DriftReport) -> datetime:
    return weeks.start(weeks.shift(week.week, 1), ZoneInfo(week.timezone))


def trends(
    briefs: Sequence[Brief], drift: Sequence[DriftReport] = (), events: Sequence[Event] = ()
) -> list[Plot]:
    """Returns charts on one axis, which has a place for each of the newest runs and each week."""
    runs = briefs[:RUNS][::-1]
    times = sorted([*(run.started_at for run in runs), *map(end_of, drift)])
    if not times:
        return []
    places = {time: place for place, time in enumerate(times)}
    style = "%H:%M" if times[0].date() == times[-1].date() else "%d %b"
    x_axis = plot.in_turn([f"{time:{style}}" for time in times], 4)
    rules = list(_releases(times, events))
    by_label = defaultdict(list)
    for run in runs:
        for figure in run.figures:
            by_label[figure.label].append((places[run.started_at], run, figure))
    plots = [_trend(points, x_axis, rules) for points in by_label.values()]
    if plots:
        plots[0] = replace(plots[0], keys=_KEYS)
    if drift:
        marks = [_week(week, places[end_of(week)]) for week in sorted(drift, key=end_of)]
        line = Line([(mark.x, mark.y) for mark in marks], "guide")
        about = "The level of drift by week, which the timeline lists."
        plots.append(Plot(about, x_axis, _LEVELS, marks, [line], rules=rules, title="Drift"))
    return plots


def _releases(times: Sequence[datetime], events: Sequence[Event]) -> Iterator[Rule]:
    """Yields a rule wherever production changed. Of those close together, the last has a label."""
    between = defaultdict(list)
    for event in events:
        if event.kind in ("release", "rollback") and event.at >= times[0]:
            between[bisect(times, event.at)].append(event)
    labelled = None
    for place, own in sorted(between.items(), reverse=True):
        names = [
            f"↩ {event.version}" if event.kind == "rollback" else str(event.version)
            for event in own
        ]
        label = ""
        if labelled is None or labelled - place >= len(times) / 8:
            label, labelled = shorten(names[-1], 14), place
        look = "warn" if own[-1].kind == "rollback" else ""
        yield Rule(place - 0.5, label, look, some(names))


def _trend(
    points: Sequence[tuple[int, Brief, Figure]], x_axis: Axis, rules: Sequence[Rule]
) -> Plot:
    """A line joins only full runs, whose figures can be compared."""
    marks, line, latest = [], [], ""
    for x, run, figure in points:
        assert isinstance(figure.value, int | float)
        value = figure.value / figure.total if figure.total else figure.value
        told = f"{figure.now}: {run.title}, {when(run.started_at)}"
        marks.append(Mark(x, value, told, *_look(run), figure.interval, f"/runs/{run.run_id}"))
        if run.kind == "run" and run.whole:
            line.append((x, value))
            latest = figure.now
    ends = [end for mark in marks for end in (mark.y, *(mark.interval or ()))]
    y_axis = plot.axis_for(ends, "share" if figure.total else figure.unit, from_top=True)
    about = f"{figure.label} in each run. The list of results has the runs."
    return Plot(
        about, x_axis, y_axis, marks, [Line(line)], rules=rules, title=figure.label, latest=latest
    )


def _look(run: Brief) -> tuple[str, str]:
    """Returns the shape and the classes of a run's mark."""
    if run.kind == "baseline":
        return "square", "s4" if run.whole else "s4 hollow"
    if not run.whole:
        return "circle", "s4 hollow"
    return ("cross", "bad") if run.verdict == "BLOCKED" else ("circle", "s0")


def _week(week: DriftReport, x: int) -> Mark:
    look = "s4 hollow" if week.level is Level.NO_DATA else tone_of(week.level)
    told = f"{week.week}: {week.headline}"
    return Mark(x, week.level.rank, told, "diamond", look, link=f"/drift?week={week.week}")
