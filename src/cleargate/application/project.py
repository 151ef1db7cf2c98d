"""Imports and runs users' code, so that it is always the code that is in the files now."""

from __future__ import annotations

import os
import sys
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

from cleargate import process
from cleargate.application import model_calls, recording
from cleargate.application.loaded_files import LoadedFiles
from cleargate.application.patches import Patches

_running: ContextVar[Project | None] = ContextVar("project", default=None)
_projects: dict[Path, Project] = {}
_active: Project | None = None
_patches = Patches([*recording.PATCHES, *model_calls.PATCHES])


@dataclass(frozen=True)
class CodeLocation:
    """Where named code is. Finding it runs nothing."""

    path: Path
    module: str = ""
    """Its dotted name, if it is imported as a module and not run as a file."""
    root: Path | None = None
    """The folder from which that name can be imported."""


class Project:
    """The code of one suite's folder, for as long as none of the files that it loaded changes."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.files = LoadedFiles(folder)
        self.strays = model_calls.Calls()
        """The calls to models that belong to no known try."""
        self.modules: dict[Path, ModuleType] = {}
        """The files that the suite names."""
        self.imported: dict[str, ModuleType] = {}
        """The modules that it names, by their dotted names."""
        self.installed: dict[str, CodeLocation] = {}
        """Where the named modules outside the project are. Only their own Python can tell."""
        self.prepared: dict[object, Any] = {}
        """What is worked out once for a function or a model, and used for every call."""
        self.is_spent = False
        """Its workers have ended. New ones may find other settings, so a new run starts afresh."""
        self._recorder = recording.Recorder(self.files)
        self._has_code = False
        self._set_aside: dict[str, ModuleType] = {}
        self._search_path: list[str] = []
        """`sys.path` as it was when another project took over."""
        self._added_folders: set[str] = set()
        """The folders that it put on `sys.path`."""
        self._moved_to: Path | None = None

    @contextmanager
    def running(self, *, checks: bool = False) -> Iterator[None]:
        """Users' code runs only inside this. With `checks`, all that is read is theirs."""
        self._activate()
        with ExitStack() as stack:
            stack.callback(_running.reset, _running.set(self))
            stack.enter_context(self._recorder.recording(checks=checks))
            stack.enter_context(process.protected())
            if self._has_code:
                stack.enter_context(_patches.applied())
                stack.enter_context(model_calls.keeping_strays(self.strays))
            if self._moved_to:  # code that changed folder on import expects to be there still
                with suppress(OSError):
                    os.chdir(self._moved_to)
            yield

    @contextmanager
    def importing(self, source: CodeLocation) -> Iterator[None]:
        """Around the import of a file that the suite names."""
        self._has_code = True
        with self.running(checks=True), model_calls.belonging_to(self.strays):
            folders = [str(source.root or source.path.parent), str(self.folder)]
            self._added_folders |= set(folders).difference(sys.path)
            _search_first(folders)
            # What a notebook imported earlier may be older than its file, and its reads unseen.
            _remove_modules(self._recorder.unread_imports(source.path))
            self._recorder.add_named(source.path)
            before = Path.cwd()
            yield
            if Path.cwd() != before:
                self._moved_to = Path.cwd()

    def _activate(self) -> None:
        """Puts this project's modules and search path in the place of the last project's.

        Two suites in one process may each have a module of the same name, even one that is
        imported only during a call.
        """
        global _active
        if _active is self:
            return
        if _active:
            _active._deactivate()
        sys.modules.update(self._set_aside)
        _search_first(self._search_path)
        _active = self

    def _deactivate(self) -> None:
        self._set_aside = _remove_modules(self.files.paths)
        self._search_path = sys.path.copy()
        # A package there would hide a folder without __init__.py, even one found first.
        sys.path[:] = [folder for folder in sys.path if folder not in self._added_folders]


def project_of(folder: Path) -> Project:
    running = _running.get()
    if running and running.folder == folder:
        return running
    if folder not in _projects:
        _projects[folder] = Project(folder)
    return _projects[folder]


def is_running(project: Project) -> bool:
    return _running.get() is project


def forget_if_changed(folder: Path) -> None:
    """Have the code imported afresh if any file that it loaded has changed, as in a notebook."""
    project = _projects.get(folder)
    if project and _running.get() is None and (project.is_spent or project.files.have_changed()):
        del _projects[folder]


def forget(folder: Path) -> None:
    _projects.pop(folder, None)


def _search_first(folders: list[str]) -> None:
    sys.path[:] = dict.fromkeys([*folders, *sys.path])


def _remove_modules(files: Collection[Path]) -> dict[str, ModuleType]:
    """Takes these files' modules out of `sys.modules`, with the packages that hold them."""
    if not files:
        return {}
    paths, modules = set(map(str, files)), sys.modules.copy()
    names = {name for name, module in modules.items() if _file_of(module) in paths}
    packages = {name.partition(".")[0] for name in names} - {"__main__", "cleargate"}
    return {name: sys.modules.pop(name) for name in modules if name.partition(".")[0] in packages}


def _file_of(module: object) -> str | None:
    """Returns its `__file__` without `getattr`, which would make a lazy module load."""
    with suppress(AttributeError):
        file = object.__getattribute__(module, "__dict__").get("__file__")
        return os.path.abspath(file) if isinstance(file, str) else None  # noqa: PTH100
    return None
