"""The weekly drift message: level and cause, what moved, what awaits review.

It names no execution and quotes no cell other than a path, a version or a segment's value.
"""

from cleargate.monitor.drift.privacy import impersonal
from cleargate.monitor.drift.report import DriftReport
from cleargate.monitor.drift.weeks import span
from cleargate.reports.markdown import escape, table_markdown
from cleargate.reports.slack import Item, Message
from cleargate.reports.tables import Row, Table

_MOST_EARLIER = 4


def earlier_alarms(report: DriftReport) -> list[str]:
    """One line for each alarm that goes on, and for each that has ended."""
    ongoing = [f"Ongoing {one.level} since {one.since}: {one.message}" for one in report.ongoing]
    lines = []
    for said, what in ((ongoing, "ongoing"), ([one.message for one in report.recovered], "ended")):
        lines += said[:_MOST_EARLIER]
        if (more := len(said) - _MOST_EARLIER) > 0:
            lines.append(f"And {more:,} more {what}, which --json lists.")
    return lines


def drift_message(report: DriftReport) -> Message:
    report = impersonal(report)
    alarms = report.new_alarms
    if alarms:
        lead = [alarms[0].message, *alarms[0].evidence]
    elif report.is_quiet:
        lead = ["No move is both real and large."]
    else:
        lead = []
    details = [one.message for one in report.notes if one not in report.caveats]
    if accepted := report.acknowledgement:
        details.append(f"The reference starts at {accepted.week}, which was acknowledged.")
    return Message(
        header=f"Drift {report.headline}: {report.suite}, {report.week}",
        lead=[*(one.message for one in report.caveats), *lead, *earlier_alarms(report)],
        fields=[*_moved(report), *_to_review(report)],
        items=[Item(f"{one.level}, {one.cause}", one.message) for one in alarms[1:]],
        details=details,
    )


def _moved(report: DriftReport) -> list[tuple[str, str]]:
    if not report.rows:
        return []
    executions = f"{report.rows:,}"
    if report.reference:
        executions += f", against {report.reference_rows:,} in {span(report.reference)}"
    moves = sorted(report.overall, key=lambda move: -move.level.rank)[:7]
    shown = [
        (move.measure.label, f"{move.shown_before} → {move.shown_now}")
        for move in moves
        if report.reference
    ]
    return [*shown, ("Executions", executions)]


def _to_review(report: DriftReport) -> list[tuple[str, str]]:
    flagged = f", {len(report.flagged)} flagged" if report.flagged else ""
    if reviews := report.reviews:
        waiting = (
            "Awaiting review",
            f"{reviews.waiting:,} ({reviews.queued:,} from this week{flagged})",
        )
        held = ("Hold", "Set, until the flagged executions are reviewed or it is released")
        return [waiting, held] if reviews.hold else [waiting]
    return [("Review sample", f"{len(report.sample):,}")] if report.sample else []


_MOST_ROWS = 200


def drift_markdown(report: DriftReport) -> str:
    message = drift_message(report)
    fields = Table("This week", ("Measure", "Value"), [Row(field) for field in message.fields])
    further = report.new_alarms[1:_MOST_ROWS]
    alarms = [Row((one.level, one.cause or "", one.message)) for one in further]
    tables = (fields, Table("Further alarms", ("Level", "Cause", "What moved"), alarms))
    parts = [
        f"## {escape(message.header)}",
        "\n".join(f"- {escape(line)}" for line in message.lead),
        *(table_markdown(table) for table in tables if table.rows),
        "\n".join(f"- {escape(line)}" for line in message.details),
    ]
    return "\n\n".join(filter(None, parts)) + "\n"


def measure_rows(report: DriftReport) -> list[dict[str, str]]:
    moves = sorted(impersonal(report).overall, key=lambda one: -one.level.rank)
    return [
        {
            "measure": move.measure.label,
            "before": move.shown_before,
            "now": move.shown_now,
            "change": move.shown_change,
            "level": move.level,
        }
        for move in moves[:_MOST_ROWS]
    ]
