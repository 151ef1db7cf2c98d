"""Read executions → compare weeks → replay the baseline → sample → queue → store → Slack."""

import time
from datetime import UTC, datetime, timedelta

from prefect import flow, get_run_logger
from prefect.client.orchestration import get_client
from prefect.client.schemas.filters import FlowRunFilter
from prefect.client.schemas.objects import FlowRun, State
from prefect.context import FlowRunContext
from prefect.states import Completed

from cleargate.flows.alerts import report_trouble
from cleargate.flows.labels import label_run, suite_and_version
from cleargate.model.value import value_class
from cleargate.monitor.drift import history, weeks
from cleargate.monitor.drift.report import DriftReport
from cleargate.monitor.drift.settings import DriftSettings, drift_settings
from cleargate.suite.load import load_suite
from cleargate.tasks import drift as tasks
from cleargate.tasks.step import load_secret_blocks, quote

_MOST_MISSED = 8
_PATIENCE = timedelta(minutes=30)
_POLL_SECONDS = 2


@value_class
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
    settings = quote(drift_settings(loaded))
    if not week:
        *missed, week = _weeks_due(drift_settings(loaded))
        label_run("drift", loaded.name, week)
        for earlier in missed:  # with no replay, as today's model says nothing about that week
            weekly_drift(suite, executions, earlier, slack, replay=False, return_state=True)
    reading = quote(tasks.read_executions(settings, executions, week))
    report = tasks.compare_weeks(settings, reading)
    if replay:
        report = tasks.replay_baseline(quote(loaded), quote(report))
    report, sample = tasks.draw_sample(settings, reading, quote(report))
    report = tasks.queue_reviews(settings, quote(report), quote(sample))
    report = tasks.store_report(settings, reading, quote(report), quote(sample))
    news = None
    if slack:
        posted = tasks.post_to_slack(settings, quote(report))
        news = posted.news
        if not posted.is_wanted:
            get_run_logger().info("%s", posted.line)
    return _ended(Checked(report, news))


def _ended(result: Checked) -> State[Checked]:
    """Returns the flow's final state.

    An alarm is a check that worked, so the flow completes, and is not retried.
    """
    report = result.report
    if result.slack:
        get_run_logger().info("%s", result.slack)
    findings = [finding.message for finding in (*report.caveats, *report.alarms[:1])]
    message = " ".join([f"{report.headline}: {report.suite}, {report.week}.", *findings])
    return Completed(name=report.level.title().replace("_", ""), message=message, data=result)


def _weeks_due(settings: DriftSettings) -> list[str]:
    """Returns the weeks that this flow run has to check, oldest first.

    After an outage, scheduled checks start late and together, and each week still gets one.
    The last is the week before the one in which the run was due, however late it starts. Any others
    have had no run: Prefect schedules only three ahead, and a run may have failed.
    """
    context = FlowRunContext.get()
    flow_run = context.flow_run if context else None
    now = datetime.now(UTC)
    if not (flow_run and flow_run.deployment_id and flow_run.expected_start_time):
        return [weeks.last_complete(now, settings.zone)]
    while _earlier_is_running(flow_run):  # a week's report builds on that of the week before
        time.sleep(_POLL_SECONDS)
    due = weeks.last_complete(min(flow_run.expected_start_time, now), settings.zone)
    newest = max(history.reported_weeks(settings.store), default=due)
    before = (weeks.shift(due, -back) for back in range(_MOST_MISSED, 0, -1))
    return [*(week for week in before if week > newest), due]


def _earlier_is_running(flow_run: FlowRun) -> bool:
    """Whether a check of the same suite that was due earlier is under way.

    A run whose worker died stays Running for ever, so one that began long ago does not count.
    """
    started = FlowRunFilter.model_validate(
        {
            "deployment_id": {"any_": [flow_run.deployment_id]},
            "expected_start_time": {"before_": flow_run.expected_start_time},
            "state": {"type": {"any_": ["PENDING", "RUNNING"]}},
        }
    )
    with get_client(sync_client=True) as client:
        others = client.read_flow_runs(flow_run_filter=started)
    return any(
        other.expected_start_time != flow_run.expected_start_time
        and other.parameters.get("suite") == flow_run.parameters.get("suite")
        and other.state
        and datetime.now(UTC) - other.state.timestamp < _PATIENCE
        for other in others
    )
