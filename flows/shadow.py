"""Sample traffic → call both versions → validate contract → compare → report → Slack."""

from prefect import flow, get_run_logger
from prefect.client.schemas.objects import State
from prefect.states import Completed

from cleargate.flows.alerts import report_trouble
from cleargate.flows.labels import label_run, suite_and_version
from cleargate.monitor.shadow.plan import TrafficChoice
from cleargate.monitor.shadow.report import ShadowReport
from cleargate.monitor.shadow.running import run_shadow
from cleargate.reports.views.shadow import plan_lines
from cleargate.runs.driver import Steps
from cleargate.runs.options import Options
from cleargate.tasks import shadow as tasks
from cleargate.tasks.evaluation import call_model, validate_contract
from cleargate.tasks.step import load_secret_blocks, quote, quoting


class ShadowOutcome:
    """The flow's result. Prefect would walk a dataclass in search of futures."""

    def __init__(self, report: ShadowReport, slack: str | None) -> None:
        self.report = report
        self.slack = slack
        """What became of the post, if one was asked for."""


@flow(
    name="shadow",
    persist_result=False,
    on_failure=[report_trouble],
    on_crashed=[report_trouble],
    on_cancellation=[report_trouble],
)
def shadow(
    suite: str,
    prompt: str | None = None,
    executions: str | None = None,
    week: str | None = None,
    rows: int | None = None,
    against: str | None = None,
    allowance: float | None = None,
    queue: bool = False,
    model: str | None = None,
    base_url: str | None = None,
    concurrency: int | None = None,
    resume: bool = False,
    max_calls: int | None = None,
    max_cost: float | None = None,
    slack: bool = True,
) -> State[ShadowOutcome]:
    """Run a candidate beside the live version on logged inputs: Clear, Blocked or Incomplete.

    Args:
        suite: The path of the suite's file or folder, on the worker.
        prompt: The candidate. By default, the suite's target.prompt.
        executions: Where production's executions are. By default, the suite's drift.executions.
        week: An ISO week, such as 2026-W50. By default, the last complete one.
        rows: How many executions to sample. By default, the suite's shadow.rows.
        against: The live version, if not the one that was deployed.
        allowance: The share of answers that may change. By default, the suite's shadow.allowance.
        queue: Send changed rows to the review queue.
        model: Another model for the candidate, such as openai/NAME.
        base_url: Another address for the model. Prefect stores it, so put no key in it.
        concurrency: The most calls at once.
        resume: Finish an interrupted run, and pay only for the missing answers.
        max_calls: Stop with no verdict after this many calls.
        max_cost: Stop with no verdict after this many US dollars.
        slack: Post the result to Slack.
    """
    load_secret_blocks()
    label_run("shadow", *suite_and_version(suite, prompt))
    options = Options(
        prompt, model, base_url, concurrency, resume=resume, max_calls=max_calls, max_cost=max_cost
    )
    traffic = TrafficChoice(executions, week, rows, against, allowance)
    planned = tasks.sample_traffic(suite, options, traffic)
    get_run_logger().info("%s", " ".join(plan_lines(planned)))
    steps = Steps(quoting(call_model), quoting(validate_contract))
    report = run_shadow(planned, queue=queue, steps=steps, compare=quoting(tasks.compare_versions))
    shown = tasks.publish_report(quote(report), quote(planned))
    news = None
    if slack:
        posted = tasks.post_to_slack(quote(report), quote(planned))
        news = posted.news
        get_run_logger().info("%s", posted.line)
    # A blocked candidate is a gate that worked, so the flow completes, and is not retried.
    message = " ".join([f"{shown.verdict}: {shown.subject}.", *shown.reasons[:1]])
    return Completed(name=report.verdict.title(), message=message, data=ShadowOutcome(report, news))
