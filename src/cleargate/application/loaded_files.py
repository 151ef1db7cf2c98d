"""The project's own files that its code loaded, and the environment variables that it read.

A run vouches for them as they were when they were read. Installed libraries, and files that the
code itself writes, are left out.
"""

from __future__ import annotations

import os
import sys
import sysconfig
import time
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from cleargate.application import variables
from cleargate.application.hashes import (
    CONFLICT,
    file_or_link_hash,
    listing_hash,
    names_in,
    short_hash,
)
from cleargate.application.imports import reached_files

CLEARGATE = Path(__file__).parents[1]
STDLIB = Path(sysconfig.get_path("stdlib"))
_LIBRARIES = [CLEARGATE, STDLIB]
if sys.prefix != sys.base_prefix:  # a virtual environment
    _LIBRARIES.append(Path(sys.prefix))
_NOT_OWN = {"site-packages", "dist-packages", "node_modules", ".git", ".cleargate", ".cache"}


@dataclass
class Use:
    """A hash, or a folder's names, as they were when the code first looked."""

    content: Any
    for_answer: bool = False
    importers: set[str] = field(default_factory=set)
    """The modules that were being imported. A check and the target may share one."""
    patterns: set[str] = field(default_factory=set)
    """For a folder, the kinds of file that the code asked for, such as `*.txt`."""

    def copy(self) -> Use:
        return Use(self.content, self.for_answer, self.importers.copy(), self.patterns.copy())


@dataclass
class Seen:
    """What one process saw the code do. A worker sends this to cleargate's process."""

    reads: dict[Path, Use] = field(default_factory=dict)
    listings: dict[Path, Use] = field(default_factory=dict)
    variables: dict[str, Use] = field(default_factory=dict)
    written: set[Path] = field(default_factory=set)
    maybe_written: set[Path] = field(default_factory=set)
    refused: set[Path] = field(default_factory=set)
    """Today's files that an older version was kept from writing."""
    settings: dict[str, str] = field(default_factory=dict)
    """The variables that a worker loaded as it imported the code."""

    def copy(self) -> Seen:
        """Returns a copy that other threads cannot change."""
        copy = Seen()
        copy.add(self)
        return copy

    def add(self, other: Seen) -> None:
        _add_uses(self.reads, other.reads)
        _add_uses(self.listings, other.listings)
        _add_uses(self.variables, other.variables)
        self.written |= other.written
        self.maybe_written |= other.maybe_written
        self.refused |= other.refused
        self.settings.update(other.settings)


def _add_uses(uses: dict[Any, Use], others: dict[Any, Use]) -> None:
    for key, other in others.copy().items():
        use = uses.setdefault(key, other.copy())
        use.for_answer |= other.for_answer
        use.importers |= other.importers
        use.patterns |= other.patterns
        if use.content != other.content:
            use.content = [CONFLICT] if isinstance(use.content, list) else CONFLICT


def is_env_file(path: Path) -> bool:
    return path.name.startswith(".env") or path.suffix == ".env"


class LoadedFiles:
    """The files that one suite's code has read, looked for, listed or written."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.seen = Seen()
        self.events = 0
        """Grows whenever something new is recorded."""
        self.started = time.time()

    @property
    def paths(self) -> Collection[Path]:
        return self.seen.reads.keys()

    @cached_property
    def root(self) -> Path:
        """The repository, or else the Python project, or else the suite's folder."""
        for mark in (".git", "pyproject.toml"):
            for folder in (self.folder, *self.folder.parents):
                if (folder / mark).exists():
                    return folder
        return self.folder

    def add(self, elsewhere: Seen) -> None:
        self.seen.add(elsewhere)
        self.events += 1

    def reached(self, path: Path, package_root: Path | None = None) -> list[Path]:
        """Returns a file and the modules that its imports reach, the same on every machine."""
        if package_root and not self.is_own(path):  # of an installed package, only itself
            package = package_root / path.relative_to(package_root).parts[0]
            return sorted({path, *package.rglob("*.py")})
        first = package_root or path.parent
        roots = dict.fromkeys([first, self.folder, self.root, self.root / "src"])
        _, *imported = reached_files(path, list(roots))
        return [path, *filter(self.is_own, imported)]

    def name_of(self, path: Path) -> str:
        return Path(os.path.relpath(path, self.folder)).as_posix()

    def loaded(self, code: Collection[Path]) -> tuple[dict[str, str], dict[str, str]]:
        """Returns the hashes of what answered, and of what only checks loaded.

        `code` is the target's files.
        """
        answers: dict[str, str] = {}
        checks: dict[str, str] = {}
        sources = set(map(str, code))
        for use, name, content in self._contents(self._unwritten_reads()):
            is_of_target = use.for_answer or not sources.isdisjoint(use.importers)
            if is_of_target or self.folder / name in code:
                answers[name] = content
            else:
                checks[name] = content
        return answers, checks

    def hash_now(self, name: str) -> str:
        """Returns today's hash of a name that `loaded` gave."""
        if variable := variables.variable_in(name):
            value = self.seen.settings.get(variable, variables.given_value(variable))
            return variables.variable_hash(variable, value)
        path = self.folder / name
        if path.name.startswith("*"):
            return listing_hash(names_in(path.parent), path.name)
        return file_or_link_hash(path)

    def have_changed(self) -> bool:
        seen = self.seen
        reads = {path: use for path, use in seen.reads.copy().items() if path not in seen.written}
        return any(self.hash_now(name) != content for _, name, content in self._contents(reads))

    def is_own(self, path: Path) -> bool:
        """Whether it can be the project's, and is neither a library's nor a file of keys."""
        if is_env_file(path):  # a rotated key is no change
            return False
        is_inside = path.is_relative_to(self.folder)
        parts = path.relative_to(self.folder).parts if is_inside else path.parts
        if not _NOT_OWN.isdisjoint(parts):
            return False
        for library in _LIBRARIES:
            holds_the_suite = is_inside and self.folder.is_relative_to(library)
            if path.is_relative_to(library) and not holds_the_suite:
                return False
        return True

    def _unwritten_reads(self) -> dict[Path, Use]:
        reads = {}
        for path, use in self.seen.reads.copy().items():
            if path in self.seen.written:
                continue
            # No hook sees SQLite or a command write, so a file of theirs that changed was written.
            if path in self.seen.maybe_written and short_hash(path) != use.content:
                continue
            reads[path] = use
        return reads

    def _contents(self, reads: dict[Path, Use]) -> Iterator[tuple[Use, str, str]]:
        """Yields each of these files, each variable and each listing, with its name and hash."""
        for path, use in reads.items():
            yield use, self.name_of(path), use.content
        for variable, use in self.seen.variables.copy().items():
            yield use, variables.entry_name(variable), use.content
        outputs = {path.parent for path in self.seen.written.copy()}
        for folder, use in self.seen.listings.copy().items():
            if folder not in outputs:
                for pattern in self._patterns(folder, use, reads):
                    yield use, self.name_of(folder / pattern), listing_hash(use.content, pattern)

    def _patterns(self, folder: Path, use: Use, reads: Collection[Path]) -> list[str]:
        """Returns the kinds of file by which a listed folder counts, beside its subfolders."""
        read = {f"*{path.suffix}" for path in reads if path.parent == folder}
        asked = use.patterns.copy()
        if folder in (self.folder, self.root):  # people save their reports there
            asked.discard("*")
        return sorted(read | asked) or ["*"]
