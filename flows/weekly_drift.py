"""Read executions → compare weeks → replay the baseline → sample → queue → store → Slack."""

from dataclasses import dataclass

from prefect import flow, get_run_logger
from prefect.client.schemas.objects import State
from prefect.states import Completed

from cleargate.flows.trouble import report_trouble
from cleargate.monitor.drift.report import DriftReport
from cleargate.monitor.drift.settings import drift_settings
from cleargate.suite.load import load_suite
from cleargate.tasks import drift as tasks
from cleargate.tasks.step import load_secret_blocks, quote


@dataclass(frozen=True)
class Checked:
    report: DriftReport
    slack: str | None
    """What became of the post, if one was asked for."""


@flow(
    name="weekly_drift",
    persist_result=False,
    on_failure=[report_trouble],
    on_crashed=[report_trouble],
)
def weekly_drift(
    suite: str,
    executions: str | None = None,
    week: str | None = None,
    slack: bool = True,
    replay: bool = True,
) -> State[Checked]:
    """Compare a week of production with the four before it: Ok, Warning, Critical or NoData."""
    load_secret_blocks()
    loaded = load_suite(suite)
    watched = quote(drift_settings(loaded))
    reading = quote(tasks.read_executions(watched, executions, week))
    report = tasks.compare_weeks(watched, reading)
    if replay:
        report = tasks.replay_baseline(quote(loaded), quote(report))
    report, picks = tasks.draw_sample(watched, reading, quote(report))
    report = tasks.queue_reviews(watched, quote(report), quote(picks))
    report = tasks.store_report(watched, reading, quote(report), quote(picks))
    posted = tasks.post_to_slack(watched, quote(report)).line if slack else None
    return _ended(Checked(report, posted))


def _ended(result: Checked) -> State[Checked]:
    """An alarm is a check that worked, so the flow completes, and is not retried."""
    report = result.report
    if result.slack:
        get_run_logger().info("%s", result.slack)
    said = [finding.message for finding in (*report.caveats, *report.alarms[:1])]
    message = " ".join([f"{report.headline}: {report.suite}, {report.week}.", *said])
    return Completed(name=report.level.title().replace("_", ""), message=message, data=result)
