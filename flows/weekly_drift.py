"""Read executions → compare weeks → replay the baseline → sample → queue → store → Slack."""

from dataclasses import dataclass

from prefect import flow, get_run_logger
from prefect.client.schemas.objects import State
from prefect.states import Completed

from cleargate.flows.labels import label_run, suite_and_version
from cleargate.flows.late_weeks import weeks_due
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
    on_cancellation=[report_trouble],
)
def weekly_drift(
    suite: str,
    executions: str | None = None,
    week: str | None = None,
    slack: bool = True,
    replay: bool = True,
) -> State[Checked]:
    """Compare a week of production with the four before it: Ok, Warning, Critical or NoData.

    Args:
        suite: The path of the suite's file or folder, on the worker.
        executions: Where production's executions are. By default, the suite's drift.executions.
        week: An ISO week, such as 2026-W50. By default, the last that ended before the run was due.
        slack: Post the result to Slack.
        replay: Run the fixtures too, to see whether the model has changed. This calls the model.
    """
    load_secret_blocks()
    label_run("drift", suite_and_version(suite)[0], week)
    loaded = load_suite(suite)
    watched = quote(drift_settings(loaded))
    if not week:
        *missed, week = weeks_due(drift_settings(loaded))
        label_run("drift", loaded.name, week)
        for earlier in missed:  # with no replay, as today's model says nothing about that week
            weekly_drift(suite, executions, earlier, slack, replay=False, return_state=True)
    reading = quote(tasks.read_executions(watched, executions, week))
    report = tasks.compare_weeks(watched, reading)
    if replay:
        report = tasks.replay_baseline(quote(loaded), quote(report))
    report, picks = tasks.draw_sample(watched, reading, quote(report))
    report = tasks.queue_reviews(watched, quote(report), quote(picks))
    report = tasks.store_report(watched, reading, quote(report), quote(picks))
    posted = tasks.post_to_slack(watched, quote(report)) if slack else None
    if posted and not posted.is_wanted:
        get_run_logger().info("%s", posted.line)
    return _ended(Checked(report, posted.news if posted else None))


def _ended(result: Checked) -> State[Checked]:
    """An alarm is a check that worked, so the flow completes, and is not retried."""
    report = result.report
    if result.slack:
        get_run_logger().info("%s", result.slack)
    said = [finding.message for finding in (*report.caveats, *report.alarms[:1])]
    message = " ".join([f"{report.headline}: {report.suite}, {report.week}.", *said])
    return Completed(name=report.level.title().replace("_", ""), message=message, data=result)
