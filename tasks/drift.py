"""One task for each step of the weekly and daily checks. Each only calls the engine."""

from prefect.artifacts import create_markdown_artifact, create_table_artifact

from cleargate.ledger import Ledger
from cleargate.monitor.daily import check_today
from cleargate.monitor.drift import steps
from cleargate.monitor.drift.privacy import impersonal
from cleargate.monitor.drift.reading import Reading
from cleargate.monitor.drift.replay import replay
from cleargate.monitor.drift.replays import DailyReplay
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
def read_executions(watch: DriftSettings, executions: str | None, week: str | None) -> Reading:
    return steps.read(watch, executions, week, discreet=True)


@step
def compare_weeks(watch: DriftSettings, reading: Reading) -> DriftReport:
    return steps.compare(watch, reading)


@step
def replay_baseline(suite: Suite, report: DriftReport) -> DriftReport:
    return replay(suite, report)


@step
def draw_sample(
    watch: DriftSettings, reading: Reading, report: DriftReport
) -> tuple[DriftReport, Sample]:
    return steps.sample(watch, reading, report)


@step
def queue_reviews(watch: DriftSettings, report: DriftReport, picks: Sample) -> DriftReport:
    return queue_week(watch.store, report, picks)


@step
def store_report(
    watch: DriftSettings, reading: Reading, report: DriftReport, picks: Sample
) -> DriftReport:
    report = steps.store(watch, reading, report, picks)
    about = f"{report.week}: {report.headline}"
    assert watch.suite
    week = impersonal(report)
    markdown = report_markdown(drift_report(week, watch.suite, production(Ledger(watch.store))))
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
def post_to_slack(watch: DriftSettings, report: DriftReport) -> Delivery:
    return announce(watch, report, flow_run_page())


@step
def replay_today(suite: Suite) -> DailyReplay:
    return check_today(suite)


@step
def post_replay(suite: Suite, result: DailyReplay) -> Delivery:
    return announce_replay(suite, result, flow_run_page())
