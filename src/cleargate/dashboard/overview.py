"""A suite's first page: how it stands, its story, and every stored result."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from typing import NamedTuple
from urllib.parse import urlencode

from starlette.responses import Response

from cleargate.dashboard.awaiting import awaiting
from cleargate.dashboard.briefs import Brief
from cleargate.dashboard.pages import Pages, Visit
from cleargate.dashboard.story import HEADER, MOST_EVENTS, in_short, story_of
from cleargate.errors import InputError
from cleargate.ledger import Ledger
from cleargate.model.record import time_of
from cleargate.model.text import plural
from cleargate.monitor.status import status
from cleargate.reports.report import Link, Report, Row, Section, Table, tone_of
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
        found = status(pages.suite)
    except InputError as error:
        faults.insert(0, str(error))
        reasons = [f"{hold.reason} {hold_line(hold)}" for hold in holds]
        verdict = "HOLD" if holds else "UNKNOWN"
        return Report(verdict, pages.suite.name, "bad" if holds else "warn", reasons=reasons), []
    offers = {
        Link("See the run", f"/runs/{found.failing and found.failing.run_id}"): found.failing,
        Link("Review the flagged", "/review"): any(hold.waiting for hold in holds),
        Link("Release the hold", "/review/holds"): holds,
        Link("Make fixtures of the disagreements", "/review/promote"): found.queue.to_promote,
    }
    return status_report(found, pages.suite), [link for link, applies in offers.items() if applies]


def _entries(pages: Pages, briefs: Sequence[Brief], faults: list[str]) -> Iterator[_Entry]:
    """Yields one for each result. The runs that hold a result's answers get none of their own."""
    zone, results = pages.suite.zone, pages.results.read(faults)
    for result in results:
        report, at = result.report, time_of(result.name)
        figures = " · ".join(map(str, report.figures[:3]))
        cells = (
            f"{at.astimezone(zone):%F %T}",
            result.kind,
            report.verdict,
            report.subject,
            figures,
        )
        yield _Entry(at, result.kind, Row(cells, report.tone, link=f"/results/{result.name}"))
    held = {id for result in results for id in result.run_ids}
    for run in briefs:
        if run.run_id not in held:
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
