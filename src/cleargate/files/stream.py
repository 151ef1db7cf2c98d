"""Tables of any size, batch by batch: a file, or a folder or zip of files."""

import bz2
import gzip
import json
import lzma
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Generator, Iterable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path, PurePath
from typing import IO, Any, TypeVar

import pyarrow as pa
import pyarrow.parquet as pq

from cleargate import limits
from cleargate.errors import InputError, place
from cleargate.files.batch import ROWS, Batch, Columns, locate, of_rows
from cleargate.files.collector import as_json_lines, has_messages
from cleargate.files.layout import repeats
from cleargate.files.nested import Fields, Nested
from cleargate.files.objects import Placed, read_objects, read_values
from cleargate.files.separated import read_separated
from cleargate.files.text import read_bytes
from cleargate.files.workbook import damaged, is_workbook, open_zip, read_workbook

T = TypeVar("T")
Reader = Callable[[IO[bytes], str, str], Iterator[T]]
"""Reads an unpacked file, given the suffix of its format and its place."""

_RECORDS = 1024
_JSON = (".jsonl", ".ndjson", ".json")
_TABLES = (".csv", ".tsv", ".xlsx", ".xlsm", ".xls", ".parquet", *_JSON)
_COMPRESSED = (".gz", ".bz2", ".xz", ".zst", ".zstd")
_UNPACKERS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
    b"\x28\xb5\x2f\xfd": lambda file: pa.CompressedInputStream(file, "zstd"),
}
# Hidden files, Excel's lock files, and what macOS, Spark and HubSpot add to an export.
_EXTRAS = (".", "~$", "__MACOSX", "_SUCCESS", "hubspot-export-summary")


def stream_table(
    path: Path, columns: Columns, skip: Callable[[str], None]
) -> Generator[Batch, None, None]:
    """The named columns of every table at a path. `skip` is called with each other file's name."""
    # A log may have a file for each call, so a JSON field need only be in one of the files.
    fields = Fields(columns)
    yield from _each_file(path, partial(_table, fields), skip)
    fields.require_all(place(path))


def stream_records(path: Path, skip: Callable[[str], None]) -> Placed:
    """Yields every row at a path whole, with its place. One that cannot be read is None."""
    return _each_file(path, _records, skip)


def _each_file(path: Path, read: Reader[T], skip: Callable[[str], None]) -> Iterator[T]:
    if not path.exists():
        read_bytes(path)  # raises, with the nearest names
    if path.is_dir():
        names = (str(inner.relative_to(path)) for inner in path.rglob("*") if inner.is_file())
        for name in _tables(names, (*_TABLES, ".zip"), place(path), skip):
            yield from _file(path / name, read, skip)
    else:
        yield from _file(path, read, skip)


def _file(path: Path, read: Reader[T], skip: Callable[[str], None]) -> Iterator[T]:
    where = place(path)
    try:
        if path.suffix.lower() != ".zip":
            with path.open("rb") as file:
                yield from _unpacked(file, path.name, read, where)
            return
        with open_zip(path, where) as archive:
            names = (member.filename for member in archive.infolist() if not member.is_dir())
            for name in _tables(names, _TABLES, where, skip):
                with archive.open(name) as member:
                    yield from _unpacked(member, name, read, f"{where}/{name}")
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
        if any(part.startswith(_EXTRAS) for part in Path(name).parts):
            continue
        if _suffix(name) in suffixes:
            tables.append(name)
        else:
            skip(name)
    if not tables:
        raise InputError("it holds no table.", "Add CSV, XLSX, JSON Lines or Parquet files.", where)
    return tables


def _suffix(name: str) -> str:
    """The suffix that tells the format: `.jsonl` for `log.jsonl.gz`."""
    path = PurePath(name.lower())
    return PurePath(path.stem).suffix if path.suffix in _COMPRESSED else path.suffix


def _unpacked(file: IO[bytes], name: str, read: Reader[T], where: str) -> Iterator[T]:
    """Yields what `read` makes of a file. A compressed one is unpacked to a temporary file."""
    head = file.read(8)
    file.seek(0)
    unpack = next((one for mark, one in _UNPACKERS.items() if head.startswith(mark)), None)
    if unpack:
        chunks = _chunks(partial(unpack, file), where)
    elif has_messages(head):
        chunks = as_json_lines(file, where)
    else:
        yield from read(file, _suffix(name), where)
        return
    with tempfile.TemporaryFile() as plain:
        for chunk in chunks:
            plain.write(chunk)
            most = min(limits.ZIP_BYTES, max(limits.FILE_BYTES, file.tell() * limits.ZIP_RATIO))
            if plain.tell() > most:
                cause = f"it unpacks to over {most // limits.MB:,} MB, which is its limit."
                raise InputError(cause, "Unpack it yourself.", where)
        plain.seek(257)
        if plain.read(5) == b"ustar":
            raise InputError("this is a tar archive.", "Unpack it, and name the folder.", where)
        plain.seek(0)
        yield from read(plain, _suffix(name), where)


def _chunks(unpack: Callable[[], Any], where: str) -> Iterator[bytes]:
    try:
        with unpack() as packed:
            yield from iter(partial(packed.read, limits.MB), b"")
    except (OSError, lzma.LZMAError):
        raise damaged(where) from None


def _records(file: IO[bytes], suffix: str, where: str) -> Placed:
    head = file.read(8)
    file.seek(0)
    if head.startswith(b"PAR1") or suffix == ".parquet":
        yield from _parquet_records(file, where)
    elif is_workbook(head):
        header, rows = read_workbook(file.read(limits.FILE_BYTES), (), where)
        for row in rows:
            yield f"{where}:{row.line}", dict(zip(header.cells, row.cells, strict=False))
    elif suffix in _JSON or head.startswith(b'{"'):
        yield from read_values(file, where, json.JSONDecoder(strict=False))
    else:
        for batch in read_separated(file, None, where):
            yield from ((fault.rpartition(": ")[0], None) for fault in batch.broken)
            yield from ((where, row) for row in pa.table(dict(batch.columns)).to_pylist())


def _parquet_records(file: IO[bytes], where: str) -> Placed:
    try:
        for part in pq.ParquetFile(file).iter_batches(_RECORDS, use_threads=False):
            yield from ((where, row) for row in part.to_pylist(maps_as_pydicts="lossy"))
    except (pa.ArrowException, OSError):
        raise damaged(where) from None


def _table(fields: Fields, file: IO[bytes], suffix: str, where: str) -> Iterator[Batch]:
    head = file.read(8)
    file.seek(0)
    if head.startswith(b"PAR1") or suffix == ".parquet":
        return _parquet(file, fields.columns, where)
    if is_workbook(head):
        return _workbook(file, fields.columns, where)
    if suffix in _JSON or head.startswith(b'{"'):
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
