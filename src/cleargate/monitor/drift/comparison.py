"""From weekly summaries to a report. Pure: the simulation and the product both run this."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from datetime import datetime

from cleargate.model.value import value_class
from cleargate.monitor.drift import alarms, findings, weeks
from cleargate.monitor.drift.alarms import Alarm, Episodes, FollowedEpisode, RaisedAlarm
from cleargate.monitor.drift.measures import (
    FEWEST,
    UNREAD,
    USUAL_WEEKS,
    Executions,
    MeasureChange,
    TrafficCounts,
    aligned,
    measures_of,
)
from cleargate.monitor.drift.report import (
    AlarmLevel,
    DriftFinding,
    DriftReport,
    Episode,
    Group,
    Histogram,
    Measure,
    Move,
    WeekMix,
)
from cleargate.monitor.drift.settings import DriftSettings
from cleargate.monitor.drift.summary import Acknowledgement, WeekSummary

FIRST_WEEKS = 2
CHART_WEEKS = 13
LOOK_BACK_WEEKS = 12

_MARGIN = 0.25  # one week is a noisy reference, so a jump from it may need 25 points and not 20
_CONFIDENCE = Measure(kind="confidence", label="mean confidence")


@value_class
class _Compared:
    """What the comparison of one week found."""

    reference: tuple[str, ...]
    overall: list[MeasureChange]
    grouped: list[MeasureChange]
    moves: list[Alarm]
    """The moves against the reference, whether or not an episode accounts for them."""
    raised: list[RaisedAlarm]
    ended: list[FollowedEpisode]
    episodes: list[Episode]


def compare_weeks(
    settings: DriftSettings,
    week: str,
    known: Mapping[str, WeekSummary],
    *,
    acknowledgement: Acknowledgement | None = None,
    deployments: Mapping[str, datetime] | None = None,
    complete: bool = True,
    earlier: DriftReport | None = None,
) -> DriftReport:
    """Compares a week with the four before it, and each version with its first two weeks.

    `earlier` is the last report before this week, which tells what people already know.
    """
    by_week = {
        name: Executions(aligned(known[name], settings), settings)
        for name in sorted(known)
        if name <= week
    }
    report = DriftReport(
        suite=settings.name,
        week=week,
        level=AlarmLevel.OK,
        cause=None,
        rows=known[week].rows if week in known else 0,
        findings=(),
        complete=complete,
        timezone=settings.spec.timezone,
        history=tuple(_mix(name, by_week[name]) for name in list(by_week)[-CHART_WEEKS:]),
        acknowledgement=acknowledgement,
    )
    if week not in known:
        return report.with_findings([])

    accepted = acknowledgement.week if acknowledgement else ""
    traffic = TrafficCounts(by_week, week, accepted)
    episodes = _episodes_before(week, by_week, known, accepted, earlier)
    compared = _compare(traffic, known, episodes, told=True)
    said = _findings(
        compared, traffic, known, deployments or {}, acknowledgement, complete=complete
    )
    reference = [known[name] for name in compared.reference]
    by_group = [change for change in compared.grouped if change.measure.kind != "missing"]
    update = {
        "reference": compared.reference,
        "reference_rows": traffic.joined(compared.reference).rows,
        "overall": _shown_moves(compared.overall, compared.moves),
        "by_group": _shown_moves(by_group, compared.moves),
        "histogram": Histogram(
            now=_shares([known[week]]), reference=_shares(reference), threshold=settings.threshold
        ),
        "incidents": tuple(compared.episodes),
    }
    return report.model_copy(update=update).with_findings(said)


def _findings(
    compared: _Compared,
    traffic: TrafficCounts,
    known: Mapping[str, WeekSummary],
    deployments: Mapping[str, datetime],
    acknowledgement: Acknowledgement | None,
    *,
    complete: bool,
) -> list[DriftFinding]:
    """Returns the week's alarms, then its recoveries, then its notes."""
    week = traffic.week
    end = weeks.start(weeks.shift(week, 1), traffic.settings.zone)
    shipped = {version: at for version, at in deployments.items() if at < end}
    said = [findings.of_alarm(raised, shipped, compared.reference) for raised in compared.raised]
    said += [findings.of_recovery(ended) for ended in compared.ended]
    moved = [raised.alarm.change for raised in compared.raised]
    alarmed = {change.measure for change in moved if change.is_whole}
    calm = [change for change in compared.overall if change.measure not in alarmed]
    if compared.reference and complete:
        recent = [known[name] for name in traffic.reference(())]
        older = [known[name] for name in traffic.past][-USUAL_WEEKS:]
        said += findings.volume(known[week], recent, older)
        said += findings.cut_short(known[week], recent)
    if compared.reference:
        tests = sum(change.measure.kind != "missing" for change in compared.overall)
        said += findings.too_small(traffic.now, traffic.joined(compared.reference), tests)
        said += findings.usual_moves(calm)
    else:
        said.append(findings.no_reference(week, acknowledgement))
    said += findings.unusable_answers(compared.overall)
    said += findings.blank_columns(calm)
    said += findings.not_deployed(traffic.now, deployments)
    return said


def _episodes_before(
    week: str,
    by_week: Mapping[str, Executions],
    known: Mapping[str, WeekSummary],
    accepted: str,
    earlier: DriftReport | None,
) -> Sequence[Episode]:
    """Returns the last report's episodes, carried through any later weeks that had no report."""
    episodes: Sequence[Episode] = ()
    start = accepted
    if earlier and earlier.incidents is not None:
        episodes, start = earlier.incidents, max(accepted, earlier.week)
    reported_week = earlier.week if earlier else None
    between = [name for name in list(by_week)[1:] if start < name < week]
    for name in between[-LOOK_BACK_WEEKS:]:
        traffic = TrafficCounts(by_week, name, accepted)
        episodes = _compare(traffic, known, episodes, told=name == reported_week).episodes
    return episodes


def _compare(
    traffic: TrafficCounts,
    known: Mapping[str, WeekSummary],
    earlier: Sequence[Episode],
    *,
    told: bool,
) -> _Compared:
    settings, now = traffic.settings, traffic.now
    episodes = Episodes(traffic, earlier)
    reference = traffic.reference(episodes.spoiled(None))
    before = traffic.joined(reference)
    measures = measures_of(settings, now.paths + before.paths, [known[name] for name in reference])
    overall = [traffic.change(measure, None, reference) for measure in measures]
    grouped = []
    for group in _groups(now, before):
        group_reference = traffic.reference(episodes.spoiled(group))
        grouped += [traffic.change(measure, group, group_reference) for measure in measures]
    in_values = [change for change in overall if change.measure.kind != "missing"]
    in_blanks = [change for change in overall if change.measure.kind == "missing"]
    moves = [
        *alarms.find_alarms(in_values, alarms.OVERALL),
        *_jumps_since_last_week(traffic, overall, reference[-1:]),
        *alarms.find_alarms(grouped, alarms.GROUPS),
        *_slow_drift(traffic, known, episodes.spoiled(None)),
        *alarms.find_alarms(in_blanks, alarms.MISSING),
    ]
    raised, for_next_week = episodes.advance(moves, told=told)
    return _Compared(reference, overall, grouped, moves, raised, episodes.ended, for_next_week)


def _jumps_since_last_week(
    traffic: TrafficCounts, overall: Sequence[MeasureChange], last_week: tuple[str, ...]
) -> list[Alarm]:
    """Returns an alarm for each path's jump of which the mean of four weeks hides a part."""
    jumps = []
    for change in overall:
        if change.measure.kind != "path" or not change.comparable:
            continue
        critical = change.critical_bound
        if not change.warning_bound < change.relative_size <= critical:
            continue
        step = traffic.change(change.measure, None, last_week)
        if not step.comparable or step.is_stray or step.size * change.size < 0:
            continue
        margin = min(2 * step.standard_error, _MARGIN * critical)
        if round(step.relative_size - margin, 9) >= critical and step.p_value < 1e-4:
            jumps.append(Alarm(step, AlarmLevel.CRITICAL, last_week))
    return jumps


def _groups(now: Executions, before: Executions) -> list[Group]:
    """Returns each version and each value of a segment that has a past, unless it is the whole."""
    spec = now.settings.spec
    segments: list[str | None] = list(spec.segments)
    if spec.version:
        segments.insert(0, None)  # stands for the version
    groups = []
    for segment in segments:
        for value, part in sorted(now.parts(segment).items()):
            past = before.parts(segment).get(value)
            if past is None and not segment:
                past = before  # a new version is held against the ones it replaces
            if value in ("", UNREAD) or not (past and past.rows):
                continue
            if (part.rows, past.rows) != (now.rows, before.rows):
                groups.append(Group.named(segment, value))
    return groups


def _slow_drift(
    traffic: TrafficCounts, known: Mapping[str, WeekSummary], spoiled: Collection[str]
) -> list[Alarm]:
    """Returns the alarms from comparing each version with its own first weeks."""
    now, changes = traffic.now, []
    starts: dict[Group | None, tuple[str, ...]] = {}
    for version, part in sorted(now.parts(None).items()):
        first = _first_weeks(traffic, version, spoiled)
        if len(first) < FIRST_WEEKS or (not version and now.versions):
            continue
        group = None if version in ("", UNREAD) else Group.named(None, version)
        starts[group] = first
        paths = part.paths + traffic.joined(first).within(group).paths
        for measure in measures_of(now.settings, paths, [known[name] for name in first]):
            if measure.kind != "missing":
                changes.append(traffic.change(measure, group, first))
    drifts = alarms.find_alarms(changes, alarms.SLOW, slow=True)
    return [replace(alarm, against=starts[alarm.change.group]) for alarm in drifts]


def _first_weeks(traffic: TrafficCounts, version: str, spoiled: Collection[str]) -> tuple[str, ...]:
    """Returns the first unspoiled weeks in which a version ran often enough to be measured."""
    usable = []
    for week, executions in traffic.past.items():
        of_version = executions.parts(None).get(version)
        if of_version and of_version.rows >= FEWEST and week not in spoiled:
            usable.append(week)
    return tuple(usable[:FIRST_WEEKS])


def _is_shown(change: MeasureChange) -> bool:
    """A column with no blanks needs no row, nor does the mark of a check that gives none."""
    if change.measure.kind == "missing":
        return any(tally.total for tally in change.tallies)
    return change.measure.kind != "mark" or any(tally.rows for tally in change.tallies)


def _shown_moves(changes: Sequence[MeasureChange], alarmed: Sequence[Alarm]) -> tuple[Move, ...]:
    levels = {id(alarm.change): alarm.level for alarm in alarmed}
    return tuple(
        change.move().model_copy(update={"level": levels.get(id(change), AlarmLevel.OK)})
        for change in changes
        if _is_shown(change)
    )


def _mix(week: str, executions: Executions) -> WeekMix:
    confidence = executions.tally(_CONFIDENCE)
    total = executions.paths.total()
    tallies = {measure.label: executions.tally(measure) for measure in executions.settings.scores}
    return WeekMix(
        week=week,
        rows=executions.rows,
        paths={path: rows / total for path, rows in sorted(executions.paths.items())},
        confidence=confidence.mean if confidence.rows else None,
        versions=dict(sorted(executions.versions.items())),
        scores={label: tally.mean for label, tally in tallies.items() if tally.rows},
    )


def _shares(summaries: Sequence[WeekSummary]) -> tuple[float, ...]:
    """Returns the share of these weeks' confidences in each bin of the histogram."""
    histograms = [summary.histogram for summary in summaries]
    counts = [sum(column) for column in zip(*histograms, strict=True)]
    total = sum(counts)
    if not total:
        return ()
    return tuple(count / total for count in counts)
