"""The one reader of rows that are kept whole: fixtures, datasets, labels and answers.

It opens whatever `stream.py` opens as a log, by the same parsers. But a log leaves out a row that
is broken, and here that is an error.
"""

import os
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from typing import Any

from cleargate import limits
from cleargate.errors import InputError, place, some, suggest
from cleargate.files.counting import refuse_too_many_fixtures, too_many_fixtures
from cleargate.files.document import ROW_DECODER, Document, Location, json_of_rows, parse_yaml
from cleargate.files.dotted import DAMAGED, MISSING, look_up
from cleargate.files.json_values import json_values
from cleargate.files.literals import structure_in
from cleargate.files.packed import Unpacked, each_file
from cleargate.files.table import Table, table_in
from cleargate.files.text import read_blocks, require_size

ReadNumber = Callable[[str], float | None]


@dataclass(frozen=True, slots=True)
class Record:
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
        found = look_up(self.values, column.split("."), ROW_DECODER)
        if found is DAMAGED:  # it may be as pandas saves it
            opened = {name: structure_in(cell) for name, cell in self.values.items()}
            found = look_up(opened, column.split("."), ROW_DECODER)
        return MISSING if found is DAMAGED else found


@dataclass(frozen=True)
class Records:
    path: Path
    rows: list[Record]

    @cached_property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(name for row in self.rows for name in row.values))

    def require(self, column: str) -> None:
        """Raises InputError unless some row has it."""
        if all(row.get(column) is MISSING for row in self.rows):
            cause = f"{self.path.name} has no column {column!r}."
            raise InputError(cause, suggest(column, self.columns))


def read_files(path: Path, wanted: Collection[str] = ()) -> Iterator[Table | Document]:
    """Yields each file at the path. `wanted` names columns that tell a header from titles."""
    return each_file(path, partial(_whole, wanted), skip=lambda name: None)


def read_records(path: Path, wanted: Collection[str] = ()) -> Records:
    rows: list[Record] = []
    for file in read_files(path, wanted):
        rows += _of_table(file) if isinstance(file, Table) else _of_document(file)
        if len(rows) > limits.FIXTURES:
            raise too_many_fixtures(place(path))
    if not rows:
        raise InputError("the file holds no rows.", "Name a file with a row for each input.", path)
    if not rows[0].values.keys().isdisjoint({"resourceSpans", "resourceLogs"}):
        rows = _of_traces(path)
    return Records(path, rows)


def _whole(wanted: Collection[str], unpacked: Unpacked) -> Iterator[Table | Document]:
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


def _of_table(table: Table) -> Iterator[Record]:
    document = Document(table.path, None, lines=[row.line for row in table.rows])
    for index, row in enumerate(table.rows):
        values = dict(zip(table.header, row.cells, strict=True))
        yield Record(values, document, (index,), table.number)


def _of_document(document: Document) -> Iterator[Record]:
    """Yields a list of rows, alone or under one key; or a list for each column."""
    rows, at = document.value or [], tuple[str, ...]()
    if isinstance(rows, dict):
        lists = {name: value for name, value in rows.items() if isinstance(value, list) and value}
        of_rows = [name for name, value in lists.items() if isinstance(value[0], dict)]
        if len(of_rows) > 1:
            cause = f"the file holds several lists of rows: {some(of_rows)}."
            raise InputError(cause, "Save the one that you want by itself.", document.path)
        if of_rows:
            rows, at = rows[of_rows[0]], (of_rows[0],)
        elif by_column := _by_column(rows):
            yield from (Record(values, document, ()) for values in by_column)
            return
    fix = "Write a list of objects, one for each row. In pandas: to_json(orient='records')."
    if not isinstance(rows, list):
        raise InputError("this is not a list of rows.", fix, document.path)
    for index, row in enumerate(rows):
        if not isinstance(row, dict):
            raise InputError("this is not a row.", fix, document.where((*at, index)))
        yield Record(row, document, (*at, index))


def _by_column(columns: dict[str, Any]) -> Sequence[dict[str, Any]]:
    """Returns the rows of lists of one length; none if the columns are not such."""
    lengths = {len(cells) if isinstance(cells, list) else 0 for cells in columns.values()}
    if len(lengths) != 1 or not all(lengths):
        return []
    return [dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True)]


def _of_traces(path: Path) -> list[Record]:
    """Returns a row for each of OpenTelemetry's traces, with the columns that drift gives it."""
    from cleargate.files.trace_log import read_traces

    traces = read_traces(path, "otlp", lambda name: None, lambda fault: None)
    document = Document(path, None)
    return [Record(trace.row(), document, ()) for trace in islice(traces, limits.FIXTURES)]
