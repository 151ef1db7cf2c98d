"""Records which of the project's own files its code loads, with Python's audit hook.

A run vouches for these files as they were when they were read. Installed libraries, and files that
the code itself writes, are left out.
"""

import os
import sys
import sysconfig
import threading
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache, cached_property, wraps
from pathlib import Path
from types import FrameType
from typing import Any

from cleargate.suite.code_hash import (
    file_or_link_hash,
    listing_hash,
    names_in,
    reached_files,
    short_hash,
)

_LOOKED = "cleargate.looked"
_LISTED = ("os.listdir", "os.scandir")
_EVENTS = frozenset({"open", "os.rename", "sqlite3.connect", "subprocess.Popen", _LOOKED, *_LISTED})
_WRITING = os.O_WRONLY | os.O_CREAT
_OF_SYSTEM = ("/dev", "/proc", "/run", "/sys", "/var/run")
_NOT_OWN = {"site-packages", "dist-packages", "node_modules", ".git", ".cleargate", ".cache"}
_CLEARGATE = Path(__file__).parents[1]
_STDLIB = Path(sysconfig.get_path("stdlib"))
_LIBRARIES = (
    _CLEARGATE,
    _STDLIB,
    *([Path(sys.prefix)] if sys.prefix != sys.base_prefix else []),
)

_recording: ContextVar["LoadedFiles | None"] = ContextVar("recording", default=None)
_for_answer: ContextVar[bool | None] = ContextVar("for_answer", default=None)
"""Set while users' code runs: True for a target, tool or validator, and False for a check."""
_open: list["LoadedFiles"] = []
"""The recordings in progress, for threads that have no context."""
_in_hook = threading.local()


@dataclass
class _Use:
    """A file's hash, or a folder's names, as they were when the code first looked."""

    content: Any
    for_answer: bool = False
    importers: set[str] = field(default_factory=set)
    """The modules that were being imported. A check and the target may share one."""


class LoadedFiles:
    """The files that one suite's code has read, looked for, listed or written."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.events = 0
        """Grows whenever something new is recorded."""
        self._reads: dict[Path, _Use] = {}
        self._listings: dict[Path, _Use] = {}
        self._written: set[Path] = set()
        self._maybe_written: set[Path] = set()
        self._homes = {folder}
        self._started = time.time()

    @property
    def paths(self) -> Collection[Path]:
        return self._reads.keys()

    @cached_property
    def root(self) -> Path:
        """The repository, or else the Python project, or else the suite's folder."""
        folders = (self.folder, *self.folder.parents)
        found = (
            one for mark in (".git", "pyproject.toml") for one in folders if (one / mark).exists()
        )
        return next(found, self.folder)

    def reached(self, path: Path, package_root: Path | None = None) -> list[Path]:
        """A file and the modules that its imports reach, the same on every machine."""
        if package_root and not self._is_own(path):  # of an installed package, only itself
            package = package_root / path.relative_to(package_root).parts[0]
            return sorted({path, *package.rglob("*.py")})
        first = package_root or path.parent
        roots = dict.fromkeys([first, self.folder, self.root, self.root / "src"])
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
            return listing_hash(names_in(path.parent), path.name)
        return file_or_link_hash(path)

    @contextmanager
    def recording(self, *, checks: bool) -> Iterator[None]:
        """With `checks`, all that is read counts. Without, only what is read in `answering`."""
        files, role = _recording.set(self), _for_answer.set(False if checks else None)
        _open.append(self)
        try:
            yield
        finally:
            _open.remove(self)
            _for_answer.reset(role)
            _recording.reset(files)

    def add_named(self, path: Path) -> None:
        """A file that the suite names is about to be imported."""
        _listen()
        self._homes.add(Path(os.path.commonpath([self.folder.absolute(), path])))
        self._use(self._reads, path, for_answer=False)

    def unread_imports(self, path: Path) -> set[Path]:
        """The project's modules that this file's imports reach, and that are not recorded yet."""
        roots = [one for entry in sys.path if self._is_own(one := Path(entry).absolute())]
        with _unrecorded():
            return set(filter(self._is_own, reached_files(path, roots))) - self._reads.keys()

    def have_changed(self) -> bool:
        reads = {path: use for path, use in self._reads.copy().items() if path not in self._written}
        return any(self.hash_now(name) != content for _, name, content in self._contents(reads))

    def _unwritten_reads(self) -> dict[Path, _Use]:
        """The hook cannot see SQLite or a command write, so a file that changed was written."""
        return {
            path: use
            for path, use in self._reads.copy().items()
            if path not in self._written
            and not (path in self._maybe_written and short_hash(path) != use.content)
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
                    yield use, self.name_of(folder / pattern), listing_hash(use.content, pattern)

    def _is_own(self, path: Path) -> bool:
        if path.name.startswith(".env") or path.suffix == ".env":  # a rotated key is no change
            return False
        inside = path.is_relative_to(self.folder)
        if not _NOT_OWN.isdisjoint(path.relative_to(self.folder).parts if inside else path.parts):
            return False
        libraries = [one for one in _LIBRARIES if not (inside and self.folder.is_relative_to(one))]
        return not any(map(path.is_relative_to, libraries))

    def _is_own_data(self, path: Path, given: Path) -> bool:
        """In the project, beside its code, or named from the working directory. Further away, a
        file may be a key, a library's setting or a temporary result, so it must pass more tests."""
        if path.suffix in (".py", ".pyc") or not given.is_absolute():
            return True
        homes = [*self._homes, *(one.parent for one in self._reads.copy() if one.suffix == ".py")]
        if path.is_relative_to(self.root) or _is_under(path, homes):
            return True
        if any(map(path.is_relative_to, _OF_SYSTEM)) or "/." in path.as_posix():
            return False
        is_near = _is_under(path, [self.root.parent]) or _caller() in self._reads
        return is_near and path.is_file() and not self._is_new(path)

    def _is_new(self, path: Path) -> bool:
        """A command that the code ran may have left its result there."""
        return path.suffix != ".py" and path.is_file() and path.stat().st_mtime > self._started

    def _hear(self, event: str, arguments: tuple[Any, ...], for_answer: bool) -> None:
        if event == "subprocess.Popen":
            self._hear_command(arguments[1], arguments[2], for_answer)
            return
        name = arguments[1 if event == "os.rename" else 0] or "."
        if not isinstance(name, str | bytes | os.PathLike):
            return
        given = Path(os.fsdecode(name))
        if event == _LOOKED and _caller() not in self._reads:
            return
        if event == "sqlite3.connect":
            given = Path(str(given).removeprefix("file:").partition("?")[0])
        path = Path(os.path.abspath(given))  # noqa: PTH100 - a link must keep its own name
        if not (self._is_own(path) and self._is_own_data(path, given)):
            return
        flags = arguments[2] if event == "open" else 0
        writing = event == "os.rename" or flags & _WRITING
        if "__pycache__" in path.parts:
            if event == "open" and not writing:
                # Python trusts bytecode by size and second, and so can miss a quick edit.
                raise OSError("cleargate compiles the project's modules from their source")
        elif writing:
            self.events += path not in self._written
            self._written.add(path)
        elif event in _LISTED:
            if _asked_by_own_code(self):
                self._use(self._listings, path, for_answer)
        elif path.name != ":memory:" and (path.is_symlink() or not path.is_dir()):
            if event == "sqlite3.connect" or flags & os.O_RDWR or self._is_new(path):
                self._maybe_written.add(path)
            self._use(self._reads, path, for_answer)

    def _hear_command(self, words: Any, folder: Any, for_answer: bool) -> None:
        """Another process is out of sight, but for the files that its command names."""
        for word in [words] if isinstance(words, str | bytes | os.PathLike) else words:
            for given in (Path(one) for one in os.fsdecode(word).split()[:100]):
                path = Path(os.path.abspath(Path(os.fsdecode(folder or ".")) / given))  # noqa: PTH100
                if os.path.isfile(path) and self._is_own(path) and self._is_own_data(path, given):  # noqa: PTH113
                    self._maybe_written.add(path)  # the command may write to it
                    for one in self.reached(path) if path.suffix == ".py" else [path]:
                        self._use(self._reads, one, for_answer)

    def _use(self, uses: dict[Path, _Use], path: Path, for_answer: bool) -> None:
        if path not in uses:
            with _unrecorded():
                uses[path] = _Use(
                    file_or_link_hash(path) if uses is self._reads else names_in(path)
                )
            self.events += 1
        use = uses[path]
        if for_answer and not use.for_answer:
            use.for_answer = True
            self.events += 1
        elif not for_answer:
            use.importers |= {
                f.f_code.co_filename for f in _stack() if f.f_code.co_name == "<module>"
            }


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
    # Python has no audit event for asking whether a file exists, or where a link leads.
    for owner, names in ((Path, "exists is_file resolve"), (os.path, "exists isfile realpath")):
        for name in names.split():
            setattr(owner, name, _audited(getattr(owner, name)))


def _audited(function: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(function)
    def look(*arguments: Any, **keywords: Any) -> Any:
        with suppress(OSError, IndexError):
            _audit(_LOOKED, arguments)
        return function(*arguments, **keywords)

    return look


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event not in _EVENTS or getattr(_in_hook, "busy", False):
        return
    files, for_answer = _recording.get(), _for_answer.get()
    with _unrecorded():
        if files is None:
            files, for_answer = next(filter(_in_thread_of, reversed(_open.copy())), None), True
        if files and for_answer is not None:
            # With a bad argument or a forbidden folder, the call itself will say so.
            with suppress(ValueError, TypeError, PermissionError):
                files._hear(event, arguments, for_answer)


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


def _caller() -> Path | None:
    """The innermost file on the stack that is not of the standard library."""
    for file in (frame.f_code.co_filename for frame in _stack()):
        if "importlib" in file:
            break
        if not file.startswith(("<", str(_STDLIB))) or "site-packages" in file:
            return Path(file)
    return None


def _in_thread_of(project: LoadedFiles) -> bool:
    """Whether this is a thread that users' code started. Those inherit no context."""
    if not project._reads:  # the suite names no code
        return False
    files = [Path(frame.f_code.co_filename) for frame in _stack()]
    return any(one in project._reads or one.parent.name == "futures" for one in files)


def _asked_by_own_code(project: LoadedFiles) -> bool:
    """The import system and libraries list folders too, for reasons that change no answer."""
    for frame in _stack():
        file = frame.f_code.co_filename
        if Path(file) in project._reads:
            return True
        if "importlib" in file or file.startswith(str(_CLEARGATE)):
            break
    return False


def _is_under(path: Path, folders: Collection[Path]) -> bool:
    """A folder such as /tmp or /home is no project's own."""
    return any(len(one.parts) > 2 and path.is_relative_to(one) for one in folders)
