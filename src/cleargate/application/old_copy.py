"""Keeps an older version's code inside the temporary copy of the project that it runs in.

The copy links to most of the project. Code that wrote through a link, as when it rebuilds an
index, would change what today's code answers from.
"""

from __future__ import annotations

import fcntl
import os
import shutil
import sys
import threading
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any

from cleargate.application.loaded_files import LoadedFiles
from cleargate.application.recording import CHROMA_FOLDER, absolute, database_file, unrecorded

_OPEN_TO_WRITE = os.O_WRONLY | os.O_RDWR | os.O_CREAT
_OF_CONTENT = ("open", "os.truncate", "sqlite3.connect", "shutil.rmtree", CHROMA_FOLDER)
_OF_NAMES = {
    "os.mkdir": (0,),
    "os.remove": (0,),
    "os.rmdir": (0,),
    "os.rename": (0, 1),
    "os.link": (1,),
    "os.symlink": (1,),
}
"""With the places of the paths among the event's arguments."""


class OldCopy:
    def __init__(self, project: Path, copy: Path, files: LoadedFiles) -> None:
        self._project = project
        self._copy = copy
        self._files = files
        self._this_thread = threading.local()

    def confine(self, search_path: Sequence[str]) -> None:
        """From now on, this process imports from the copy, and writes only there."""
        sys.path[:] = [str(self._moved(Path(folder)) or folder) for folder in search_path]
        sys.meta_path.insert(0, self)
        sys.addaudithook(self._audit)

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        """An editable install may lead to the project by a finder of its own, not by `sys.path`."""
        if path:  # a submodule is found through its package
            return None
        for finder in sys.meta_path:
            if "editable" not in repr(finder).lower():
                continue
            spec = finder.find_spec(name, path, target)
            if not (spec and spec.origin):
                continue
            if file := self._moved(Path(spec.origin)):
                folder = file.parents[1] if file.stem == "__init__" else file.parent
                return PathFinder.find_spec(name, [str(folder)])
        return None

    def _moved(self, path: Path) -> Path | None:
        """Returns the place in the copy of one of the project's own paths; else None."""
        is_library = "-packages" in str(path) or path.is_relative_to(sys.base_prefix)
        if is_library or path.is_relative_to(self._copy) or not path.is_relative_to(self._project):
            return None
        return self._copy / path.relative_to(self._project)

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event not in _OF_CONTENT and event not in _OF_NAMES:
            return
        if event == "open" and not arguments[2] & _OPEN_TO_WRITE:
            return
        if getattr(self._this_thread, "is_busy", False):
            return
        self._this_thread.is_busy = True
        try:
            with unrecorded():
                for place in _OF_NAMES.get(event, (0,)):
                    if isinstance(arguments[place], (str, bytes, os.PathLike)):
                        self._before_writing(os.fsdecode(arguments[place]), event, arguments)
        finally:
            self._this_thread.is_busy = False

    def _before_writing(self, name: str, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "sqlite3.connect":
            name = database_file(name)
        path = absolute(name)
        if "__pycache__" in path.parts or name in ("", ":memory:"):
            return
        if path.is_relative_to(self._copy):
            self._detach(path, is_whole=event in _OF_CONTENT)
        elif self._moved(path) and self._files.is_own(path) and _replaces_content(event, arguments):
            self._files.seen.refused.add(path)
            self._files.events += 1
            raise PermissionError(f"an older version may not write to {path}")

    def _detach(self, path: Path, *, is_whole: bool) -> None:
        """Gives the copy its own folders down to the path; with `is_whole`, its content too."""
        lock = os.open(self._copy, os.O_RDONLY)  # other workers share the copy
        try:
            fcntl.flock(lock, fcntl.LOCK_EX)
            for folder in reversed(path.parents):
                if self._is_link(folder):
                    _replace_folder_link(folder)
            if is_whole:
                self._copy_content(path)
                self._copy_content(Path(f"{path}-wal"))
                if self._is_link(Path(f"{path}-shm")):
                    Path(f"{path}-shm").unlink()
        finally:
            os.close(lock)

    def _copy_content(self, path: Path) -> None:
        if self._is_link(path) and path.is_dir():
            _replace_folder_link(path)
        elif self._is_link(path) and path.exists():
            private = path.with_name(f".{path.name}.cleargate")
            shutil.copy2(path, private)
            private.replace(path)
        if path.is_dir() and not path.is_symlink():
            for inner in path.iterdir():
                self._copy_content(inner)

    def _is_link(self, path: Path) -> bool:
        """Whether it is one of the copy's links to the project."""
        is_inside = path.is_relative_to(self._copy) and path.is_symlink()
        return is_inside and path.readlink() == self._project / path.relative_to(self._copy)


def _replace_folder_link(link: Path) -> None:
    """Puts a folder of links in the place of a link to a folder."""
    real = link.readlink()
    private = link.with_name(f".{link.name}.cleargate")
    private.mkdir()
    for path in real.iterdir():
        (private / path.name).symlink_to(path)
    link.unlink()
    private.rename(link)


def _replaces_content(event: str, arguments: tuple[Any, ...]) -> bool:
    """Whether it loses content. A log only grows, and a database may be opened only to be read."""
    if event == "open":
        return not arguments[2] & os.O_APPEND
    return event in ("os.truncate", "shutil.rmtree", "os.remove", "os.rename")
