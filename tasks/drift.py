"""One task for each step of the weekly and daily checks. Each only calls the engine."""

from prefect.artifacts import create_markdown_artifact, create_table_artifact

from cleargate.ledger import Ledger
from cleargate.monitor.daily import check_today
from cleargate.monitor.drift import steps
from cleargate.monitor.drift.history import DailyReplay
from cleargate.monitor.drift.privacy import impersonal
from cleargate.monitor.drift.reading import LogReading
from cleargate.monitor.drift.replay import replay
from cleargate.monitor.drift.report import DriftReport
from cleargate.monitor.drift.sample import Sample
from cleargate.monitor.drift.settings import DriftSettings
from cleargate.monitor.weekly import queue_week
from cleargate.posts.delivery import Delivery
from cleargate.posts.drift import announce, announce_replay
from cleargate.release.production import production
from cleargate.reports.markdown import report_markdown
from cleargate.reports.views.drift import drift_report
from cleargate.suite.load import Suite
from cleargate.tasks.step import artifact_key, flow_run_page, step

_ARTIFACT_ROWS = 200


@step
def read_executions(
    settings: DriftSettings, executions: str | None, week: str | None
) -> LogReading:
    return steps.read(settings, executions, week, discreet=True)


@step
def compare_weeks(settings: DriftSettings, reading: LogReading) -> DriftReport:
    return steps.compare(settings, reading)


@step
def replay_baseline(suite: Suite, report: DriftReport) -> DriftReport:
    return replay(suite, report)


@step
def draw_sample(
    settings: DriftSettings, reading: LogReading, report: DriftReport
) -> tuple[DriftReport, Sample]:
    return steps.sample(settings, reading, report)


@step
def queue_reviews(settings: DriftSettings, report: DriftReport, sample: Sample) -> DriftReport:
    return queue_week(settings.store, report, sample)


@step
def store_report(
    settings: DriftSettings, reading: LogReading, report: DriftReport, sample: Sample
) -> DriftReport:
    report = steps.store(settings, reading, report, sample)
    about = f"{report.week}: {report.headline}"
    assert settings.suite
    week = impersonal(report)
    now = production(Ledger(settings.store))
    markdown = report_markdown(drift_report(week, settings.suite, now))
    create_markdown_artifact(markdown, artifact_key(report.suite, "drift"), about)
    rows = [
        {
            "measure": move.measure.label,
            "before": move.shown_before,
            "now": move.shown_now,
            "change": move.shown_change,
            "level": move.level,
        }
        for move in sorted(week.overall, key=lambda move: -move.level.rank)[:_ARTIFACT_ROWS]
    ]
    if rows:
        create_table_artifact(rows, artifact_key(report.suite, "drift-measures"), about)
    return report


@step
def post_to_slack(settings: DriftSettings, report: DriftReport) -> Delivery:
    return announce(settings, report, flow_run_page())


@step
def replay_today(suite: Suite) -> DailyReplay:
    return check_today(suite)


@step
def post_replay(suite: Suite, result: DailyReplay) -> Delivery:
    return announce_replay(suite, result, flow_run_page())
