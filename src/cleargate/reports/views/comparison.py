"""The report of a comparison of models or versions."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise

from cleargate.analysis.compare.result import Comparison, Difference, Showing, Variant
from cleargate.analysis.compare.scoring import FEWEST
from cleargate.model.figure import Figure, Tone, spelled
from cleargate.model.note import Note
from cleargate.model.text import dollars, interval, percent, plural, seconds, shorten
from cleargate.reports.report import Link, Report, Row, Section, Table, tone_of


def comparison_report(comparison: Comparison) -> Report:
    size = f"{plural(comparison.fixtures, 'fixture')}, {plural(comparison.draws, 'draw')} each"
    return Report(
        comparison.conclusion.replace("_", " "),
        comparison.suite,
        tone_of(comparison.conclusion),
        reasons=list(_findings(comparison)),
        figures=list(map(_pass_rate, comparison.variants)),
        sections=[_scores(comparison), _disagreements(comparison)],
        notes=[Note("warning", text) for text in comparison.notes],
        context=f"{size} · {plural(comparison.calls, 'call')}",
    )


def _pass_rate(variant: Variant) -> Figure:
    link = f"/runs/{variant.run_id}/answers"
    rate = next((rate for rate in variant.scores if rate.check is None), None)
    if rate is None:
        return Figure(variant.name, "no result", link=link)
    if variant.marks and rate.value == 1:  # every marked answer passes
        name, mean = next(iter(variant.marks.items()))
        return Figure(f"{variant.name}, mean mark of {name}", mean, "mark", link=link)
    return Figure(variant.name, rate.value, "share", interval=rate.interval, link=link)


def _findings(comparison: Comparison) -> Iterator[str]:
    for variant in comparison.variants:
        if variant.problem:
            yield f"{variant.name} has no result. {shorten(variant.problem, 600)}"
    told = set()
    for gap in comparison.differences:
        figures = (gap.ahead, gap.behind, gap.by, gap.better_on, gap.worse_on)
        if (gap.check is None or gap.clear) and figures not in told:
            told.add(figures)
            yield _sentence(gap)


def _sentence(gap: Difference) -> str:
    differing = gap.better_on + gap.worse_on
    on = f"on {gap.check}" if gap.check else "overall"
    p_value = "p < 0.001" if gap.p_value < 0.001 else f"p = {gap.p_value:.2g}"
    sides = f"better on {plural(gap.better_on, 'fixture')}, worse on {gap.worse_on:,}"
    if gap.clear:
        size = f"{gap.by:.3g} in its mean mark" if gap.of_marks else f"{gap.by * 100:.3g} points"
        return f"{gap.ahead} beats {gap.behind} {on} by {size}: {sides} ({p_value})."
    start = f"No clear difference {on} between {gap.ahead} and {gap.behind}"
    if not differing:
        return f"{start}: they pass the same fixtures, equally often."
    if differing < FEWEST:
        return f"{start}: {gap.ahead} is {sides}; it takes {FEWEST} that differ to tell."
    return f"{start}: {gap.ahead} is {sides}, as chance could make it ({p_value})."


def _scores(comparison: Comparison) -> Section:
    variants, rows = comparison.variants, []

    def add(label: str, cell: Callable[[Variant], str], tone: Tone = "plain") -> None:
        cells = ("no result" if variant.errors else cell(variant) for variant in variants)
        rows.append(Row([label, *cells], tone))

    rates = next((variant.scores for variant in variants if variant.scores), ())
    for rate in rates:
        label = "Pass rate" if rate.check is None else f"  {rate.check}"
        if rate.fixtures < comparison.fixtures:
            label += f" ({plural(rate.fixtures, 'fixture')})"
        add(label, partial(_rate, rate.check))
    for name in dict.fromkeys(name for variant in variants for name in variant.marks):
        add(f"Mean mark of {name}", partial(_mark, name))
    if any(variant.violations for variant in variants):
        add("Contract violations", lambda variant: f"{variant.violations:,}", "warn")
    if any(variant.critical_failures for variant in variants):
        add("Critical failures", lambda variant: f"{variant.critical_failures:,}", "warn")
    if rates:
        add("Latency, median", lambda variant: seconds(variant.latency_median))
        add("Latency, p95", lambda variant: seconds(variant.latency_p95))
        add("Cost of 1,000 calls", lambda variant: dollars(variant.cost_per_1000_calls))
    table = Table(["", *(variant.name for variant in variants)], rows, most=len(rows))
    return Section("Scores", [table], "with 95% intervals")


def _rate(check: str | None, variant: Variant) -> str:
    rate = next((rate for rate in variant.scores if rate.check == check), None)
    if rate is None or rate.value is None:
        return "the check broke"
    return f"{percent(rate.value)} ({interval(rate.interval)})"


def _mark(name: str, variant: Variant) -> str:
    return spelled(variant.marks.get(name), "mark")


def _disagreements(comparison: Comparison) -> Section:
    def cell(shown: Showing) -> str:
        return f"{shown.passes}/{comparison.draws} {shorten(shown.path or '', 30)}".rstrip()

    rows = []
    for case in comparison.disagreements:
        name, worst = min(case.variants.items(), key=lambda item: item[1].passes)
        cells = [case.id, shorten(case.expected, 36), *map(cell, case.variants.values())]
        rows.append(Row(cells, details=[f"{name}: {worst.reason}"] if worst.reason else []))
    answered = [variant for variant in comparison.variants if not variant.errors]
    table = Table(["Fixture", "Expected", *(variant.name for variant in answered)], rows)
    links = [
        Link(f"{first.name} beside {second.name}", f"/compare?a={first.run_id}&b={second.run_id}")
        for first, second in pairwise(answered)
    ]
    title = f"They differ on {len(rows):,} of {plural(comparison.fixtures, 'fixture')}"
    return Section(title, [table], links=links)
