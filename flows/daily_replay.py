"""Replay the baseline on today's model → set a hold for a CRITICAL fall → Slack, if it is news."""

from prefect import flow, get_run_logger
from prefect.client.schemas.objects import State
from prefect.states import Completed

from cleargate.flows.alerts import report_trouble
from cleargate.flows.labels import label_run, suite_and_version
from cleargate.monitor.drift.history import DailyReplay
from cleargate.suite.load import load_suite
from cleargate.tasks import drift as tasks
from cleargate.tasks.step import load_secret_blocks, quote


@flow(
    name="daily_replay",
    persist_result=False,
    on_failure=[report_trouble],
    on_crashed=[report_trouble],
    on_cancellation=[report_trouble],
)
def daily_replay(suite: str, slack: bool = True) -> State[DailyReplay]:
    """See whether the model has changed: Ok, Warning, Critical or NoData.

    Args:
        suite: The path of the suite's file or folder, on the worker.
        slack: Post to Slack if the result differs from the last one.
    """
    load_secret_blocks()
    label_run("replay", suite_and_version(suite)[0], None)
    loaded = quote(load_suite(suite))
    result = tasks.replay_today(loaded)
    if slack:
        get_run_logger().info("%s", tasks.post_replay(loaded, quote(result)).line)
    name = result.level.title().replace("_", "")
    return Completed(name=name, message=result.message, data=result)
