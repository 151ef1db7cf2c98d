"""Decides which moves are alarms: those that are both significant and large."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from math import sqrt
from statistics import NormalDist, median

from cleargate.monitor.drift import weeks
from cleargate.monitor.drift.causes import likely_cause
from cleargate.monitor.drift.measures import UNREAD, Change, Executions, value_of, volume_p
from cleargate.monitor.drift.report import DriftCause, DriftFinding, Group, Level, Measure
from cleargate.monitor.drift.summary import WeekSummary

# The chance of a false alarm in a quiet week is shared out, 1.8% in all, and each share is
# divided evenly among the tests of its family (Bonferroni).
OVERALL = 0.008
GROUPS = 0.004
SLOW = 0.004
MISSING = 0.001
VOLUME = 0.001

_DAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")


@dataclass(frozen=True)
class Alarm:
    change: Change
    level: Level
    since: tuple[str, ...] = ()
    """For slow drift: the first weeks of the version."""

    def echoes(self, other: "Alarm") -> bool:
        """Whether the other alarm already says this, at this level or a higher one."""
        mine, its = self.change, other.change
        if self.level.rank > other.level.rank:
            return False
        if its.group is None and mine.measure == its.measure:
            return mine.size * its.size > 0
        return mine.measure.kind == "low_confidence" and mine.tallies == its.tallies


def raised(changes: Sequence[Change], chance: float, *, margin: bool = False) -> list[Alarm]:
    """The alarms in one family of tests, the gravest first.

    With `margin`, a move must pass a bound by two standard errors: the largest move among many
    small groups is always partly luck.
    """
    tests = [change for change in changes if change.comparable]
    alarms = []
    for change in tests:
        spec = change.now.settings.spec
        size = abs(change.size) - (2 * change.error if margin else 0)
        if size > spec.warning and not change.stray and change.p_value < chance / len(tests):
            alarms.append(Alarm(change, Level.CRITICAL if size > spec.critical else Level.WARNING))
    # What a path gained, the others lost, and the gain is the news.
    return sorted(alarms, key=lambda one: (-one.level.rank, _lost(one), -abs(one.change.size)))


def by_group(now: Executions, before: Executions, measures: Sequence[Measure]) -> list[Change]:
    """Each measure for each version and each value of a segment, unless that is the whole."""
    spec = now.settings.spec
    changes = []
    for column in filter(None, (spec.version, *spec.segments)):
        by = value_of(column, now.settings)
        is_version = column not in spec.segments
        past = before.split(by)
        for value, part in sorted(now.split(by).items()):
            # A new version has no past of its own, so it is held against the ones it replaces.
            reference = past.get(value, before if is_version else None)
            if value in ("", UNREAD) or reference is None:
                continue
            if (part.rows, reference.rows) != (now.rows, before.rows):
                group = version_group(value) if is_version else _segment_group(column, value)
                changes += [Change(measure, group, part, reference) for measure in measures]
    return changes


def version_group(version: str) -> Group:
    return Group(segment=None, value=version, label=f"version {version}")


def as_finding(alarm: Alarm, deployments: Mapping[str, datetime], since: datetime) -> DriftFinding:
    """The alarm in words, with its likely cause.

    `deployments` has the time at which each version shipped; `since` starts the reference.
    """
    change = alarm.change
    move = change.move().model_copy(update={"level": alarm.level})
    subject = change.measure.label + (f" in {change.group.label}" if change.group else "")
    verb = "rose" if change.size > 0 else "fell"
    message = f"{subject} {verb} from {move.shown_before} to {move.shown_now} ({move.shown_change})"
    if alarm.since:
        message = f"Slow drift: {message} since {weeks.span(alarm.since)}"
    if change.measure.kind == "path" and not move.before:
        message += "; the reference never took this path"
    if change.measure.kind == "missing":
        cause = DriftCause.UNKNOWN
        evidence: tuple[str, ...] = ("Check the export, and the step that writes this column.",)
    else:
        shipped = [version for version, at in deployments.items() if at >= since]
        cause, evidence = likely_cause(change, shipped)
    p_value = change.p_value
    odds = "p < 0.0001" if p_value < 0.0001 else f"p = {p_value:.4f}"
    counted = f"{move.rows_now:,} executions against {move.rows_before:,}; {odds}."
    missing = change.measure.kind == "missing"
    return DriftFinding(
        kind="slow_drift" if alarm.since else "missing" if missing else "shift",
        message=f"{message}.",
        level=alarm.level,
        cause=cause,
        evidence=(*evidence, counted),
        move=move,
        p_value=p_value,
    )


def volume(now: WeekSummary, reference: Sequence[WeekSummary], oldest: str) -> list[DriftFinding]:
    """A WARNING for a real halving or doubling. `oldest` is the first week that is known."""
    # An export, or production itself, seldom starts on a Monday.
    whole = [one for one in reference if one.week != oldest or one.first - now.first < weeks.DAY]
    if not whole:
        return []
    usual = median(one.rows for one in whole)
    if usual / 2 < now.rows < usual * 2:
        return []
    p_value = volume_p(now.rows, usual, len(whole))
    if p_value >= VOLUME:
        return []
    evidence = [f"Earlier weeks had {', '.join(f'{one.rows:,}' for one in whole)}."]
    if now.rows < usual and median(one.last for one in whole) - now.last > weeks.DAY:
        day = _DAYS[now.last // weeks.DAY]
        evidence.append(f"The executions end on {day}: the export may be incomplete.")
    verb = "rose" if now.rows > usual else "fell"
    finding = DriftFinding(
        kind="volume",
        message=f"Volume {verb} from a usual {usual:,.0f} executions a week to {now.rows:,}.",
        level=Level.WARNING,
        cause=DriftCause.UNKNOWN,
        evidence=tuple(evidence),
        p_value=p_value,
    )
    return [finding]


def too_small(now: Executions, before: Executions, tests: int) -> list[DriftFinding]:
    """A note, when even a CRITICAL move in an even share would more likely pass than show."""
    z = NormalDist().inv_cdf(1 - OVERALL / max(tests, 1) / 2)
    smallest = z * sqrt((1 / now.rows + 1 / before.rows) / 4)
    if smallest <= now.settings.spec.critical:
        return []
    reach = f"a move under about {smallest * 100:.0f} points" if smallest < 1 else "any move"
    message = (
        f"This week is too small to tell: with {now.rows:,} executions against {before.rows:,}, "
        f"{reach} may be chance."
    )
    return [DriftFinding(kind="too_small", message=message)]


def _segment_group(segment: str, value: str) -> Group:
    return Group(segment=segment, value=value, label=f"{segment} = {value}")


def _lost(alarm: Alarm) -> int:
    if alarm.change.measure.kind != "path":
        return 2
    return int(alarm.change.size < 0)
