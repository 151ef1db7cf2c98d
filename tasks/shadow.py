"""The tasks of a shadow run, beside those that it shares with an evaluation."""

from prefect.artifacts import create_markdown_artifact

from cleargate.gate.rules import Drawn
from cleargate.monitor.shadow.evidence import Evidence, gather
from cleargate.monitor.shadow.plan import ShadowPlan, Traffic, plan_shadow
from cleargate.monitor.shadow.report import ShadowReport
from cleargate.reports.shadow import post_shadow, shadow_markdown
from cleargate.reports.slack import Delivery
from cleargate.runs.options import Options
from cleargate.tasks.step import artifact_key, flow_run_page, step


@step
def sample_traffic(suite: str, options: Options, traffic: Traffic) -> ShadowPlan:
    return plan_shadow(suite, options, traffic, discreet=True)


@step
def compare_versions(shadow: ShadowPlan, drawn: Drawn) -> Evidence:
    return gather(shadow, drawn)


@step
def publish_report(report: ShadowReport) -> None:
    key = artifact_key(report.suite, "shadow")
    create_markdown_artifact(shadow_markdown(report), key, report.verdict)


@step
def post_to_slack(report: ShadowReport, shadow: ShadowPlan) -> Delivery:
    return post_shadow(report, shadow.plan.suite, flow_run_page())
