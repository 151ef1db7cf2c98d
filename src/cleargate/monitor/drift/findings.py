"""Puts alarms into words, each with its likely cause, beside a week's recoveries and notes."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from datetime import datetime
from math import copysign, log2, sqrt
from statistics import NormalDist, median
from typing import Literal

from cleargate.errors import short_list
from cleargate.model.text import percent, plural
from cleargate.model.value import value_class
from cleargate.monitor.drift import alarms, weeks
from cleargate.monitor.drift.alarms import FollowedEpisode, RaisedAlarm
from cleargate.monitor.drift.measures import (
    FEWEST,
    UNREAD,
    Executions,
    MeasureChange,
    value_of,
)
from cleargate.monitor.drift.p_values import volume_p
from cleargate.monitor.drift.report import RARE, AlarmLevel, DriftCause, DriftFinding
from cleargate.monitor.drift.summary import Acknowledgement, Cell, WeekSummary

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
    raised: RaisedAlarm, deployments: Mapping[str, datetime], reference: tuple[str, ...]
) -> DriftFinding:
    """Returns the alarm in words, with its cause. `deployments` has when each version shipped."""
    alarm, episode, change = raised.alarm, raised.episode, raised.alarm.change
    move = change.move().model_copy(update={"level": alarm.level})
    verb = "rose" if change.size > 0 else "fell"
    message = f"{_subject(change)} {verb} from {move.shown_before} to {move.shown_now}"
    message += f" ({move.shown_change})"
    if episode.slow:
        message = f"Slow drift: {message} since {weeks.span(episode.normal)}"
    if change.measure.kind == "path" and not move.before:
        message += "; the reference never took this path"
    kind: Literal["shift", "missing", "slow_drift"] = "shift"
    if episode.slow:
        kind = "slow_drift"
    elif change.measure.kind == "missing":
        kind = "missing"
    cause, evidence = _cause_of(raised, deployments)
    if change.measure.critical:
        evidence.append("The suite marks this check critical, so any real rise is CRITICAL.")
    elif not change.is_whole and change.measure.kind != "number":
        evidence.append(f"The move affects {change.weight:.1%} of all executions.")
    if not episode.slow and episode.normal != reference:
        normal = weeks.span(episode.normal)
        evidence.append(f"It began in {episode.since}, and is measured against {normal}.")
    p_value = change.p_value
    shown_p = "p < 0.0001" if p_value < 0.0001 else f"p = {p_value:.4f}"
    evidence.append(f"{move.rows_now:,} executions against {move.rows_before:,}; {shown_p}.")
    return DriftFinding(
        kind=kind,
        message=f"{message}.",
        level=alarm.level,
        cause=cause,
        evidence=tuple(evidence),
        move=move,
        p_value=p_value,
        new=raised.new,
        since=episode.since,
        origin=episode.origin,
    )


def _cause_of(
    raised: RaisedAlarm, deployments: Mapping[str, datetime]
) -> tuple[DriftCause, list[str]]:
    episode, change = raised.episode, raised.alarm.change
    if change.measure.kind == "missing":
        return DriftCause.UNKNOWN, ["Check the export, and the step that writes this column."]
    first_week = episode.normal[0] if episode.slow else episode.since
    start = weeks.start(first_week, change.now.settings.zone)
    deployed = [version for version, at in deployments.items() if at >= start]
    cause, evidence = likely_cause(change, deployed)
    return cause, list(evidence)


def of_recovery(ended: FollowedEpisode) -> DriftFinding:
    change, since = ended.change, ended.episode.since
    move = change.move()
    if not change.now.rows and change.group:
        what = f"{change.group.label} has no executions this week"
        message = f"The alarm of {since} on {change.measure.label} has ended: {what}."
    else:
        stands = f"{move.shown_now} now, against {move.shown_before} before"
        message = f"Recovered from the alarm of {since}: {_subject(change)} ({stands})."
    return DriftFinding(kind="recovered", message=message, move=move, since=since)


def usual_moves(changes: Sequence[MeasureChange]) -> list[DriftFinding]:
    """Returns a note on large moves that are no alarm, as this traffic often moves as much."""
    usual = []
    for change in changes:
        if not change.comparable or change.is_stray:
            continue
        if alarms.level_of(change, slow=False).rank and not alarms.is_unusual(change):
            usual.append(f"{change.measure.label} ({change.show_change(change.size)})")
    if not usual:
        return []
    message = (
        f"No alarm, as this traffic often moves as much from week to week: {short_list(usual)}."
    )
    return [DriftFinding(kind="usual", message=message)]


def volume(
    now: WeekSummary, reference: Sequence[WeekSummary], earlier: Sequence[WeekSummary]
) -> list[DriftFinding]:
    """Returns a WARNING for a real halving or doubling. `earlier` reaches further back than
    `reference`."""
    # An export, or production itself, seldom starts on a Monday.
    partial = earlier[0] if earlier[0].first - now.first >= weeks.DAY else None
    whole = [summary for summary in reference if summary is not partial]
    if not whole:
        return []
    usual = median(summary.rows for summary in whole)
    # After some odd weeks, a return to the volume of the weeks before them is no alarm.
    before = [past for past in earlier if past.week < whole[0].week and past is not partial]
    similar_weeks = sum(2 / 3 < now.rows / past.rows < 3 / 2 for past in before)
    if similar_weeks >= 2 or usual / 2 < now.rows < usual * 2:
        return []
    p_value = volume_p(now.rows, usual, len(whole))
    if p_value >= alarms.VOLUME:
        return []
    verb = "rose" if now.rows > usual else "fell"
    volumes = ", ".join(f"{summary.rows:,}" for summary in whole)
    finding = DriftFinding(
        kind="volume",
        message=f"Volume {verb} from a usual {usual:,.0f} executions a week to {now.rows:,}.",
        level=AlarmLevel.WARNING,
        cause=DriftCause.UNKNOWN,
        evidence=(f"Earlier weeks had {volumes}.",),
        p_value=p_value,
        size=log2(now.rows / usual),
    )
    return [finding]


def cut_short(now: WeekSummary, reference: Sequence[WeekSummary]) -> list[DriftFinding]:
    """Returns a caveat, if the week's executions start over a day late or end over a day early."""
    gaps = (
        ("start", now.first, now.first - median(summary.first for summary in reference)),
        ("end", now.last, median(summary.last for summary in reference) - now.last),
    )
    usual = median(summary.rows for summary in reference)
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
    """Returns a note if even a CRITICAL move in a 50% share would probably be missed."""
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


def blank_columns(changes: Sequence[MeasureChange]) -> list[DriftFinding]:
    """Returns notes on columns that are blank in every execution, where drift can see nothing."""
    notes = []
    for change in changes:
        now, _ = change.tallies
        if change.measure.kind == "missing" and now.total == now.rows > 0:
            message = f"{change.measure.of} is missing in every execution."
            notes.append(DriftFinding(kind="missing", message=message))
    return notes


def unusable_answers(changes: Sequence[MeasureChange]) -> list[DriftFinding]:
    """Returns why there is no verdict, if hardly any answer could be scored, now or before.
    Nothing can then move, whatever production does."""
    for change in changes:
        measure, spec = change.measure, change.now.settings.spec
        tallies = [tally for tally in change.tallies if tally.rows]
        if not change.tallies[0].rows or any(tally.mean < _NEARLY_ALL for tally in tallies):
            continue
        if measure.kind == "missing" and measure.of == spec.output:
            what = "are blank"
            fix = _WHY_BLANK_IN_TRACES if spec.format else _WHY_BLANK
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
    """Returns notes on versions that no deployment has. Rare ones get a private note."""
    by_rarity: dict[bool, list[str]] = {False: [], True: []}
    for version, rows in sorted(now.versions.items()):
        if version not in deployments:
            by_rarity[rows < RARE].append(f"{version} ({plural(rows, 'execution')})")
    said = "Seen in production, but never deployed through cleargate"
    return [
        DriftFinding(kind="not_deployed", message=f"{said}: {short_list(versions)}.", private=rare)
        for rare, versions in by_rarity.items()
        if versions
    ]


def _subject(change: MeasureChange) -> str:
    if change.group:
        return f"{change.measure.label} in {change.group.label}"
    return change.measure.label


@value_class
class Residual:
    """What is left of a move once the version or the segments are held fixed."""

    size: float
    standard_error: float


def likely_cause(
    change: MeasureChange, deployed: Sequence[str]
) -> tuple[DriftCause, tuple[str, ...]]:
    """Returns the cause and its evidence. The cause is what must be held fixed for the move to
    vanish. `deployed` are the versions that shipped in the period."""
    same_mix = _residual(change, lambda cell: cell.segments)
    if same_mix is None:
        return DriftCause.UNKNOWN, (
            "The two periods have too few segments in common to compare like with like.",
            *_mix_moves(change),
        )
    left = change.show_change(same_mix.size)
    if _vanishes(same_mix, change):
        whole = change.show_change(change.size)
        evidence = f"With the segments reweighted to the same mix, the move is {left}, not {whole}."
        return DriftCause.INPUT_MIX, (evidence, *_mix_moves(change))
    if change.now.settings.spec.segments:
        about_mix = f"With the segments reweighted to the same mix, the move is still {left}."
    else:
        about_mix = "The input mix was not checked, as drift.segments names no column."
    cause, lines = _prompt_or_model(change, deployed)
    return cause, (*lines, about_mix)


def _prompt_or_model(
    change: MeasureChange, deployed: Sequence[str]
) -> tuple[DriftCause, list[str]]:
    """Returns the cause and the evidence of a move that the input mix does not explain."""
    now, before = change.now, change.before
    if not now.versions or not before.versions:
        if deployed:
            return DriftCause.PROMPT, [f"{short_list(deployed)} was deployed in this period."]
        blind = "Without a version on each execution, the prompt cannot be told from the model."
        return DriftCause.UNKNOWN, [blind]

    same_version = _residual(change, lambda cell: (cell.version, cell.segments))
    gained, version = max(
        (_share_of_version(now, name) - _share_of_version(before, name), name)
        for name in now.versions
    )
    # A version that took over a share of the executions can explain a move of that size at most.
    leeway = 4 if change.measure.kind == "number" else 2
    could_be_prompt = gained >= change.relative_size / leeway
    if same_version and not _vanishes(same_version, change):
        is_significant = abs(same_version.size) > 2.5 * same_version.standard_error
        if is_significant or not could_be_prompt:
            in_both = now.versions & before.versions
            shared = short_list(name for name in sorted(in_both) if in_both[name] >= RARE)
            if not shared:
                return DriftCause.MODEL, []
            moved = change.show_change(same_version.size)
            return DriftCause.MODEL, [
                f"On the same prompt version ({shared}), the move is {moved}."
            ]
    if not could_be_prompt:
        return DriftCause.UNKNOWN, ["Neither the version nor the segments explain it."]
    ran_now = percent(_share_of_version(now, version))
    ran_before = percent(_share_of_version(before, version))
    lines = [f"Version {version} ran {ran_now} of these executions, and {ran_before} before."]
    if same_version and _vanishes(same_version, change):
        lines.append(f"Within each version, the move is {change.show_change(same_version.size)}.")
    return DriftCause.PROMPT, lines


def _residual(change: MeasureChange, by: Callable[[Cell], Hashable]) -> Residual | None:
    """Returns the move within each kind of execution that both periods have, weighted as in this
    week. Returns None if they have too few in common."""
    before = change.before.split(by)
    rows, moved, spread = 0, 0.0, 0.0
    for kind, part in change.now.split(by).items():
        if kind in before:
            new, old = part.tally(change.measure), before[kind].tally(change.measure)
            if new.rows and old.rows:
                rows += new.rows
                moved += new.rows * (new.mean - old.mean)
                spread += new.rows**2 * (1 / new.rows + 1 / old.rows)
    if rows < min(FEWEST, change.tallies[0].rows / 2):
        return None
    return Residual(moved / rows, sqrt(change.variance * spread) / rows)


def _vanishes(residual: Residual, change: MeasureChange) -> bool:
    """Whether less than half of the move is left, and that part is not clearly a WARNING."""
    left = residual.size * copysign(1, change.size)
    return (
        left < abs(change.size) / 2 and left <= change.warning_bound + 2 * residual.standard_error
    )


def _share_of_version(executions: Executions, version: str) -> float:
    return executions.versions[version] / executions.rows


def _mix_moves(change: MeasureChange) -> list[str]:
    """Returns a line on each segment's value that grew most, if it grew by five points."""
    lines = []
    for segment in change.now.settings.spec.segments:
        by = value_of(segment, change.now.settings)
        now, before = change.now.counts(by), change.before.counts(by)
        growth = {
            value: now[value] / now.total() - before[value] / before.total()
            for value in sorted(now)
        }
        value = max(growth, key=growth.__getitem__)
        new, old = now[value] / now.total(), before[value] / before.total()
        if new - old >= 0.05 and now[value] >= RARE and UNREAD not in before:
            name = f"{segment} = {value or '(blank)'}"
            lines.append(f"{name} went from {percent(old)} to {percent(new)}.")
    return lines
