"""The table in an Excel workbook, as text; and zip files, which XLSX workbooks are too."""

import io
import zipfile
from collections.abc import Collection, Iterator
from datetime import date, datetime, time
from decimal import Decimal
from itertools import islice
from pathlib import Path
from typing import IO, TYPE_CHECKING

from cleargate import limits
from cleargate.errors import InputError, some
from cleargate.files.cells import EXACT_UP_TO
from cleargate.files.layout import HEAD_ROWS, Row, find_header, hits, is_empty

if TYPE_CHECKING:
    from python_calamine import CalamineSheet, CalamineWorkbook

_ZIP = b"PK\x03\x04"
_OLD_EXCEL = b"\xd0\xcf\x11\xe0"  # .xls, and any workbook with a password

_HARMLESS = 10 * limits.MB  # a small file may well pack better than the ratio allows

_Range = tuple[tuple[int, int], tuple[int, int]]  # (top, left), (bottom, right)


def is_workbook(head: bytes) -> bool:
    return head.startswith((_ZIP, _OLD_EXCEL))


def read_workbook(data: bytes, wanted: Collection[str], where: str) -> tuple[Row, Iterator[Row]]:
    """The header and the rows below it, from the visible sheet that has the wanted columns."""
    from python_calamine import CalamineError, CalamineWorkbook, PasswordError, SheetVisibleEnum

    if data.startswith(_ZIP):
        open_zip(io.BytesIO(data), where).close()
    found = []
    try:
        with CalamineWorkbook.from_filelike(io.BytesIO(data)) as book:
            for about in book.sheets_metadata:
                if about.visible == SheetVisibleEnum.Visible:
                    sheet, merged = _load_sheet(book, about.name)
                    if head := list(islice(_rows(sheet), HEAD_ROWS)):
                        header = find_header(head, wanted, where)
                        found.append((hits(header, wanted), header, sheet, merged))
    except PasswordError:
        raise InputError("it is protected by a password.", "Save it without one.", where) from None
    except CalamineError as error:
        cause = f"this is not a workbook that can be read ({error})."
        raise InputError(cause, "Save it again as XLSX or CSV.", where) from None
    if not found:
        raise InputError("the workbook is empty.", "Export it again, with a header.", where)
    most, header, sheet, merged = max(found, key=lambda candidate: candidate[0])
    rivals = [rival.name for count, _, rival, _ in found if count == most]
    if most and len(rivals) > 1:
        cause = f"several sheets have these columns: {some(rivals)}."
        raise InputError(cause, "Hide all but one, or save each as a file of its own.", where)
    return header, _unmerged(sheet, merged, header)


def cell_text(value: object) -> str:
    """A typed cell in one spelling: `7`, `0.65`, `true`, `2026-03-04T10:00:00`."""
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


def _rows(sheet: "CalamineSheet") -> Iterator[Row]:
    if sheet.start is None:
        return
    for line, values in enumerate(sheet.iter_rows(), 1):
        cells = [cell_text(value) for value in values]
        if not is_empty(cells):
            yield Row(line, cells)


def _unmerged(sheet: "CalamineSheet", merged: list[_Range], header: Row) -> Iterator[Row]:
    """The rows below the header, with a merged cell's value in each named column that it covers."""
    shift = sheet.start[1] if sheet.start else 0  # rows begin at the first column that is used
    starting: dict[int, list[tuple[int, int, int]]] = {}
    for (top, left), (bottom, right) in merged:
        if 0 <= left - shift < len(header.cells):
            starting.setdefault(top + 1, []).append((bottom + 1, left - shift, right - shift))
    covered: dict[int, tuple[int, str]] = {}  # column -> the merged cell's last line, and its text
    for row in _rows(sheet):
        if row.line <= header.line:
            continue
        heading = sum(map(bool, row.cells)) == 1  # such as "Billing", across the whole table
        for last, left, right in starting.get(row.line, ()):
            for column in range(left, left + 1 if heading else min(right + 1, len(header.cells))):
                if header.cells[column]:
                    covered[column] = (last, row.cells[left])
        for column, (last, text) in covered.items():
            if row.line <= last:
                row.cells[column] = text
        yield row


def open_zip(file: Path | IO[bytes], where: str) -> zipfile.ZipFile:
    """Open a zip, unless it is damaged, has a password or would unpack to too much.

    Python reads no more of a member than its stated size, so the stated sizes are a bound.
    """
    try:
        archive = zipfile.ZipFile(file)
    except (zipfile.BadZipFile, NotImplementedError, ValueError):
        raise damaged(where) from None
    members = archive.infolist()
    size = sum(member.file_size for member in members)
    packed = sum(member.compress_size for member in members)
    fix = "Unpack it yourself, or export the data as CSV."
    if size > limits.ZIP_BYTES:
        most = limits.ZIP_BYTES // limits.MB
        cause = f"it unpacks to {size // limits.MB:,} MB; the limit is {most:,} MB."
    elif size > max(_HARMLESS, packed * limits.ZIP_RATIO):
        cause = f"it unpacks to {size // max(packed, 1):,} times its size; "
        cause += f"the limit is {limits.ZIP_RATIO}."
    elif any(member.flag_bits & 1 for member in members):
        cause = "it is protected by a password."
    else:
        return archive
    archive.close()
    raise InputError(cause, fix, where)


def damaged(where: str) -> InputError:
    return InputError("the file is damaged or cut short.", "Download or export it again.", where)
