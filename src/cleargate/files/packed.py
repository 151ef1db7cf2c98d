"""The files at a path, which may be a folder or a zip, each unpacked and with its format."""

import bz2
import gzip
import io
import lzma
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from math import ceil
from pathlib import Path, PurePath
from typing import IO, Any, Literal, TypeVar

from cleargate import limits
from cleargate.errors import InputError, place, unreadable
from cleargate.model.value import value_class

T = TypeVar("T")
Format = Literal["parquet", "workbook", "json", "yaml", "separated"]

JSON = (".jsonl", ".ndjson", ".json")
YAML = (".yaml", ".yml")
TABLES = (".csv", ".tsv", ".xlsx", ".xlsm", ".xls", ".parquet", *JSON)
_COMPRESSED = (".gz", ".bz2", ".xz", ".zst", ".zstd")
# Hidden files, Excel's lock files, and what macOS, Spark and HubSpot add to an export.
_EXTRAS = (".", "~$", "__MACOSX", "_SUCCESS", "hubspot-export-summary")

ZIP = b"PK\x03\x04"
_OLD_EXCEL = b"\xd0\xcf\x11\xe0"  # .xls, and any workbook with a password
_ZSTD = b"\x28\xb5\x2f\xfd"
_TORN_LINE = b"{\n"
_HARMLESS_BYTES = 10 * limits.MB  # a small file may well pack better than the ratio allows


@value_class
class Unpacked:
    file: IO[bytes]
    path: Path
    """For a member of a zip, its name under the zip's path."""

    @property
    def where(self) -> str:
        return place(self.path)

    @property
    def format(self) -> Format:
        """The format that its first bytes show, or else its name."""
        head = self.file.read(8)
        self.file.seek(0)
        suffix = format_suffix(self.path.name)
        if head.startswith(b"PAR1") or suffix == ".parquet":
            return "parquet"
        if is_workbook(head):
            return "workbook"
        if suffix in YAML:
            return "yaml"
        return "json" if suffix in JSON or head.startswith(b'{"') else "separated"


Reader = Callable[[Unpacked], Iterator[T]]


def is_workbook(head: bytes) -> bool:
    return head.startswith((ZIP, _OLD_EXCEL))


def format_suffix(name: str) -> str:
    """Returns the suffix that tells the format: `.jsonl` for `log.jsonl.gz`."""
    path = PurePath(name.lower())
    return PurePath(path.stem).suffix if path.suffix in _COMPRESSED else path.suffix


def bare_name(name: str) -> str:
    """Returns a file's name without its suffixes of format and compression."""
    path = PurePath(name)
    return PurePath(path.stem).stem if path.suffix.lower() in _COMPRESSED else path.stem


def each_file(path: Path, read: Reader[T], skip: Callable[[str], None]) -> Iterator[T]:
    """Yields what `read` makes of each table. `skip` is called with each other file's name."""
    if not path.is_dir():
        yield from _read_file(path, read, skip)
        return
    names = (str(inner.relative_to(path)) for inner in path.rglob("*") if inner.is_file())
    for name in _table_names(names, (*TABLES, ".zip"), place(path), skip):
        yield from _read_file(path / name, read, skip)


def _read_file(path: Path, read: Reader[T], skip: Callable[[str], None]) -> Iterator[T]:
    where = place(path)
    try:
        if path.suffix.lower() != ".zip":
            with path.open("rb") as opened:
                file = opened if opened.seekable() else io.BytesIO(opened.read())  # such as a pipe
                yield from _read_unpacked(file, path, read)
            return
        with open_zip(path, where) as archive:
            names = (member.filename for member in archive.infolist() if not member.is_dir())
            for name in _table_names(names, TABLES, where, skip):
                with archive.open(name) as member:
                    yield from _read_unpacked(member, Path(f"{path}/{name}"), read)
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError):
        raise damaged(where) from None
    except OSError as error:
        raise unreadable(path, error) from None


def _table_names(
    names: Iterable[str], suffixes: tuple[str, ...], where: str, skip: Callable[[str], None]
) -> list[str]:
    tables = []
    for name in sorted(set(names)):
        if any(part.startswith(_EXTRAS) for part in Path(name).parts):
            continue
        if format_suffix(name) in suffixes:
            tables.append(name)
        else:
            skip(name)
    if not tables:
        raise InputError("it holds no table.", "Add CSV, XLSX, JSON Lines or Parquet files.", where)
    return tables


def open_zip(file: Path | IO[bytes], where: str) -> zipfile.ZipFile:
    """Opens a zip, unless it is damaged, has a password or would unpack to too much.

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
        cause = f"it unpacks to {ceil(size / limits.MB):,} MB; the limit is {most:,} MB."
    elif size > max(_HARMLESS_BYTES, packed * limits.ZIP_RATIO):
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


def _open_zstd(file: IO[bytes]) -> Any:
    import pyarrow as pa

    return pa.CompressedInputStream(file, "zstd")


_UNPACKERS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
    _ZSTD: _open_zstd,
}


def _read_unpacked(file: IO[bytes], path: Path, read: Reader[T]) -> Iterator[T]:
    """Yields what `read` makes of a file. A compressed one is unpacked to a temporary file."""
    head, where = file.read(8), place(path)
    file.seek(0)
    unpack = next((opener for mark, opener in _UNPACKERS.items() if head.startswith(mark)), None)
    if unpack:
        chunks = _chunks(partial(unpack, file), where)
    elif _is_collector_file(head):
        chunks = _collector_lines(file, where)
    else:
        yield from read(Unpacked(file, path))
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
        yield from read(Unpacked(plain, path))


def _chunks(unpack: Callable[[], Any], where: str) -> Iterator[bytes]:
    try:
        with unpack() as packed:
            yield from iter(partial(packed.read, limits.MB), b"")
    except (OSError, lzma.LZMAError):
        raise damaged(where) from None


def _is_collector_file(head: bytes) -> bool:
    """Whether an OpenTelemetry Collector's file exporter wrote it, with `compression: zstd`.

    There each message is compressed by itself, and follows its length in four bytes.
    """
    return head[4:8] == _ZSTD


def _collector_lines(file: IO[bytes], where: str) -> Iterator[bytes]:
    """Yields the file in chunks, as the Collector would have written it without compression."""
    while length := file.read(4):
        size = int.from_bytes(length, "big")
        if size > limits.FILE_BYTES:
            raise damaged(where)
        message = file.read(size)
        if not message or len(message) < size:  # the Collector may still be writing
            yield _TORN_LINE
        else:
            yield from _message_as_line(message, where)


def _message_as_line(message: bytes, where: str) -> Iterator[bytes]:
    import pyarrow as pa

    try:
        with pa.CompressedInputStream(pa.BufferReader(message), "zstd") as unpacked:
            start = unpacked.read(1)
            if start != b"{":
                cause = "its messages are not JSON."
                raise InputError(cause, "Give the Collector's file exporter format: json.", where)
            yield start
            yield from iter(partial(unpacked.read, limits.MB), b"")
    except OSError:
        raise damaged(where) from None
    yield b"\n"
