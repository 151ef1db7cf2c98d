"""Reports on a terminal: coloured and wrapped there, plain lines when piped."""

import os
import textwrap
from itertools import zip_longest

from rich.cells import cell_len, chop_cells, set_cell_size
from rich.console import Console
from rich.text import Text

from cleargate import process
from cleargate.model.text import visible
from cleargate.redaction import redact
from cleargate.reports import words
from cleargate.reports.tables import Table, Tone, run_tables, tone_of
from cleargate.runs.run import Run

_COLOURS: dict[Tone, str] = {"bad": "red", "warn": "yellow", "good": "green", "plain": ""}
_NARROWEST = 8  # a table's columns shrink to this, to fit a terminal


class Terminal:
    """All text is printed as text: neither markup nor escape codes in it have any effect."""

    def __init__(self) -> None:
        self._console = Console(
            file=process.stdout(), soft_wrap=True, highlight=False, markup=False, emoji=False
        )

    def banner(self, word: str, tone: Tone, subject: str) -> None:
        badge = f" {word} " if self._console.is_terminal else word
        style = f"bold reverse {_COLOURS[tone]}"
        self._print(Text.assemble((badge, style), "  ", (visible(redact(subject)), "bold")))

    def line(self, text: str = "", style: str = "", indent: int = 0) -> None:
        text, pad = visible(redact(text)), " " * indent
        lines = [pad + text if text else ""]
        if self._console.is_terminal and text:
            width = max(40, min(self._console.width, 120))
            lines = textwrap.wrap(
                text,
                width,
                initial_indent=pad,
                subsequent_indent=pad + "  ",
                break_long_words=False,
                break_on_hyphens=False,
            )
        self._print(Text("\n".join(lines), style))

    def table(self, table: Table) -> None:
        self.line()
        self.line(table.title, "bold")
        rows = [[visible(redact(cell)) for cell in row.cells] for row in table.rows]
        widths = [max(map(cell_len, column)) for column in zip(table.header, *rows, strict=True)]
        room = self._console.width - 2 * len(widths)
        while self._console.is_terminal and sum(widths) > room and max(widths) > _NARROWEST:
            widths[widths.index(max(widths))] -= 1

        def aligned(cells: list[str]) -> str:
            columns = [_column(cell, width) for cell, width in zip(cells, widths, strict=True)]
            return "\n".join(
                "".join(
                    f"  {set_cell_size(part, width)}"
                    for part, width in zip(parts, widths, strict=True)
                ).rstrip()
                for parts in zip_longest(*columns, fillvalue="")
            )

        if rows:
            self._print(Text(aligned(list(table.header)), "dim"))
        for row, cells in zip(table.rows, rows, strict=True):
            self._print(Text(aligned(cells), _COLOURS[row.tone]))
            for detail in row.details:
                self.line(words.shorten(redact(detail), 500), indent=6)
        for note in table.footer:
            self.line(note, indent=2)

    def _print(self, text: Text) -> None:
        with self._console.capture() as captured:
            self._console.print(text)
        write(captured.get())


def _column(cell: str, width: int) -> list[str]:
    if cell_len(cell) <= width:
        return [cell]
    return [part for line in textwrap.wrap(cell, width) for part in chop_cells(line, width)]


def write(text: str) -> None:
    """To standard output. A reader that left, as `head` does, must not change the exit code."""
    encoding = process.stdout().encoding or "utf-8"
    if "utf" not in encoding.lower():
        text = text.translate({ord("→"): "->", ord("–"): "-", ord("·"): "|", ord("…"): "..."})
    try:
        process.stdout().write(text.encode(encoding, "replace").decode(encoding))
        process.stdout().flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), process.stdout().fileno())


def print_run(run: Run) -> None:
    out = Terminal()
    out.banner(run.headline, tone_of(run.verdict), run.subject)
    for reason in run.reasons:
        out.line(words.shorten(reason, 700), indent=2)
    if run.next_step:
        out.line(str(run.next_step), "bold", indent=2)
    out.line(words.context(run), "dim", indent=2)
    for table in run_tables(run):
        out.table(table)
    out.line()
    for note in (*run.notes, run.sensitivity.text):
        out.line(note)
    out.line(" · ".join(filter(None, (f"Run {run.run_id}", words.usage(run)))), "dim")
