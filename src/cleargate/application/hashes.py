"""Hashes of users' files and folders, which change only when the content does."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Iterable, Iterator
from contextlib import closing
from functools import lru_cache
from pathlib import Path
from stat import S_ISREG

from cleargate import limits
from cleargate.errors import InputError, unreadable
from cleargate.model.fingerprint import fingerprint

MISSING = "missing"
CONFLICT = "conflict"
"""The hash of a file that was not the same for all of a run's answers."""
LARGE = 4 * limits.MB
CHROMA = "chroma.sqlite3"
_BESIDE_A_DATABASE = ("-wal", "-shm", "-journal")
_SQLITE = b"SQLite format 3\0"
_LOG_HEADER_BYTES = 32
_FRAME_HEADER_BYTES = 24
_databases: dict[tuple[int, int], int] = {}
"""The descriptor of each database that was read, by its device and inode."""


def content_of(path: Path) -> bytes:
    """Returns the bytes of a user's file. Raises InputError if it cannot be read."""
    try:
        return b"".join(_blocks(path))
    except OSError as error:
        raise unreadable(path, error) from None


def _blocks(path: Path) -> Iterator[bytes]:
    """A database is never closed: that would drop the locks that SQLite holds in this process."""
    status = path.stat()
    inode = (status.st_dev, status.st_ino)
    descriptor = _databases.get(inode) or os.open(path, os.O_RDONLY)
    try:
        offset = 0
        while block := os.pread(descriptor, limits.MB, offset):
            if not offset and block.startswith(_SQLITE):
                _databases[inode] = descriptor
            offset += len(block)
            yield block
    finally:
        if inode not in _databases:
            os.close(descriptor)


def hash_of(content: bytes) -> str:
    """Returns what `short_hash` gives for a file with this content."""
    if len(content) <= LARGE:
        content = content.replace(b"\r\n", b"\n")
    return hashlib.sha256(content).hexdigest()[:16]


def file_hash(path: Path) -> str:
    """Returns the SHA-256, which is the same for a checkout with Windows line ends."""
    try:
        if path.name == CHROMA or path.stat().st_size > limits.FILE_BYTES:
            return _exact_hash(path, _stamp(path))
    except OSError as error:
        raise unreadable(path, error) from None
    content = _with_recent_commits(path) or content_of(path)
    return hashlib.sha256(content.replace(b"\r\n", b"\n")).hexdigest()


def short_hash(path: Path) -> str:
    """Returns the start of the hash, or MISSING: a file that the code looked for may come later."""
    try:
        status = path.stat()
        if not S_ISREG(status.st_mode):
            return MISSING
        if status.st_size > LARGE:
            return _exact_hash(path, _stamp(path))[:16]
        return file_hash(path)[:16]
    except (OSError, InputError):
        return MISSING


def file_or_link_hash(path: Path) -> str:
    """A link to a folder counts by where it leads."""
    if os.path.isdir(path) and path.is_symlink():  # noqa: PTH112 - this one never raises
        return fingerprint(path.readlink().as_posix())
    return short_hash(path)


def is_scratch(path: Path) -> bool:
    """Whether a database makes or rewrites this file just by being opened."""
    if path.name.endswith(_BESIDE_A_DATABASE):
        return path.with_name(path.name.rpartition("-")[0]).is_file()
    # Until Chroma first saves its vectors, it builds them from its database at each start.
    is_of_vectors = path.suffix == ".bin" and (path.parent.parent / CHROMA).is_file()
    return is_of_vectors and not path.with_name("index_metadata.pickle").is_file()


def names_in(folder: Path) -> list[str]:
    """Returns the names in order, with a slash after each subfolder."""
    names = []
    try:
        for path in folder.iterdir():
            if not path.name.startswith((".", "__pycache__")) and not is_scratch(path):
                names.append(f"{path.name}/" if path.is_dir() else path.name)
    except OSError:
        return []
    return sorted(names)


def listing_hash(names: list[str], pattern: str) -> str:
    """Returns a hash of the subfolders, and of the names that match a pattern such as `*.txt`."""
    wanted = [name for name in names if name.endswith(("/", pattern[1:]))]
    return fingerprint([name for name in wanted if not name.endswith("baseline.json")])


def _log_of(database: Path) -> Path:
    """Returns the file in which SQLite's WAL mode keeps commits, until it moves them over."""
    return Path(f"{os.path.realpath(database)}-wal")


def _stamp(path: Path) -> object:
    """Returns a key for the cache of hashes, which changes when the file or its log does."""
    statuses = [file.stat() for file in (path, _log_of(path)) if file.is_file()]
    return tuple((status.st_size, status.st_mtime_ns, status.st_ctime_ns) for status in statuses)


@lru_cache(256)
def _exact_hash(path: Path, stamp: object) -> str:
    if path.name == CHROMA:
        hash_of_rows = _chroma_hash(path)
        if hash_of_rows:
            return hash_of_rows
    if content := _with_recent_commits(path):
        return _digest([content])
    return _digest(_blocks(path))


def _digest(blocks: Iterable[bytes]) -> str:
    digest = hashlib.sha256()
    for block in blocks:
        digest.update(block)
    return digest.hexdigest()


def _with_recent_commits(path: Path) -> bytes | None:
    """Returns a database in WAL mode as its file will be after a checkpoint; else None."""
    log = _log_of(path)
    if not (log.is_file() and log.stat().st_size):
        return None
    database = bytearray(content_of(path))
    frames = content_of(log)
    # The format is at sqlite.org/fileformat.html#the_write_ahead_log.
    page_size, salt = int.from_bytes(frames[8:12], "big"), frames[16:24]
    frame_size = _FRAME_HEADER_BYTES + page_size
    pages = {}
    for start in range(_LOG_HEADER_BYTES, len(frames) - frame_size + 1, frame_size):
        header = frames[start : start + _FRAME_HEADER_BYTES]
        if header[8:16] != salt:  # left over from before the last checkpoint
            break
        page_number = int.from_bytes(header[:4], "big")
        pages[page_number] = frames[start + _FRAME_HEADER_BYTES : start + frame_size]
        size = int.from_bytes(header[4:8], "big") * page_size
        if size:  # only a frame that ends a transaction gives the database's size
            database.extend(bytes(max(0, size - len(database))))
            for number, page in pages.items():
                database[(number - 1) * page_size : number * page_size] = page
            del database[size:]
            pages.clear()
    return bytes(database)


def _chroma_hash(path: Path) -> str | None:
    """Returns a hash of the rows, as Chroma notes each opening in the file. None if damaged."""
    import sqlite3

    def rows(database: sqlite3.Connection) -> Iterator[bytes]:
        query = "SELECT name FROM sqlite_master WHERE type = 'table' AND rootpage ORDER BY name"
        for (table,) in database.execute(query).fetchall():
            if table not in ("acquire_write", "sqlite_sequence"):
                yield table.encode()
                quoted = table.replace('"', '""')
                for row in database.execute(f'SELECT * FROM "{quoted}"'):
                    yield ascii(row).encode()

    try:
        with closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)) as database:
            return _digest(rows(database))
    except sqlite3.Error:
        return None
