"""One task for each step of the weekly drift check. Each only calls the engine."""

from prefect.artifacts import create_markdown_artifact, create_table_artifact

from cleargate.monitor.drift import steps
from cleargate.monitor.drift.reading import Reading
from cleargate.monitor.drift.replay import replay
from cleargate.monitor.drift.report import DriftReport
from cleargate.monitor.drift.sample import Sample
from cleargate.monitor.drift.settings import DriftSettings
from cleargate.monitor.weekly import queue_week
from cleargate.reports.announce import announce
from cleargate.reports.drift_posts import drift_markdown, measure_rows
from cleargate.reports.slack import Delivery
from cleargate.suite.load import Suite
from cleargate.tasks.step import artifact_key, flow_run_page, step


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
    create_markdown_artifact(drift_markdown(report), artifact_key(report.suite, "drift"), about)
    if rows := measure_rows(report):
        create_table_artifact(rows, artifact_key(report.suite, "drift-measures"), about)
    return report


@step
def post_to_slack(watch: DriftSettings, report: DriftReport) -> Delivery:
    return announce(watch, report, flow_run_page())
