"""Hashes of users' files, the same for a checkout with Windows line ends."""

import ast
import hashlib
from collections.abc import Iterator
from pathlib import Path

from cleargate.files.text import read_bytes
from cleargate.model.fingerprint import fingerprint


def file_hash(path: Path) -> str:
    return hashlib.sha256(read_bytes(path).replace(b"\r\n", b"\n")).hexdigest()


def program_hash(path: Path, root: Path | None = None) -> str:
    """Of a file, and of the modules under `root`, by default its folder, that its imports reach."""
    files = [path]
    for file in files:  # it grows as it is read
        files += sorted(set(_imported(file, root or path.parent)).difference(files))
    return file_hash(path) if len(files) == 1 else fingerprint(list(map(file_hash, files)))


def module_files(name: str, root: Path) -> Iterator[Path]:
    """The files under `root` that importing this dotted name runs."""
    for part in filter(None, name.split(".")):
        root /= part
        yield from filter(Path.is_file, (root / "__init__.py", root.parent / f"{part}.py"))


def _imported(path: Path, root: Path) -> Iterator[Path]:
    """From the source, so that it depends neither on what ran nor on what was loaded before."""
    try:
        tree = ast.parse(read_bytes(path))
    except (SyntaxError, ValueError, RecursionError):
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            for one in node.names:
                yield from module_files(one.name, root)
        elif isinstance(node, ast.ImportFrom):
            start = path.joinpath(*[".."] * node.level).resolve() if node.level else root
            for one in node.names:
                yield from module_files(f"{node.module or ''}.{one.name}", start)
