"""Raises an alarm when the log or an event shows production on a version that is not live."""

from collections import Counter
from collections.abc import Collection, Iterator
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from cleargate.errors import short_list
from cleargate.ledger import Ledger
from cleargate.model.text import plural
from cleargate.model.value import value_class
from cleargate.monitor.drift import weeks
from cleargate.monitor.drift.report import RARE, AlarmLevel, DriftCause, DriftFinding
from cleargate.monitor.drift.summary import WeekSummary


@value_class
class Stray:
    """A version that served when it was not live, nor about to be, nor just replaced."""

    version: str
    rows: int
    rows_since_first_release: int
    goes_on: bool
    """It still served in the last day of the week's log."""


def find_strays(
    summary: WeekSummary,
    zone: ZoneInfo,
    ledger: Ledger,
    switch: timedelta,
    excused: Collection[str],
) -> Iterator[Stray]:
    """Yields the versions that served when not live: none, if no deployment is recorded."""
    if not ledger.deployments or "version" not in summary.roles:
        return
    start = weeks.start(summary.week, zone).astimezone(UTC)
    first_release = ledger.deployments[0].deployed_at
    released = {deployment.version.casefold() for deployment in ledger.deployments}
    totals: Counter[str] = Counter()
    for cell in summary.cells:
        totals[cell.version] += cell.rows
    for version in sorted(totals.keys() - {"", *excused}):
        periods = list(_periods(summary, version, totals[version], start))
        _, last_served, _ = periods[-1]
        goes_on = last_served > start + timedelta(seconds=summary.last - weeks.DAY)
        rows_before_first_release = rows_since_first_release = 0
        for begin, end, rows in periods:
            live = ledger.live_between(begin - switch, end + switch)
            if any(deployment.version.casefold() == version.casefold() for deployment in live):
                continue
            if end > first_release + switch:
                rows_since_first_release += rows
            elif goes_on and version.casefold() not in released:
                # Nothing was live then, but nothing shows that it has stopped.
                rows_before_first_release += rows
        stray_rows = rows_before_first_release + rows_since_first_release
        if stray_rows >= RARE:
            yield Stray(version, stray_rows, rows_since_first_release, goes_on)


def _periods(
    summary: WeekSummary, version: str, rows: int, start: datetime
) -> Iterator[tuple[datetime, datetime, int]]:
    """Yields each hour in which the version served, with its rows. A stored week has no hours."""
    if not summary.hours.get(version):
        yield start, start + timedelta(seconds=summary.last), rows
    for hour, count in sorted(summary.hours.get(version, {}).items()):
        yield start + timedelta(hours=hour), start + timedelta(hours=hour + 1), count


def not_live_alarm(
    strays: Collection[Stray], rows: int, critical: float, ledger: Ledger, announced: str | None
) -> DriftFinding | None:
    """Returns the alarm. It is CRITICAL for a BLOCKED version, or for a large share of the week."""
    names = [stray.version for stray in strays]
    if announced:
        names.append(announced)
    if not names:
        return None
    blocks = ledger.blocks(lambda run: run.prompt_version in names)
    open_blocks = (block for block in blocks if block.run_id not in ledger.closed_blocks)
    blocked = {block.version for block in open_blocks if block.version in names}

    def described(version: str, source: str) -> str:
        if version in blocked:
            return f"{version} (BLOCKED; {source})"
        return f"{version} ({source})"

    listed = [described(stray.version, plural(stray.rows, "execution")) for stray in strays]
    if announced:
        listed.append(described(announced, "by an event"))
    is_large = sum(stray.rows_since_first_release for stray in strays) > critical * rows
    level = AlarmLevel.CRITICAL if blocked or is_large else AlarmLevel.WARNING
    assert ledger.live
    return DriftFinding(
        kind="not_live",
        message=f"Production served what was not released: {short_list(listed)}.",
        level=level,
        cause=DriftCause.PROMPT,
        evidence=(f"The live version is {ledger.live.version}.",),
    )
