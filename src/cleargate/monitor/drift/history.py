"""Drift's records in the store: weekly summaries, reports and acknowledgements.

A record is never changed. A week that is read again with other rows gets a further revision,
and the last revision counts.
"""

from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from typing import TypeVar

from cleargate.errors import InputError, some
from cleargate.model.signature import person, remark
from cleargate.monitor.drift.report import DriftFinding, DriftReport
from cleargate.monitor.drift.summary import Acknowledgement, WeekSummary
from cleargate.monitor.drift.weeks import DAY, parse_week
from cleargate.redaction import redact_json
from cleargate.store import Store

SUMMARIES = "drift-summaries"
SYNTHETIC_SUMMARIES = "drift-summaries-synthetic"
REPORTS = "drift-reports"
SYNTHETIC_REPORTS = "drift-reports-synthetic"
ACKNOWLEDGEMENTS = "drift-acknowledgements"

W = TypeVar("W", WeekSummary, DriftReport)


def summaries(store: Store, kind: str = SUMMARIES) -> dict[str, WeekSummary]:
    found = (store.get(kind, name, WeekSummary) for name in _last(store, kind).values())
    return {summary.week: summary for summary in found if summary}


def latest_report(store: Store, week: str | None = None) -> DriftReport | None:
    """The last report on a week: by default, on the newest week that has one.

    A report on synthetic executions is returned only if there is none on production.
    """
    for kind in (REPORTS, SYNTHETIC_REPORTS):
        names = _last(store, kind)
        if name := names.get(week or max(names, default="")):
            return store.get(kind, name, DriftReport)
    return None


def report_as_of_now(store: Store, week: str | None = None) -> DriftReport | None:
    """Returns the last report on a week, with any acknowledgement that it has had since."""
    report = latest_report(store, week)
    if report is None:
        return None
    acknowledgement = acknowledgement_for(store, report.week, report.made_up)
    if acknowledgement and acknowledgement.week == report.week:
        return report.model_copy(update={"acknowledgement": acknowledgement})
    return report


def reports_before(store: Store, week: str, *, synthetic: bool) -> Iterator[DriftReport]:
    """The reports on the weeks before this one, newest first."""
    kind = SYNTHETIC_REPORTS if synthetic else REPORTS
    names = (name for one, name in sorted(_last(store, kind).items(), reverse=True) if one < week)
    return (report for name in names if (report := store.get(kind, name, DriftReport)))


def reported_weeks(store: Store) -> list[str]:
    """Newest first."""
    return sorted({*_last(store, REPORTS), *_last(store, SYNTHETIC_REPORTS)}, reverse=True)


def revise(store: Store, kind: str, records: list[W]) -> None:
    """Store each record as its week's next revision, unless the last one says the same."""
    names = _last(store, kind)
    for record in records:
        number = int(names.get(record.week, ".0").rpartition(".")[2])
        data = redact_json(record.model_dump_json()).encode()
        while store.get_bytes(kind, f"{record.week}.{number:04}.json") != data:
            number += 1
            store.put_bytes(kind, f"{record.week}.{number:04}.json", data)


def merge(
    stored: Mapping[str, WeekSummary],
    read: Mapping[str, WeekSummary],
    under_test: str,
    *,
    overwrites: bool,
) -> tuple[dict[str, WeekSummary], list[str]]:
    """Every known week, and those of which the store knows more than the source does now.

    The source has the last word, so that late rows and corrections count. But an export may
    start or end in mid-week or hold just a few strays of another week, and a source that
    `overwrites` loses old executions anywhere.
    """
    fuller = [
        week
        for week, new in read.items()
        if (old := stored.get(week))
        and old.rows > new.rows
        and (
            overwrites
            or (week != under_test and old.rows > 2 * new.rows)
            or (week == min(read) and new.first - old.first > DAY / 4)
            or (week == max(read) and old.last - new.last > DAY / 4)
        )
    ]
    return {**stored, **read, **{week: stored[week] for week in fuller}}, sorted(fuller)


def from_store(weeks: list[str]) -> DriftFinding:
    message = f"The source no longer holds all of {some(weeks)}, so the stored counts were used."
    return DriftFinding(kind="history", message=message)


def acknowledge(store: Store, week: str | None, by: str, reason: str) -> Acknowledgement:
    """Accept a week's behaviour as intended: by default, that of the last week reported."""
    if not by.strip() or not reason.strip():
        cause = "an acknowledgement needs a person's name and a reason."
        raise InputError(cause, 'Add --by "Your Name" --reason "what was changed, and why".')
    week = week and parse_week(week)
    report = latest_report(store, week)
    if not report or not report.rows:
        week = report.week if report else week
        raise InputError(
            f"there is no drift report with executions{f' on {week}' if week else ''}.",
            f"Run cleargate drift{f' --week {week}' if week else ''} first, and read what moved.",
        )
    now = datetime.now(UTC)
    record = Acknowledgement(
        week=report.week, by=person(by), reason=remark(reason), at=now, synthetic=report.made_up
    )
    store.put(ACKNOWLEDGEMENTS, store.next_id(ACKNOWLEDGEMENTS), record)
    return record


def acknowledgement_for(store: Store, week: str, synthetic: bool) -> Acknowledgement | None:
    """The acknowledgement at which this week's reference starts."""
    given = store.all(ACKNOWLEDGEMENTS, Acknowledgement)
    earlier = [one for one in given if one.week <= week and one.synthetic == synthetic]
    # Of two for one week, the one stored last: clocks differ between machines.
    return max(reversed(earlier), key=lambda one: one.week, default=None)


def _last(store: Store, kind: str) -> dict[str, str]:
    return {name.partition(".")[0]: name for name in store.names(kind)}
