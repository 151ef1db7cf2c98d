"""Drift's records in the store: weekly summaries, reports, acknowledgements and daily replays.

A record is never changed. A week that is read again with other rows gets a further revision,
and the last revision counts.
"""

from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from typing import TypeVar

from cleargate.errors import InputError
from cleargate.model.record import Record
from cleargate.model.release import person, remark
from cleargate.monitor.drift.report import AlarmLevel, DriftReport
from cleargate.monitor.drift.summary import Acknowledgement, WeekSummary
from cleargate.monitor.drift.weeks import DAY, parse_week
from cleargate.redaction import redact_json
from cleargate.store import Store

SUMMARIES = "drift-summaries"
SYNTHETIC_SUMMARIES = "drift-summaries-synthetic"
REPORTS = "drift-reports"
SYNTHETIC_REPORTS = "drift-reports-synthetic"
ACKNOWLEDGEMENTS = "drift-acknowledgements"
REPLAYS = "replays"

W = TypeVar("W", WeekSummary, DriftReport)


def summaries(store: Store, kind: str = SUMMARIES) -> dict[str, WeekSummary]:
    stored = (store.get(kind, name, WeekSummary) for name in _last_revisions(store, kind).values())
    return {summary.week: summary for summary in stored if summary}


def latest_report(store: Store, week: str | None = None) -> DriftReport | None:
    """Returns the last report on a week: by default, on the newest week that has one.

    A report on synthetic executions is returned only if there is none on production.
    """
    for kind in (REPORTS, SYNTHETIC_REPORTS):
        names = _last_revisions(store, kind)
        wanted = week or max(names, default="")
        if wanted in names:
            return store.get(kind, names[wanted], DriftReport)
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
    """Yields the reports on the weeks before this one, newest first."""
    kind = SYNTHETIC_REPORTS if synthetic else REPORTS
    for reported, name in sorted(_last_revisions(store, kind).items(), reverse=True):
        if reported >= week:
            continue
        if report := store.get(kind, name, DriftReport):
            yield report


def reported_weeks(store: Store) -> list[str]:
    """Returns the weeks that have a report, newest first."""
    return sorted(
        {*_last_revisions(store, REPORTS), *_last_revisions(store, SYNTHETIC_REPORTS)}, reverse=True
    )


def revise(store: Store, kind: str, records: list[W]) -> None:
    """Stores each record as its week's next revision, unless the last one says the same."""
    names = _last_revisions(store, kind)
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
    """Returns every known week, and the names of those of which the store has more rows.

    The source has the last word, so that late rows and corrections count. But an export may
    start or end in mid-week or hold just a few strays of another week, and a source that
    `overwrites` loses old executions anywhere.
    """

    def is_fuller_in_store(week: str) -> bool:
        old, new = stored.get(week), read[week]
        if old is None or old.rows <= new.rows:
            return False
        has_only_strays = week != under_test and old.rows > 2 * new.rows
        starts_late = week == min(read) and new.first - old.first > DAY / 4
        ends_early = week == max(read) and old.last - new.last > DAY / 4
        return overwrites or has_only_strays or starts_late or ends_early

    fuller = sorted(week for week in read if is_fuller_in_store(week))
    known = {**stored, **read}
    for week in fuller:
        known[week] = stored[week]
    return known, fuller


def acknowledge(store: Store, week: str | None, by: str, reason: str) -> Acknowledgement:
    """Accepts a week's behaviour as intended: by default, that of the last week reported."""
    if not by.strip() or not reason.strip():
        cause = "an acknowledgement needs a person's name and a reason."
        raise InputError(cause, 'Add --by "Your Name" --reason "what was changed, and why".')
    if week:
        week = parse_week(week)
    report = latest_report(store, week)
    if not report or not report.rows:
        week = report.week if report else week
        on_week, flag = "", ""
        if week:
            on_week, flag = f" on {week}", f" --week {week}"
        raise InputError(
            f"there is no drift report with executions{on_week}.",
            f"Run cleargate drift{flag} first, and read what moved.",
        )
    now = datetime.now(UTC)
    record = Acknowledgement(
        week=report.week, by=person(by), reason=remark(reason), at=now, synthetic=report.made_up
    )
    store.put(ACKNOWLEDGEMENTS, store.next_id(ACKNOWLEDGEMENTS), record)
    return record


def acknowledgement_for(store: Store, week: str, synthetic: bool) -> Acknowledgement | None:
    """Returns the acknowledgement at which this week's reference starts."""
    given = store.all(ACKNOWLEDGEMENTS, Acknowledgement)
    earlier = [record for record in given if record.week <= week and record.synthetic == synthetic]
    # Of two for one week, the one stored last: clocks differ between machines.
    return max(reversed(earlier), key=lambda record: record.week, default=None)


def _last_revisions(store: Store, kind: str) -> dict[str, str]:
    """Returns the name of each week's last revision."""
    return {name.partition(".")[0]: name for name in store.names(kind)}


class DailyReplay(Record):
    """The result of a replay between two weekly checks."""

    suite: str
    at: datetime
    level: AlarmLevel
    """NO_DATA if it found no fall, and could not ask everything."""
    message: str
    evidence: tuple[str, ...] = ()
    size: float = 0.0
    """The share that fell, when that last was news."""
    since: datetime
    """When the result last changed."""
    follows: AlarmLevel | None = None
    """The level before that."""
    held_at: datetime | None = None
    """When a replay was last OK."""
    hold: bool = False

    @property
    def exit_code(self) -> int:
        return self.level.exit_code


def last_replay(store: Store) -> DailyReplay | None:
    names = store.names(REPLAYS)
    if not names:
        return None
    return store.get(REPLAYS, names[-1], DailyReplay)


def last_held_at(store: Store) -> datetime | None:
    last = last_replay(store)
    return last.held_at if last else None
