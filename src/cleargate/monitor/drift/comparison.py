"""From weekly summaries to a report. Pure: the simulation and the product both run this."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from cleargate.monitor.drift import alarms, findings, weeks
from cleargate.monitor.drift.alarms import Alarm
from cleargate.monitor.drift.change import Change
from cleargate.monitor.drift.incidents import Followed, Incidents, Raised
from cleargate.monitor.drift.measures import FEWEST, UNREAD, Executions, aligned, measures_of
from cleargate.monitor.drift.moves import Group, Incident, Level, Measure, Move
from cleargate.monitor.drift.report import DriftReport, Histogram, WeekMix
from cleargate.monitor.drift.settings import DriftSettings
from cleargate.monitor.drift.summary import Acknowledgement, WeekSummary
from cleargate.monitor.drift.traffic import USUAL_WEEKS, Traffic

FIRST_WEEKS = 2
CHART_WEEKS = 13
LOOK_BACK_WEEKS = 12

_MARGIN = 0.25  # one week is a noisy reference, so a jump from it may need 25 points and not 20
_CONFIDENCE = Measure(kind="confidence", label="mean confidence")


@dataclass(frozen=True)
class _Compared:
    """What the comparison of one week found."""

    reference: tuple[str, ...]
    overall: list[Change]
    grouped: list[Change]
    found: list[Alarm]
    """The moves against the reference, whether or not an incident accounts for them."""
    raised: list[Raised]
    ended: list[Followed]
    incidents: list[Incident]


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
    """Compare a week with the four before it, and each version with its first two weeks.

    `earlier` is the last report before this week, which tells what people already know.
    """
    cells = {
        name: Executions(aligned(known[name], settings), settings)
        for name in sorted(known)
        if name <= week
    }
    report = DriftReport(
        suite=settings.name,
        week=week,
        level=Level.OK,
        cause=None,
        rows=known[week].rows if week in known else 0,
        findings=(),
        complete=complete,
        timezone=settings.spec.timezone,
        history=tuple(_mix(name, cells[name]) for name in list(cells)[-CHART_WEEKS:]),
        acknowledgement=acknowledgement,
    )
    if week not in known:
        return report.with_findings([])

    accepted = acknowledgement.week if acknowledgement else ""
    traffic = Traffic(cells, week, accepted)
    incidents = _incidents_before(week, cells, known, accepted, earlier)
    compared = _compare(traffic, known, incidents, told=True)
    reference = [known[name] for name in compared.reference]
    before = traffic.joined(compared.reference)
    end = weeks.start(weeks.shift(week, 1), settings.zone)
    shipped = {version: at for version, at in (deployments or {}).items() if at < end}
    said = [findings.of_alarm(one, shipped, compared.reference) for one in compared.raised]
    said += [findings.of_recovery(one) for one in compared.ended]
    alarmed = {one.alarm.change.measure for one in compared.raised if one.alarm.change.is_whole}
    calm = [one for one in compared.overall if one.measure not in alarmed]
    if reference and complete:
        recent = [known[name] for name in traffic.reference(())]
        older = [known[name] for name in traffic.past][-USUAL_WEEKS:]
        said += findings.volume(known[week], recent, older)
        said += findings.cut_short(known[week], recent)
    if reference:
        tests = sum(one.measure.kind != "missing" for one in compared.overall)
        said += findings.too_small(traffic.now, before, tests) + findings.restless(calm)
    else:
        said.append(findings.no_reference(week, acknowledgement))
    said += findings.unusable_answers(compared.overall)
    said += findings.blank_columns(calm) + findings.not_deployed(traffic.now, deployments or {})
    update = {
        "reference": compared.reference,
        "reference_rows": before.rows,
        "overall": _moves([one for one in compared.overall if _is_shown(one)], compared.found),
        "by_group": _moves(
            [one for one in compared.grouped if one.measure.kind != "missing" and _is_shown(one)],
            compared.found,
        ),
        "histogram": Histogram(
            now=_shares([known[week]]), reference=_shares(reference), threshold=settings.threshold
        ),
        "incidents": tuple(compared.incidents),
    }
    return report.model_copy(update=update).with_findings(said)


def _incidents_before(
    week: str,
    cells: Mapping[str, Executions],
    known: Mapping[str, WeekSummary],
    accepted: str,
    earlier: DriftReport | None,
) -> Sequence[Incident]:
    """The incidents of the last report, carried through any later weeks that had none."""
    incidents: Sequence[Incident] = (earlier.incidents if earlier else None) or ()
    reported = earlier.week if earlier else ""
    start = max(accepted, reported if earlier and earlier.incidents is not None else "")
    for name in [name for name in list(cells)[1:] if start < name < week][-LOOK_BACK_WEEKS:]:
        traffic = Traffic(cells, name, accepted)
        incidents = _compare(traffic, known, incidents, told=name == reported).incidents
    return incidents


def _compare(
    traffic: Traffic, known: Mapping[str, WeekSummary], earlier: Sequence[Incident], *, told: bool
) -> _Compared:
    settings, now = traffic.settings, traffic.now
    incidents = Incidents(traffic, earlier)
    reference = traffic.reference(incidents.spoiled(None))
    before = traffic.joined(reference)
    measures = measures_of(settings, now.paths + before.paths, [known[n] for n in reference])
    overall = [traffic.change(one, None, reference) for one in measures]
    grouped = []
    for group in _groups(now, before):
        own = traffic.reference(incidents.spoiled(group))
        grouped += [traffic.change(one, group, own) for one in measures]
    found = [
        *alarms.raised([one for one in overall if one.measure.kind != "missing"], alarms.OVERALL),
        *_from_last_week(traffic, overall, reference[-1:]),
        *alarms.raised(grouped, alarms.GROUPS),
        *_slow_drift(traffic, known, incidents.spoiled(None)),
        *alarms.raised([one for one in overall if one.measure.kind == "missing"], alarms.MISSING),
    ]
    raised, left = incidents.advance(found, told=told)
    return _Compared(reference, overall, grouped, found, raised, incidents.ended, left)


def _from_last_week(
    traffic: Traffic, overall: Sequence[Change], last: tuple[str, ...]
) -> list[Alarm]:
    """Paths that jumped since the last week, though the mean of four weeks hides part of it."""
    found = []
    for change in overall:
        warning, critical = change.bounds
        if change.measure.kind == "path" and change.comparable and change.reach > warning:
            step = traffic.change(change.measure, None, last)
            if not step.comparable or step.stray or step.size * change.size < 0:
                continue
            is_past = round(step.reach - min(2 * step.error, _MARGIN * critical), 9) >= critical
            if is_past and change.reach <= critical and step.p_value < 1e-4:
                found.append(Alarm(step, Level.CRITICAL, last))
    return found


def _groups(now: Executions, before: Executions) -> list[Group]:
    """Each version and each value of a segment that has a past, unless it is the whole."""
    spec, groups = now.settings.spec, []
    for segment in (*[None] * bool(spec.version), *spec.segments):
        for value, part in sorted(now.parts(segment).items()):
            past = before.parts(segment).get(value, None if segment else before)
            if value in ("", UNREAD) or not (past and past.rows):
                continue
            if (part.rows, past.rows) != (now.rows, before.rows):
                groups.append(Group.named(segment, value))
    return groups


def _slow_drift(
    traffic: Traffic, known: Mapping[str, WeekSummary], spoiled: Collection[str]
) -> list[Alarm]:
    now, changes = traffic.now, []
    starts: dict[Group | None, tuple[str, ...]] = {}
    for version, part in sorted(now.parts(None).items()):
        ran = {name: one.parts(None).get(version) for name, one in traffic.past.items()}
        usable = [n for n, one in ran.items() if one and one.rows >= FEWEST and n not in spoiled]
        first = tuple(usable[:FIRST_WEEKS])
        if len(first) < FIRST_WEEKS or (not version and now.versions):
            continue
        group = None if version in ("", UNREAD) else Group.named(None, version)
        starts[group] = first
        paths = part.paths + traffic.joined(first).within(group).paths
        measures = measures_of(now.settings, paths, [known[name] for name in first])
        changes += [traffic.change(one, group, first) for one in measures if one.kind != "missing"]
    found = alarms.raised(changes, alarms.SLOW, slow=True)
    return [replace(alarm, against=starts[alarm.change.group]) for alarm in found]


def _is_shown(change: Change) -> bool:
    """A column with no blanks needs no row, nor does the mark of a check that gives none."""
    if change.measure.kind == "missing":
        return any(tally.total for tally in change.tallies)
    return change.measure.kind != "mark" or any(tally.rows for tally in change.tallies)


def _moves(changes: Sequence[Change], found: Sequence[Alarm]) -> tuple[Move, ...]:
    levels = {id(alarm.change): alarm.level for alarm in found}
    return tuple(
        change.move().model_copy(update={"level": levels.get(id(change), Level.OK)})
        for change in changes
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
    counts = [sum(column) for column in zip(*(one.histogram for one in summaries), strict=True)]
    return tuple(count / sum(counts) for count in counts) if sum(counts) else ()
