"""What every Slack post starts with: the state of production, what to do next, and links."""

import shlex
from collections.abc import Sequence
from dataclasses import replace
from urllib.parse import quote

from cleargate.errors import some
from cleargate.monitor.production import Production
from cleargate.reports.slack import Link, Message, Step
from cleargate.suite.load import Suite

BY_ME = '--by "$(whoami)"'
"""A shell fills in the name, so that a command can be pasted as it is."""
REVIEW_QUEUE = ("Review queue", "/review")


def briefed(
    message: Message,
    suite: Suite,
    now: Production,
    *,
    steps: Sequence[Step] = (),
    pages: Sequence[tuple[str, str]] = (),
    flow_run: str | None = None,
    urgent: bool = False,
) -> Message:
    """`pages` are labels with paths in the dashboard. A failing version's step comes first."""
    slack = suite.spec.slack
    pages = [*pages, *[REVIEW_QUEUE] * bool(now.held and REVIEW_QUEUE not in pages)]
    links = [
        Link(label, slack.dashboard.rstrip("/") + path) for label, path in pages if slack.dashboard
    ]
    links += [Link("Flow run", flow_run)] if flow_run else []
    reason = f"{now.version} is live and failing"
    first = [way_back(suite.argument, now.back_to, reason)] if now.failing else []
    return replace(
        message,
        state=f"{state_line(now)} {message.state}".strip(),
        steps=[*first, *steps],
        links=links,
        mentions=slack.mention if urgent else (),
    )


def report_page(run_id: str) -> tuple[str, str]:
    return "Report", f"/runs/{quote(run_id)}"


def state_line(now: Production) -> str:
    """Such as "Production: v2 is live and failing. It is on hold for 2026-W50."."""
    hold = f" It is on hold for {some(now.held, 3)}." if now.held else ""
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


def way_back(suite: str, back_to: str | None, reason: str, when: str = "") -> Step:
    """The rollback command. It names the version, so pasting it twice goes no further back."""
    if back_to is None:
        return Step(
            "No earlier version is left to roll back to. Check the provider, then run it again, "
            "or release a fix:",
            f"cleargate run {suite}",
        )
    return Step(
        f"{when}{'switch' if when else 'Switch'} production back to {back_to}, and run:",
        f"cleargate rollback {suite} --prompt {shlex.quote(back_to)} {BY_ME} "
        f"--reason {shlex.quote(reason)}",
    )


def end_hold(suite: Suite, now: Production) -> Step:
    if week := now.needs_release:
        return Step(
            "Once the cause is dealt with, end the hold:",
            f"cleargate review release {suite.argument} --week {week} {BY_ME} --reason resolved",
        )
    text = "To end the hold, review its flagged executions:"
    return Step(text, f"cleargate review {suite.argument}")
