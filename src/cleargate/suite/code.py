"""Users' own Python, named as `file.py:name`."""

import hashlib
import importlib
import inspect
import sys
import traceback
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType
from typing import Any

from cleargate.errors import InputError, place, suggest
from cleargate.files.text import read_bytes
from cleargate.redaction import hide_secrets_of_process, redact
from cleargate.suite.project import Project, project_of

_named_files: set[str] = set()


def code_file(reference: str, folder: Path) -> Path:
    file, _, name = reference.rpartition(":")
    if not file.endswith(".py") or not name.isidentifier():
        raise InputError(f"{reference!r} names no Python object.", "Write it as file.py:name.")
    return (folder / file).resolve()


def load_code(reference: str, folder: Path) -> Any:
    path, name = code_file(reference, folder), reference.rpartition(":")[2]
    module = _module(path, project_of(folder))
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
    hide_secrets_of_process()
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if frame.filename in _named_files]
    at = f" ({place(Path(own[-1].filename), own[-1].lineno)})" if own else ""
    return redact(f"{type(error).__name__}: {error}".encode(errors="replace").decode())[:500] + at


def _module(path: Path, project: Project) -> ModuleType:
    if path in project.modules:
        return project.modules[path]
    source = read_bytes(path)
    module = ModuleType(f"{path.stem}_{hashlib.sha256(bytes(path)).hexdigest()[:8]}")
    module.__file__ = str(path)
    _named_files.add(str(path))
    project.modules[path] = module
    try:
        with project.importing(path):
            importlib.invalidate_caches()
            sys.modules[module.__name__] = module
            exec(compile(source, path, "exec", dont_inherit=True), vars(module))
    except (Exception, SystemExit) as error:
        del project.modules[path]
        cause = f"cannot be imported: {describe(error)}"
        raise InputError(cause, "Fix the file, or install what it imports.", path) from None
    hide_secrets_of_process()  # after the import, which may load a .env of its own
    return module
