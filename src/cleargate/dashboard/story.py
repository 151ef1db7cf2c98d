"""A suite's story: its releases and decisions in order, with its scores and drift over them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import islice

from cleargate.dashboard.briefs import Brief
from cleargate.dashboard.pages import Pages
from cleargate.dashboard.trends import end_of, trends
from cleargate.monitor.drift.history import reports_before
from cleargate.monitor.drift.moves import Level
from cleargate.reports.plot import Plot
from cleargate.reports.report import Row, tone_of
from cleargate.reports.views.history import event_row

HEADER = ("Time", "Event", "Version", "By", "Result")
MOST_EVENTS = 20
_WEEKS = 26


@dataclass(frozen=True)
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
        run = by_id.get(event.run_id or "") if event.kind == "release" else None
        timeline.append((event.at, replace(row, cells=(*row.cells[:-1], in_short(run)))))
    for week in drift:
        if week.level is not Level.OK:
            cells = (f"{end_of(week):%F}", f"drift {week.week}", "", "", week.headline)
            alarms = [alarm.message for alarm in week.alarms[:2]]
            row = Row(cells, tone_of(week.level), alarms, f"/drift?week={week.week}")
            timeline.append((end_of(week), row))
    timeline.sort(key=lambda entry: entry[0])
    # Drills and comparisons try what was never meant to ship, and would swamp the trends.
    charted = [brief for brief in briefs if brief.kind in ("run", "baseline")]
    return Story(trends(charted, drift, events), timeline[::-1])


def in_short(run: Brief | None) -> str:
    """Returns the first scores and marks of a run, and its cost."""
    figures = run.figures if run else ()
    scores = [
        figure for figure in figures if figure.unit not in ("share", "ratio", "seconds", "dollars")
    ]
    costs = [figure for figure in figures if figure.unit == "dollars"]
    return " · ".join(f"{figure.label}: {figure.now}" for figure in (*scores[:3], *costs))
