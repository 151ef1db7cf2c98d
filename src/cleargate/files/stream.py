"""Tables of any size, batch by batch: a file, or a folder or zip of files."""

import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path, PurePath
from typing import IO

import pyarrow as pa
import pyarrow.parquet as pq

from cleargate import limits
from cleargate.errors import InputError, place
from cleargate.files.batch import ROWS, Batch, Columns, locate, of_rows
from cleargate.files.layout import repeats
from cleargate.files.objects import read_objects
from cleargate.files.separated import read_separated
from cleargate.files.text import read_bytes
from cleargate.files.workbook import damaged, is_workbook, open_zip, read_workbook

_JSON = (".jsonl", ".ndjson", ".json")
_TABLES = (".csv", ".tsv", ".xlsx", ".xlsm", ".xls", ".parquet", *_JSON)


def stream_table(path: Path, columns: Columns, skip: Callable[[str], None]) -> Iterator[Batch]:
    """The named columns of every table at a path. `skip` is called with each other file's name."""
    if not path.exists():
        read_bytes(path)  # raises, with the nearest names
    if not path.is_dir():
        yield from _file(path, columns, skip)
        return
    names = (str(one.relative_to(path)) for one in path.rglob("*") if one.is_file())
    for name in _tables(names, (*_TABLES, ".zip"), place(path), skip):
        yield from _file(path / name, columns, skip)


def _file(path: Path, columns: Columns, skip: Callable[[str], None]) -> Iterator[Batch]:
    where = place(path)
    try:
        if path.suffix.lower() != ".zip":
            with path.open("rb") as file:
                yield from _table(file, path.suffix, columns, where)
            return
        with open_zip(path, where) as archive:
            names = (member.filename for member in archive.infolist() if not member.is_dir())
            for name in _tables(names, _TABLES, where, skip):
                with archive.open(name) as member:
                    yield from _table(member, PurePath(name).suffix, columns, f"{where}/{name}")
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError):
        raise damaged(where) from None
    except OSError as error:
        cause = f"cannot be read: {error.strerror or error}."
        raise InputError(cause, "Name a file on a disk that you may read.", where) from None


def _tables(
    names: Iterable[str], suffixes: tuple[str, ...], where: str, skip: Callable[[str], None]
) -> list[str]:
    tables = []
    for name in sorted(set(names)):
        # Hidden files, Excel's lock files and the marks that macOS and Spark leave.
        if any(part.startswith((".", "~$", "__MACOSX", "_SUCCESS")) for part in Path(name).parts):
            continue
        if name.lower().endswith(suffixes):
            tables.append(name)
        else:
            skip(name)
    if not tables:
        raise InputError("it holds no table.", "Add CSV, XLSX, JSON Lines or Parquet files.", where)
    return tables


def _table(file: IO[bytes], suffix: str, columns: Columns, where: str) -> Iterator[Batch]:
    head = file.read(8)
    file.seek(0)
    if head.startswith(b"PAR1") or suffix.lower() == ".parquet":
        return _parquet(file, columns, where)
    if is_workbook(head):
        return _workbook(file, columns, where)
    if head.startswith(b"\x1f\x8b"):
        raise InputError("this is a gzip file.", "Unpack it, or pack it as a zip.", where)
    if suffix.lower() in _JSON or head.startswith(b'{"'):
        return read_objects(file, columns, where)
    return read_separated(file, columns, where)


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
        names = _flat(parquet.schema_arrow.empty_table()).column_names
        read = [names[index] for index in locate(names, columns, where)]
        done = 0
        for part in parquet.iter_batches(ROWS, columns=sorted(set(read)), use_threads=False):
            table = _flat(pa.Table.from_batches([part]))
            arrays = {
                ours: _plain(table[name].chunk(0)) for ours, name in zip(columns, read, strict=True)
            }
            yield Batch(arrays, partial(_numbered, where, done + 1))
            done += len(table)
    except (pa.ArrowException, OSError):
        raise damaged(where) from None


def _categories(about: pq.FileMetaData) -> list[str]:
    """The text columns with few different values, which are fastest read as dictionary codes."""
    if not about.num_row_groups:
        return []
    group = about.row_group(0)
    return [
        column.path_in_schema
        for column in map(group.column, range(group.num_columns))
        if column.physical_type == "BYTE_ARRAY"
        and column.total_uncompressed_size < 2 * group.num_rows
    ]


def _flat(table: pa.Table) -> pa.Table:
    while any(pa.types.is_struct(field.type) for field in table.schema):
        table = table.flatten()
    return table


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
    indexes = locate(header.cells, columns, f"{where}:{header.line}")
    rows = (row for row in below if not repeats(row.cells, header.cells))
    while part := list(islice(rows, ROWS)):
        cells = [[row.cells[index] for index in indexes] for row in part]
        yield of_rows(columns, cells, [f"{where}:{row.line}" for row in part], ())
