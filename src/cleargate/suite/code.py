"""Users' own Python, named as `file.py:name`."""

import hashlib
import inspect
import sys
import traceback
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType
from typing import Any

from cleargate.credentials import hide_keys_of_process, redact
from cleargate.errors import InputError, place, suggest
from cleargate.files.text import read_bytes

_loaded: dict[Path, tuple[bytes, ModuleType]] = {}
_imported: dict[str, tuple[Path, Path, int]] = {}


def code_file(reference: str, folder: Path) -> Path:
    file, _, name = reference.rpartition(":")
    if not file.endswith(".py") or not name.isidentifier():
        raise InputError(f"{reference!r} names no Python object.", "Write it as file.py:name.")
    return (folder / file).resolve()


def load_code(reference: str, folder: Path) -> Any:
    path, name = code_file(reference, folder), reference.rpartition(":")[2]
    module = _module(path)
    if not hasattr(module, name):
        public = (one for one in vars(module) if not one.startswith("_"))
        raise InputError(f"has no {name!r}.", suggest(name, public), path)
    return getattr(module, name)


def keywords_of(function: Any, name: str) -> list[str]:
    """The parameters after the first; `**` stands for any other."""
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):
        raise InputError(f"{name} is not a function.", "Name a function.") from None
    return ["**" if one.kind is one.VAR_KEYWORD else one.name for one in parameters[1:]]


def require_signature(function: Any, name: str, keywords: Iterable[str], fix: str) -> None:
    try:
        inspect.signature(function).bind(None, **dict.fromkeys(keywords))
    except TypeError as error:
        raise InputError(f"{name} cannot be called: {error}.", fix) from None


def describe(error: BaseException) -> str:
    """An exception from users' code in one line, with the place that raised it."""
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if Path(frame.filename) in _loaded]
    at = f" ({place(Path(own[-1].filename), own[-1].lineno)})" if own else ""
    return redact(f"{type(error).__name__}: {error}".encode(errors="replace").decode())[:500] + at


def _module(path: Path) -> ModuleType:
    """The file as it is now. In a notebook, a stale module would be gated in place of the edit."""
    source = read_bytes(path)
    _forget_stale_neighbours(path.parent)
    if path in _loaded and _loaded[path][0] == source:
        return _loaded[path][1]
    module = ModuleType(f"{path.stem}_{hashlib.sha256(bytes(path)).hexdigest()[:8]}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    _loaded[path] = (source, module)
    sys.path[:] = [str(path.parent), *(one for one in sys.path if one != str(path.parent))]
    before = set(sys.modules)
    try:
        exec(compile(source, path, "exec", dont_inherit=True), vars(module))
    except (Exception, SystemExit) as error:
        hide_keys_of_process()
        cause = f"cannot be imported: {describe(error)}"
        del _loaded[path]
        raise InputError(cause, "Fix the file, or install what it imports.", path) from None
    finally:
        _remember_neighbours(set(sys.modules) - before, path.parent)
    hide_keys_of_process()  # after the import, which may load a .env of its own
    return module


def _remember_neighbours(names: set[str], folder: Path) -> None:
    for name in names:
        file = Path(getattr(sys.modules.get(name), "__file__", None) or "")
        if file.is_relative_to(folder / name.partition(".")[0]) or file == folder / f"{name}.py":
            _imported[name] = (folder, file, file.stat().st_mtime_ns)


def _forget_stale_neighbours(folder: Path) -> None:
    """Drop the modules that users' files imported, once one is edited or has a namesake here."""

    def stale(name: str, home: Path, file: Path, changed: int) -> bool:
        shadowed = home != folder and ((folder / name).is_dir() or (folder / f"{name}.py").exists())
        return shadowed or not file.exists() or file.stat().st_mtime_ns != changed

    if any(stale(name, *entry) for name, entry in _imported.items()):
        for name in _imported:
            sys.modules.pop(name, None)
        _imported.clear()
        _loaded.clear()
