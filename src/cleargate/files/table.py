"""A table of CSV, TSV or XLSX, however it was saved.

Its separator, its sheet and its header, which may be below title rows, are found from its contents.
"""

import csv
import io
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import date, datetime, time
from decimal import Decimal
from functools import cached_property, lru_cache
from itertools import chain, islice
from pathlib import Path
from statistics import median_low
from typing import IO, TYPE_CHECKING, NamedTuple

from cleargate import limits
from cleargate.errors import InputError, place, short_list
from cleargate.files.cells import EXACT_UP_TO, is_ambiguous_number, key, mark_shown, parse_number
from cleargate.files.packed import ZIP, is_workbook, open_zip
from cleargate.files.text import open_file, read_blocks
from cleargate.model.value import slotted_value_class, value_class

if TYPE_CHECKING:
    from python_calamine import CalamineSheet, CalamineWorkbook

_HEAD_ROWS = 50
"""The header is looked for in this many rows that are not empty."""

_HEAD_BYTES = 512 * 1024
_SEPARATORS = ",;\t|"
_DECLARED = re.compile(r'"?sep=(.)"?[,;\t]*\n', re.IGNORECASE)
_header_key = lru_cache(maxsize=1024)(key)
_LIKELY_A_LIST = re.compile(r"[1-9]\d*,[1-9]")

_Range = tuple[tuple[int, int], tuple[int, int]]  # (top, left), (bottom, right)

csv.field_size_limit(max(csv.field_size_limit(), limits.FILE_BYTES))


@slotted_value_class
class TableRow:
    line: int
    cells: list[str]


@value_class
class TableFile:
    path: Path
    header: list[str]
    rows: list[TableRow]
    """Each as long as the header. Empty rows and repeats of the header are left out."""
    header_line: int = 1
    separator: str | None = None
    """None for a workbook."""

    def number(self, text: str, line: int | None = None) -> float | None:
        """Returns the number in a cell of this table, or None if it is blank or no number.

        Raises InputError, at `line`, for `1,234` or `1.234` if the file leaves its meaning open.
        """
        where = f"{self._place}:{line}" if line else self._place
        marks = self._marks
        # A workbook's own numbers always have a point, whatever its text cells hold.
        if not is_ambiguous_number(text) or self.separator is None or "," not in marks:
            mark = "." if marks == {"."} else None
            return parse_number(text, mark, where)
        if (self.separator == "," or "." in marks) and self._only_lists:
            return parse_number(text, None, where)
        if marks == {","} and self.separator != ",":
            return parse_number(text, ",", where)
        digits = re.sub("[.,]", "", text.strip())
        cause = f"{text.strip()!r} may have a decimal mark or a thousands separator, "
        cause += "and the file's other numbers do not settle it."
        raise InputError(cause, f"Write {digits}, or add a 0 after the last decimal.", where)

    @cached_property
    def _place(self) -> str:
        return place(self.path)

    @cached_property
    def _marks(self) -> set[str]:
        """The decimal marks that its cells show."""
        marks = (mark_shown(cell) for row in self.rows for cell in row.cells)
        return {mark for mark in marks if mark}

    @cached_property
    def _only_lists(self) -> bool:
        """Whether each cell that seems to have a decimal comma is as likely a list, as `1,2` is."""
        cells = (cell for row in self.rows for cell in row.cells if mark_shown(cell) == ",")
        return all(_LIKELY_A_LIST.fullmatch(cell.strip()) for cell in cells)


def read_table(path: Path, wanted: Collection[str] = ()) -> TableFile:
    """Reads a whole table. `wanted` names columns that tell the header from titles above it."""
    with open_file(path) as opened:
        file = opened if opened.seekable() else io.BytesIO(opened.read())  # such as a pipe
        return table_in(file, path, wanted)


def table_in(file: IO[bytes], path: Path, wanted: Collection[str]) -> TableFile:
    where = place(path)
    is_excel = is_workbook(file.read(8))
    file.seek(0)
    if is_excel:
        header, rows = read_workbook(file.read(), wanted, where)
        return _table(path, header, rows, separator=None)
    body = body_of(file, wanted, where, limits.FILE_BYTES)
    return _table(path, body.layout.header, _body_rows(body, where), body.layout.separator)


def _table(
    path: Path, header: TableRow, below: Iterable[TableRow], separator: str | None
) -> TableFile:
    require_distinct(header.cells, place(path, header.line))
    named = [index for index, name in enumerate(header.cells) if name]
    names = [header.cells[index] for index in named]
    known = set(named)
    rows = []
    for row in below:
        for index, cell in enumerate(row.cells):
            is_row_number = index == 0 and cell.isdigit()  # pandas and R write one, with no name
            if index not in known and cell.strip() and not is_row_number:
                cause = f"column {index + 1} has no name in the header on line {header.line}, "
                cause += f"yet holds {cell[:40]!r}."
                fix = "Name the column, or clear it."
                if separator:
                    fix = f"Name the column, or put quotes around a cell that holds {separator!r}."
                raise InputError(cause, fix, place(path, row.line))
        cells = [row.cells[index] if index < len(row.cells) else "" for index in named]
        if not is_header_again(cells, names):
            rows.append(TableRow(row.line, cells))
        if len(rows) > limits.FIXTURES:
            cause = f"the table has over {limits.FIXTURES:,} rows, which is the limit."
            raise InputError(cause, "Take a sample, or split the work into several parts.", path)
    return TableFile(path, names, rows, header.line, separator)


@value_class
class Layout:
    separator: str
    padded: bool
    """A space follows each separator, and is no part of the cell."""
    header: TableRow


class Body(NamedTuple):
    layout: Layout
    line: int
    """The number of its first line."""
    blocks: Iterator[bytes]


def _detect_layout(head: str, wanted: Collection[str], where: str) -> Layout:
    """Returns the layout of separated text that starts with `head`, whose lines end in `\\n`."""
    declared = _DECLARED.match(head)
    separators = declared[1] if declared else _SEPARATORS
    first_line = 2 if declared else 1
    choices = []
    for separator in separators:
        rows = (row for row in _loosely_split(head, separator) if row.line >= first_line)
        top = list(islice(rows, _HEAD_ROWS))
        header = _find_header(top, wanted, where)
        below = [row for row in top if row.line >= header.line]
        even_share = sum(len(row.cells) == len(header.cells) for row in below) / len(below)
        width = _width(header)
        score = (_count_wanted(header, wanted), width > 1, even_share, -header.line, width)
        choices.append((score, separator, header))
    _, separator, header = max(choices, key=lambda choice: choice[0])
    written = head.split("\n", header.line)[header.line - 1]
    padded = written.count(f"{separator} ") >= max(1, _width(header) - 1)
    return Layout(separator, padded, header)


def _loosely_split(head: str, separator: str) -> Iterator[TableRow]:
    """Yields the rows that are not empty, whatever is wrong with their quotes."""
    reader = csv.reader(io.StringIO(head), delimiter=separator, skipinitialspace=True)
    line = 1
    for cells in reader:
        if not is_empty(cells):
            yield TableRow(line, cells)
        line = reader.line_num + 1


class Split(NamedTuple):
    rows: list[TableRow]
    """Without empty ones, and without repeats of the header."""
    unclosed: list[int]
    """The lines on which a quote opens that does not close at its cell's end."""
    rest: str
    """The start of a row that the text's end cut in two."""


def split_rows(text: str, line: int, layout: Layout, *, is_last: bool) -> Split:
    """Returns the rows of whole lines below the header, of which the first has that number."""
    lines = [f"{part}\n" for part in text.split("\n")[:-1]]
    rows, unclosed = [], []
    at = 0
    while at < len(lines):
        start = at
        reader = csv.reader(
            map(lines.__getitem__, range(start, len(lines))),
            delimiter=layout.separator,
            skipinitialspace=layout.padded,
            strict=True,
        )
        try:
            for cells in reader:
                if not (is_empty(cells) or is_header_again(cells, layout.header.cells)):
                    rows.append(TableRow(line + at, cells))
                at = start + reader.line_num
        except csv.Error:
            is_cut_off = start + reader.line_num == len(lines) and not is_last
            if is_cut_off and sum(map(len, lines[at:])) <= limits.ROW_BYTES:
                break
            unclosed.append(line + at)
            at += 1
    return Split(rows, unclosed, "".join(lines[at:]))


def _body_rows(body: Body, where: str) -> Iterator[TableRow]:
    line, rest = body.line, ""
    for block in chain(body.blocks, [None]):
        text = rest + (block or b"").decode()
        rows, unclosed, rest = split_rows(text, line, body.layout, is_last=block is None)
        yield from (row for row in rows if not unclosed or row.line < unclosed[0])
        if unclosed:
            raise InputError(
                "a quote that opens a cell in this row does not close at the cell's end.",
                'Put quotes around the whole cell, and write each quote inside it twice ("").',
                f"{where}:{unclosed[0]}",
            )
        line += text.count("\n") - rest.count("\n")


def body_of(file: IO[bytes], wanted: Collection[str], where: str, longest_line: int = 0) -> Body:
    """Returns the layout of separated text, and what comes below its header."""
    blocks = read_blocks(file, where, longest_line)
    head = next(blocks, b"")
    layout = _detect_layout(
        head[:_HEAD_BYTES].decode(errors="ignore").lstrip("\ufeff"), wanted, where
    )
    line = layout.header.line + 1 + "".join(layout.header.cells).count("\n")
    below = b"".join(head.split(b"\n", line - 1)[line - 1 :])
    return Body(layout, line, chain([below], blocks))


def is_empty(cells: Sequence[str]) -> bool:
    """Whether a row is blank, or is the code fence around a table pasted from a chat."""
    text = "".join(cells).strip()
    return not text or (text.startswith("```") and re.fullmatch(r"```\w{0,9}", text) is not None)


def _find_header(rows: Sequence[TableRow], wanted: Collection[str], where: str) -> TableRow:
    """Returns the first row that names the most wanted columns, or else the first of full width."""
    if not rows:
        raise InputError("the file is empty.", "Save or export it again, with a header.", where)
    usual = median_low(_width(row) for row in rows)
    header = max(rows, key=lambda row: (_count_wanted(row, wanted), _width(row) >= usual))
    return TableRow(header.line, [cell.replace("\ufeff", "").strip() for cell in header.cells])


def _count_wanted(row: TableRow, wanted: Collection[str]) -> int:
    if not wanted:
        return 0
    return len({key(name) for name in wanted} & {key(cell[:200]) for cell in row.cells})


def is_header_again(cells: Sequence[str], header: Sequence[str]) -> bool:
    """Whether a row is the header again, as in exports that were joined end to end."""
    if len(cells) < len(header):
        return False
    for cell, name in zip(cells, header, strict=False):
        if len(cell) > len(name) + 8 or key(cell).strip('"') != _header_key(name):
            return False
    return True


def require_distinct(header: Sequence[str], where: str, only: Collection[str] = ()) -> None:
    """Refuses two columns of one name: among all, or among those whose keys are in `only`."""
    seen: dict[str, int] = {}
    for number, name in enumerate(header, 1):
        label = key(name)
        if not label or (only and label not in only):
            continue
        if label in seen:
            cause = f"columns {seen[label]} and {number} are both named {name!r}."
            raise InputError(cause, "Rename or remove one of them.", where)
        seen[label] = number


def _width(row: TableRow) -> int:
    """Returns the number of the row's last cell that is not blank."""
    return max((number for number, cell in enumerate(row.cells, 1) if cell.strip()), default=0)


def read_workbook(
    data: bytes, wanted: Collection[str], where: str
) -> tuple[TableRow, Iterator[TableRow]]:
    """Returns the header and the rows below it, from the visible sheet with the wanted columns."""
    from python_calamine import CalamineError, CalamineWorkbook, PasswordError, SheetVisibleEnum

    if data.startswith(ZIP):
        open_zip(io.BytesIO(data), where).close()
    candidates = []
    try:
        with CalamineWorkbook.from_filelike(io.BytesIO(data)) as book:
            for about in book.sheets_metadata:
                if about.visible != SheetVisibleEnum.Visible:
                    continue
                sheet, merged = _load_sheet(book, about.name)
                if head := list(islice(_sheet_rows(sheet), _HEAD_ROWS)):
                    header = _find_header(head, wanted, where)
                    candidates.append((_count_wanted(header, wanted), header, sheet, merged))
    except PasswordError:
        raise InputError("it is protected by a password.", "Save it without one.", where) from None
    except CalamineError as error:
        cause = f"this is not a workbook that can be read ({error})."
        raise InputError(cause, "Save it again as XLSX or CSV.", where) from None
    if not candidates:
        raise InputError("the workbook is empty.", "Export it again, with a header.", where)
    most, header, sheet, merged = max(candidates, key=lambda candidate: candidate[0])
    rivals = [rival.name for count, _, rival, _ in candidates if count == most]
    if most and len(rivals) > 1:
        cause = f"several sheets have these columns: {short_list(rivals)}."
        raise InputError(cause, "Hide all but one, or save each as a file of its own.", where)
    return header, _unmerged(sheet, merged, header)


def cell_text(value: object) -> str:
    """Returns a typed cell in one spelling: `7`, `0.65`, `true`, `2026-03-04T10:00:00`."""
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, float) and abs(value) >= EXACT_UP_TO:
        return f"{value:.14E}"  # Excel kept only these digits, and the spelling says so
    if isinstance(value, float):
        # Excel shows 15 digits, and the rest is binary noise: 0.1 + 0.2 reads as 0.3.
        return str(int(value)) if value.is_integer() else format(Decimal(f"{value:.15g}"), "f")
    if isinstance(value, datetime | date | time):
        return value.isoformat()
    return str(value)


def _load_sheet(book: "CalamineWorkbook", name: str) -> tuple["CalamineSheet", list[_Range]]:
    """Returns the sheet and its merged cells. The library cannot read those of an ODS file."""
    from python_calamine import MergedCellsNotSupported

    try:
        sheet = book.get_sheet_by_name(name, load_merged_cells=True)
    except MergedCellsNotSupported:
        return book.get_sheet_by_name(name, load_merged_cells=False), []
    return sheet, sheet.merged_cell_ranges or []


def _sheet_rows(sheet: "CalamineSheet") -> Iterator[TableRow]:
    if sheet.start is None:
        return
    for line, values in enumerate(sheet.iter_rows(), 1):
        cells = [cell_text(value) for value in values]
        if not is_empty(cells):
            yield TableRow(line, cells)


def _unmerged(sheet: "CalamineSheet", merged: list[_Range], header: TableRow) -> Iterator[TableRow]:
    """Yields the rows below the header, with a merged cell's value in each named column of it."""
    shift = sheet.start[1] if sheet.start else 0  # rows begin at the first column that is used
    starting: dict[int, list[tuple[int, int, int]]] = {}
    for (top, left), (bottom, right) in merged:
        if 0 <= left - shift < len(header.cells):
            starting.setdefault(top + 1, []).append((bottom + 1, left - shift, right - shift))
    covered: dict[int, tuple[int, str]] = {}  # column -> the merged cell's last line, and its text
    for row in _sheet_rows(sheet):
        if row.line <= header.line:
            continue
        is_heading = sum(map(bool, row.cells)) == 1  # such as "Billing", across the whole table
        for last, left, right in starting.get(row.line, ()):
            end = left + 1 if is_heading else min(right + 1, len(header.cells))
            for column in range(left, end):
                if header.cells[column]:
                    covered[column] = (last, row.cells[left])
        for column, (last, text) in covered.items():
            if row.line <= last:
                row.cells[column] = text
        yield row
