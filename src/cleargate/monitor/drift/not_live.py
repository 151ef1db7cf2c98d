"""Is production serving what was tested? An alarm for any other version in the log or an event."""

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from cleargate.errors import some
from cleargate.ledger import Ledger
from cleargate.model.text import plural
from cleargate.monitor.drift import weeks
from cleargate.monitor.drift.moves import RARE, Level
from cleargate.monitor.drift.report import DriftCause, DriftFinding
from cleargate.monitor.drift.summary import WeekSummary


@dataclass(frozen=True)
class Stray:
    """A version that served when it was not live, nor about to be, nor just replaced."""

    version: str
    rows: int
    rows_since_first_release: int
    goes_on: bool
    """It still served in the last day of the week's log."""


def strays(
    summary: WeekSummary,
    zone: ZoneInfo,
    ledger: Ledger,
    switch: timedelta,
    excused: Collection[str],
) -> Iterator[Stray]:
    """Yields none for a team that records no deployments."""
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
        goes_on = periods[-1][1] > start + timedelta(seconds=summary.last - weeks.DAY)
        earlier = later = 0
        for begin, end, rows in periods:
            live = ledger.live_between(begin - switch, end + switch)
            if any(deployment.version.casefold() == version.casefold() for deployment in live):
                continue
            if end > first_release + switch:
                later += rows
            elif goes_on and version.casefold() not in released:
                earlier += rows  # nothing was live then, but nothing shows that it has stopped
        if earlier + later >= RARE:
            yield Stray(version, earlier + later, later, goes_on)


def _periods(
    summary: WeekSummary, version: str, rows: int, start: datetime
) -> Iterator[tuple[datetime, datetime, int]]:
    """Yields each hour in which the version served, with its rows. A stored week has no hours."""
    if not summary.hours.get(version):
        yield start, start + timedelta(seconds=summary.last), rows
    for hour, count in sorted(summary.hours.get(version, {}).items()):
        yield start + timedelta(hours=hour), start + timedelta(hours=hour + 1), count


def not_live_alarm(
    found: Collection[Stray], rows: int, critical: float, ledger: Ledger, announced: str | None
) -> DriftFinding | None:
    """Returns the alarm. It is CRITICAL for a BLOCKED version, or for a large share of the week."""
    names = [*(stray.version for stray in found), *filter(None, [announced])]
    if not names:
        return None
    blocks = ledger.blocks(lambda run: run.prompt_version in names)
    open_blocks = (block for block in blocks if block.run_id not in ledger.closed_blocks)
    blocked = {block.version for block in open_blocks if block.version in names}

    def described(version: str, source: str) -> str:
        return f"{version} ({'BLOCKED; ' if version in blocked else ''}{source})"

    listed = [described(stray.version, plural(stray.rows, "execution")) for stray in found]
    if announced:
        listed.append(described(announced, "by an event"))
    is_large = sum(stray.rows_since_first_release for stray in found) > critical * rows
    assert ledger.live
    return DriftFinding(
        kind="not_live",
        message=f"Production served what was not released: {some(listed)}.",
        level=Level.CRITICAL if blocked or is_large else Level.WARNING,
        cause=DriftCause.PROMPT,
        evidence=(f"The live version is {ledger.live.version}.",),
    )
