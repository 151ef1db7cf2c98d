"""A version's wobble report."""

import json
from collections.abc import Iterator

from cleargate.analysis.wobble.false_blocks import CRITICAL
from cleargate.analysis.wobble.result import FalseBlocks, Flip, Wobble
from cleargate.errors import some
from cleargate.model.figure import Figure
from cleargate.model.note import Note
from cleargate.model.step import Step
from cleargate.model.text import interval, percent, plural, shorten
from cleargate.reports.report import Report, Row, Section, Table, tone_of
from cleargate.reports.words import fraction


def wobble_report(wobble: Wobble) -> Report:
    blocks, verdict = wobble.false_blocks, "WOBBLES" if wobble.flips else "STEADY"
    flipped = f"{len(wobble.flips):,} of {plural(wobble.fixtures, 'fixture')}"
    reasons = [
        f"{flipped} both passed and failed in {wobble.draws} tries.",
        f"With draws: {blocks.draws}, the gate blocks this unchanged version in {_rate(blocks)}; "
        f"the suite allows {wobble.budget * 100:g}%.",
    ]
    params = (f"{name} {shorten(json.dumps(value), 40)}" for name, value in wobble.params.items())
    calls = plural(wobble.calls, "call") if wobble.calls else "stored answers"
    again = Note("advice", f"To use these answers again: --from {wobble.run_id}")
    flips = Table(["Fixture", "Passes", "Baseline", "Answers"], list(map(_flip, wobble.flips)))
    return Report(
        verdict,
        " ".join(filter(None, (wobble.suite, wobble.prompt_version))),
        "bad" if blocks.rate > wobble.budget else tone_of(verdict),
        topic="Wobble",
        reasons=reasons,
        steps=list(map(Step, _advice(wobble))),
        figures=[
            Figure(
                "Flip",
                len(wobble.flips),
                total=wobble.fixtures,
                link=f"/runs/{wobble.run_id}/answers",
            ),
            Figure("False blocks", blocks.rate, "fine share", interval=blocks.interval),
        ],
        sections=[Section("Fixtures that flip", [flips]), _false_blocks(wobble), _scores(wobble)],
        notes=[*(Note("warning", text) for text in wobble.notes), *_method(wobble), again],
        context=" · ".join(filter(None, (wobble.model, *params, calls))),
    )


def _rate(blocks: FalseBlocks) -> str:
    return f"{blocks.rate:.1%} of runs (95% interval {interval(blocks.interval)})"


def _flip(flip: Flip) -> Row:
    has_paths = len(flip.paths) > 1
    if has_paths:
        answers = ", ".join(f"{path} {count}" for path, count in flip.paths.items())
    else:
        answers = ", ".join(f"{name} {fraction(count)}" for name, count in flip.checks.items())
    if flip.violations:
        answers = "; ".join(filter(None, (answers, f"{flip.violations} broke the contract")))
    cells = [flip.id, fraction(flip.count), fraction(flip.baseline), shorten(answers, 70)]
    is_explained = has_paths and not flip.violations
    return Row(cells, "warn", [flip.reason] if flip.reason and not is_explained else [])


def _false_blocks(wobble: Wobble) -> Section:
    blocks = wobble.false_blocks
    rows = [Row([f"{cause.rate:.1%}", cause.rule, some(cause.fixtures)]) for cause in blocks.causes]
    about = f"in {blocks.simulated:,} baselines and runs resampled from these answers"
    return Section("False blocks", [Table(["Runs", "Blocked by", "Fixtures"], rows)], about)


def _method(wobble: Wobble) -> Iterator[Note]:
    worth = f"The tries amount to {wobble.false_blocks.worth:.1f} independent runs"
    yield Note("method", f"{worth}, which sets the interval's width. More --draws narrow it.")
    if wobble.false_blocks.draws == "auto":
        yield Note(
            "method",
            f"The statistical tests are built to stay within {wobble.budget * 100:g}%. Anything "
            "more comes from hard rules, where one rare miss can block.",
        )


def _scores(wobble: Wobble) -> Section:
    rows = []
    for score in wobble.scores:
        cells = [score.name, f"{score.fixtures:,}", percent(score.mean), interval(score.range)]
        rows.append(Row([*cells, f"{score.allowance:g}", f"{score.floor:g}"]))
    header = ["Check", "Fixtures", "Mean", "95% of runs", "Allowance that fits", "Floor that fits"]
    warning = None
    if any(score.allowance for score in wobble.scores):
        warning = (
            "An allowance in gate.scores replaces that check's tests, so a smaller fall passes."
        )
    about = f"at {plural(wobble.run_draws, 'draw')} a fixture"
    return Section("Scores", [Table(header, rows), warning], about)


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
