"""Hears which files and variables users' code reads, with Python's audit hook."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from types import FrameType
from typing import Any

from cleargate.application import variables
from cleargate.application.hashes import CHROMA, file_or_link_hash, is_scratch, names_in
from cleargate.application.imports import reached_files
from cleargate.application.loaded_files import CLEARGATE, STDLIB, LoadedFiles, Use, is_env_file
from cleargate.application.patches import Function, Patch

# Python has no audit events for these four.
_LOOKED = "cleargate.looked"
_READ_VARIABLE = "cleargate.getenv"
_LISTED_VARIABLES = "cleargate.environ"
_OPENED_CHROMA = "cleargate.chroma"
CHROMA_FOLDER = "cleargate.chroma.folder"
"""An audit event with the folder that Chroma is about to open, and may write to."""
_LISTED = ("os.listdir", "os.scandir")
_GLOBS = {"pathlib.Path.glob": 1, "pathlib.Path.rglob": 1, "glob.glob": 0}
"""With the place of the pattern among the event's arguments."""
_ASSIGNED = ("os.putenv", "os.unsetenv")
_OF_FILES = frozenset({"open", "os.rename", "sqlite3.connect", _LOOKED, *_LISTED})
_EVENTS = _OF_FILES.union(
    {"subprocess.Popen", _READ_VARIABLE, _LISTED_VARIABLES, _OPENED_CHROMA, *_GLOBS, *_ASSIGNED}
)
_WRITING = os.O_WRONLY | os.O_CREAT
_OF_SYSTEM = ("/dev", "/proc", "/run", "/sys", "/var/run")
_ENVIRONMENT_MODULES = ("os", "collections.abc", "_collections_abc", "posixpath")
_OF_WHOLE_ENVIRONMENT = ("copy", "__iter__", "__or__", "__ror__")
_MOST_WORDS = 100  # of a command, that may name files

_recorder: ContextVar[Recorder | None] = ContextVar("recorder", default=None)
_for_answer: ContextVar[bool | None] = ContextVar("for_answer", default=None)
"""Set while users' code runs: True for a target, tool or validator, and False for a check."""
_open: list[Recorder] = []
"""The recordings in progress, for threads that have no context."""
_this_thread = threading.local()


class Recorder:
    def __init__(self, files: LoadedFiles) -> None:
        self._files = files
        self._seen = files.seen
        self._homes = {files.folder}
        self._globbed: set[str] = set()
        self._loads_env_itself = False

    @contextmanager
    def recording(self, *, checks: bool) -> Iterator[None]:
        """With `checks`, all that is read counts. Without, only what is read in `answering`."""
        recorder = _recorder.set(self)
        role = _for_answer.set(False if checks else None)
        _open.append(self)
        try:
            yield
        finally:
            _open.remove(self)
            _for_answer.reset(role)
            _recorder.reset(recorder)

    def add_named(self, path: Path) -> None:
        """A file that the suite names is about to be imported."""
        _listen()
        self._homes.add(Path(os.path.commonpath([self._files.folder.absolute(), path])))
        self._read(path, for_answer=False)

    def unread_imports(self, path: Path) -> set[Path]:
        """Returns the project's modules that this file's imports reach, less those recorded."""
        is_own = self._files.is_own
        roots = list(filter(is_own, (Path(folder).absolute() for folder in sys.path)))
        with unrecorded():
            return set(filter(is_own, reached_files(path, roots))) - self._seen.reads.keys()

    def is_in_own_thread(self) -> bool:
        """Whether this is a thread that users' code started. Those inherit no context."""
        reads = self._seen.reads
        if not reads:  # the suite names no code
            return False
        files = (Path(frame.f_code.co_filename) for frame in _stack())
        return any(file in reads or file.parent.name == "futures" for file in files)

    def hear(self, event: str, arguments: tuple[Any, ...], for_answer: bool) -> None:
        if event in _OF_FILES:
            self._hear_file(event, arguments, for_answer)
        elif event == _READ_VARIABLE:
            self._hear_variable(arguments[1], for_answer)
        elif event == _LISTED_VARIABLES:
            _this_thread.copying = _instruction(_user_of_environment())
        elif event in _ASSIGNED:
            self._hear_assignment(*map(os.fsdecode, arguments), for_answer=for_answer)
        elif event in _GLOBS:
            suffix = Path(os.fsdecode(arguments[_GLOBS[event]])).suffix
            pattern = f"*{suffix}" if suffix[1:].isalnum() else "*"
            self._globbed.add(pattern)
        elif event == _OPENED_CHROMA:
            self._hear_chroma(arguments, for_answer)
        else:
            self._hear_command(arguments[1], arguments[2], for_answer)

    def _hear_file(self, event: str, arguments: tuple[Any, ...], for_answer: bool) -> None:
        position = 1 if event == "os.rename" else 0  # a rename writes to its second path
        name = arguments[position] or "."
        if not isinstance(name, (str, bytes, os.PathLike)):
            return
        given = Path(os.fsdecode(name))
        if event == _LOOKED and _caller() not in self._seen.reads:
            return
        if event == "sqlite3.connect":
            given = Path(database_file(str(given)))
        path = absolute(given)
        if event == "open" and is_env_file(path) and _caller() in self._seen.reads:
            self._loads_env_itself = True
        if not self._is_own_data(path, given):
            return
        flags = arguments[2] if event == "open" else 0
        is_writing = event == "os.rename" or flags & _WRITING
        if "__pycache__" in path.parts:
            if event == "open" and not is_writing:
                # Python trusts bytecode by size and second, and so can miss a quick edit.
                raise OSError("cleargate compiles the project's modules from their source")
        elif is_writing:
            if path not in self._seen.written:
                self._files.events += 1
            self._seen.written.add(path)
        elif event in _LISTED:
            if self._is_asked_by_own_code():
                self._list(path, for_answer)
        elif path.name != ":memory:" and (path.is_symlink() or not path.is_dir()):
            if event == "sqlite3.connect" or flags & os.O_RDWR or self._is_new(path):
                self._seen.maybe_written.add(path)
            self._read(path, for_answer)

    def _hear_command(self, words: Any, folder: Any, for_answer: bool) -> None:
        """Another process is out of sight, but for the files that its command names."""
        if isinstance(words, (str, bytes, os.PathLike)):
            words = [words]
        for word in words:
            for given in map(Path, os.fsdecode(word).split()[:_MOST_WORDS]):
                path = absolute(Path(os.fsdecode(folder or ".")) / given)
                if os.path.isfile(path) and self._is_own_data(path, given):  # noqa: PTH113
                    self._seen.maybe_written.add(path)  # the command may write to it
                    files = self._files.reached(path) if path.suffix == ".py" else [path]
                    for file in files:
                        self._read(file, for_answer)

    def _hear_chroma(self, arguments: tuple[Any, ...], for_answer: bool) -> None:
        """Chroma reads its index outside Python. A client's settings say where that is."""
        for settings in arguments:
            if getattr(settings, "is_persistent", False) is True:
                given = Path(settings.persist_directory, CHROMA)
                database = absolute(given)
                sys.audit(CHROMA_FOLDER, database.parent)
                for path in (database, *database.parent.glob("*-*/*")):
                    if self._is_own_data(path, given) and not is_scratch(path):
                        self._seen.maybe_written.add(path)
                        self._read(path, for_answer)

    def _hear_variable(self, name: Any, for_answer: bool) -> None:
        frame = _user_of_environment()
        if not (self._is_own_frame(frame) and isinstance(name, str)):
            return
        is_copying = getattr(_this_thread, "copying", None) == _instruction(frame)
        if variables.can_change_answers(name) and not is_copying:
            if name not in self._seen.variables:
                self._seen.variables[name] = Use(self._files.hash_now(variables.entry_name(name)))
                self._files.events += 1
            self._note_user(self._seen.variables[name], for_answer)

    def _hear_assignment(self, name: str, value: str | None = None, *, for_answer: bool) -> None:
        is_loaded = self._loads_env_itself or not self._is_own_frame(_user_of_environment())
        is_setting = is_loaded and not for_answer
        variables.note_assignment(name, value, is_setting=is_setting)
        if is_setting and name in self._seen.variables:  # it was read before .env was loaded
            self._seen.variables[name].content = variables.variable_hash(name, value)

    def _is_own_frame(self, frame: FrameType | None) -> bool:
        return frame is not None and Path(frame.f_code.co_filename) in self._seen.reads

    def _is_own_data(self, path: Path, given: Path) -> bool:
        """Whether it is in the project, beside its code, or named from the working directory.

        Further away, a file may be a key, a library's setting or a temporary result, so it must
        pass more tests.
        """
        if not self._files.is_own(path):
            return False
        if path.suffix in (".py", ".pyc") or not given.is_absolute():
            return True
        root, reads = self._files.root, self._seen.reads
        homes = [*self._homes, *(file.parent for file in reads.copy() if file.suffix == ".py")]
        if path.is_relative_to(root) or _is_under(path, homes):
            return True
        if any(map(path.is_relative_to, _OF_SYSTEM)) or "/." in path.as_posix():
            return False
        is_near = _is_under(path, [root.parent]) or _caller() in reads
        return is_near and path.is_file() and not self._is_new(path)

    def _is_new(self, path: Path) -> bool:
        """Whether it is data that is newer than the recording, such as a command's result."""
        is_data = path.suffix != ".py" and path.is_file()
        return is_data and path.stat().st_mtime > self._files.started

    def _is_asked_by_own_code(self) -> bool:
        """The import system and libraries list folders too, for reasons that change no answer."""
        for frame in _stack():
            if self._is_own_frame(frame):
                return True
            file = frame.f_code.co_filename
            if "importlib" in file or file.startswith(str(CLEARGATE)):
                break
        return False

    def _read(self, path: Path, for_answer: bool) -> None:
        if path not in self._seen.reads:
            with unrecorded():
                self._seen.reads[path] = Use(file_or_link_hash(path))
            self._files.events += 1
        self._note_user(self._seen.reads[path], for_answer)

    def _list(self, folder: Path, for_answer: bool) -> None:
        if folder not in self._seen.listings:
            self._seen.listings[folder] = Use(names_in(folder))
            self._files.events += 1
        use = self._seen.listings[folder]
        patterns = self._globbed.copy() if _is_globbing() else {"*"}
        if not patterns <= use.patterns:
            self._files.events += 1
        use.patterns |= patterns
        self._note_user(use, for_answer)

    def _note_user(self, use: Use, for_answer: bool) -> None:
        if not for_answer:
            codes = (frame.f_code for frame in _stack())
            use.importers |= {code.co_filename for code in codes if code.co_name == "<module>"}
        elif not use.for_answer:
            use.for_answer = True
            self._files.events += 1


@contextmanager
def answering() -> Iterator[None]:
    """What is read inside can change an answer."""
    token = _for_answer.set(True)
    try:
        yield
    finally:
        _for_answer.reset(token)


def is_outside_answers() -> bool:
    """Whether cleargate itself, a check or an import is running here."""
    return _recorder.get() is not None and not _for_answer.get()


@cache
def _listen() -> None:
    """An audit hook cannot be removed, so it is added only once users' code is loaded."""
    sys.addaudithook(_audit)


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event not in _EVENTS or not _open or getattr(_this_thread, "is_busy", False):
        return
    recorder, for_answer = _recorder.get(), _for_answer.get()
    with unrecorded():
        if recorder is None:
            recorder = next(filter(Recorder.is_in_own_thread, reversed(_open.copy())), None)
            for_answer = True
        if recorder and for_answer is not None:
            # With a bad argument or a forbidden folder, the call itself will say so.
            with suppress(ValueError, TypeError, PermissionError):
                recorder.hear(event, arguments, for_answer)


def _heard_as(event: str, module: str, *names: str) -> list[Patch]:
    """Returns the patches that make these functions raise an event."""

    def wrap(function: Function) -> Function:
        def heard(*arguments: Any, **keywords: Any) -> Any:
            with suppress(OSError, IndexError):
                _audit(event, (*arguments, *keywords.values()))
            return function(*arguments, **keywords)

        return heard

    return [Patch(module, name, wrap) for name in names]


PATCHES = (
    *_heard_as(_LOOKED, "pathlib", "Path.exists", "Path.is_file", "Path.resolve"),
    *_heard_as(_LOOKED, os.path.__name__, "exists", "isfile", "realpath"),
    *_heard_as(_READ_VARIABLE, "os", "_Environ.__getitem__"),
    *_heard_as(_LISTED_VARIABLES, "os", "_Environ.keys"),
    *_heard_as(_OPENED_CHROMA, "chromadb.api.client", "Client.__init__"),
)


@contextmanager
def unrecorded() -> Iterator[None]:
    was_busy = getattr(_this_thread, "is_busy", False)
    _this_thread.is_busy = True
    try:
        yield
    finally:
        _this_thread.is_busy = was_busy


def _stack() -> Iterator[FrameType]:
    """Yields the frames from the innermost outward, without this module's own."""
    frame: FrameType | None = sys._getframe()
    while frame:
        if frame.f_code.co_filename != __file__:
            yield frame
        frame = frame.f_back


def _caller() -> Path | None:
    """Returns the innermost file on the stack that is not of the standard library."""
    for file in (frame.f_code.co_filename for frame in _stack()):
        if "importlib" in file:
            break
        if not file.startswith(("<", str(STDLIB))) or "site-packages" in file:
            return Path(file)
    return None


def _user_of_environment() -> FrameType | None:
    """Returns the frame that asks for one variable by name. None if it takes them all."""
    for frame in _stack():
        if frame.f_globals.get("__name__") not in _ENVIRONMENT_MODULES:
            return frame
        if frame.f_code.co_name in _OF_WHOLE_ENVIRONMENT:
            break
    return None


def _instruction(frame: FrameType | None) -> object:
    """Returns where a frame is. `dict(os.environ)` lists the names and reads them in one step."""
    return frame and (frame.f_code, frame.f_lasti)


def _is_globbing() -> bool:
    lister = next(_stack())
    module = str(lister.f_globals.get("__name__"))
    return module.startswith(("glob", "pathlib")) and lister.f_code.co_name != "iterdir"


def absolute(path: str | Path) -> Path:
    return Path(os.path.abspath(path))  # noqa: PTH100 - a link must keep its own name


def database_file(address: str) -> str:
    """Returns the file's name from what `sqlite3.connect` was given, which may be a URI."""
    return address.removeprefix("file:").partition("?")[0]


def _is_under(path: Path, folders: Collection[Path]) -> bool:
    """A folder such as /tmp or /home is no project's own."""
    return any(len(folder.parts) > 2 and path.is_relative_to(folder) for folder in folders)
