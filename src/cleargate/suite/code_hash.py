"""Hashes of users' files, and the modules that a file's imports reach."""

import ast
import hashlib
import os
from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from stat import S_ISREG

from cleargate import limits
from cleargate.errors import InputError
from cleargate.files.text import read_bytes
from cleargate.model.fingerprint import fingerprint


def module_files(name: str, root: Path) -> Iterator[Path]:
    """The files under `root` that importing this dotted name runs."""
    for part in filter(None, name.split(".")):
        if not root.is_dir():
            return
        root /= part
        yield from filter(Path.is_file, (root / "__init__.py", root.parent / f"{part}.py"))


MISSING = "missing"
_LARGE = 4 * limits.MB


def file_hash(path: Path) -> str:
    """The same for a checkout with Windows line ends."""
    return hashlib.sha256(read_bytes(path).replace(b"\r\n", b"\n")).hexdigest()


def short_hash(path: Path) -> str:
    """Of a file of any size, or MISSING: a file that the code looked for may be added later."""
    try:
        status = path.stat()
        if not S_ISREG(status.st_mode):
            return MISSING
        if status.st_size > _LARGE:
            return _large_hash(path, (status.st_size, status.st_mtime_ns, status.st_ctime_ns))
        return file_hash(path)[:16]
    except (OSError, InputError):
        return MISSING


@lru_cache(256)
def _large_hash(path: Path, stamp: object) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


def file_or_link_hash(path: Path) -> str:
    """A link to a folder counts by where it leads."""
    if os.path.isdir(path) and path.is_symlink():  # noqa: PTH112 - this one never raises
        return fingerprint(path.readlink().as_posix())
    return short_hash(path)


def names_in(folder: Path) -> list[str]:
    """Sorted, with a slash after each subfolder."""
    try:
        entries = [one for one in folder.iterdir() if not one.name.startswith((".", "__pycache__"))]
    except OSError:
        return []
    return sorted(one.name + ("/" if one.is_dir() else "") for one in entries)


def listing_hash(names: list[str], pattern: str) -> str:
    """Of the subfolders, and of the names that match a pattern such as `*.txt`."""
    wanted = [one for one in names if one.endswith(("/", pattern[1:]))]
    return fingerprint([one for one in wanted if not one.endswith("baseline.json")])


def reached_files(path: Path, roots: Sequence[Path]) -> list[Path]:
    """A file, and the modules under `roots` that its import statements reach, run or not."""
    files = [path]
    for file in files:  # it grows as it is read
        files += sorted(set(_imported(file, roots)).difference(files))
    return files


def has_relative_import(path: Path) -> bool:
    return any(level for level, _ in _imports(read_bytes(path)))


def _imported(path: Path, roots: Sequence[Path]) -> Iterator[Path]:
    for level, name in _imports(read_bytes(path)):
        for root in [path.joinpath(*[".."] * level).resolve()] if level else roots:
            yield from module_files(name, root)


@lru_cache(4096)
def _imports(source: bytes) -> list[tuple[int, str]]:
    """Each dotted name that it may import, with the number of dots before it."""
    try:
        nodes = list(ast.walk(ast.parse(source)))
    except (SyntaxError, ValueError, RecursionError):
        return []
    names = []
    for node in nodes:
        if isinstance(node, ast.Import):
            names += [(0, one.name) for one in node.names]
        elif isinstance(node, ast.ImportFrom):
            names += [(node.level, f"{node.module or ''}.{one.name}") for one in node.names]
    return names
