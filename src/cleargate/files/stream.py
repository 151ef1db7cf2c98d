"""Tables of any size, batch by batch: a file, or a folder or zip of files."""

import json
from collections.abc import Callable, Generator, Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import IO

import pyarrow as pa
import pyarrow.parquet as pq

from cleargate import limits
from cleargate.errors import InputError, place
from cleargate.files.batch import ROWS, Batch, Columns, locate, of_rows
from cleargate.files.layout import repeats
from cleargate.files.nested import Fields, Nested
from cleargate.files.objects import Placed, read_objects, read_values
from cleargate.files.packed import Unpacked, each_file
from cleargate.files.parquet import parquet_rows
from cleargate.files.separated import read_separated
from cleargate.files.workbook import damaged, read_workbook


def stream_table(
    path: Path, columns: Columns, skip: Callable[[str], None]
) -> Generator[Batch, None, None]:
    """The named columns of every table at a path. `skip` is called with each other file's name."""
    # A log may have a file for each call, so a JSON field need only be in one of the files.
    fields = Fields(columns)
    yield from each_file(path, partial(_table, fields), skip)
    fields.require_all(place(path))


def stream_records(path: Path, skip: Callable[[str], None]) -> Placed:
    """Yields every row at a path whole, with its place. One that cannot be read is None."""
    return each_file(path, _records, skip)


def _records(unpacked: Unpacked) -> Placed:
    file, where, format = unpacked.file, unpacked.where, unpacked.format
    if format == "parquet":
        yield from ((where, row) for row in parquet_rows(file, where))
    elif format == "workbook":
        header, rows = read_workbook(file.read(limits.FILE_BYTES), (), where)
        for row in rows:
            yield f"{where}:{row.line}", dict(zip(header.cells, row.cells, strict=False))
    elif format == "json":
        yield from read_values(file, where, json.JSONDecoder(strict=False))
    else:
        for batch in read_separated(file, None, where):
            yield from ((fault.rpartition(": ")[0], None) for fault in batch.broken)
            yield from ((where, row) for row in pa.table(dict(batch.columns)).to_pylist())


def _table(fields: Fields, unpacked: Unpacked) -> Iterator[Batch]:
    file, where, format = unpacked.file, unpacked.where, unpacked.format
    if format == "parquet":
        return _parquet(file, fields.columns, where)
    if format == "workbook":
        return _workbook(file, fields.columns, where)
    if format == "json":
        return read_objects(file, fields, where)
    return read_separated(file, fields.columns, where)


def _parquet(file: IO[bytes], columns: Columns, where: str) -> Iterator[Batch]:
    try:
        about = pq.read_metadata(file)
        parquet = pq.ParquetFile(
            file,
            metadata=about,
            read_dictionary=_categories(about),
            buffer_size=limits.MB,
            pre_buffer=False,
        )
        schema = parquet.schema_arrow
        names = schema.names + [
            one for one in _flat(schema.empty_table()) if one not in schema.names
        ]
        nested = Nested(names, columns)
        found = (names[index] for index in locate(names, nested.columns, where))
        read = dict(zip(nested.columns, found, strict=True))
        yield from nested.opened(_parquet_batches(parquet, read, where), where)
    except (pa.ArrowException, OSError):
        raise damaged(where) from None


def _parquet_batches(parquet: pq.ParquetFile, read: dict[str, str], where: str) -> Iterator[Batch]:
    done = 0
    for part in parquet.iter_batches(ROWS, columns=sorted(set(read.values())), use_threads=False):
        flat = _flat(pa.Table.from_batches([part]))
        arrays = {ours: _plain(flat[name].chunk(0)) for ours, name in read.items()}
        yield Batch(arrays, partial(_numbered, where, done + 1))
        done += len(part)


def _categories(about: pq.FileMetaData) -> list[str]:
    """The text columns with few different values, which are fastest read as dictionary codes."""
    if not about.num_row_groups:
        return []
    group = about.row_group(0)
    return [
        column.path_in_schema
        for column in map(group.column, range(group.num_columns))
        if column.physical_type == "BYTE_ARRAY"
        and ".list." not in column.path_in_schema
        and column.total_uncompressed_size < 2 * group.num_rows
    ]


def _flat(table: pa.Table) -> dict[str, pa.ChunkedArray]:
    """Each column by its name, and each field of a struct by its dotted name."""
    columns = dict(zip(table.column_names, table.columns, strict=True))
    if any(pa.types.is_struct(field.type) for field in table.schema):
        columns |= _flat(table.flatten())
    return columns


def _plain(column: pa.Array) -> pa.Array:
    """The column with string views cast to strings, as most of Arrow's functions need."""
    return column.cast(pa.string()) if pa.types.is_string_view(column.type) else column


def _numbered(where: str, first: int, row: int) -> str:
    return f"{where}, row {first + row}"


def _workbook(file: IO[bytes], columns: Columns, where: str) -> Iterator[Batch]:
    data = file.read(limits.FILE_BYTES + 1)
    if len(data) > limits.FILE_BYTES:
        cause = f"a workbook is read whole, up to {limits.FILE_BYTES // limits.MB} MB."
        raise InputError(cause, "Save it as CSV.", where)
    header, below = read_workbook(data, columns, where)
    nested = Nested(header.cells, columns)
    indexes = locate(header.cells, nested.columns, f"{where}:{header.line}")
    rows = (row for row in below if not repeats(row.cells, header.cells))

    def batches() -> Iterator[Batch]:
        while part := list(islice(rows, ROWS)):
            cells = [[row.cells[index] for index in indexes] for row in part]
            yield of_rows(nested.columns, cells, [f"{where}:{row.line}" for row in part], ())

    return nested.opened(batches(), where)
