"""A whole table of CSV, TSV or XLSX, however it was saved."""

import io
import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import IO

from cleargate import limits
from cleargate.errors import InputError, place
from cleargate.files.cells import key, mark_shown, parse_number, two_ways
from cleargate.files.layout import Body, Row, body_of, repeats, require_distinct, split
from cleargate.files.text import open_file
from cleargate.files.workbook import is_workbook, read_workbook

__all__ = ["Row", "Table", "key", "read_table", "table_in"]

_LIKELY_A_LIST = re.compile(r"[1-9]\d*,[1-9]")


@dataclass(frozen=True)
class Table:
    path: Path
    header: list[str]
    rows: list[Row]
    """Each as long as the header. Empty rows and repeats of the header are left out."""
    header_line: int = 1
    separator: str | None = None
    """None for a workbook."""

    def number(self, text: str, line: int | None = None) -> float | None:
        """The number in a cell of this table, or None if it is blank or no number.

        Raises InputError, at `line`, for `1,234` or `1.234` if the file leaves its meaning open.
        """
        where, marks = place(self.path, line), self._marks
        # A workbook's own numbers always have a point, whatever its text cells hold.
        if not two_ways(text) or self.separator is None or "," not in marks:
            return parse_number(text, "." if marks == {"."} else None, where)
        if (self.separator == "," or "." in marks) and self._only_lists:
            return parse_number(text, None, where)
        if marks == {","} and self.separator != ",":
            return parse_number(text, ",", where)
        digits = re.sub("[.,]", "", text.strip())
        cause = f"{text.strip()!r} may have a decimal mark or a thousands separator, "
        cause += "and the file's other numbers do not settle it."
        raise InputError(cause, f"Write {digits}, or add a 0 after the last decimal.", where)

    @cached_property
    def _marks(self) -> set[str]:
        """The decimal marks that its cells show."""
        return {mark for row in self.rows for cell in row.cells if (mark := mark_shown(cell))}

    @cached_property
    def _only_lists(self) -> bool:
        """Whether each cell that seems to have a decimal comma is as likely a list, as `1,2` is."""
        cells = (cell for row in self.rows for cell in row.cells if mark_shown(cell) == ",")
        return all(_LIKELY_A_LIST.fullmatch(cell.strip()) for cell in cells)


def read_table(path: Path, wanted: Collection[str] = ()) -> Table:
    """Read a whole table. `wanted` names columns that tell the header from titles above it."""
    with open_file(path) as opened:
        file = opened if opened.seekable() else io.BytesIO(opened.read())  # such as a pipe
        return table_in(file, path, wanted)


def table_in(file: IO[bytes], path: Path, wanted: Collection[str]) -> Table:
    where = place(path)
    is_excel = is_workbook(file.read(8))
    file.seek(0)
    if is_excel:
        return _table(path, *read_workbook(file.read(), wanted, where), None)
    body = body_of(file, wanted, where, limits.FILE_BYTES)
    return _table(path, body.layout.header, _rows(body, where), body.layout.separator)


def _rows(body: Body, where: str) -> Iterator[Row]:
    line, rest = body.line, ""
    for block in chain(body.blocks, [None]):
        text = rest + (block or b"").decode()
        rows, unclosed, rest = split(text, line, body.layout, is_last=block is None)
        yield from (row for row in rows if not unclosed or row.line < unclosed[0])
        if unclosed:
            raise InputError(
                "a quote that opens a cell in this row does not close at the cell's end.",
                'Put quotes around the whole cell, and write each quote inside it twice ("").',
                f"{where}:{unclosed[0]}",
            )
        line += text.count("\n") - rest.count("\n")


def _table(path: Path, header: Row, below: Iterable[Row], separator: str | None) -> Table:
    require_distinct(header.cells, place(path, header.line))
    named = [index for index, name in enumerate(header.cells) if name]
    names = [header.cells[index] for index in named]
    known = set(named)
    rows = []
    for row in below:
        for index, cell in enumerate(row.cells):
            row_number = index == 0 and cell.isdigit()  # pandas and R write one, with no name
            if index not in known and cell.strip() and not row_number:
                raise InputError(
                    f"column {index + 1} has no name in the header on line {header.line}, "
                    f"yet holds {cell[:40]!r}.",
                    f"Name the column, or put quotes around a cell that holds {separator!r}."
                    if separator
                    else "Name the column, or clear it.",
                    place(path, row.line),
                )
        cells = [row.cells[index] if index < len(row.cells) else "" for index in named]
        if not repeats(cells, names):
            rows.append(Row(row.line, cells))
        if len(rows) > limits.FIXTURES:
            cause = f"the table has over {limits.FIXTURES:,} rows, which is the limit."
            raise InputError(cause, "Take a sample, or split the work into several parts.", path)
    return Table(path, names, rows, header.line, separator)
