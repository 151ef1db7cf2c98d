"""Alarms, recoveries and notes as the findings of a report."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from math import log2, sqrt
from statistics import NormalDist, median

from cleargate.errors import some
from cleargate.model.text import percent, plural
from cleargate.monitor.drift import alarms, weeks
from cleargate.monitor.drift.causes import likely_cause
from cleargate.monitor.drift.change import Change, volume_p
from cleargate.monitor.drift.incidents import Followed, Raised
from cleargate.monitor.drift.measures import Executions
from cleargate.monitor.drift.moves import RARE, Level
from cleargate.monitor.drift.report import DriftCause, DriftFinding
from cleargate.monitor.drift.summary import Acknowledgement, WeekSummary

_DAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_FEWEST_LOST = 10
_NEARLY_ALL = 0.9
_WHY_BLANK = "Correct drift.output; or, for a log of traces, set drift.format."
_WHY_BLANK_IN_TRACES = (
    "Have the tracing record the messages, as OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT "
    "does, and export its log events beside its spans."
)
_WHY_BROKEN = (
    "Check that drift.output is the whole answer. If production unwraps code fences, set "
    "target.parse: lenient."
)


def of_alarm(
    raised: Raised, deployments: Mapping[str, datetime], reference: tuple[str, ...]
) -> DriftFinding:
    """The alarm in words, with its likely cause. `deployments` has when each version shipped."""
    alarm, incident, change = raised.alarm, raised.incident, raised.alarm.change
    move = change.move().model_copy(update={"level": alarm.level})
    verb = "rose" if change.size > 0 else "fell"
    message = f"{_subject(change)} {verb} from {move.shown_before} to {move.shown_now}"
    message += f" ({move.shown_change})"
    if incident.slow:
        message = f"Slow drift: {message} since {weeks.span(incident.normal)}"
    if change.measure.kind == "path" and not move.before:
        message += "; the reference never took this path"
    missing = change.measure.kind == "missing"
    if missing:
        cause = DriftCause.UNKNOWN
        evidence = ["Check the export, and the step that writes this column."]
    else:
        first = incident.normal[0] if incident.slow else incident.since
        start = weeks.start(first, change.now.settings.zone)
        cause, lines = likely_cause(change, [v for v, at in deployments.items() if at >= start])
        evidence = list(lines)
    if change.measure.critical:
        evidence.append("The suite marks this check critical, so any real rise is CRITICAL.")
    elif not change.is_whole and change.measure.kind != "number":
        evidence.append(f"The move affects {change.weight:.1%} of all executions.")
    if not incident.slow and incident.normal != reference:
        normal = weeks.span(incident.normal)
        evidence.append(f"It began in {incident.since}, and is measured against {normal}.")
    p_value = change.p_value
    odds = "p < 0.0001" if p_value < 0.0001 else f"p = {p_value:.4f}"
    evidence.append(f"{move.rows_now:,} executions against {move.rows_before:,}; {odds}.")
    return DriftFinding(
        kind="slow_drift" if incident.slow else "missing" if missing else "shift",
        message=f"{message}.",
        level=alarm.level,
        cause=cause,
        evidence=tuple(evidence),
        move=move,
        p_value=p_value,
        new=raised.new,
        since=incident.since,
        origin=incident.origin,
    )


def of_recovery(ended: Followed) -> DriftFinding:
    change, since = ended.change, ended.incident.since
    move = change.move()
    if not change.now.rows and change.group:
        what = f"{change.group.label} has no executions this week"
        message = f"The alarm of {since} on {change.measure.label} has ended: {what}."
    else:
        stands = f"{move.shown_now} now, against {move.shown_before} before"
        message = f"Recovered from the alarm of {since}: {_subject(change)} ({stands})."
    return DriftFinding(kind="recovered", message=message, move=move, since=since)


def restless(changes: Sequence[Change]) -> list[DriftFinding]:
    """A note on large moves that are no alarm, as this traffic often moves as much."""
    usual = [
        f"{one.measure.label} ({one.show_change(one.size)})"
        for one in changes
        if one.comparable and not one.stray
        if alarms.level_of(one, slow=False).rank and not alarms.is_unusual(one)
    ]
    message = f"No alarm, as this traffic often moves as much from week to week: {some(usual)}."
    return [DriftFinding(kind="usual", message=message)] if usual else []


def volume(
    now: WeekSummary, reference: Sequence[WeekSummary], earlier: Sequence[WeekSummary]
) -> list[DriftFinding]:
    """A WARNING for a real halving or doubling. `earlier` reaches further back than `reference`."""
    # An export, or production itself, seldom starts on a Monday.
    partial = earlier[0] if earlier[0].first - now.first >= weeks.DAY else None
    whole = [one for one in reference if one is not partial]
    if not whole:
        return []
    usual = median(one.rows for one in whole)
    # After some odd weeks, a return to the volume of the weeks before them is no alarm.
    before = [one.rows for one in earlier if one.week < whole[0].week and one is not partial]
    is_back = sum(2 / 3 < now.rows / rows < 3 / 2 for rows in before) >= 2
    if is_back or usual / 2 < now.rows < usual * 2:
        return []
    p_value = volume_p(now.rows, usual, len(whole))
    if p_value >= alarms.VOLUME:
        return []
    verb = "rose" if now.rows > usual else "fell"
    finding = DriftFinding(
        kind="volume",
        message=f"Volume {verb} from a usual {usual:,.0f} executions a week to {now.rows:,}.",
        level=Level.WARNING,
        cause=DriftCause.UNKNOWN,
        evidence=(f"Earlier weeks had {', '.join(f'{one.rows:,}' for one in whole)}.",),
        p_value=p_value,
        size=log2(now.rows / usual),
    )
    return [finding]


def cut_short(now: WeekSummary, reference: Sequence[WeekSummary]) -> list[DriftFinding]:
    """A caveat, if the week's executions start over a day late or end over a day early."""
    gaps = (
        ("start", now.first, now.first - median(one.first for one in reference)),
        ("end", now.last, median(one.last for one in reference) - now.last),
    )
    usual = median(one.rows for one in reference)
    return [
        DriftFinding(
            kind="cut_short",
            message=f"The executions {verb} on {_DAYS[second // weeks.DAY]}: "
            "the export may be incomplete.",
        )
        for verb, second, gap in gaps
        if gap > weeks.DAY and usual * gap / weeks.WEEK >= _FEWEST_LOST
    ]


def too_small(now: Executions, before: Executions, tests: int) -> list[DriftFinding]:
    """A note, when even a CRITICAL move in an even share would more likely pass than show."""
    z = NormalDist().inv_cdf(1 - alarms.OVERALL / max(tests, 1) / 2)
    smallest = z * sqrt((1 / now.rows + 1 / before.rows) / 4)
    if smallest <= now.settings.spec.critical:
        return []
    reach = f"a move under about {smallest * 100:.0f} points" if smallest < 1 else "any move"
    message = (
        f"This week is too small to tell: with {now.rows:,} executions against {before.rows:,}, "
        f"{reach} may be chance."
    )
    return [DriftFinding(kind="too_small", message=message)]


def no_reference(week: str, acknowledgement: Acknowledgement | None) -> DriftFinding:
    if acknowledgement and acknowledgement.week == week:
        message = "This week was acknowledged, so the reference starts with it."
    else:
        first, last = weeks.shift(week, -weeks.REFERENCE_WEEKS), weeks.shift(week, -1)
        message = f"There is nothing to compare with: no executions from {first} to {last}."
    return DriftFinding(kind="no_reference", message=message)


def blank_columns(changes: Sequence[Change]) -> list[DriftFinding]:
    """Notes on columns that are blank in every execution, where drift can see nothing."""
    return [
        DriftFinding(kind="missing", message=f"{one.measure.of} is missing in every execution.")
        for one in changes
        if one.measure.kind == "missing" and one.tallies[0].total == one.tallies[0].rows > 0
    ]


def unusable_answers(changes: Sequence[Change]) -> list[DriftFinding]:
    """Returns why there is no verdict, if hardly any answer could be scored, now or before.
    Nothing can then move, whatever production does."""
    for change in changes:
        measure, spec = change.measure, change.now.settings.spec
        tallies = [tally for tally in change.tallies if tally.rows]
        if not change.tallies[0].rows or any(tally.mean < _NEARLY_ALL for tally in tallies):
            continue
        if measure.kind == "missing" and measure.of == spec.output:
            what, fix = "are blank", _WHY_BLANK_IN_TRACES if spec.format else _WHY_BLANK
        elif measure.kind == "contract":
            what, fix = "break the contract", _WHY_BROKEN
        elif measure.kind == "error":
            what, fix = "are errors", "Check that the log also has the calls that succeed."
        else:
            continue
        when = "this week, as before it" if len(tallies) > 1 else "this week"
        message = f"{percent(tallies[0].mean)} of the logged answers {what} {when}. {fix}"
        return [DriftFinding(kind="no_verdict", message=message)]
    return []


def not_deployed(now: Executions, deployments: Mapping[str, datetime]) -> list[DriftFinding]:
    strays: dict[bool, list[str]] = {False: [], True: []}
    for version, rows in sorted(now.versions.items()):
        if version not in deployments:
            strays[rows < RARE].append(f"{version} ({plural(rows, 'execution')})")
    said = "Seen in production, but never deployed through cleargate"
    return [
        DriftFinding(kind="not_deployed", message=f"{said}: {some(versions)}.", private=rare)
        for rare, versions in strays.items()
        if versions
    ]


def _subject(change: Change) -> str:
    return change.measure.label + (f" in {change.group.label}" if change.group else "")
