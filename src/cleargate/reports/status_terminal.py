"""Where a suite stands, for the terminal: the hold first."""

from cleargate.monitor.status import SuiteStatus
from cleargate.reports import words
from cleargate.reports.review_terminal import hold_line, queue_line
from cleargate.reports.terminal import Terminal

_MOST_ALARMS = 3


def print_status(status: SuiteStatus, suite: str) -> None:
    """`suite` is its name on the command line."""
    out = Terminal()
    out.banner("HOLD" if status.hold else "NO HOLD", "bad" if status.hold else "good", status.suite)
    for hold in status.holds:
        out.line(hold.reason, indent=2)
        out.line(hold_line(hold), indent=2)
    if status.last_hold and not status.hold:
        out.line(hold_line(status.last_hold), "dim", indent=2)
    out.line()
    out.line(f"Live      {_live(status)}")
    out.line(f"Last run  {_last_run(status)}")
    out.line(f"Drift     {_drift(status)}")
    for alarm in status.drift.alarms[:_MOST_ALARMS] if status.drift else ():
        out.line(alarm, indent=10)
    out.line(f"Queue     {queue_line(status.queue)}")
    if status.hold:
        out.line()
        if any(hold.waiting for hold in status.holds):
            out.line(f"Review:  cleargate review {suite}")
        out.line(f"Release: cleargate review release {suite} --by NAME --reason TEXT")


def _live(status: SuiteStatus) -> str:
    if (live := status.live) is None:
        return "no deployment is recorded"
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
