"""Imports and runs users' code, so that it is always the code that is in the files now."""

import os
import sys
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from types import ModuleType

from cleargate import process
from cleargate.suite.loaded_files import LoadedFiles

_running: ContextVar["Project | None"] = ContextVar("project", default=None)
_projects: dict[Path, "Project"] = {}
_active: "Project | None" = None


class Project:
    """The code of one suite's folder, for as long as none of the files that it loaded changes."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.files = LoadedFiles(folder)
        self.modules: dict[Path, ModuleType] = {}
        """The files that the suite names."""
        self.imported: dict[str, ModuleType] = {}
        """The modules that it names, by their dotted names."""
        self._set_aside: dict[str, ModuleType] = {}
        self._search_path: list[str] = []
        """`sys.path` as it was when another project took over."""
        self._moved_to: Path | None = None

    @contextmanager
    def running(self, *, checks: bool = False) -> Iterator[None]:
        """Users' code runs only inside this. With `checks`, all that is read is theirs."""
        self._activate()
        token = _running.set(self)
        try:
            with self.files.recording(checks=checks), process.protected():
                if self._moved_to:  # code that changed folder on import expects to be there still
                    with suppress(OSError):
                        os.chdir(self._moved_to)
                yield
        finally:
            _running.reset(token)

    @contextmanager
    def importing(self, path: Path, root: Path | None = None) -> Iterator[None]:
        """Around the import of a file that the suite names. `root` holds its package."""
        with self.running(checks=True):
            _search_first([str(root or path.parent), str(self.folder)])
            # What a notebook imported earlier may be older than its file, and its reads unseen.
            _remove_modules(self.files.unread_imports(path))
            self.files.add_named(path)
            before = Path.cwd()
            yield
            if Path.cwd() != before:
                self._moved_to = Path.cwd()

    def _activate(self) -> None:
        """Two suites in one process may each have a module of the same name, even one that is
        imported only during a call."""
        global _active
        if _active is not self:
            if _active:
                _active._set_aside = _remove_modules(_active.files.paths)
                _active._search_path = sys.path.copy()
            sys.modules.update(self._set_aside)
            _search_first(self._search_path)
            _active = self


def project_of(folder: Path) -> Project:
    if (running := _running.get()) and running.folder == folder:
        return running
    if folder not in _projects:
        _projects[folder] = Project(folder)
    return _projects[folder]


def forget_if_changed(folder: Path) -> None:
    """Have the code imported afresh if any file that it loaded has changed, as in a notebook."""
    project = _projects.get(folder)
    if project and _running.get() is None and project.files.have_changed():
        del _projects[folder]


def _search_first(folders: list[str]) -> None:
    sys.path[:] = dict.fromkeys([*folders, *sys.path])


def _remove_modules(files: Collection[Path]) -> dict[str, ModuleType]:
    """Takes these files' modules out of `sys.modules`, with the packages that hold them."""
    paths, modules = set(map(str, files)), sys.modules.copy() if files else {}
    own = {name for name, one in modules.items() if _file_of(one) in paths}
    packages = {name.partition(".")[0] for name in own} - {"__main__", "cleargate"}
    return {name: sys.modules.pop(name) for name in modules if name.partition(".")[0] in packages}


def _file_of(module: object) -> str | None:
    """Without `getattr`, which would make a lazy module load."""
    with suppress(AttributeError):
        file = object.__getattribute__(module, "__dict__").get("__file__")
        return os.path.abspath(file) if isinstance(file, str) else None  # noqa: PTH100
    return None
