"""What a file's import statements reach, found without running it."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path

from cleargate.application.hashes import content_of


def module_files(name: str, root: Path) -> Iterator[Path]:
    """Yields the files under `root` that importing this dotted name runs."""
    for part in filter(None, name.split(".")):
        if not root.is_dir():
            return
        root /= part
        yield from filter(Path.is_file, (root / "__init__.py", root.parent / f"{part}.py"))


def reached_files(path: Path, roots: Sequence[Path]) -> list[Path]:
    """Returns a file, and the modules under `roots` that its imports reach, run or not."""
    files = [path]
    for file in files:  # it grows as it is read
        files += sorted(set(_imported(file, roots)).difference(files))
    return files


def has_relative_import(path: Path) -> bool:
    return any(level for level, _ in _imports(content_of(path)))


def imported_packages(path: Path) -> set[str]:
    """Returns the first part of each name that the file imports, other than by a relative one."""
    return {name.partition(".")[0] for level, name in _imports(content_of(path)) if not level}


def _imported(path: Path, roots: Sequence[Path]) -> Iterator[Path]:
    for level, name in _imports(content_of(path)):
        if level:
            upward = [".."] * level
            yield from module_files(name, path.joinpath(*upward).resolve())
        else:
            for root in roots:
                yield from module_files(name, root)


@lru_cache(4096)
def _imports(source: bytes) -> list[tuple[int, str]]:
    """Returns each dotted name that it may import, with the number of dots before it."""
    try:
        nodes = list(ast.walk(ast.parse(source)))
    except (SyntaxError, ValueError, RecursionError):
        return []
    names = []
    for node in nodes:
        if isinstance(node, ast.Import):
            names += [(0, alias.name) for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            names += [(node.level, f"{node.module or ''}.{alias.name}") for alias in node.names]
    return names
