"""Tables of any size, batch by batch: a file, or a folder or zip of files."""

import codecs
import json
from collections.abc import Callable, Generator, Iterator
from dataclasses import replace
from functools import cache, partial
from itertools import islice
from pathlib import Path
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from cleargate import limits
from cleargate.errors import InputError, place
from cleargate.files.batch import (
    DECODER,
    ROWS,
    Batch,
    Columns,
    FieldReader,
    NestedColumns,
    locate,
    of_rows,
)
from cleargate.files.json_values import json_values
from cleargate.files.packed import Unpacked, damaged, each_file
from cleargate.files.parquet import parquet_rows
from cleargate.files.table import (
    Body,
    Layout,
    body_of,
    is_empty,
    is_header_again,
    read_workbook,
    split_rows,
)
from cleargate.files.traces import model_calls
from cleargate.model.value import value_class
from cleargate.traces.otlp import is_otlp

Placed = Iterator[tuple[str, object]]
"""Each value with its place in the file. None stands for one that cannot be read."""

_JSON_ROWS = 8192  # a row may hold a whole conversation
_CAREFUL_BYTES = 64 * 1024
_QUOTE = ord('"')
_NEWLINE = ord("\n")


def stream_table(
    path: Path, columns: Columns, skip: Callable[[str], None]
) -> Generator[Batch, None, None]:
    """Yields the named columns of every table at a path. `skip` gets each other file's name."""
    # A log may have a file for each call, so a JSON field need only be in one of the files.
    fields = FieldReader(columns)
    yield from each_file(path, partial(_file_batches, fields), skip)
    fields.require_all(place(path))


def stream_records(path: Path, skip: Callable[[str], None]) -> Placed:
    """Yields every row at a path whole, with its place. One that cannot be read is None."""
    return each_file(path, _file_records, skip)


def _file_records(unpacked: Unpacked) -> Placed:
    file, where, format = unpacked.file, unpacked.where, unpacked.format
    if format == "parquet":
        yield from ((where, row) for row in parquet_rows(file, where))
    elif format == "workbook":
        header, rows = read_workbook(file.read(limits.FILE_BYTES), (), where)
        for row in rows:
            yield f"{where}:{row.line}", dict(zip(header.cells, row.cells, strict=False))
    elif format == "json":
        yield from _read_json_values(file, where, json.JSONDecoder(strict=False))
    else:
        for batch in _read_separated(file, None, where):
            yield from ((fault.rpartition(": ")[0], None) for fault in batch.broken)
            yield from ((where, row) for row in pa.table(dict(batch.columns)).to_pylist())


def _file_batches(fields: FieldReader, unpacked: Unpacked) -> Iterator[Batch]:
    file, where, format = unpacked.file, unpacked.where, unpacked.format
    if format == "parquet":
        return _read_parquet(file, fields.columns, where)
    if format == "workbook":
        return _read_workbook(file, fields.columns, where)
    if format == "json":
        return _read_json(file, fields, where)
    return _read_separated(file, fields.columns, where)


def _read_parquet(file: IO[bytes], columns: Columns, where: str) -> Iterator[Batch]:
    try:
        metadata = pq.read_metadata(file)
        parquet = pq.ParquetFile(
            file,
            metadata=metadata,
            read_dictionary=_categorical_columns(metadata),
            buffer_size=limits.MB,
            pre_buffer=False,
        )
        schema = parquet.schema_arrow
        struct_fields = [name for name in _flat(schema.empty_table()) if name not in schema.names]
        names = schema.names + struct_fields
        nested = NestedColumns(names, columns)
        stored_names = [names[index] for index in locate(names, nested.columns, where)]
        read = dict(zip(nested.columns, stored_names, strict=True))
        yield from nested.opened(_parquet_batches(parquet, read, where), where)
    except (pa.ArrowException, OSError):
        raise damaged(where) from None


def _parquet_batches(parquet: pq.ParquetFile, read: dict[str, str], where: str) -> Iterator[Batch]:
    done = 0
    for part in parquet.iter_batches(ROWS, columns=sorted(set(read.values())), use_threads=False):
        flat = _flat(pa.Table.from_batches([part]))
        arrays = {ours: _without_views(flat[name].chunk(0)) for ours, name in read.items()}
        yield Batch(arrays, partial(_row_place, where, done + 1))
        done += len(part)


def _categorical_columns(metadata: pq.FileMetaData) -> list[str]:
    """Returns the text columns with few different values, which are fastest read as codes."""
    if not metadata.num_row_groups:
        return []
    group = metadata.row_group(0)
    return [
        column.path_in_schema
        for column in map(group.column, range(group.num_columns))
        if column.physical_type == "BYTE_ARRAY"
        and ".list." not in column.path_in_schema
        and column.total_uncompressed_size < 2 * group.num_rows
    ]


def _flat(table: pa.Table) -> dict[str, pa.ChunkedArray]:
    """Returns each column by its name, and each field of a struct by its dotted name."""
    columns = dict(zip(table.column_names, table.columns, strict=True))
    if any(pa.types.is_struct(field.type) for field in table.schema):
        columns |= _flat(table.flatten())
    return columns


def _without_views(column: pa.Array) -> pa.Array:
    """Returns the column with string views cast to strings, as most of Arrow's functions need."""
    return column.cast(pa.string()) if pa.types.is_string_view(column.type) else column


def _row_place(where: str, first: int, row: int) -> str:
    return f"{where}, row {first + row}"


def _read_workbook(file: IO[bytes], columns: Columns, where: str) -> Iterator[Batch]:
    data = file.read(limits.FILE_BYTES + 1)
    if len(data) > limits.FILE_BYTES:
        cause = f"a workbook is read whole, up to {limits.FILE_BYTES // limits.MB} MB."
        raise InputError(cause, "Save it as CSV.", where)
    header, below = read_workbook(data, columns, where)
    nested = NestedColumns(header.cells, columns)
    indexes = locate(header.cells, nested.columns, f"{where}:{header.line}")
    rows = (row for row in below if not is_header_again(row.cells, header.cells))

    def batches() -> Iterator[Batch]:
        while part := list(islice(rows, ROWS)):
            cells = [[row.cells[index] for index in indexes] for row in part]
            yield of_rows(nested.columns, cells, [f"{where}:{row.line}" for row in part], ())

    return nested.opened(batches(), where)


def _read_json_values(file: IO[bytes], where: str, decoder: json.JSONDecoder) -> Placed:
    """Yields the file's lines, or the items of its one document."""
    count = 0
    for parsed in json_values(file, where, decoder):
        if not parsed.is_document:
            yield f"{where}:{parsed.line}", parsed.value
            continue
        if parsed.error:
            raise InputError(f"not valid JSON: {parsed.error}.", "Export it again.", where)
        items = parsed.value if isinstance(parsed.value, list) else [parsed.value]
        for item in items:
            count += 1
            yield f"{where}, item {count}", item


def _read_json(file: IO[bytes], fields: FieldReader, where: str) -> Iterator[Batch]:
    records = _with_model_calls(_read_json_values(file, where, DECODER))
    while True:
        rows, places, broken = [], [], []
        for location, record in islice(records, _JSON_ROWS):
            if isinstance(record, dict):
                rows.append(fields.cells(record))
                places.append(location)
            else:
                broken.append(f"{location}: not one whole JSON object")
        if not rows and not broken:
            return
        yield replace(of_rows(fields.columns, rows, places, broken), damaged=fields.take_damaged())


def _with_model_calls(values: Placed) -> Placed:
    """Yields the values as they are, but a record for each model call of an OTLP export."""
    for location, value in values:
        if not (isinstance(value, dict) and is_otlp(value)):
            yield location, value
            continue
        try:
            for number, call in enumerate(model_calls(value), 1):
                yield f"{location}, model call {number}", call
        except (AttributeError, KeyError, TypeError, ValueError, OverflowError, RecursionError):
            yield location, None


def _read_separated(file: IO[bytes], columns: Columns | None, where: str) -> Iterator[Batch]:
    """Yields the named columns of CSV or TSV; with None, all that have a name."""
    body = body_of(file, columns or (), where)
    header = body.layout.header.cells
    wanted = columns or {name: "the header" for name in header if name}
    nested = NestedColumns(header, wanted)
    return nested.opened(_separated_batches(body, nested.columns, where), where)


def _separated_batches(body: Body, columns: Columns, where: str) -> Iterator[Batch]:
    layout, line, blocks = body
    indexes = locate(layout.header.cells, columns, f"{where}:{layout.header.line}")
    parser = _BlockParser(layout, columns, indexes, where)
    rest = b""
    for block in blocks:
        pieces = [block]
        while pieces:
            piece = pieces.pop()
            data = rest + piece
            parsed = parser.quickly(data, line)
            if not parsed:
                # Halving closes in on a bad row, so that the rows around it keep the fast way.
                middle = piece.rfind(b"\n", 0, len(piece) // 2) + 1
                if middle > _CAREFUL_BYTES:
                    pieces += [piece[middle:], piece[:middle]]
                    continue
            batch, rest = parsed or parser.carefully(data, line, last=False)
            line += _count_lines(data) - _count_lines(rest)
            yield batch
    if rest:
        yield parser.carefully(rest, line, last=True)[0]


@value_class
class _BlockParser:
    """Parses a block into a batch, and returns with it the start of a row that was cut in two.

    pyarrow parses a block that is plainly well formed. Any other block goes through Python's `csv`,
    row by row: pyarrow would let one unclosed quote swallow the rows after it without a word.
    """

    layout: Layout
    columns: Columns
    indexes: list[int]
    where: str

    def quickly(self, data: bytes, line: int) -> tuple[Batch, bytes] | None:
        """Parses with pyarrow. None if the block has anything that it might misread."""
        separator, header = self.layout.separator, self.layout.header.cells
        if self.layout.padded or not separator.isascii():
            return None
        if b"\xef" in data and codecs.BOM_UTF8 in data:
            return None
        quoted = b'"' in data
        end = _end_of_rows(data, ord(separator)) if quoted else len(data)
        if not end:
            return None
        read = [str(index) for index in dict.fromkeys(self.indexes)]
        try:
            table = pyarrow.csv.read_csv(
                pa.py_buffer(data).slice(0, end),
                pyarrow.csv.ReadOptions(
                    column_names=[str(index) for index in range(len(header))],
                    block_size=end + 1,
                    use_threads=False,
                ),
                pyarrow.csv.ParseOptions(delimiter=separator, newlines_in_values=quoted),
                pyarrow.csv.ConvertOptions(
                    include_columns=read,
                    column_types=dict.fromkeys(read, pa.string()),
                    check_utf8=False,
                ),
            )
        except pa.ArrowInvalid:
            return None
        arrays = [table[str(index)].combine_chunks() for index in self.indexes]
        # Only a row whose first cell is blank, or is its column's name, can be one to leave out.
        first = pc.ascii_lower(pc.ascii_trim_whitespace(arrays[0]))
        odd = pc.is_in(first, pa.array(["", header[self.indexes[0]].lower()]))
        for cells in zip(*(array.filter(odd).to_pylist() for array in arrays), strict=True):
            if is_empty(cells) or is_header_again(cells, [header[index] for index in self.indexes]):
                return None
        # pyarrow tells no line numbers, so a row's place comes from parsing the block again.
        again = cache(partial(self.carefully, data, line, last=False))
        named = dict(zip(self.columns, arrays, strict=True))
        return Batch(named, lambda row: again()[0].place(row)), data[end:]

    def carefully(self, data: bytes, line: int, *, last: bool) -> tuple[Batch, bytes]:
        """Parses row by row with `csv`, and lists the rows that are broken."""
        width = len(self.layout.header.cells)
        split = split_rows(data.decode(), line, self.layout, is_last=last)
        faults = dict.fromkeys(split.unclosed, "a quote does not close")
        rows, places = [], []
        for row in split.rows:
            if "".join(row.cells[width:]).strip():
                faults[row.line] = f"{len(row.cells)} cells for {width} columns"
            else:
                cells = row.cells + [""] * (width - len(row.cells))
                rows.append([cells[index] for index in self.indexes])
                places.append(f"{self.where}:{row.line}")
        broken = [f"{self.where}:{number}: {fault}" for number, fault in sorted(faults.items())]
        return of_rows(self.columns, rows, places, broken), split.rest.encode()


def _end_of_rows(data: bytes, separator: int) -> int:
    """Returns where the last whole row ends; 0 if a quote is not at a cell's edge or doubled."""
    octets = np.frombuffer(data, np.uint8)
    quotes = np.flatnonzero(octets == _QUOTE)
    edge = np.zeros(256, bool)
    edge[[separator, _QUOTE, _NEWLINE]] = True
    # Before a quote at 0 comes, by wrapping round, the block's last line end.
    if not (edge[octets[quotes[::2] - 1]].all() and edge[octets[quotes[1::2] + 1]].all()):
        return 0
    end = len(data)
    while (before := int(np.searchsorted(quotes, end))) % 2:
        end = data.rfind(b"\n", 0, int(quotes[before - 1])) + 1
    return end


def _count_lines(data: bytes) -> int:
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == _NEWLINE))
