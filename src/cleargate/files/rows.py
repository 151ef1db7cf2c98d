"""The one reader of rows that are kept whole: fixtures, datasets, labels and answers.

It opens whatever `stream.py` opens as a log, by the same parsers. But a log leaves out a row that
is broken, and here that is an error.
"""

import ast
import os
import re
import warnings
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from typing import Any

from cleargate import limits
from cleargate.errors import InputError, place, short_list, suggest
from cleargate.files.document import (
    ROW_DECODER,
    Document,
    Location,
    json_of_rows,
    parse_yaml,
    refuse_too_many_fixtures,
    too_many_fixtures,
)
from cleargate.files.dotted import DAMAGED, MISSING, look_up, opened
from cleargate.files.json_values import json_values
from cleargate.files.packed import Unpacked, each_file
from cleargate.files.table import TableFile, table_in
from cleargate.files.text import read_blocks, require_size
from cleargate.model.value import slotted_value_class, value_class

ReadNumber = Callable[[str], float | None]

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_NUMPY_LIST = re.compile(rf"\[\s*(?:(?:{_QUOTED}|-?\d+)\s+)+(?:{_QUOTED}|-?\d+)\s*\]")
_LONGEST_LITERAL = 1_000_000
_NUMPY_ARRAY = re.compile(rf"array\((\[(?:{_QUOTED}|[^\]'\"])*\])(?:,\s*dtype=[^)]+)?\)")


@slotted_value_class
class FileRow:
    """One row, as a mapping of columns to values."""

    values: dict[str, Any]
    document: Document
    at: Location
    number: ReadNumber | None = None
    """Reads a number, in a table, whose cells are all text."""

    def where(self) -> str:
        return self.document.where(self.at)

    def get(self, column: str) -> Any:
        """Returns the value under a column or a dotted name, in any spelling; or MISSING."""
        if column in self.values:
            return self.values[column]
        value = look_up(self.values, column.split("."), ROW_DECODER)
        if value is DAMAGED:  # it may be as pandas saves it
            structures = {name: structure_in(cell) for name, cell in self.values.items()}
            value = look_up(structures, column.split("."), ROW_DECODER)
        return MISSING if value is DAMAGED else value


@value_class
class Records:
    path: Path
    rows: list[FileRow]

    @cached_property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(name for row in self.rows for name in row.values))

    def require(self, column: str) -> None:
        """Raises InputError unless some row has it."""
        if all(row.get(column) is MISSING for row in self.rows):
            cause = f"{self.path.name} has no column {column!r}."
            raise InputError(cause, suggest(column, self.columns))


def read_files(path: Path, wanted: Collection[str] = ()) -> Iterator[TableFile | Document]:
    """Yields each file at the path. `wanted` names columns that tell a header from titles."""
    return each_file(path, partial(_read_whole, wanted), skip=lambda name: None)


def read_records(path: Path, wanted: Collection[str] = ()) -> Records:
    rows: list[FileRow] = []
    for file in read_files(path, wanted):
        rows += _rows_of_table(file) if isinstance(file, TableFile) else _rows_of_document(file)
        if len(rows) > limits.FIXTURES:
            raise too_many_fixtures(place(path))
    if not rows:
        raise InputError("the file holds no rows.", "Name a file with a row for each input.", path)
    if not rows[0].values.keys().isdisjoint({"resourceSpans", "resourceLogs"}):
        rows = _rows_of_traces(path)
    return Records(path, rows)


def _read_whole(wanted: Collection[str], unpacked: Unpacked) -> Iterator[TableFile | Document]:
    file, path, format = unpacked.file, unpacked.path, unpacked.format
    require_size(file.seek(0, os.SEEK_END), path)
    file.seek(0)
    if format in ("workbook", "separated"):
        yield table_in(file, path, wanted)
    elif format == "parquet":
        from cleargate.files.parquet import published_rows

        rows = list(islice(published_rows(file, unpacked.where), limits.FIXTURES + 1))
        yield Document(path, rows, lines=range(1, len(rows) + 1))
    else:
        refuse_too_many_fixtures(file, path)
        if format == "json":
            yield json_of_rows(json_values(file, unpacked.where, ROW_DECODER, whole=True), path)
        else:
            text = b"".join(read_blocks(file, unpacked.where, limits.FILE_BYTES)).decode()
            yield parse_yaml(text, path)


def _rows_of_table(table: TableFile) -> Iterator[FileRow]:
    document = Document(table.path, None, lines=[row.line for row in table.rows])
    for index, row in enumerate(table.rows):
        values = dict(zip(table.header, row.cells, strict=True))
        yield FileRow(values, document, (index,), table.number)


def _rows_of_document(document: Document) -> Iterator[FileRow]:
    """Yields the rows of a list, which is alone or under one key; or of a list for each column."""
    rows = document.value or []
    at: Location = ()
    if isinstance(rows, dict):
        lists = {name: value for name, value in rows.items() if isinstance(value, list) and value}
        row_lists = [name for name, value in lists.items() if isinstance(value[0], dict)]
        if len(row_lists) > 1:
            cause = f"the file holds several lists of rows: {short_list(row_lists)}."
            raise InputError(cause, "Save the one that you want by itself.", document.path)
        if row_lists:
            rows, at = rows[row_lists[0]], (row_lists[0],)
        elif by_column := _by_column(rows):
            yield from (FileRow(values, document, ()) for values in by_column)
            return
    fix = "Write a list of objects, one for each row. In pandas: to_json(orient='records')."
    if not isinstance(rows, list):
        raise InputError("this is not a list of rows.", fix, document.path)
    for index, row in enumerate(rows):
        if not isinstance(row, dict):
            raise InputError("this is not a row.", fix, document.where((*at, index)))
        yield FileRow(row, document, (*at, index))


def _by_column(columns: dict[str, Any]) -> Sequence[dict[str, Any]]:
    """Returns the rows of lists of one length; none if the columns are not such."""
    lengths = {len(cells) if isinstance(cells, list) else 0 for cells in columns.values()}
    if len(lengths) != 1 or not all(lengths):
        return []
    return [dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True)]


def _rows_of_traces(path: Path) -> list[FileRow]:
    """Returns a row for each of OpenTelemetry's traces, with the columns that drift gives it."""
    from cleargate.files.trace_log import read_traces

    traces = read_traces(path, "otlp", lambda name: None, lambda fault: None)
    document = Document(path, None)
    return [FileRow(trace.row(), document, ()) for trace in islice(traces, limits.FIXTURES)]


def structure_in(cell: Any) -> Any:
    """Returns the list or object that a text spells in JSON, or as pandas saves it in a table.
    Any other value is returned as it is."""
    value = opened(cell, ROW_DECODER)
    if not isinstance(value, str) or len(value) > _LONGEST_LITERAL:
        return value
    text = value.strip()
    if not text.startswith(("[", "{")):
        return value
    if _NUMPY_LIST.fullmatch(text):  # it has no commas, so Python would join its texts
        items = re.findall(rf"{_QUOTED}|-?[0-9]+", text)
        text = f"[{', '.join(items)}]"
    text = _NUMPY_ARRAY.sub(r"\1", text)
    try:
        with warnings.catch_warnings(action="ignore"):
            literal = ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return value
    if isinstance(literal, set):
        return sorted(literal, key=str)
    return literal if isinstance(literal, list | dict) else value
