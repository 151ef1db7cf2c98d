"""A drift check, step by step: read, compare, sample, store. A Prefect task may wrap each one.

A flow may add to the report on the way: the replay before `sample`, which flags executions for
a CRITICAL report, and `with_reviews` before `store`. `weekly.check_week` does both.
"""

from datetime import UTC, datetime
from pathlib import Path

import pyarrow as pa

from cleargate.errors import InputError, short_list
from cleargate.ledger import Ledger
from cleargate.monitor.drift import history, weeks
from cleargate.monitor.drift.comparison import compare_weeks
from cleargate.monitor.drift.measures import respelled
from cleargate.monitor.drift.not_live import find_strays, not_live_alarm
from cleargate.monitor.drift.privacy import withholding
from cleargate.monitor.drift.reading import LogReading, read_random, read_source
from cleargate.monitor.drift.report import DriftFinding, DriftReport
from cleargate.monitor.drift.sample import Sample, sample_for_review
from cleargate.monitor.drift.settings import DriftSettings
from cleargate.monitor.drift.sources import ExecutionSource, open_source
from cleargate.monitor.drift.summary import WeekSummary
from cleargate.release.production import unreleased_announcement


def check_drift(
    settings: DriftSettings,
    executions: str | Path | ExecutionSource | None = None,
    week: str | None = None,
    now: datetime | None = None,
) -> tuple[DriftReport, Sample]:
    """Takes all four steps. Running a week again with the same rows stores nothing new."""
    reading = read(settings, executions, week, now)
    report, picks = sample(settings, reading, compare(settings, reading, now))
    return store(settings, reading, report, picks, now), picks


def read(
    settings: DriftSettings,
    executions: str | Path | ExecutionSource | None = None,
    week: str | None = None,
    now: datetime | None = None,
    *,
    discreet: bool = False,
) -> LogReading:
    """Reads the executions: by default the suite's `drift.executions`, for the last complete week.

    With `discreet`, no error quotes a cell.
    """
    week = choose_week(settings, week, now)
    if isinstance(executions, ExecutionSource):
        source = executions
    else:
        source = open_source(settings, executions, week)
    if not discreet:
        return read_source(settings, source, week)
    with withholding():
        return read_source(settings, source, week)


def compare(
    settings: DriftSettings, reading: LogReading, now: datetime | None = None
) -> DriftReport:
    """Compares the week with what the source and the store know of the weeks before it."""
    week = reading.week
    known, fuller = _known_weeks(settings, reading)
    acknowledgement, earlier, shipped = None, None, {}
    ledger = Ledger(settings.store)
    if not reading.synthetic:
        acknowledgement = history.acknowledgement_for(settings.store, week, reading.synthetic_ids)
        reports = history.reports_before(settings.store, week, synthetic=reading.synthetic_ids)
        earlier = next((report for report in reports if report.rows), None)
        shipped = {past.version: past.deployed_at for past in ledger.deployments}
    complete = week <= choose_week(settings, None, now)
    report = compare_weeks(
        settings,
        week,
        known,
        acknowledgement=acknowledgement,
        deployments=shipped,
        complete=complete,
        earlier=earlier,
    )
    notes = _notes_on_source(reading, report, fuller)
    kept = report.findings
    if reading.synthetic:  # its versions were never meant to be deployed
        kept = tuple(finding for finding in kept if finding.kind != "not_deployed")
    update = {
        "findings": kept,
        "source": reading.source,
        "synthetic": reading.synthetic,
        "unreadable": reading.unreadable,
        "unreadable_examples": reading.examples,
        "duplicates": reading.duplicates,
    }
    report = report.model_copy(update=update).with_findings(notes)
    if not report.rows:
        return report
    if not reading.synthetic_ids:
        report = _with_versions_not_live(settings, report, known, ledger, now or datetime.now(UTC))
    followed = ["unreadable", "not_live"]
    if complete:
        followed.append("volume")
    return report.following(earlier, *followed)


def _notes_on_source(
    reading: LogReading, report: DriftReport, fuller: list[str]
) -> list[DriftFinding]:
    """Returns what reading found, and notes on what the source lacks.

    `fuller` are the weeks of which the store has more rows than the source.
    """
    notes = list(reading.findings)
    if reading.synthetic_ids and not reading.synthetic:
        message = "These executions are SYNTHETIC. They are not part of production's history."
        notes.insert(0, DriftFinding(kind="synthetic", message=message))
    if not report.rows:
        rest = "It has none."
        if reading.summaries:
            span = weeks.span(sorted(reading.summaries))
            rest = f"It has some in {span}: --week names another week."
        message = f"{reading.source} has no executions in {report.week}. {rest}"
        return [DriftFinding(kind="no_data", message=message), *notes]
    used = (*report.reference, report.week)
    if stored := [week for week in used if week in fuller or week not in reading.summaries]:
        names = short_list(stored)
        message = f"The source no longer holds all of {names}, so the stored counts were used."
        notes.append(DriftFinding(kind="history", message=message))
    if not report.complete:
        message = "This week is not over. Its volume is not judged, and this report is not stored."
        notes.append(DriftFinding(kind="history", message=message))
    return notes


def _with_versions_not_live(
    settings: DriftSettings,
    report: DriftReport,
    known: dict[str, WeekSummary],
    ledger: Ledger,
    now: datetime,
) -> DriftReport:
    """The versions of an acknowledged week raise no alarm: a log may have its own names."""
    if settings.suite is None:
        return report
    switch = settings.suite.spec.release.switch_time
    excused: set[str] = set()
    if report.acknowledgement and report.acknowledgement.week in known:
        excused = {cell.version for cell in known[report.acknowledgement.week].cells}
    if excused:  # a name that cleargate knows is no other name for the live version
        excused -= {run.prompt_version for run in ledger.runs}
    strays = list(find_strays(known[report.week], settings.zone, ledger, switch, excused))
    is_latest = report.week >= choose_week(settings, None, now)
    announced = unreleased_announcement(ledger, switch, now) if is_latest else None
    alarm = not_live_alarm(strays, report.rows, settings.spec.critical, ledger, announced)
    if alarm is None:
        return report
    going_on = tuple(stray.version for stray in strays if stray.goes_on)
    return report.model_copy(update={"not_live": going_on}).with_findings([alarm])


def sample(
    settings: DriftSettings, reading: LogReading, report: DriftReport
) -> tuple[DriftReport, Sample]:
    """Returns the executions to review, and the report with their ids."""
    picks = None
    read_rows = reading.summaries[report.week].rows if report.week in reading.summaries else 0
    if report.rows > read_rows:
        # The stored sample was drawn when the source still had the whole week.
        earlier = history.latest_report(settings.store, report.week)
        if earlier and earlier.made_up == report.made_up:
            picks = Sample.load(settings.store, earlier)
    if picks is None:
        as_read = report.model_copy(update={"rows": read_rows})
        picks = sample_for_review(reading.candidates, as_read, settings)
    return picks.into(report), picks


def store(
    settings: DriftSettings,
    reading: LogReading,
    report: DriftReport,
    picks: Sample,
    now: datetime | None = None,
) -> DriftReport:
    """Keeps every finished week's summary, and the report. Nothing synthetic is kept."""
    if reading.synthetic:
        return report
    last_complete = choose_week(settings, None, now)
    _, fuller = _known_weeks(settings, reading)
    fresh = [
        summary
        for week, summary in reading.summaries.items()
        if week <= last_complete and week not in fuller
    ]
    history.revise(settings.store, _kind_of_summaries(reading), fresh)
    if report.complete:
        if len(picks):
            sampled = report.sampled.model_copy(update={"file": picks.save(settings.store)})
            report = report.model_copy(update={"sampled": sampled})
        kind = history.SYNTHETIC_REPORTS if report.made_up else history.REPORTS
        history.revise(settings.store, kind, [report])
    return report


def logged_sample(
    settings: DriftSettings,
    executions: str | Path | None,
    week: str | None,
    rows: int,
    seed: int = 0,
) -> Sample:
    """Returns up to `rows` of a week's executions, drawn at random. Nothing is stored or called.

    The same executions and seed give the same sample in any order or format, and a smaller sample
    is the start of a larger one. Raises InputError if the week has no executions.
    """
    week = choose_week(settings, week)
    source = open_source(settings, executions, week)
    table, count = read_random(settings, source, week, rows, seed)
    if not count:
        raise InputError(f"{source.name} has no executions in {week}.", "Name another with --week.")
    table = table.drop_columns("key").append_column("flagged", pa.repeat(False, len(table)))
    return Sample(week, settings.spec.timezone, len(table) / count, table)


def choose_week(settings: DriftSettings, week: str | None, now: datetime | None = None) -> str:
    """Returns the week as named, or the last complete one in the suite's zone."""
    if week:
        return weeks.parse_week(week)
    return weeks.last_complete(now or datetime.now(UTC), settings.zone)


def _kind_of_summaries(reading: LogReading) -> str:
    return history.SYNTHETIC_SUMMARIES if reading.synthetic_ids else history.SUMMARIES


def _known_weeks(
    settings: DriftSettings, reading: LogReading
) -> tuple[dict[str, WeekSummary], list[str]]:
    """Returns the weeks of the source and the store, and the names of those fuller in the store."""
    stored: dict[str, WeekSummary] = {}
    if not reading.synthetic:
        for week, summary in history.summaries(settings.store, _kind_of_summaries(reading)).items():
            stored[week] = respelled(summary, settings, reading.respelled)
    # The store stands in for a week that the source has outgrown. A source that should have the
    # week and has not, as after a failed export, is NO_DATA.
    if reading.week not in reading.summaries and reading.week >= min(reading.summaries, default=""):
        stored.pop(reading.week, None)
    return history.merge(stored, reading.summaries, reading.week, overwrites=reading.overwrites)
