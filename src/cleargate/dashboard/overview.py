"""The first page: how a suite stands, with its story and results, or how several suites do."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from typing import NamedTuple
from urllib.parse import urlencode

from starlette.responses import HTMLResponse, Response

from cleargate.dashboard.briefs import Brief
from cleargate.dashboard.pages import Pages, Visit, site_at
from cleargate.dashboard.reviewing import awaiting
from cleargate.dashboard.story import HEADER, MOST_EVENTS, in_short, story_of
from cleargate.errors import CleargateError, InputError
from cleargate.ledger import Ledger
from cleargate.model.record import time_of
from cleargate.model.text import plural
from cleargate.monitor.status import status
from cleargate.redaction import redact_json
from cleargate.reports.report import Link, Report, Row, Section, Table, tone_of
from cleargate.reports.views.many import Statuses, Unread
from cleargate.reports.views.review import hold_line
from cleargate.reports.views.status import status_report

PAGE = 25


class _Entry(NamedTuple):
    at: datetime
    kind: str
    row: Row


def overview(visit: Visit) -> Response:
    pages, listed = visit.pages, visit.pages.briefs.read()
    faults = list(listed.faults)
    report, actions = _standing(pages, faults)
    reasons, sections = list(report.reasons), []
    for waiting in awaiting(pages, faults):
        if waiting.is_open:
            what = plural(len(waiting.fixtures), "fixture") if waiting.fixtures else "its answers"
            reasons.append(f"{waiting.run.subject} cannot ship until a person approves {what}.")
            actions.append(Link("Approvals", "/review/approvals"))
    try:
        story = story_of(pages, listed.briefs)
        timeline = Table(HEADER, [row for _, row in story.timeline[:MOST_EVENTS]])
        whole = [Link("The whole history", "/history")] if timeline else []
        sections.append(Section("Trends", story.plots, "with each release as an upright line"))
        sections.append(Section("Timeline", [timeline], "the newest first", links=whole))
    except InputError as error:
        faults.append(str(error))
    sections.append(_results(visit, list(_entries(pages, listed.briefs, faults))))
    report = replace(report, reasons=reasons, sections=sections)
    return visit.report(report, actions=list(dict.fromkeys(actions)), faults=faults)


def _standing(pages: Pages, faults: list[str]) -> tuple[Report, list[Link]]:
    """Returns the status, with links to what it asks for. A damaged run must not hide a hold."""
    holds = []
    try:
        holds = Ledger(pages.store).active_holds
        standing = status(pages.suite)
    except InputError as error:
        faults.insert(0, str(error))
        if not holds:
            return Report("UNKNOWN", pages.suite.name, "warn", reasons=[]), []
        reasons = [f"{hold.reason} {hold_line(hold)}" for hold in holds]
        return Report("HOLD", pages.suite.name, "bad", reasons=reasons), []
    links = []
    if standing.failing:
        links.append(Link("See the run", f"/runs/{standing.failing.run_id}"))
    if any(hold.waiting for hold in holds):
        links.append(Link("Review the flagged", "/review"))
    if holds:
        links.append(Link("Release the hold", "/review/holds"))
    if standing.queue.to_promote:
        links.append(Link("Make fixtures of the disagreements", "/review/promote"))
    return status_report(standing, pages.suite), links


def _entries(pages: Pages, briefs: Sequence[Brief], faults: list[str]) -> Iterator[_Entry]:
    """Yields an entry for each result, and for each run whose answers belong to no result."""
    zone, results = pages.suite.zone, pages.results.read(faults)
    for result in results:
        report, at = result.report, time_of(result.name)
        figures = " · ".join(map(str, report.figures[:3]))
        time = f"{at.astimezone(zone):%F %T}"
        cells = (time, result.kind, report.verdict, report.subject, figures)
        yield _Entry(at, result.kind, Row(cells, report.tone, link=f"/results/{result.name}"))
    in_results = {id for result in results for id in result.run_ids}
    for run in briefs:
        if run.run_id not in in_results:
            time = f"{run.started_at.astimezone(zone):%F %T}"
            version = " ".join(filter(None, (run.prompt_version, run.model)))
            cells = (time, run.kind, run.headline, version, in_short(run))
            tone = tone_of(run.verdict) if run.headline else "plain"
            yield _Entry(run.started_at, run.kind, Row(cells, tone, link=f"/runs/{run.run_id}"))


def _results(visit: Visit, entries: Sequence[_Entry]) -> Section:
    if not entries:
        command = f"cleargate run {visit.pages.suite.argument}"
        return Section("Results", [f"No runs yet. Each one is kept, and appears here: {command}"])
    kind, start = visit.field("kind"), visit.number("from")
    chosen = [
        entry
        for entry in sorted(entries, key=lambda entry: entry.at, reverse=True)
        if kind in ("all", entry.kind) or (not kind and entry.kind != "replay")
    ]
    links = [Link("latest", "/#results", not kind)]
    for name, count in Counter(entry.kind for entry in entries).items():
        links.append(Link(f"{name} {count:,}", f"/?kind={name}#results", name == kind))
    for label, place in (("Newer", max(0, start - PAGE)), ("Older", start + PAGE)):
        if place != start and place < len(chosen):
            links.append(Link(label, f"/?{urlencode({'kind': kind, 'from': place})}#results"))
    rows = [entry.row for entry in chosen[start : start + PAGE]]
    table = Table(("Time", "Kind", "Verdict", "Of", "Result"), rows)
    return Section("Results", [table], f"Showing {len(rows)} of {len(chosen):,}", links=links)


def all_suites(visit: Visit, sites: Sequence[Pages]) -> Response:
    """Answers `/status` for them all, and any other path with the list and their joint story."""
    readable, errors = [], []
    for pages in sites:
        try:
            readable.append(status(pages.suite))
        except CleargateError as error:
            errors.append(Unread(pages.suite.name, str(error), error.exit_code))
    statuses = Statuses.of(readable, errors, strict=False)
    path = visit.request.scope["path"]
    if path == "/status":
        text = redact_json(statuses.model_dump_json())
        code = 503 if errors else 200
        return Response(text, code, media_type="application/json")
    report = statuses.report({pages.suite.name: f"{pages.root}/" for pages in sites})
    report = replace(report, sections=[*report.sections, *_stories(sites)])
    page = site_at("").render("report.html", report=report, here=None)
    code = 200 if path == "/" else 404
    return HTMLResponse(page, code)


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
