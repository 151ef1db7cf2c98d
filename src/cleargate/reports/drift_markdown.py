"""A drift report for Prefect's artifacts. It holds no more of the executions than Slack's does."""

from cleargate.drift.privacy import impersonal
from cleargate.drift.report import DriftReport
from cleargate.reports.drift_slack import drift_message
from cleargate.reports.markdown import escape, table_markdown
from cleargate.reports.tables import Row, Table

_MOST_ROWS = 200


def drift_markdown(report: DriftReport) -> str:
    message = drift_message(report)
    fields = Table("This week", ("Measure", "Value"), [Row(field) for field in message.fields])
    alarms = [Row((one.level, one.cause or "", one.message)) for one in report.alarms[1:_MOST_ROWS]]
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
