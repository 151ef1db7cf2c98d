"""A drift report for the terminal. All text is `Text`, so that none is read as markup."""

from collections.abc import Iterator

from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

from cleargate.drift.report import DriftReport, Level
from cleargate.drift.weeks import span

_MOST_ALARMS = 8
_MOST_MOVES = 20
_COLOURS = {
    Level.OK: "green",
    Level.WARNING: "yellow",
    Level.CRITICAL: "red",
    Level.NO_DATA: "magenta",
}


def print_drift(report: DriftReport, console: Console) -> None:
    sections = (_heading, _alarms, _measures, _notes, _next)
    for number, parts in enumerate(filter(None, (list(part(report)) for part in sections))):
        if number:
            console.print()
        for part in parts:
            console.print(part)


def _heading(report: DriftReport) -> Iterator[RenderableType]:
    yield Text.assemble(
        _text(report.headline, f"bold {_COLOURS[report.level]}"),
        _text(f"  {report.suite}, {report.week}"),
    )
    if report.synthetic:
        yield Text("SYNTHETIC executions: nothing is stored or posted.", "cyan")
    if report.rows:
        line = f"{report.rows:,} execution{'s' * (report.rows != 1)}"
        if report.reference:
            line += f", against {report.reference_rows:,} in {span(report.reference)}"
        yield Text(line, "dim")


def _alarms(report: DriftReport) -> Iterator[RenderableType]:
    grid = Table.grid(padding=(0, 2))
    grid.add_column(no_wrap=True)
    grid.add_column(overflow="fold")
    said: set[str] = set()
    for alarm in report.alarms[:_MOST_ALARMS]:
        level = Text(alarm.level, f"bold {_COLOURS[alarm.level]}")
        grid.add_row(level, _text(alarm.message))
        # One shift moves two paths, and its evidence needs telling only once.
        first = str(alarm.cause) not in said or alarm.kind not in ("shift", "slow_drift")
        for number, line in enumerate(alarm.evidence if first else ()):
            grid.add_row(Text("" if number else str(alarm.cause), "dim"), _text(line, "dim"))
        if alarm.kind in ("shift", "slow_drift"):
            said.add(str(alarm.cause))
    if (more := len(report.alarms) - _MOST_ALARMS) > 0:
        grid.add_row("", Text(f"and {more:,} more; --json has them all."))
    if report.alarms:
        yield grid


def _measures(report: DriftReport) -> Iterator[RenderableType]:
    if not report.overall:
        return
    table = Table(box=None, pad_edge=False, header_style="dim")
    table.add_column("", overflow="fold")
    for name in ("before", "", "this week", "change"):
        table.add_column(name, justify="right", no_wrap=True)
    # Where there are too many paths to show, the ones that raised an alarm stay.
    quiet = [move for move in report.overall if not move.level.rank]
    hidden = quiet[_MOST_MOVES:]
    for move in report.overall:
        if move not in hidden:
            cells = (move.measure.label, move.shown_before, "→", move.shown_now, move.shown_change)
            table.add_row(*map(_text, cells), style=_COLOURS[move.level] if move.level.rank else "")
    if hidden:
        table.add_row(Text(f"and {len(hidden):,} more", "dim"))
    yield table


def _notes(report: DriftReport) -> Iterator[RenderableType]:
    lines = [note.message for note in report.notes]
    if accepted := report.acknowledgement:
        lines.append(f"{accepted.by} acknowledged {accepted.week}: {accepted.reason}")
    grid = Table.grid(padding=(0, 2))
    grid.add_column(no_wrap=True, style="dim")
    grid.add_column(overflow="fold")
    for line in lines:
        grid.add_row("note", _text(line))
    for example in report.unreadable_examples:
        grid.add_row("left out", _text(example))
    if grid.row_count:
        yield grid


def _next(report: DriftReport) -> Iterator[RenderableType]:
    if report.sample:
        sampled = report.sampled
        line = f"Review sample: {len(report.sample):,}"
        line += f" ({sampled.near_threshold:,} near the threshold, {sampled.random:,} at random)"
        yield Text(line + (f", and {len(report.flagged)} flagged." if report.flagged else "."))
    if reviews := report.reviews:
        held = " A hold is set." if reviews.hold else ""
        yield Text(f"Awaiting review: {reviews.waiting:,}.{held}")
    if report.complete and not report.synthetic and any(alarm.move for alarm in report.alarms):
        options = f"--acknowledge --week {report.week} --by NAME --reason TEXT"
        yield Text(f"If the shift is intended, run cleargate drift SUITE\n  {options}", "dim")


def _text(words: str, style: str = "") -> Text:
    """With no escape codes, which would let a file's cell take over the terminal."""
    return Text("".join(char if char.isprintable() else " " for char in words), style)
