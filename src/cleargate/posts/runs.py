"""The posts of a run, and of a shadow run."""

from contextlib import suppress
from dataclasses import replace

from cleargate.errors import CleargateError
from cleargate.gate.result import Verdict
from cleargate.ledger import Ledger
from cleargate.model.step import Step
from cleargate.monitor.shadow.report import ShadowReport
from cleargate.posts.briefing import REVIEW_QUEUE, briefed, report_page, with_file
from cleargate.posts.delivery import Delivery, is_set_up, post, undelivered
from cleargate.release.approvals import is_waiting
from cleargate.release.production import production
from cleargate.reports.report import Link, Report
from cleargate.reports.slack import Message
from cleargate.reports.views.run import run_report
from cleargate.runs.run import Run
from cleargate.suite.load import Suite


def post_run(
    run: Run, suite: Suite, flow_run: str | None = None, report: Report | None = None
) -> Delivery:
    """`report` takes the place of the run's own, where the caller knows more."""
    if not is_set_up(suite.environment):
        return undelivered(suite.environment)
    report = report or run_report(run, suite.store)
    try:
        message = run_post(run, report, suite, flow_run)
    except CleargateError as error:  # the verdict stands, and is still worth a post
        message = replace(Message.of(report), state=f"Production's state is unknown: {error.cause}")
    return post(message, suite.environment)


def run_post(
    run: Run, report: Report, suite: Suite, flow_run: str | None, announced: str | None = None
) -> Message:
    """Returns the whole post. `announced` is the version that an event named, if one started it."""
    now, shown = production(Ledger(suite.store, run.outline)), report
    is_failing = bool(now.failing and now.failing.run_id == run.run_id)
    is_unchecked = bool(
        announced and announced == now.version and run.verdict is Verdict.INCOMPLETE
    )
    if is_failing:
        reasons = [f"The run is {run.headline}.", *report.reasons]
        shown = replace(report, verdict="LIVE AND FAILING", qualifier="", reasons=reasons, steps=[])
    elif is_unchecked:
        step = Step("Fix the cause, then press Retry in Prefect, or send the event again.")
        reasons = ["The live version could not be checked.", *report.reasons]
        shown = replace(report, reasons=reasons, steps=[step])
    elif announced and announced != now.version:
        reasons = [*report.reasons, f"{announced} has been replaced since."]
        shown = replace(report, reasons=reasons, steps=[])
    pages = [report_page(run.run_id)]
    if run.obstacles and not run.cannot_ship and is_waiting(suite, now.ledger, run):
        pages.append(Link("Approvals", "/review/approvals"))
    # Whoever has just rolled back knows that something is wrong.
    is_urgent = is_failing or (is_unchecked and not (now.deployment and now.deployment.rollback))
    message = briefed(shown, suite, now, pages=pages, flow_run=flow_run, urgent=is_urgent)
    return with_file(message, report, f"{run.subject} {run.verdict}", suite)


def post_shadow(shadow: ShadowReport, suite: Suite, flow_run: str | None = None) -> Delivery:
    from cleargate.reports.views.shadow import impersonal, shadow_report

    report = shadow_report(impersonal(shadow), suite.argument)
    message = Message.of(report)
    with suppress(CleargateError):  # with the store down, the verdict is still worth a post
        pages = [Link("Report", f"/results/{shadow.result_id}")] if shadow.result_id else []
        if shadow.queued:
            pages.append(REVIEW_QUEUE)
        now = production(Ledger(suite.store))
        message = briefed(report, suite, now, pages=pages, flow_run=flow_run)
    return post(message, suite.environment)
