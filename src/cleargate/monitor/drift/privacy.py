"""What may leave for Slack and Prefect: no execution's id, input or personal column."""

from collections.abc import Iterator
from contextlib import contextmanager

from cleargate.errors import InputError, Outage, Withheld
from cleargate.monitor.drift.moves import RARE, Move
from cleargate.monitor.drift.report import DriftReport


@contextmanager
def withholding() -> Iterator[None]:
    """Hide the text of errors, which may quote a cell: Prefect stores what a task raises."""
    try:
        yield
    except Outage:
        raise
    except Exception as error:
        raise Withheld(
            "the executions cannot be read.",
            "Run `cleargate drift` on them to see why: the reason may quote a personal field.",
            error.where if isinstance(error, InputError) else "",
            reason=error,
        ) from None


def impersonal(report: DriftReport) -> DriftReport:
    """The report without ids, quoted cells, names, or rare values that may be personal."""
    usual = {m.measure.of for m in report.overall if m.measure.kind == "path" and not m.rare}

    def safe(move: Move) -> bool:
        odd_path = move.measure.kind == "path" and move.measure.of not in usual
        return not odd_path and (not move.group or move.rows_now >= RARE)

    history = [
        week.model_copy(
            update={
                "paths": {path: share for path, share in week.paths.items() if path in usual},
                "versions": {name: rows for name, rows in week.versions.items() if rows >= RARE},
            }
        )
        for week in report.history
    ]
    accepted = report.acknowledgement
    return report.model_copy(
        update={
            "findings": tuple(one for one in report.findings if not one.private),
            "sample": (),
            "flagged": (),
            "source": "",
            "incidents": None,
            "unreadable_examples": (),
            "overall": tuple(filter(safe, report.overall)),
            "by_group": tuple(filter(safe, report.by_group)),
            "history": tuple(history),
            "acknowledgement": accepted and accepted.model_copy(update={"by": "", "reason": ""}),
        }
    )
