"""A drift report's history: the mix of paths, each score by week, and confidence."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from zoneinfo import ZoneInfo

from cleargate.errors import some
from cleargate.model.figure import Unit, moved, spelled
from cleargate.model.release import Deployment
from cleargate.model.text import decimal, shorten
from cleargate.monitor.drift import weeks
from cleargate.monitor.drift.report import DriftReport, Histogram
from cleargate.reports import plot
from cleargate.reports.plot import SHAPES, Bar, Key, Line, Mark, Plot, Rule
from cleargate.reports.report import Row, Section, Table

_MOST_COLUMNS = 12
_MEANS = ("mark", "number")

Series = Mapping[str, float]
"""A value for each week that has one."""


def charts(report: DriftReport, deployments: Sequence[Deployment]) -> Iterator[Section]:
    if not report.history:
        return
    shipped = defaultdict(list)
    for deployment in deployments:
        day = deployment.deployed_at.astimezone(ZoneInfo(report.timezone)).date()
        shipped[weeks.week_of(day)].append(deployment.version)
    first, last = weeks.number_of(report.history[0].week), weeks.number_of(report.week)
    names = [weeks.numbered(number) for number in range(first, last + 1)]
    rules = list(_versions(report, names, shipped))
    paths, scores = _paths(report), _scores(report)
    plots = []
    if paths:
        drawn = dict(sorted(list(paths.items())[: len(SHAPES)]))
        plots.append(_by_week("Mix of paths", names, drawn, "share", rules))
    for label, (unit, series) in scores.items():
        plots.append(replace(_by_week(label, names, {label: series}, unit, rules), keys=()))
    columns: dict[str, tuple[Unit, Series]] = {path: ("share", paths[path]) for path in paths}
    columns = dict(list((columns | scores).items())[:_MOST_COLUMNS])
    rows = []
    for week in reversed(report.history):
        values = (spelled(series.get(week.week), unit) for unit, series in columns.values())
        versions = (some(week.versions), some(shipped.get(week.week, ())))
        rows.append(Row([week.week, f"{week.rows:,}", *values, *versions]))
    table = Table(["Week", "Executions", *columns, "Versions", "Deployed"], rows)
    yield Section("By week", [*plots, table], is_routine=True)
    yield Section("Confidence", [_confidence(report.histogram)], is_routine=True)


def _paths(report: DriftReport) -> dict[str, Series]:
    """Returns each path's share, the commonest path first."""
    weight: Counter[str] = Counter()
    for week in report.history:
        weight.update(week.paths)
    return {
        path: {week.week: week.paths.get(path, 0) for week in report.history if week.paths}
        for path, _ in weight.most_common()
    }


def _scores(report: DriftReport) -> dict[str, tuple[Unit, Series]]:
    found: dict[str, tuple[Unit, Series]] = {}
    for measure in (move.measure for move in report.overall):
        label = measure.label
        series = {week.week: week.scores[label] for week in report.history if label in week.scores}
        if measure.kind == "confidence":
            series = {week.week: week.confidence for week in report.history if week.confidence}
        if series:
            is_mean = measure.kind in (*_MEANS, "confidence")
            found[label] = "mark" if is_mean else "fine share", series
    return found


def _versions(
    report: DriftReport, names: Sequence[str], shipped: Mapping[str, Sequence[str]]
) -> Iterator[Rule]:
    """Yields a rule at each week in which a version was deployed, or first seen."""
    logged = {week.week: week.versions for week in report.history}
    seen = set(report.history[0].versions)
    for x, name in enumerate(names):
        new = [version for version in logged.get(name, ()) if version not in seen]
        seen.update(new, shipped.get(name, ()))
        if name in shipped:
            yield Rule(x, f"{shorten(some(shipped[name], 2), 24)} deployed")
        elif new:
            yield Rule(x, f"{shorten(some(new, 2), 24)} first seen", "faint")


def _by_week(
    title: str, names: Sequence[str], lines: Mapping[str, Series], unit: Unit, rules: Sequence[Rule]
) -> Plot:
    """A week with no executions keeps its place, and breaks the lines."""
    marks, drawn, keys = [], [], []
    for number, (label, series) in enumerate(lines.items()):
        shape, look = SHAPES[number], f"s{number}"
        stretches: list[list[tuple[float, float]]] = [[]]
        for x, name in enumerate(names):
            if name in series:
                stretches[-1].append((x, series[name]))
                told = f"{name}, {label}: {spelled(series[name], unit)}"
                marks.append(Mark(x, series[name], told, shape, look))
            else:
                stretches.append([])
        drawn += [Line(points, look) for points in stretches if points]
        keys.append(Key(label, shape, look))
    x_axis = plot.in_turn([name[5:] for name in names], 5)
    y_axis = plot.axis_for([mark.y for mark in marks], unit, from_top=False)
    description = f"{title}, by week. The table has its numbers."
    return Plot(description, x_axis, y_axis, marks, drawn, rules=rules, keys=keys, title=title)


def _confidence(histogram: Histogram) -> Plot | None:
    now, before, threshold = histogram.now, histogram.reference, histogram.threshold
    if not now:
        return None
    bars, steps, keys = [], [], [Key("this week", "bar")]
    for number, share in enumerate(now):
        start, end = number / len(now), (number + 1) / len(now)
        told = moved(before[number] if before else None, share, "share")
        bars.append(Bar(start, end, share, f"{start:.2f}–{end:.2f}: {told}"))
        if before:
            steps += [(start, before[number]), (end, before[number])]
    if before:
        keys.append(Key("reference", "dash", "ink"))
    return Plot(
        "The share of executions at each confidence, this week and in the reference.",
        plot.confidences("Confidence"),
        plot.shares(max(*now, *before, 0)),
        lines=[Line(steps, "ink")] if steps else [],
        bars=bars,
        rules=[] if threshold is None else [Rule(threshold, f"threshold {decimal(threshold)}")],
        keys=keys,
    )
