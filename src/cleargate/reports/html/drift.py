"""A drift week's page: the level and cause, the mix of paths by week, and confidence."""

from collections import Counter
from collections.abc import Sequence
from typing import Any
from zoneinfo import ZoneInfo

from cleargate.errors import some
from cleargate.model.release import Deployment
from cleargate.monitor.drift import weeks
from cleargate.monitor.drift.moves import Move
from cleargate.monitor.drift.report import DriftReport, Histogram
from cleargate.reports import words
from cleargate.reports.drift_posts import earlier_alarms
from cleargate.reports.html import plot
from cleargate.reports.html.plot import SHAPES, Bar, Key, Line, Mark, Plot, Rule
from cleargate.reports.html.site import decimal, reports
from cleargate.reports.tables import Row, Table, tone_of

MOST_MOVES = 300
MOST_COLUMNS = 12


def drift_html(report: DriftReport, deployments: Sequence[Deployment] = ()) -> str:
    return reports().render("drift.html", **drift_values(report, deployments))


def drift_values(report: DriftReport, deployments: Sequence[Deployment]) -> dict[str, Any]:
    shipped: dict[str, list[str]] = {}
    for one in () if report.synthetic else deployments:
        day = one.deployed_at.astimezone(ZoneInfo(report.timezone)).date()
        shipped.setdefault(weeks.week_of(day), []).append(one.version)
    weight: Counter[str] = Counter()
    for week in report.history:
        weight.update(week.paths)
    paths = [path for path, _ in weight.most_common()]
    return {
        "report": report,
        "earlier": earlier_alarms(report),
        "reference": weeks.span(report.reference) if report.reference else None,
        "mix": _mix(report, sorted(paths[: len(SHAPES)]), shipped) if paths else None,
        "undrawn": max(0, len(paths) - len(SHAPES)),
        "by_week": _by_week(report, sorted(paths[:MOST_COLUMNS]), shipped),
        "confidence": _confidence(report.histogram),
        "overall": _moves("All executions", report.overall),
        "by_group": _moves("By version and segment", report.by_group),
    }


def _mix(report: DriftReport, paths: Sequence[str], shipped: dict[str, list[str]]) -> Plot:
    """A week with no executions keeps its place, and breaks the lines."""
    first, last = weeks.number_of(report.history[0].week), weeks.number_of(report.week)
    names = [weeks.numbered(number) for number in range(first, last + 1)]
    known = {week.week: week for week in report.history if week.paths}
    marks, lines, keys = [], [], []
    for number, path in enumerate(paths):
        shape, look = SHAPES[number], f"s{number}"
        stretches: list[list[tuple[float, float]]] = [[]]
        for x, name in enumerate(names):
            if name not in known:
                stretches.append([])
                continue
            share = known[name].paths.get(path, 0)
            stretches[-1].append((x, share))
            marks.append(Mark(x, share, f"{name}, {path}: {words.percent(share)}", shape, look))
        lines += [Line(points, look) for points in stretches if points]
        keys.append(Key(path, shape, look))
    rules, seen = [], set(report.history[0].versions)
    for x, name in enumerate(names):
        new = [one for one in (known[name].versions if name in known else ()) if one not in seen]
        seen.update(new, shipped.get(name, ()))
        if name in shipped:
            rules.append(Rule(x, f"{words.shorten(some(shipped[name], 2), 24)} deployed"))
        elif new:
            rules.append(Rule(x, f"{words.shorten(some(new, 2), 24)} first seen", "faint"))
    return Plot(
        "Each path's share of executions, by week. The table below has its numbers.",
        plot.in_turn([name[5:] for name in names], 8),
        plot.shares(max(mark.y for mark in marks)),
        marks,
        lines,
        rules=rules,
        keys=keys,
    )


def _by_week(report: DriftReport, paths: Sequence[str], shipped: dict[str, list[str]]) -> Table:
    rows = [
        Row(
            [
                week.week,
                f"{week.rows:,}",
                *(words.percent(week.paths.get(path, 0) if week.paths else None) for path in paths),
                decimal(week.confidence),
                some(week.versions),
                some(shipped.get(week.week, ())),
            ]
        )
        for week in reversed(report.history)
    ]
    header = ["Week", "Executions", *paths, "Mean confidence", "Versions", "Deployed"]
    return Table("By week", header, rows)


def _confidence(histogram: Histogram) -> Plot | None:
    now, before, threshold = histogram.now, histogram.reference, histogram.threshold
    if not now:
        return None
    bars, steps = [], []
    for n, share in enumerate(now):
        start, end = n / len(now), (n + 1) / len(now)
        told = words.moved(words.percent(before[n]) if before else None, words.percent(share))
        bars.append(Bar(start, end, share, f"{start:.2f}–{end:.2f}: {told}"))
        steps += [(start, before[n]), (end, before[n])] if before else []
    return Plot(
        "The share of executions at each confidence, this week and in the reference.",
        plot.confidences("Confidence"),
        plot.shares(max(*now, *before, 0)),
        lines=[Line(steps, "ink")] if steps else [],
        bars=bars,
        rules=[] if threshold is None else [Rule(threshold, f"threshold {decimal(threshold)}")],
        keys=[Key("this week", "bar"), *[Key("reference", "dash", "ink")] * bool(before)],
    )


def _moves(title: str, moves: Sequence[Move]) -> Table:
    rows = [
        Row(
            [
                *([move.group.label] if move.group else []),
                move.measure.label,
                move.shown_before,
                move.shown_now,
                move.shown_change,
                move.level if move.level.rank else "",
            ],
            tone_of(move.level) if move.level.rank else "plain",
        )
        for move in sorted(moves, key=lambda move: -move.level.rank)[:MOST_MOVES]
    ]
    group = ["Group"] * any(move.group for move in moves)
    more = [f"And {len(moves) - MOST_MOVES:,} more, which --json lists."] * (len(moves) > len(rows))
    return Table(title, [*group, "Measure", "Before", "This week", "Change", ""], rows, more)
