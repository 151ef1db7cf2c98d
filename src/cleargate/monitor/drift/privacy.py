"""What may leave for Slack and Prefect: no execution's id, input or personal column."""

from collections.abc import Iterator
from contextlib import contextmanager

from cleargate.errors import InputError, Outage, Withheld
from cleargate.monitor.drift.report import RARE, DriftReport, Move


@contextmanager
def withholding() -> Iterator[None]:
    """Hides the text of errors, which may quote a cell: Prefect stores what a task raises."""
    try:
        yield
    except Outage:
        raise
    except Exception as error:
        where = error.where if isinstance(error, InputError) else ""
        raise Withheld(
            "the executions cannot be read.",
            "Run `cleargate drift` on them to see why: the reason may quote a personal field.",
            where,
            reason=error,
        ) from None


def impersonal(report: DriftReport) -> DriftReport:
    """Returns the report without ids, quoted cells, names, or rare values that may be personal."""
    common_paths = {
        move.measure.of for move in report.overall if move.measure.kind == "path" and not move.rare
    }

    def is_safe(move: Move) -> bool:
        is_rare_path = move.measure.kind == "path" and move.measure.of not in common_paths
        return not is_rare_path and (not move.group or move.rows_now >= RARE)

    history = []
    for week in report.history:
        paths = {path: share for path, share in week.paths.items() if path in common_paths}
        versions = {name: rows for name, rows in week.versions.items() if rows >= RARE}
        history.append(week.model_copy(update={"paths": paths, "versions": versions}))
    acknowledgement = report.acknowledgement
    if acknowledgement:
        acknowledgement = acknowledgement.model_copy(update={"by": "", "reason": ""})
    return report.model_copy(
        update={
            "findings": tuple(finding for finding in report.findings if not finding.private),
            "sample": (),
            "flagged": (),
            "source": "",
            "incidents": None,
            "unreadable_examples": (),
            "overall": tuple(filter(is_safe, report.overall)),
            "by_group": tuple(filter(is_safe, report.by_group)),
            "history": tuple(history),
            "acknowledgement": acknowledgement,
        }
    )
