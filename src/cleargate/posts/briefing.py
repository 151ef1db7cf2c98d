"""Makes a post of a report, with the state of production, links and mentions."""

from collections.abc import Sequence
from dataclasses import replace
from urllib.parse import quote

from cleargate.errors import short_list
from cleargate.posts.delivery import carries_files
from cleargate.release.advice import step_for_failing_version
from cleargate.release.production import Production
from cleargate.reports.report import Link, Report
from cleargate.reports.slack import File, Message
from cleargate.suite.load import Suite

REVIEW_QUEUE = Link("Review queue", "/review")


def message_of(
    report: Report,
    suite: Suite,
    now: Production,
    *,
    pages: Sequence[Link] = (),
    flow_run: str | None = None,
    urgent: bool = False,
) -> Message:
    """Returns the post. `pages` are in the dashboard. A failing version's step comes first."""
    slack = suite.spec.slack
    if now.held and REVIEW_QUEUE not in pages:
        pages = [*pages, REVIEW_QUEUE]
    links = []
    if slack.dashboard:
        links = [Link(page.label, slack.dashboard.rstrip("/") + page.address) for page in pages]
    if flow_run:
        links.append(Link("Flow run", flow_run))
    steps = list(report.steps)
    if now.failing:
        steps.insert(0, step_for_failing_version(suite, now, now.failing))
    return replace(
        Message.of(report),
        state=state_line(now),
        steps=list(dict.fromkeys(steps)),
        links=links,
        mentions=slack.mention if urgent else (),
    )


def with_file(message: Message, report: Report, name: str, suite: Suite) -> Message:
    """Returns the message with the whole report for its thread, if a bot is to send it."""
    if not carries_files(suite.environment):
        return message
    from cleargate.reports.html.site import report_html

    return replace(message, file=File.html(name, report_html(report)))


def report_page(run_id: str) -> Link:
    return Link("Report", f"/runs/{quote(run_id)}")


def state_line(now: Production) -> str:
    """Returns a line like: Production: v2 is live and failing. It is on hold for 2026-W50."""
    hold = f" It is on hold for {short_list(now.held, 3)}." if now.held else ""
    if now.version is None:
        return f"Production: no version is recorded as live.{hold}"
    how = " and failing" if now.failing else ""
    if now.announced:
        how += ", says an event (no deploy is recorded)"
    elif now.deployment and now.deployment.rollback:
        how += f", after a rollback from {now.deployment.rollback.replaced}"
    elif now.deployment and now.deployment.override_authorized_by:
        how += ", on an override"
    return f"Production: {now.version} is live{how}.{hold}"
