"""A version's wobble on a terminal."""

import json
from collections.abc import Iterator

from cleargate.analysis.wobble.false_blocks import CRITICAL
from cleargate.analysis.wobble.result import FalseBlocks, Flip, Wobble
from cleargate.errors import some
from cleargate.model.baseline import Count
from cleargate.reports import words
from cleargate.reports.tables import MOST_ROWS, Row, Table
from cleargate.reports.terminal import Terminal


def print_wobble(wobble: Wobble) -> None:
    out, blocks = Terminal(), wobble.false_blocks
    subject = " ".join(filter(None, (wobble.suite, wobble.prompt_version)))
    over = blocks.rate > wobble.budget
    word = "WOBBLES" if wobble.flips else "STEADY"
    out.banner(word, "bad" if over else "warn" if wobble.flips else "good", subject)
    flipped = f"{len(wobble.flips):,} of {words.plural(wobble.fixtures, 'fixture')}"
    out.line(f"{flipped} both passed and failed in {wobble.draws} tries.", indent=2)
    out.line(
        f"With draws: {blocks.draws}, the gate blocks this unchanged version in {_rate(blocks)}; "
        f"the suite allows {wobble.budget * 100:g}%.",
        indent=2,
    )
    values = (f"{name} {words.shorten(json.dumps(one), 40)}" for name, one in wobble.params.items())
    calls = words.plural(wobble.calls, "call") if wobble.calls else "stored answers"
    out.line(" · ".join(filter(None, (wobble.model, *values, calls))), "dim", indent=2)
    for table in (_flips(wobble), _false_blocks(blocks, wobble), _scores(wobble)):
        if table.rows or table.footer:
            out.table(table)
    out.line()
    for line in (*_advice(wobble), *wobble.notes):
        out.line(line)
    out.line(f"To use these answers again: --from {wobble.run_id}", "dim")


def _rate(blocks: FalseBlocks) -> str:
    return f"{blocks.rate:.1%} of runs (95% interval {words.interval(blocks.interval)})"


def _passes(count: Count | None) -> str:
    return f"{count.passes}/{count.draws}" if count else words.UNKNOWN


def _flips(wobble: Wobble) -> Table:
    def row(flip: Flip) -> Row:
        paths = ", ".join(f"{path} {count}" for path, count in flip.paths.items())
        checks = ", ".join(f"{name} {_passes(count)}" for name, count in flip.checks.items())
        broke = [f"{flip.violations} broke the contract"] * bool(flip.violations)
        answers = "; ".join(filter(None, (paths if len(flip.paths) > 1 else checks, *broke)))
        cells = [flip.id, _passes(flip.count), _passes(flip.baseline), words.shorten(answers, 70)]
        plain = len(flip.paths) > 1 and not flip.violations
        return Row(cells, "warn", [flip.reason] if flip.reason and not plain else [])

    left = len(wobble.flips) - MOST_ROWS
    return Table(
        "Fixtures that flip",
        ["Fixture", "Passes", "Baseline", "Answers"],
        [row(flip) for flip in wobble.flips[:MOST_ROWS]],
        [f"{left:,} more; --json lists them all."] * (left > 0),
    )


def _false_blocks(blocks: FalseBlocks, wobble: Wobble) -> Table:
    rows = [Row([f"{one.rate:.1%}", one.rule, some(one.fixtures)]) for one in blocks.causes]
    footer = [
        f"The tries amount to {blocks.worth:.1f} independent runs, which sets the interval's "
        "width. More --draws narrow it."
    ]
    if blocks.draws == "auto":
        footer.append(
            f"The statistical tests are built to stay within {wobble.budget * 100:g}%. Anything "
            "more comes from hard rules, where one rare miss can block."
        )
    title = f"False blocks, in {blocks.simulated:,} baselines and runs resampled from these answers"
    return Table(title, ["Runs", "Blocked by", "Fixtures"], rows, footer)


def _scores(wobble: Wobble) -> Table:
    rows = [
        Row(
            [
                one.name,
                f"{one.fixtures:,}",
                words.percent(one.mean),
                words.interval(one.range),
                f"{one.allowance:g}",
                f"{one.floor:g}",
            ]
        )
        for one in wobble.scores
    ]
    header = ["Check", "Fixtures", "Mean", "95% of runs", "Allowance that fits", "Floor that fits"]
    return Table(f"Scores, at {words.plural(wobble.run_draws, 'draw')} a fixture", header, rows)


def _advice(wobble: Wobble) -> Iterator[str]:
    blocks = wobble.false_blocks
    if (auto := wobble.under_auto) and auto.rate < blocks.rate:
        yield (
            f"With gate.draws: auto, it would block {_rate(auto)}, for about {auto.calls:,.0f} "
            f"calls a run in place of {blocks.calls:,.0f}."
        )
    if wobble.contract_allowance is not None:
        yield (
            "Some answers break the contract. If production copes with that, "
            f"gate.contract_allowance: {wobble.contract_allowance:g} would fit."
        )
    for cause in blocks.causes:
        if cause.rule == CRITICAL:
            yield f"No allowance covers a critical failure: fix {some(cause.fixtures)}."
    if any(score.allowance for score in wobble.scores):
        yield "An allowance in gate.scores replaces that check's tests, so a smaller fall passes."
