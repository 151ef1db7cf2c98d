"""Where a suite stands, for the terminal: what is wrong first."""

from collections.abc import Iterator

from cleargate.monitor.status import SuiteStatus
from cleargate.reports import words
from cleargate.reports.briefing import way_back
from cleargate.reports.review_terminal import hold_line, queue_line
from cleargate.reports.tables import Tone
from cleargate.reports.terminal import Terminal

_MOST_ALARMS = 3


def print_status(status: SuiteStatus, suite: str) -> None:
    """`suite` is its name on the command line."""
    out = Terminal()
    if not status.has_records:
        out.banner("NO RECORDS", "warn", status.suite)
        out.line(f"{status.store} has no run, deployment or drift check of this suite.", indent=2)
        out.line("So it cannot tell whether there is a hold.", indent=2)
        out.line("If the team shares a store, set CLEARGATE_STORE to it.", indent=2)
        return
    if failing := status.failing:
        out.banner("LIVE AND FAILING", "bad", f"{status.suite} {failing.version}")
        out.line(f"Run {failing.run_id}: {words.shorten(failing.reason, 300)}", indent=2)
        step = way_back(suite, failing.back_to, f"{failing.version} is live and failing")
        out.line(step.text, indent=2)
        out.line(step.command, indent=2)
    warnings = list(_silences(status, suite))
    tone: Tone = "bad" if status.hold else "warn" if warnings or failing else "good"
    out.banner("HOLD" if status.hold else "NO HOLD", tone, status.suite)
    for hold in status.holds:
        out.line(hold.reason, indent=2)
        out.line(hold_line(hold), indent=2)
    if status.last_hold and not status.hold:
        out.line(hold_line(status.last_hold), "dim", indent=2)
    for line in warnings:
        out.line(line, "yellow", indent=2)
    out.line()
    out.line(f"Live      {_live(status)}")
    if status.announced:
        out.line(f"An event has since called {status.announced} live, with no deploy.", indent=10)
    out.line(f"Last run  {_last_run(status)}")
    out.line(f"Drift     {_drift(status)}")
    for alarm in status.drift.alarms[:_MOST_ALARMS] if status.drift else ():
        out.line(alarm, indent=10)
    out.line(f"Queue     {queue_line(status.queue)}")
    out.line(f"Store     {status.store}")
    if status.hold:
        out.line()
        if any(hold.waiting for hold in status.holds):
            out.line(f"Review:  cleargate review {suite}")
        out.line(f"Release: cleargate review release {suite} --by NAME --reason TEXT")


def _silences(status: SuiteStatus, suite: str) -> Iterator[str]:
    """What should have happened, and has not."""
    if week := status.overdue_week:
        yield f"The weekly check of {week} is overdue: cleargate drift {suite} --week {week}"
    if event := status.unchecked_event:
        said = (
            f"The event for {event.version}, of {event.at:%F %R %Z}, has had no run with a verdict"
        )
        advice = ". Check Prefect's worker and the provider, then send it again."
        yield said + (advice if event.overdue else " yet.")


def _live(status: SuiteStatus) -> str:
    if (live := status.live) is None:
        return "no deployment is recorded"
    if back := live.rollback:
        since = f"{live.version}, since {live.deployed_at:%F %R %Z}"
        return f"{since}, when {back.by} rolled back {back.replaced}: {back.reason}"
    by = live.override_authorized_by
    return f"{live.version}, since {live.deployed_at:%F %R %Z}" + (
        f", on an override by {by}" if by else ""
    )


def _last_run(status: SuiteStatus) -> str:
    if (run := status.last_run) is None:
        return "none"
    version = f" for {run.prompt_version}" if run.prompt_version else ""
    return f"{run.headline}{version}, {run.started_at:%F %R %Z}: {run.summary}"


def _drift(status: SuiteStatus) -> str:
    if (drift := status.drift) is None:
        return "no week has been checked"
    rows = words.plural(drift.rows, "SYNTHETIC execution" if drift.synthetic else "execution")
    return f"{drift.headline} in {drift.week} ({rows})"
