"""A drift check, step by step: read, compare, sample, store. A Prefect task may wrap each one.

A flow may add to the report on the way: the replay before `sample`, which flags executions for
a CRITICAL report, and `with_reviews` before `store`. `weekly.check_week` does both.
"""

from contextlib import nullcontext
from datetime import UTC, datetime
from pathlib import Path

import pyarrow as pa

from cleargate.errors import InputError
from cleargate.ledger import Ledger
from cleargate.monitor.drift import history, weeks
from cleargate.monitor.drift.comparison import compare_weeks
from cleargate.monitor.drift.measures import respelled
from cleargate.monitor.drift.not_live import not_live_alarm, strays
from cleargate.monitor.drift.privacy import withholding
from cleargate.monitor.drift.reading import Reading, read_random, read_source
from cleargate.monitor.drift.report import DriftFinding, DriftReport
from cleargate.monitor.drift.sample import Sample, sample_for_review
from cleargate.monitor.drift.settings import DriftSettings
from cleargate.monitor.drift.sources import Source, open_source
from cleargate.monitor.drift.summary import WeekSummary
from cleargate.release.production import unreleased_announcement


def check_drift(
    settings: DriftSettings,
    executions: str | Path | Source | None = None,
    week: str | None = None,
    now: datetime | None = None,
) -> tuple[DriftReport, Sample]:
    """All four steps. Running a week again with the same rows stores nothing new."""
    reading = read(settings, executions, week, now)
    report, picks = sample(settings, reading, compare(settings, reading, now))
    return store(settings, reading, report, picks, now), picks


def read(
    settings: DriftSettings,
    executions: str | Path | Source | None = None,
    week: str | None = None,
    now: datetime | None = None,
    *,
    discreet: bool = False,
) -> Reading:
    """Read the executions: by default the suite's `drift.executions`, for the last complete week.

    With `discreet`, no error quotes a cell.
    """
    week = choose_week(settings, week, now)
    source = (
        executions if isinstance(executions, Source) else open_source(settings, executions, week)
    )
    with withholding() if discreet else nullcontext():
        return read_source(settings, source, week)


def compare(settings: DriftSettings, reading: Reading, now: datetime | None = None) -> DriftReport:
    """Compare the week with what the source and the store know of the weeks before it."""
    week = reading.week
    known, fuller = _known(settings, reading)
    acknowledgement, earlier, shipped = None, None, {}
    ledger = Ledger(settings.store)
    if not reading.synthetic:
        acknowledgement = history.acknowledgement_for(settings.store, week, reading.synthetic_ids)
        reports = history.reports_before(settings.store, week, synthetic=reading.synthetic_ids)
        earlier = next((one for one in reports if one.rows), None)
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
    notes = list(reading.findings)
    if reading.synthetic_ids and not reading.synthetic:
        message = "These executions are SYNTHETIC. They are not part of production's history."
        notes.insert(0, DriftFinding(kind="synthetic", message=message))
    used = (*report.reference, week) if report.rows else ()
    if stored := [one for one in used if one in fuller or one not in reading.summaries]:
        notes.append(history.from_store(stored))
    if not report.rows:
        held = weeks.span(sorted(reading.summaries)) if reading.summaries else None
        rest = f"It has some in {held}: --week names another week." if held else "It has none."
        message = f"{reading.source} has no executions in {week}. {rest}"
        notes.insert(0, DriftFinding(kind="no_data", message=message))
    elif not complete:
        message = "This week is not over. Its volume is not judged, and this report is not stored."
        notes.append(DriftFinding(kind="history", message=message))
    # Synthetic versions were never meant to be deployed.
    kept = [one for one in report.findings if not reading.synthetic or one.kind != "not_deployed"]
    update = {
        "findings": tuple(kept),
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
    judged = ["unreadable", "not_live", "volume"] if complete else ["unreadable", "not_live"]
    return report.following(earlier, *judged)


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
    accepted = known.get(report.acknowledgement.week) if report.acknowledgement else None
    excused = {cell.version for cell in accepted.cells} if accepted else set()
    if excused:  # a name that cleargate knows is no other name for the live version
        excused -= {run.prompt_version for run in ledger.runs}
    found = list(strays(known[report.week], settings.zone, ledger, switch, excused))
    is_latest = report.week >= choose_week(settings, None, now)
    announced = unreleased_announcement(ledger, switch, now) if is_latest else None
    alarm = not_live_alarm(found, report.rows, settings.spec.critical, ledger, announced)
    if alarm is None:
        return report
    going_on = tuple(stray.version for stray in found if stray.goes_on)
    return report.model_copy(update={"not_live": going_on}).with_findings([alarm])


def sample(
    settings: DriftSettings, reading: Reading, report: DriftReport
) -> tuple[DriftReport, Sample]:
    """The executions to review, and the report with their ids."""
    picks = None
    read_rows = reading.summaries[report.week].rows if report.week in reading.summaries else 0
    earlier = (
        history.latest_report(settings.store, report.week) if report.rows > read_rows else None
    )
    if earlier and earlier.made_up == report.made_up:
        picks = Sample.load(
            settings.store, earlier
        )  # drawn when the source still had the whole week
    if picks is None:
        picks = sample_for_review(
            reading.candidates, report.model_copy(update={"rows": read_rows}), settings
        )
    return picks.into(report), picks


def store(
    settings: DriftSettings,
    reading: Reading,
    report: DriftReport,
    picks: Sample,
    now: datetime | None = None,
) -> DriftReport:
    """Keep every finished week's summary, and the report. Nothing synthetic is kept."""
    if reading.synthetic:
        return report
    last = choose_week(settings, None, now)
    _, fuller = _known(settings, reading)
    fresh = [one for week, one in reading.summaries.items() if week <= last and week not in fuller]
    history.revise(settings.store, _kind(reading), fresh)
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
    """Up to `rows` of a week's executions, drawn at random. Nothing is stored or called.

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
    """The week as named, or the last complete one in the suite's zone."""
    if week:
        return weeks.parse_week(week)
    return weeks.last_complete(now or datetime.now(UTC), settings.zone)


def _kind(reading: Reading) -> str:
    return history.SYNTHETIC_SUMMARIES if reading.synthetic_ids else history.SUMMARIES


def _known(settings: DriftSettings, reading: Reading) -> tuple[dict[str, WeekSummary], list[str]]:
    stored = {} if reading.synthetic else history.summaries(settings.store, _kind(reading))
    stored = {week: respelled(one, settings, reading.respelled) for week, one in stored.items()}
    # The store stands in for a week that the source has outgrown. A source that should have the
    # week and has not, as after a failed export, is NO_DATA.
    if reading.week not in reading.summaries and reading.week >= min(reading.summaries, default=""):
        stored.pop(reading.week, None)
    return history.merge(stored, reading.summaries, reading.week, overwrites=reading.overwrites)
