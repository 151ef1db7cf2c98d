"""The tasks of a shadow run, beside those that it shares with an evaluation."""

from prefect.artifacts import create_markdown_artifact

from cleargate.gate.draws import Draws
from cleargate.monitor.shadow.evidence import ShadowEvidence, gather
from cleargate.monitor.shadow.plan import ShadowPlan, TrafficChoice, plan_shadow
from cleargate.monitor.shadow.report import ShadowReport
from cleargate.posts.delivery import Delivery
from cleargate.posts.runs import post_shadow
from cleargate.reports.markdown import report_markdown
from cleargate.reports.report import Report
from cleargate.reports.views.shadow import impersonal, shadow_report
from cleargate.runs.options import Options
from cleargate.tasks.step import artifact_key, flow_run_page, step


@step
def sample_traffic(suite: str, options: Options, traffic: TrafficChoice) -> ShadowPlan:
    return plan_shadow(suite, options, traffic, discreet=True)


@step
def compare_versions(shadow: ShadowPlan, draws: Draws) -> ShadowEvidence:
    return gather(shadow, draws)


@step
def publish_report(result: ShadowReport, shadow: ShadowPlan) -> Report:
    report = shadow_report(impersonal(result), shadow.plan.suite.argument)
    key = artifact_key(result.suite, "shadow")
    create_markdown_artifact(report_markdown(report), key, result.verdict)
    return report


@step
def post_to_slack(report: ShadowReport, shadow: ShadowPlan) -> Delivery:
    return post_shadow(report, shadow.plan.suite, flow_run_page())
