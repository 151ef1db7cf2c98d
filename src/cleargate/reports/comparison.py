"""A comparison, on a terminal and as Markdown."""

from collections.abc import Callable, Iterator

from cleargate.analysis.compare.result import (
    Comparison,
    Conclusion,
    Difference,
    Rate,
    Showing,
    Variant,
)
from cleargate.analysis.compare.scoring import FEWEST
from cleargate.reports import words
from cleargate.reports.markdown import escape, table_markdown
from cleargate.reports.tables import MOST_ROWS, Row, Table, Tone
from cleargate.reports.terminal import Terminal

_TONES: dict[Conclusion, Tone] = {Conclusion.DIFFERENT: "good", Conclusion.INCOMPLETE: "warn"}
_OVERALL = "Pass rate"


def print_comparison(comparison: Comparison) -> None:
    out = Terminal()
    out.banner(_headline(comparison), _TONES.get(comparison.conclusion, "plain"), comparison.suite)
    for line in _findings(comparison):
        out.line(line, indent=2)
    out.line(_context(comparison), "dim", indent=2)
    for table in _tables(comparison):
        out.table(table)
    if comparison.notes:
        out.line()
    for note in comparison.notes:
        out.line(note)


def comparison_markdown(comparison: Comparison) -> str:
    parts = [
        f"## {_headline(comparison)}: {escape(comparison.suite)}",
        "\n".join(f"- {escape(line)}" for line in _findings(comparison)),
        escape(_context(comparison)),
        *map(table_markdown, _tables(comparison)),
        *map(escape, comparison.notes),
    ]
    return "\n\n".join(parts) + "\n"


def _headline(comparison: Comparison) -> str:
    return comparison.conclusion.replace("_", " ")


def _context(comparison: Comparison) -> str:
    size, draws = (
        words.plural(comparison.fixtures, "fixture"),
        words.plural(comparison.draws, "draw"),
    )
    return f"{size}, {draws} each · {words.plural(comparison.calls, 'call')}"


def _findings(comparison: Comparison) -> Iterator[str]:
    for variant in comparison.variants:
        if variant.problem:
            yield f"{variant.name} has no result. {words.shorten(variant.problem, 600)}"
    told = set()
    for one in comparison.differences:
        figures = (one.ahead, one.behind, one.by, one.better_on, one.worse_on)
        if (one.check is None or one.clear) and figures not in told:
            told.add(figures)
            yield _sentence(one)


def _sentence(one: Difference) -> str:
    differing = one.better_on + one.worse_on
    on = f"on {one.check}" if one.check else "overall"
    chance = "p < 0.001" if one.p_value < 0.001 else f"p = {one.p_value:.2g}"
    sides = f"better on {words.plural(one.better_on, 'fixture')}, worse on {one.worse_on:,}"
    if one.clear:
        gap = f"{one.by:.3g} in its mean mark" if one.of_marks else f"{one.by * 100:.3g} points"
        return f"{one.ahead} beats {one.behind} {on} by {gap}: {sides} ({chance})."
    start = f"No clear difference {on} between {one.ahead} and {one.behind}"
    if not differing:
        return f"{start}: they pass the same fixtures, equally often."
    if differing < FEWEST:
        return f"{start}: {one.ahead} is {sides}; it takes {FEWEST} that differ to tell."
    return f"{start}: {one.ahead} is {sides}, as chance could make it ({chance})."


def _tables(comparison: Comparison) -> list[Table]:
    return [table for table in (_scores(comparison), _disagreements(comparison)) if table.rows]


def _scores(comparison: Comparison) -> Table:
    variants = comparison.variants

    def row(label: str, cell: Callable[[Variant], str], tone: Tone = "plain") -> Row:
        return Row([label, *("no result" if one.errors else cell(one) for one in variants)], tone)

    def score(rate: Rate) -> Row:
        label = _OVERALL if rate.check is None else f"  {rate.check}"
        if rate.fixtures < comparison.fixtures:
            label += f" ({words.plural(rate.fixtures, 'fixture')})"
        return row(label, lambda one: _rate(one, rate.check))

    def mark(name: str) -> Row:
        return row(
            f"Mean mark of {name}",
            lambda one: f"{one.marks[name]:.4g}" if name in one.marks else words.UNKNOWN,
        )

    rates = next((one.scores for one in variants if one.scores), ())
    rows = [score(rate) for rate in rates[:MOST_ROWS]]
    rows += map(mark, dict.fromkeys(name for one in variants for name in one.marks))
    if any(one.violations for one in variants):
        rows.append(row("Contract violations", lambda one: f"{one.violations:,}", "warn"))
    if any(one.critical_failures for one in variants):
        rows.append(row("Critical failures", lambda one: f"{one.critical_failures:,}", "warn"))
    if rates:
        rows += [
            row("Latency, median", lambda one: words.seconds(one.latency_median)),
            row("Latency, p95", lambda one: words.seconds(one.latency_p95)),
            row("Cost of 1,000 calls", lambda one: words.dollars(one.cost_per_1000_calls)),
        ]
    more = [f"{len(rates) - MOST_ROWS:,} more checks; --json lists them all."]
    header = ["", *(one.name for one in variants)]
    return Table("Scores, with 95% intervals", header, rows, more * (len(rates) > MOST_ROWS))


def _rate(variant: Variant, check: str | None) -> str:
    rate = next((one for one in variant.scores if one.check == check), None)
    if rate is None or rate.value is None:
        return "the check broke"
    return f"{words.percent(rate.value)} ({words.interval(rate.interval)})"


def _disagreements(comparison: Comparison) -> Table:
    def cell(shown: Showing) -> str:
        return f"{shown.passes}/{comparison.draws} {words.shorten(shown.path or '', 30)}".rstrip()

    found, rows = comparison.disagreements, []
    for one in found[:MOST_ROWS]:
        name, worst = min(one.variants.items(), key=lambda item: item[1].passes)
        cells = [one.id, words.shorten(one.expected, 36), *map(cell, one.variants.values())]
        rows.append(Row(cells, details=[f"{name}: {worst.reason}"] if worst.reason else []))
    more = [f"{len(found) - MOST_ROWS:,} more; --json lists them all."] * (len(found) > MOST_ROWS)
    header = ["Fixture", "Expected", *(one.name for one in comparison.variants if not one.errors)]
    title = f"They differ on {len(found):,} of {words.plural(comparison.fixtures, 'fixture')}"
    return Table(title, header, rows, more)
