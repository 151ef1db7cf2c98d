"""A report on a terminal: coloured and wrapped there, and plain lines when piped."""

import os
import textwrap
from collections.abc import Sequence
from itertools import zip_longest
from typing import TYPE_CHECKING

from rich.cells import cell_len, chop_cells, set_cell_size

from cleargate import process
from cleargate.model.note import Step
from cleargate.model.text import Figure, Tone, plural, shorten, visible
from cleargate.redaction import redact
from cleargate.reports.diff import DiffLine, hunks
from cleargate.reports.report import Case, Cases, Diff, Report, Section, Table

if TYPE_CHECKING:
    from rich.console import Console

Span = tuple[str, str]
"""A text and its style."""

_COLOURS: dict[Tone, str] = {"bad": "red", "warn": "yellow", "good": "green", "plain": ""}
_SIGNS = {"-": "red", "+": "green"}
_NARROWEST = 8  # a table's columns shrink to this, to fit a terminal
_LEAD = 10  # lines before the next step, so that it is on the first screen
_WHOLE_CASES = 3
_LISTED_CASES = 10
_DIFF_LINES = 16
_LONGEST = 700  # of a line, or of a stretch of an answer


def print_report(report: Report) -> None:
    out, lead = Terminal(), report.lead
    out.banner(report.headline, report.tone, report.subject)
    out.lines(lead[:_LEAD], indent=2)
    out.figures(report.figures)
    for step in report.steps:
        out.step(step)
    out.lines(lead[_LEAD:], indent=2)
    for section in report.sections:
        if not section.is_routine:
            out.section(section)
    if report.closing or report.context:
        out.line()
        out.lines([*report.closing, report.context], "dim")


class Terminal:
    """All text is printed as text: neither markup nor escape codes in it have any effect."""

    def __init__(self) -> None:
        self._console = _console()

    def banner(self, word: str, tone: Tone, subject: str) -> None:
        badge = f" {word} " if self._console else word
        style = f"bold reverse {_COLOURS[tone]}"
        self._print((badge, style), ("  ", ""), (_safe(subject), "bold"))

    def line(self, text: str = "", style: str = "", indent: int = 0) -> None:
        text = _safe(text)
        pad = " " * indent if text else ""
        lines = [pad + text]
        if self._console and text:
            width = max(40, min(self._console.width, 120))
            lines = textwrap.wrap(
                text,
                width,
                initial_indent=pad,
                subsequent_indent=pad + "  ",
                break_long_words=False,
                break_on_hyphens=False,
            )
        self._print(("\n".join(lines), style))

    def lines(self, texts: Sequence[str], style: str = "", indent: int = 0) -> None:
        """Prints those that are not empty, and cuts a very long one."""
        for text in filter(None, texts):
            self.line(shorten(redact(text), _LONGEST), style, indent)

    def step(self, step: Step) -> None:
        if self._console and step.command:  # a wrapped command could not be pasted
            self.line(f"→ {step.text}", "bold", indent=2)
            self._print((f"    {_safe(step.command)}", "bold"))
        else:
            self.line(f"→ {step}", "bold", indent=2)

    def figures(self, figures: Sequence[Figure]) -> None:
        if any(figure.note for figure in figures):
            lines = [figure.with_note for figure in figures]
        else:
            lines = [" · ".join(map(str, figures))]
        self.lines(lines, indent=2)

    def section(self, section: Section) -> None:
        shown: list[str | Table | Diff | Case] = []
        for part in section.filled:
            if isinstance(part, Cases):
                whole, others = part.in_brief(_WHOLE_CASES, _LISTED_CASES)
                shown += whole
                if others:
                    shown.append(others)
            elif isinstance(part, str | Table | Diff):
                shown.append(part)
        if shown:
            self.line()
            self.line(section.heading, "bold")
        for piece in shown:
            match piece:
                case str():
                    self.line(piece, indent=2)
                case Table():
                    self._table(piece)
                case Diff():
                    self._diff(piece.before, piece.now, indent=2)
                case Case():
                    self._case(piece)

    def _case(self, case: Case) -> None:
        self.line("  ".join(filter(None, case.title)), _COLOURS[case.tone], indent=2)
        self.lines(case.reasons, indent=6)
        is_input_in_title = [case.name] == [part.text for part in case.input]
        if not is_input_in_title:
            self.lines(case.input_lines[:3], indent=6)
        match case.answers:
            case [before, now]:
                self._diff(before, now, indent=6)
            case [answer]:
                self.lines([f"Answer: {answer}"], indent=6)

    def _diff(self, before: str, now: str, indent: int) -> None:
        lines = [line for hunk in hunks(before, now, context=1) for line in hunk]
        for line in lines[:_DIFF_LINES]:
            self._print((" " * indent, ""), *_diff_spans(line))
        if left := len(lines[_DIFF_LINES:]):
            self.line(f"{plural(left, 'more line')}; --html has them all.", "dim", indent)

    def _table(self, table: Table) -> None:
        rows = table.rows[: table.most]
        texts = [list(map(_safe, cells)) for cells in (table.header, *(row.cells for row in rows))]
        widths = [max(map(cell_len, column)) for column in zip(*texts, strict=True)]
        if self._console:
            room = self._console.width - 2 * len(widths)
            while sum(widths) > room and max(widths) > _NARROWEST:
                widths[widths.index(max(widths))] -= 1
        self._print((_aligned(texts[0], widths), "dim"))
        details_above: Sequence[str] = ()
        for row, cells in zip(rows, texts[1:], strict=True):
            self._print((_aligned(cells, widths), _COLOURS[row.tone]))
            if row.details != details_above:
                self.lines(row.details, indent=6)
            details_above = row.details
        if left := len(table.rows) - len(rows):
            self.line(f"{left:,} more; --json and --html list them all.", indent=2)

    def _print(self, *spans: Span) -> None:
        if not self._console:
            write("".join(text for text, _ in spans) + "\n")
            return
        from rich.text import Text

        with self._console.capture() as captured:
            self._console.print(Text.assemble(*spans))
        write(captured.get())


def _console() -> "Console | None":
    """Returns None where the output is piped. Plain lines are spared the import of rich."""
    may_be_forced = "FORCE_COLOR" in os.environ or "TTY_COMPATIBLE" in os.environ
    if not (process.stdout().isatty() or may_be_forced):
        return None
    from rich.console import Console

    console = Console(
        file=process.stdout(), soft_wrap=True, highlight=False, markup=False, emoji=False
    )
    return console if console.is_terminal else None


def _safe(text: str) -> str:
    return visible(redact(text))


def _diff_spans(line: DiffLine) -> list[Span]:
    style = _SIGNS.get(line.sign, "dim")
    spans = [(f"{line.sign} ", style)]
    for piece, is_changed in line.pieces:
        half = _LONGEST // 2 if is_changed else _LONGEST // 8
        if len(piece) > 2 * half:
            piece = f"{piece[:half]} … {piece[-half:]}"
        piece_style = f"{style} bold underline" if is_changed else style
        spans.append((visible(piece), piece_style))
    return spans


def _aligned(cells: Sequence[str], widths: Sequence[int]) -> str:
    """Returns a row, on several lines if a cell is wider than its column."""
    columns = [_wrapped(cell, width) for cell, width in zip(cells, widths, strict=True)]
    lines = []
    for parts in zip_longest(*columns, fillvalue=""):
        lines.append("  " + "  ".join(map(set_cell_size, parts, widths)))
    return "\n".join(line.rstrip() for line in lines)


def _wrapped(cell: str, width: int) -> list[str]:
    if cell_len(cell) <= width:
        return [cell]
    return [part for line in textwrap.wrap(cell, width) for part in chop_cells(line, width)]


def write(text: str) -> None:
    """Writes to standard output. A reader that left, as `head` does, changes no exit code."""
    encoding = process.stdout().encoding or "utf-8"
    if "utf" not in encoding.lower():
        text = text.translate({ord("→"): "->", ord("–"): "-", ord("·"): "|", ord("…"): "..."})
    try:
        process.stdout().write(text.encode(encoding, "replace").decode(encoding))
        process.stdout().flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), process.stdout().fileno())
