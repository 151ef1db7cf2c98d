"""Event → known suite and version → hash → evaluate against the baseline → Slack, once."""

from typing import Any

from prefect import flow, get_run_logger
from prefect.client.schemas.objects import State
from prefect.states import Completed

from cleargate.flows.alerts import report_trouble
from cleargate.flows.evaluate import Evaluated, ended, run_steps
from cleargate.flows.labels import label_run
from cleargate.posts.runs import answer_once
from cleargate.reports.slack import Message
from cleargate.tasks import deployment as tasks
from cleargate.tasks.step import flow_run_page, load_secret_blocks, quote


# The payload's values may be of any type: a run that Prefect refuses could tell nobody why.
@flow(
    name="on_prompt_version",
    persist_result=False,
    on_failure=[report_trouble],
    on_crashed=[report_trouble],
    on_cancellation=[report_trouble],
)
def on_prompt_version(
    suites: list[str], suite: Any = None, version: Any = None, prompt_sha256: Any = None
) -> State[Any]:
    """Evaluate the version that an event names. Ends as Clear, Blocked, Incomplete or Duplicate.

    Args:
        suites: The paths of the suites that an event may name, on the worker.
        suite: The name of one of those suites, not its path.
        version: The version that was deployed, as text, such as "1.10".
        prompt_sha256: Optional. The SHA-256 of the prompt file that production has.
    """
    load_secret_blocks()
    label_run("after deploy", suite, version)
    arrival = tasks.resolve_event(suites, suite, version, prompt_sha256)
    answered = answer_once(
        arrival,
        lambda path, options: run_steps(path, options, slack=False).run,
        lambda message: tasks.post_to_slack(quote(message), quote(arrival.environment)),
        flow_run_page(),
    )
    if answered is None:
        return Completed(name="Duplicate", message="This event was already dealt with.")
    result, delivery = answered
    if isinstance(result, Message):
        get_run_logger().info("%s", delivery.line)
        return Completed(name="Incomplete", message=f"{result.header}. {' '.join(result.lead)}")
    return ended(Evaluated(result, delivery.line))
