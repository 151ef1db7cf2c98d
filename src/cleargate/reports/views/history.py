"""A suite's history."""

from collections.abc import Iterator
from zoneinfo import ZoneInfo

from cleargate.model.text import Figure, Tone, interval, plural, shorten
from cleargate.monitor.history import Event, History, LiveThen, Totals
from cleargate.reports import words
from cleargate.reports.report import Report, Row, Section, Table

EVENT_HEADER = ("Time", "Event", "Version", "By", "Run")
_MOST_CHANGES = 5
_TONES: dict[str, Tone] = {
    "rollback": "warn",
    "override": "warn",
    "acceptance": "warn",
    "withdrawal": "warn",
    "hold": "bad",
}


def history_report(history: History, zone: ZoneInfo) -> Report:
    live, when = history.live, f"at {history.at.astimezone(zone):%F %T %Z}"
    rows = [event_row(event, zone) for event in history.events]
    events = Table(EVENT_HEADER, rows, most=len(rows))
    period = f"since {history.since.astimezone(zone):%F}" if history.since else "so far"
    sections = [
        Section(f"Events {period}", [events or "There are none."]),
        Section("Totals", list(_totals(history.totals))),
    ]
    figures = list(_figures(history.totals))
    if not live:
        subject = f"{history.suite}, {when}"
        return Report("NOTHING LIVE", subject, "warn", figures=figures, sections=sections)
    subject, reasons = f"{history.suite} {live.version}, {when}", list(_about_live(live, zone))
    return Report("LIVE", subject, "good", reasons=reasons, figures=figures, sections=sections)


def _about_live(live: LiveThen, zone: ZoneInfo) -> Iterator[str]:
    statement = f"Deployment {live.deployment}, of {live.deployed_at.astimezone(zone):%F %T}"
    if live.by:
        statement += f", by {live.by}"
    yield words.with_reason(statement, live.reason)
    facts = {
        "model": live.model,
        "run": live.run_id,
        "commit": (live.commit or "")[:12],
        "approved by": ", ".join(live.approved_by),
        "overridden by": live.override_authorized_by,
    }
    yield " · ".join(f"{name} {value}" for name, value in facts.items() if value)


def event_row(event: Event, zone: ZoneInfo) -> Row:
    kind = event.kind.replace("_", " ")
    link = f"/runs/{event.run_id}" if event.run_id else None
    if event.kind in ("release", "rollback"):
        kind, link = f"{kind} {event.deployment}", f"/releases/{event.deployment}"
    details = []
    if event.reason and event.kind != "expectation":
        details.append(f"Reason: {event.reason}")
    details += [shorten(change, 200) for change in event.changes[:_MOST_CHANGES]]
    if more := len(event.changes[_MOST_CHANGES:]):
        details.append(f"and {more:,} more, which --json lists")
    time = f"{event.at.astimezone(zone):%F %T}"
    cells = (time, kind, event.version or "", event.by or "", event.run_id or "")
    return Row(cells, _TONES.get(event.kind, "plain"), details, link)


def _figures(totals: Totals) -> Iterator[Figure]:
    """Yields the scores at the period's start and end, and what reviews showed."""
    for change in totals.scores:
        if change.is_mark:
            yield Figure(f"{change.name}, mean mark", change.end, "mark", change.start)
        else:
            yield Figure(change.name, change.end, "fine share", change.start)
    if share := totals.accuracy:
        note = f"95% interval {interval(share.interval)}, from {plural(share.reviews, 'review')}"
        yield Figure("Reviewed accuracy", share.value, "fine share", note=note)


def _totals(totals: Totals) -> Iterator[str]:
    if totals.events:
        counted = (f"{kind.replace('_', ' ')} {count:,}" for kind, count in totals.events.items())
        yield f"Events: {', '.join(counted)}."
    cost = "an unknown cost" if totals.cost is None else f"${totals.cost:,.2f}"
    if totals.cost is not None and totals.runs_without_cost:
        cost += f", and {plural(totals.runs_without_cost, 'run')} of unknown cost"
    yield f"{plural(totals.runs, 'run')} made {plural(totals.calls, 'call')}, for {cost}."
