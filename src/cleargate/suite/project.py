"""Records which of the project's own files its code loads, with Python's audit hook.

A run vouches for these files as they were when they were read. Installed libraries, and files that
the code itself writes, are left out.
"""

import os
import sys
import sysconfig
import threading
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from types import FrameType, ModuleType
from typing import Any

from cleargate import process
from cleargate.model.fingerprint import fingerprint
from cleargate.suite.code_hash import reached_files, short_hash

_EVENTS = frozenset(
    {"open", "os.listdir", "os.scandir", "os.rename", "sqlite3.connect", "subprocess.Popen"}
)
_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT
_NOT_OWN = {"site-packages", "dist-packages", "node_modules", ".git", ".cleargate", ".cache"}
_CLEARGATE = Path(__file__).parents[1]
_LIBRARIES = (
    _CLEARGATE,
    Path(sysconfig.get_path("stdlib")),
    *([Path(sys.prefix)] if sys.prefix != sys.base_prefix else []),
)

_running: ContextVar["Project | None"] = ContextVar("project", default=None)
_for_answer: ContextVar[bool | None] = ContextVar("for_answer", default=None)
"""Set while users' code runs: True for a target, tool or validator, and False for a check."""
_projects: dict[Path, "Project"] = {}
_active: "Project | None" = None
_in_hook = threading.local()


@dataclass
class _Use:
    """A file's hash, or a folder's names, as they were when the code first looked."""

    content: Any
    for_answer: bool = False
    importers: set[str] = field(default_factory=set)
    """The modules that were being imported. A check and the target may share one."""


class Project:
    """The code of one suite's folder, for as long as none of the files that it loaded changes."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.modules: dict[Path, ModuleType] = {}
        """The files that the suite names."""
        self.events = 0
        """Grows whenever something new is recorded."""
        self._reads: dict[Path, _Use] = {}
        self._listings: dict[Path, _Use] = {}
        self._written: set[Path] = set()
        self._databases: set[Path] = set()
        self._set_aside: dict[str, ModuleType] = {}
        self._moved_to: Path | None = None
        self._depth = 0

    @cached_property
    def root(self) -> Path:
        """The repository, or else the Python project, or else the suite's folder."""
        folders = (self.folder, *self.folder.parents)
        found = (
            one for mark in (".git", "pyproject.toml") for one in folders if (one / mark).exists()
        )
        return next(found, self.folder)

    def reached(self, path: Path) -> list[Path]:
        """A file and the modules that its imports reach, the same on every machine."""
        roots = dict.fromkeys([path.parent, self.folder, self.root, self.root / "src"])
        return [path, *filter(self._is_own, reached_files(path, list(roots))[1:])]

    def name_of(self, path: Path) -> str:
        return Path(os.path.relpath(path, self.folder)).as_posix()

    def loaded(self, code: Collection[Path]) -> tuple[dict[str, str], dict[str, str]]:
        """The hashes of what answered, and of what only checks loaded. `code` is the target's."""
        answers: dict[str, str] = {}
        checks: dict[str, str] = {}
        sources, reads = set(map(str, code)), self._unwritten_reads()
        for use, name, content in self._contents(reads):
            of_target = use.for_answer or not sources.isdisjoint(use.importers)
            (answers if of_target or self.folder / name in code else checks)[name] = content
        return answers, checks

    def hash_now(self, name: str) -> str:
        """Today's hash of a name that `loaded` gave."""
        path = self.folder / name
        if path.name.startswith("*"):
            return _listing_hash(_names_in(path.parent), path.name)
        return short_hash(path)

    @contextmanager
    def running(self, *, checks: bool = False) -> Iterator[None]:
        """Users' code runs only inside this. With `checks`, all that is read is theirs."""
        self._activate()
        project, role = _running.set(self), _for_answer.set(False if checks else None)
        self._depth += 1
        try:
            with process.protected():
                if self._moved_to:  # code that changed folder on import expects to be there still
                    with suppress(OSError):
                        os.chdir(self._moved_to)
                yield
        finally:
            self._depth -= 1
            _for_answer.reset(role)
            _running.reset(project)

    @contextmanager
    def importing(self, path: Path) -> Iterator[None]:
        """Around the import of a file that the suite names."""
        _listen()
        with self.running(checks=True):
            folders = list(dict.fromkeys([str(path.parent), str(self.folder)]))
            sys.path[:] = [*folders, *(one for one in sys.path if one not in folders)]
            roots = [one for entry in sys.path if self._is_own(one := Path(entry).absolute())]
            # What a notebook imported earlier may be older than its file, and its reads unseen.
            with _unrecorded():
                reached = set(reached_files(path, roots)) - self._reads.keys()
            _remove_modules({one for one in reached if self._is_own(one)})
            self._use(self._reads, path, for_answer=False)
            before = Path.cwd()
            yield
            if Path.cwd() != before:
                self._moved_to = Path.cwd()

    def _activate(self) -> None:
        """Two suites in one process may each have a module of the same name."""
        global _active
        if _active is not self:
            if _active:
                _active._set_aside = _remove_modules(_active._reads.keys())
            sys.modules.update(self._set_aside)
            _active = self

    def _is_stale(self) -> bool:
        reads = {path: use for path, use in self._reads.copy().items() if path not in self._written}
        return any(self.hash_now(name) != content for _, name, content in self._contents(reads))

    def _unwritten_reads(self) -> dict[Path, _Use]:
        """SQLite writes out of the hook's sight, so a database that changed counts as written."""
        return {
            path: use
            for path, use in self._reads.copy().items()
            if path not in self._written
            and not (path in self._databases and short_hash(path) != use.content)
        }

    def _contents(self, reads: dict[Path, _Use]) -> Iterator[tuple[_Use, str, str]]:
        """A listed folder counts by its subfolders, and by the kinds of file that were read."""
        for path, use in reads.items():
            yield use, self.name_of(path), use.content
        outputs = {path.parent for path in self._written.copy()}
        for folder, use in self._listings.copy().items():
            if folder not in outputs:
                kinds = {f"*{path.suffix}" for path in reads if path.parent == folder}
                for pattern in sorted(kinds or {"*"}):
                    yield use, self.name_of(folder / pattern), _listing_hash(use.content, pattern)

    def _is_own(self, path: Path) -> bool:
        if path.name.startswith(".env") or path.suffix == ".env":  # a rotated key is no change
            return False
        inside = path.is_relative_to(self.folder)
        if not _NOT_OWN.isdisjoint(path.relative_to(self.folder).parts if inside else path.parts):
            return False
        libraries = [one for one in _LIBRARIES if not (inside and self.folder.is_relative_to(one))]
        return not any(map(path.is_relative_to, libraries))

    def _is_own_data(self, path: Path, given: Path) -> bool:
        """In the project, beside its code, or named from the working directory."""
        if (
            path.suffix in (".py", ".pyc")
            or not given.is_absolute()
            or path.is_relative_to(self.root)
        ):
            return True
        homes = [Path(os.path.commonpath([self.folder, one])) for one in self.modules]
        homes += [one.parent for one in self._reads.copy() if one.suffix == ".py"]
        return any(len(home.parts) > 2 and path.is_relative_to(home) for home in homes)

    def _hear(self, event: str, arguments: tuple[Any, ...], for_answer: bool) -> None:
        if event == "subprocess.Popen":
            self._hear_command(arguments[1], arguments[2], for_answer)
            return
        name = arguments[1 if event == "os.rename" else 0] or "."
        if not isinstance(name, str | bytes | os.PathLike):
            return
        given = Path(os.fsdecode(name))
        if event == "sqlite3.connect":
            given = Path(str(given).removeprefix("file:").partition("?")[0])
        path = Path(os.path.abspath(given))  # noqa: PTH100 - a link must keep its own name
        if not (self._is_own(path) and self._is_own_data(path, given)):
            return
        writing = event == "os.rename" or (event == "open" and arguments[2] & _WRITING)
        if "__pycache__" in path.parts:
            if event == "open" and not writing:
                # Python trusts bytecode by size and second, and so can miss a quick edit.
                raise OSError("cleargate compiles the project's modules from their source")
        elif writing:
            self.events += path not in self._written
            self._written.add(path)
        elif event in ("os.listdir", "os.scandir"):
            if _asked_by_own_code(self):
                self._use(self._listings, path, for_answer)
        elif path.name != ":memory:" and not path.is_dir():
            self._databases |= {path} if event == "sqlite3.connect" else set()
            self._use(self._reads, path, for_answer)

    def _hear_command(self, words: Any, folder: Any, for_answer: bool) -> None:
        """Another process is out of sight, but for the files that its command names."""
        for word in [words] if isinstance(words, str | bytes | os.PathLike) else words:
            for given in (Path(one) for one in os.fsdecode(word).split()[:100]):
                path = Path(os.path.abspath(Path(os.fsdecode(folder or ".")) / given))  # noqa: PTH100
                if os.path.isfile(path) and self._is_own(path) and self._is_own_data(path, given):  # noqa: PTH113
                    self._databases.add(path)  # the command may write to it
                    for one in self.reached(path) if path.suffix == ".py" else [path]:
                        self._use(self._reads, one, for_answer)

    def _use(self, uses: dict[Path, _Use], path: Path, for_answer: bool) -> None:
        if path not in uses:
            with _unrecorded():
                uses[path] = _Use(short_hash(path) if uses is self._reads else _names_in(path))
            self.events += 1
        use = uses[path]
        if for_answer and not use.for_answer:
            use.for_answer = True
            self.events += 1
        elif not for_answer:
            use.importers |= {
                f.f_code.co_filename for f in _stack() if f.f_code.co_name == "<module>"
            }


def project_of(folder: Path) -> Project:
    if (running := _running.get()) and running.folder == folder:
        return running
    if folder not in _projects:
        _projects[folder] = Project(folder)
    return _projects[folder]


def forget_if_changed(folder: Path) -> None:
    """Have the code imported afresh if any file that it loaded has changed, as in a notebook."""
    project = _projects.get(folder)
    if project and _running.get() is None and project._is_stale():
        del _projects[folder]


@contextmanager
def answering() -> Iterator[None]:
    """What is read inside can change an answer."""
    token = _for_answer.set(True)
    try:
        yield
    finally:
        _for_answer.reset(token)


@cache
def _listen() -> None:
    """An audit hook cannot be removed, so it is added only once users' code is loaded."""
    sys.addaudithook(_audit)


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event not in _EVENTS or getattr(_in_hook, "busy", False):
        return
    project, for_answer = _running.get(), _for_answer.get()
    with _unrecorded():
        if project is None and _active and _active._depth and _in_thread_of(_active):
            project, for_answer = _active, True
        if project and for_answer is not None:
            with suppress(ValueError, TypeError):  # a bad argument: the call itself will say so
                project._hear(event, arguments, for_answer)


@contextmanager
def _unrecorded() -> Iterator[None]:
    before, _in_hook.busy = getattr(_in_hook, "busy", False), True
    try:
        yield
    finally:
        _in_hook.busy = before


def _stack() -> Iterator[FrameType]:
    """From the innermost frame outward, without this module's own."""
    frame: FrameType | None = sys._getframe()
    while frame:
        if frame.f_code.co_filename != __file__:
            yield frame
        frame = frame.f_back


def _in_thread_of(project: Project) -> bool:
    """Whether this is a thread that users' code started. Those inherit no context."""
    files = [Path(frame.f_code.co_filename) for frame in _stack()]
    return any(one in project._reads or one.parent.name == "futures" for one in files)


def _asked_by_own_code(project: Project) -> bool:
    """The import system and libraries list folders too, for reasons that change no answer."""
    for frame in _stack():
        file = frame.f_code.co_filename
        if Path(file) in project._reads:
            return True
        if "importlib" in file or file.startswith(str(_CLEARGATE)):
            break
    return False


def _names_in(folder: Path) -> list[str]:
    """Sorted, with a slash after each subfolder."""
    try:
        entries = [one for one in folder.iterdir() if not one.name.startswith((".", "__pycache__"))]
    except OSError:
        return []
    return sorted(one.name + ("/" if one.is_dir() else "") for one in entries)


def _listing_hash(names: list[str], pattern: str) -> str:
    wanted = [one for one in names if one.endswith(("/", pattern[1:]))]
    return fingerprint([one for one in wanted if not one.endswith("baseline.json")])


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
