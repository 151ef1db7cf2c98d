"""The first page of a dashboard that serves several suites."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from starlette.responses import HTMLResponse, Response

from cleargate.dashboard.pages import Pages, Visit, site_at
from cleargate.dashboard.story import HEADER, MOST_EVENTS, story_of
from cleargate.errors import CleargateError
from cleargate.monitor.status import status
from cleargate.redaction import redact_json
from cleargate.reports.report import Section, Table
from cleargate.reports.views.many import Statuses, Unread


def all_suites(visit: Visit, sites: Sequence[Pages]) -> Response:
    """Answers `/status` for them all, and any other path with the list and their joint story."""
    found, errors = [], []
    for pages in sites:
        try:
            found.append(status(pages.suite))
        except CleargateError as error:
            errors.append(Unread(pages.suite.name, str(error), error.exit_code))
    statuses = Statuses.of(found, errors, strict=False)
    path = visit.request.scope["path"]
    if path == "/status":
        text = redact_json(statuses.model_dump_json())
        return Response(text, 503 if errors else 200, media_type="application/json")
    report = statuses.report({pages.suite.name: f"{pages.root}/" for pages in sites})
    report = replace(report, sections=[*report.sections, *_stories(sites)])
    page = site_at("").render("report.html", report=report, here=None)
    return HTMLResponse(page, 200 if path == "/" else 404)


def _stories(sites: Sequence[Pages]) -> list[Section]:
    """Returns the leading chart of each suite, and one timeline of them all."""
    plots, timeline = [], []
    for pages in sites:
        name = pages.suite.name
        with suppress(CleargateError):  # its row in the list says what is wrong
            story = story_of(pages, pages.briefs.read().briefs)
            for plot in story.plots[:1]:
                marks = [replace(mark, link=f"{pages.root}{mark.link}") for mark in plot.marks]
                plots.append(replace(plot, title=f"{name}: {plot.title}", marks=marks, keys=()))
            for at, row in story.timeline:
                cells = (row.cells[0], name, *row.cells[1:])
                link = f"{pages.root}{row.link or '/history'}"
                timeline.append((at, replace(row, cells=cells, link=link)))
    timeline.sort(key=lambda entry: entry[0], reverse=True)
    rows = [row for _, row in timeline[: 2 * MOST_EVENTS]]
    table = Table((HEADER[0], "Suite", *HEADER[1:]), rows)
    return [Section("Trends", plots), Section("Timeline", [table], "the newest first")]
