"""The files at a path, which may be a folder or a zip, each unpacked and with its format."""

import bz2
import gzip
import io
import lzma
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePath
from typing import IO, Any, Literal, TypeVar

from cleargate import limits
from cleargate.errors import InputError, place, unreadable
from cleargate.files.collector import as_json_lines, has_messages
from cleargate.files.workbook import damaged, is_workbook, open_zip

T = TypeVar("T")
Format = Literal["parquet", "workbook", "json", "yaml", "separated"]

JSON = (".jsonl", ".ndjson", ".json")
YAML = (".yaml", ".yml")
TABLES = (".csv", ".tsv", ".xlsx", ".xlsm", ".xls", ".parquet", *JSON)
_COMPRESSED = (".gz", ".bz2", ".xz", ".zst", ".zstd")
# Hidden files, Excel's lock files, and what macOS, Spark and HubSpot add to an export.
_EXTRAS = (".", "~$", "__MACOSX", "_SUCCESS", "hubspot-export-summary")


@dataclass(frozen=True)
class Unpacked:
    file: IO[bytes]
    path: Path
    """For a member of a zip, its name under the zip's path."""

    @property
    def where(self) -> str:
        return place(self.path)

    @property
    def format(self) -> Format:
        """By its first bytes, and else by its name."""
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
        yield from _file(path, read, skip)
        return
    names = (str(inner.relative_to(path)) for inner in path.rglob("*") if inner.is_file())
    for name in _tables(names, (*TABLES, ".zip"), place(path), skip):
        yield from _file(path / name, read, skip)


def _file(path: Path, read: Reader[T], skip: Callable[[str], None]) -> Iterator[T]:
    where = place(path)
    try:
        if path.suffix.lower() != ".zip":
            with path.open("rb") as opened:
                file = opened if opened.seekable() else io.BytesIO(opened.read())  # such as a pipe
                yield from _unpacked(file, path, read)
            return
        with open_zip(path, where) as archive:
            names = (member.filename for member in archive.infolist() if not member.is_dir())
            for name in _tables(names, TABLES, where, skip):
                with archive.open(name) as member:
                    yield from _unpacked(member, Path(f"{path}/{name}"), read)
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError):
        raise damaged(where) from None
    except OSError as error:
        raise unreadable(path, error) from None


def _tables(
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


def _open_zstd(file: IO[bytes]) -> Any:
    import pyarrow as pa

    return pa.CompressedInputStream(file, "zstd")


_UNPACKERS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
    b"\x28\xb5\x2f\xfd": _open_zstd,
}


def _unpacked(file: IO[bytes], path: Path, read: Reader[T]) -> Iterator[T]:
    """Yields what `read` makes of a file. A compressed one is unpacked to a temporary file."""
    head, where = file.read(8), place(path)
    file.seek(0)
    unpack = next((opener for mark, opener in _UNPACKERS.items() if head.startswith(mark)), None)
    if unpack:
        chunks = _chunks(partial(unpack, file), where)
    elif has_messages(head):
        chunks = as_json_lines(file, where)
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
