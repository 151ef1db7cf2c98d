"""A suite's story: its releases and decisions in order, with charts of its scores and drift."""

from bisect import bisect
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from itertools import islice
from zoneinfo import ZoneInfo

from cleargate.dashboard.briefs import Brief
from cleargate.dashboard.pages import Pages
from cleargate.errors import short_list
from cleargate.model.text import Figure, shorten
from cleargate.model.value import value_class
from cleargate.monitor.drift import weeks
from cleargate.monitor.drift.history import reports_before
from cleargate.monitor.drift.report import AlarmLevel, DriftReport
from cleargate.monitor.history import Event
from cleargate.reports import plot
from cleargate.reports.html.site import when
from cleargate.reports.plot import Axis, LegendEntry, Line, Marker, Plot, Rule
from cleargate.reports.report import Row, tone_of
from cleargate.reports.views.history import event_row

HEADER = ("Time", "Event", "Version", "By", "Result")
MOST_EVENTS = 20
_WEEKS = 26
_CHARTED_RUNS = 100
_KEYS = (
    LegendEntry("full run", "circle"),
    LegendEntry("blocked", "cross", "bad"),
    LegendEntry("partial or incomplete", "circle", "s4 hollow"),
    LegendEntry("baseline", "square", "s4"),
)
_LEVELS = Axis(-0.3, 2.3, [(0, "OK"), (1, "Warning"), (2, "Critical")])


@value_class
class Story:
    plots: list[Plot]
    timeline: list[tuple[datetime, Row]]
    """Newest first."""


def story_of(pages: Pages, briefs: Sequence[Brief]) -> Story:
    zone, events = pages.suite.zone, pages.events()
    drift = list(islice(reports_before(pages.store, "9999", synthetic=False), _WEEKS))
    by_id = {brief.run_id: brief for brief in briefs}
    timeline = []
    for event in events:
        row = event_row(event, zone)
        result = ""
        if event.kind == "release" and event.run_id in by_id:
            result = in_short(by_id[event.run_id])
        timeline.append((event.at, replace(row, cells=(*row.cells[:-1], result))))
    for week in drift:
        if week.level is not AlarmLevel.OK:
            cells = (f"{end_of(week):%F}", f"drift {week.week}", "", "", week.headline)
            alarms = [alarm.message for alarm in week.alarms[:2]]
            row = Row(cells, tone_of(week.level), alarms, f"/drift?week={week.week}")
            timeline.append((end_of(week), row))
    timeline.sort(key=lambda entry: entry[0])
    # Drills and comparisons try what was never meant to ship, and would swamp the trends.
    charted = [brief for brief in briefs if brief.kind in ("run", "baseline")]
    return Story(trends(charted, drift, events), timeline[::-1])


def in_short(run: Brief) -> str:
    """Returns the first scores and marks of a run, and its cost."""
    figures = run.figures
    scores = [
        figure for figure in figures if figure.unit not in ("share", "ratio", "seconds", "dollars")
    ]
    costs = [figure for figure in figures if figure.unit == "dollars"]
    return " · ".join(f"{figure.label}: {figure.now}" for figure in (*scores[:3], *costs))


def end_of(week: DriftReport) -> datetime:
    return weeks.start(weeks.shift(week.week, 1), ZoneInfo(week.timezone))


def trends(
    briefs: Sequence[Brief], drift: Sequence[DriftReport] = (), events: Sequence[Event] = ()
) -> list[Plot]:
    """Returns charts on one axis, which has a place for each of the newest runs and each week."""
    runs = briefs[:_CHARTED_RUNS][::-1]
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
        marks = [_week_marker(week, places[end_of(week)]) for week in sorted(drift, key=end_of)]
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
    for place, releases in sorted(between.items(), reverse=True):
        names = [_release_name(event) for event in releases]
        label = ""
        if labelled is None or labelled - place >= len(times) / 8:
            label, labelled = shorten(names[-1], 14), place
        look = "warn" if releases[-1].kind == "rollback" else ""
        yield Rule(place - 0.5, label, look, short_list(names))


def _release_name(event: Event) -> str:
    return f"↩ {event.version}" if event.kind == "rollback" else str(event.version)


def _trend(
    points: Sequence[tuple[int, Brief, Figure]], x_axis: Axis, rules: Sequence[Rule]
) -> Plot:
    """Returns one figure's chart. Its line joins only full runs, whose figures can be compared."""
    marks, line, latest = [], [], ""
    for x, run, figure in points:
        assert isinstance(figure.value, int | float)
        value = figure.value / figure.total if figure.total else figure.value
        told = f"{figure.now}: {run.title}, {when(run.started_at)}"
        marks.append(Marker(x, value, told, *_look(run), figure.interval, f"/runs/{run.run_id}"))
        if run.kind == "run" and run.whole:
            line.append((x, value))
            latest = figure.now
    ends = [end for mark in marks for end in (mark.y, *(mark.interval or ()))]
    unit = "share" if figure.total else figure.unit
    y_axis = plot.axis_for(ends, unit, from_top=True)
    about = f"{figure.label} in each run. The list of results has the runs."
    return Plot(
        about, x_axis, y_axis, marks, [Line(line)], rules=rules, title=figure.label, latest=latest
    )


def _look(run: Brief) -> tuple[str, str]:
    """Returns the shape and the classes of a run's mark."""
    if run.kind == "baseline":
        classes = "s4" if run.whole else "s4 hollow"
        return "square", classes
    if not run.whole:
        return "circle", "s4 hollow"
    if run.verdict == "BLOCKED":
        return "cross", "bad"
    return "circle", "s0"


def _week_marker(week: DriftReport, x: int) -> Marker:
    look = "s4 hollow" if week.level is AlarmLevel.NO_DATA else tone_of(week.level)
    told = f"{week.week}: {week.headline}"
    return Marker(x, week.level.rank, told, "diamond", look, link=f"/drift?week={week.week}")
