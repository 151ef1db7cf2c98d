"""From weekly summaries to a report. Pure: the simulation and the product both run this."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime

from cleargate.errors import some
from cleargate.model.text import plural
from cleargate.monitor.drift import alarms, weeks
from cleargate.monitor.drift.alarms import Alarm
from cleargate.monitor.drift.measures import (
    FEWEST,
    UNREAD,
    Change,
    Executions,
    aligned,
    measures_of,
)
from cleargate.monitor.drift.report import (
    RARE,
    DriftFinding,
    DriftReport,
    Histogram,
    Level,
    Measure,
    Move,
    WeekMix,
)
from cleargate.monitor.drift.settings import DriftSettings
from cleargate.monitor.drift.summary import Acknowledgement, WeekSummary

REFERENCE_WEEKS = 4
FIRST_WEEKS = 2
CHART_WEEKS = 13

_CONFIDENCE = Measure(kind="confidence", label="mean confidence")


def compare_weeks(
    settings: DriftSettings,
    week: str,
    known: Mapping[str, WeekSummary],
    *,
    acknowledgement: Acknowledgement | None = None,
    deployments: Mapping[str, datetime] | None = None,
    complete: bool = True,
) -> DriftReport:
    """Compare a week with the four before it, and each version with its first two weeks."""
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

    now = cells[week]
    past = _past(cells, week, acknowledgement)
    reference = [known[name] for name in past if name >= weeks.shift(week, -REFERENCE_WEEKS)]
    before = Executions([cell for one in reference for cell in past[one.week].cells], settings)
    measures = measures_of(settings, now.paths + before.paths, reference)
    behaviour = [Change(one, None, now, before) for one in measures if one.kind != "missing"]
    blanks = [Change(one, None, now, before) for one in measures if one.kind == "missing"]
    grouped = alarms.by_group(now, before, measures) if reference else []

    found = [
        *alarms.raised(behaviour, alarms.OVERALL),
        *alarms.raised(grouped, alarms.GROUPS, margin=True),
        *_slow_drift(now, past, known),
        *alarms.raised(blanks, alarms.MISSING),
    ]
    # Fewer blanks than before is a repair, and no cause for alarm.
    found = [one for one in found if one.change.measure.kind != "missing" or one.change.size > 0]
    shipped = {
        version: at
        for version, at in (deployments or {}).items()
        if at < weeks.start(weeks.shift(week, 1), settings.zone)
    }
    findings = [
        alarms.as_finding(one, shipped, weeks.start((one.since or (week,))[0], settings.zone))
        for one in _distinct(found)
    ]
    if reference:
        findings += alarms.volume(known[week], reference, min(known)) if complete else []
        findings += alarms.too_small(now, before, len(behaviour))
    else:
        findings.append(_no_reference(week, acknowledgement))
    findings += _blank_columns(blanks, found) + _not_deployed(now, deployments or {})
    shown = behaviour + [one for one in blanks if any(tally.total for tally in one.tallies)]
    update = {
        "reference": tuple(one.week for one in reference),
        "reference_rows": before.rows,
        "overall": _moves(shown, found),
        "by_group": _moves([one for one in grouped if one.measure.kind != "missing"], found),
        "histogram": Histogram(
            now=_shares([known[week]]), reference=_shares(reference), threshold=settings.threshold
        ),
    }
    return report.model_copy(update=update).with_findings(findings)


def _past(
    cells: Mapping[str, Executions], week: str, acknowledgement: Acknowledgement | None
) -> dict[str, Executions]:
    """The earlier weeks that may serve as a reference."""
    first = acknowledgement.week if acknowledgement else ""
    past = {name: one for name, one in cells.items() if first <= name < week}
    live = cells[week].versions.keys()
    if first in past and live and live <= past[first].versions.keys():
        # A version that shipped in mid-week was acknowledged, not the one that it replaced.
        kept = [cell for cell in past[first].cells if cell.version in live]
        past[first] = replace(past[first], cells=kept)
    return past


def _slow_drift(
    now: Executions, past: Mapping[str, Executions], known: Mapping[str, WeekSummary]
) -> list[Alarm]:
    versions = {name: one.split(lambda cell: cell.version) for name, one in past.items()}
    changes: list[Change] = []
    since: dict[str, tuple[str, ...]] = {}
    for version, part in sorted(now.split(lambda cell: cell.version).items()):
        ran = [name for name in past if version in versions[name]]
        first = [name for name in ran if versions[name][version].rows >= FEWEST][:FIRST_WEEKS]
        if len(first) < FIRST_WEEKS or (not version and now.versions):
            continue
        start = Executions(
            [c for name in first for c in versions[name][version].cells], now.settings
        )
        group = None if version in ("", UNREAD) else alarms.version_group(version)
        since[group.value if group else ""] = tuple(first)
        measures = measures_of(now.settings, part.paths + start.paths, [known[n] for n in first])
        changes += [Change(one, group, part, start) for one in measures if one.kind != "missing"]
    return [
        replace(alarm, since=since[alarm.change.group.value if alarm.change.group else ""])
        for alarm in alarms.raised(changes, alarms.SLOW)
    ]


def _distinct(found: Sequence[Alarm]) -> list[Alarm]:
    overall = [one for one in found if one.change.group is None and not one.since]
    kept: list[Alarm] = []
    for alarm in found:
        said = kept + overall if alarm.change.group else kept
        if not any(alarm.echoes(other) for other in said):
            kept.append(alarm)
    return kept


def _moves(changes: Sequence[Change], found: Sequence[Alarm]) -> tuple[Move, ...]:
    levels = {id(alarm.change): alarm.level for alarm in found}
    return tuple(
        change.move().model_copy(update={"level": levels.get(id(change), Level.OK)})
        for change in changes
    )


def _no_reference(week: str, acknowledgement: Acknowledgement | None) -> DriftFinding:
    if acknowledgement and acknowledgement.week == week:
        message = "This week was acknowledged, so the reference starts with it."
    else:
        first, last = weeks.shift(week, -REFERENCE_WEEKS), weeks.shift(week, -1)
        message = f"There is nothing to compare with: no executions from {first} to {last}."
    return DriftFinding(kind="no_reference", message=message)


def _blank_columns(blanks: Sequence[Change], found: Sequence[Alarm]) -> list[DriftFinding]:
    """Notes on columns that are blank in every execution, where drift can see nothing."""
    alarmed = {alarm.change.measure for alarm in found if alarm.change.group is None}
    return [
        DriftFinding(kind="missing", message=f"{one.measure.of} is missing in every execution.")
        for one in blanks
        if one.tallies[0].total == one.now.rows and one.measure not in alarmed
    ]


def _not_deployed(now: Executions, deployments: Mapping[str, datetime]) -> list[DriftFinding]:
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


def _mix(week: str, executions: Executions) -> WeekMix:
    confidence = executions.tally(_CONFIDENCE)
    total = executions.paths.total()
    return WeekMix(
        week=week,
        rows=executions.rows,
        paths={path: rows / total for path, rows in sorted(executions.paths.items())},
        confidence=confidence.mean if confidence.rows else None,
        versions=dict(sorted(executions.versions.items())),
    )


def _shares(summaries: Sequence[WeekSummary]) -> tuple[float, ...]:
    counts = [sum(column) for column in zip(*(one.histogram for one in summaries), strict=True)]
    return tuple(count / sum(counts) for count in counts) if sum(counts) else ()
