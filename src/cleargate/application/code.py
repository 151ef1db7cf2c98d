"""Users' own Python, named as `file.py:name` or as `package.module:name`."""

from __future__ import annotations

import hashlib
import importlib
import inspect
import sys
import traceback
from collections.abc import Iterable, Iterator
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any

from cleargate.application.hashes import content_of
from cleargate.application.imports import has_relative_import, module_files
from cleargate.application.loaded_files import STDLIB
from cleargate.application.project import CodeLocation, Project, project_of
from cleargate.errors import InputError, place, suggest
from cleargate.redaction import hide_secrets_of_process, redact

_named_files: set[str] = set()


class WorkerException(Exception):
    """Stands for an exception of users' code, whose class only a worker has."""


def is_code(text: str) -> bool:
    """Whether a setting names code, and not a file of data."""
    module, _, name = text.rpartition(":")
    return ".py:" in text or (_is_dotted(module) and _is_dotted(name))


def split_reference(reference: str) -> tuple[str, str]:
    """Returns the file or module, and the name in it."""
    holder, _, name = reference.rpartition(":")
    if not (holder.endswith(".py") or _is_dotted(holder)) or not _is_dotted(name):
        fix = "Write it as file.py:name, or as package.module:name."
        raise InputError(f"{reference!r} names no Python object.", fix)
    return holder, name


def _is_dotted(text: str) -> bool:
    return all(map(str.isidentifier, text.split(".")))


def code_file(reference: str, folder: Path) -> Path:
    return _locate(reference, folder).path


def code_files(reference: str, folder: Path) -> list[Path]:
    """Returns the file, and the project's modules that importing it reaches."""
    source, files = _locate(reference, folder), project_of(folder).files
    if source.root is None:
        return files.reached(source.path)
    starts = {source.path, *module_files(source.module, source.root)}
    return sorted({path for start in starts for path in files.reached(start, source.root)})


def load_code(reference: str, folder: Path) -> Any:
    source = _locate(reference, folder)
    value: Any = _load_module(source, project_of(folder))
    _, dotted_name = split_reference(reference)
    for name in dotted_name.split("."):
        if not hasattr(value, name):
            public = (known for known in dir(value) if not known.startswith("_"))
            raise InputError(f"has no {name!r}.", suggest(name, public), source.path)
        value = getattr(value, name)
    return value


def _locate(reference: str, folder: Path) -> CodeLocation:
    holder, _ = split_reference(reference)
    if not holder.endswith(".py"):
        return _find_module(holder, project_of(folder))
    path = (folder / holder).resolve()
    if not (path.with_name("__init__.py").is_file() and has_relative_import(path)):
        return CodeLocation(path)
    outside = (parent for parent in path.parents if not (parent / "__init__.py").is_file())
    root = next(outside, path.parent)
    module = ".".join(path.relative_to(root).with_suffix("").parts)
    return CodeLocation(path, module.removesuffix(".__init__"), root)


def _find_module(module: str, project: Project) -> CodeLocation:
    """The project's own source comes before an installed copy, which may be older."""
    top, *rest = module.split(".")
    folder = project.folder
    above = [parent for parent in folder.parents if parent.is_relative_to(project.files.root)]
    if not above:
        above = [folder.parent]
    homes = []
    for start in (folder, *above):
        homes += [start / top, start / "src" / top]
    if source := _locate_in(homes, module) or project.installed.get(module):
        return source
    if source := _locate_in(_installed_homes(top), module):
        project.installed[module] = source
        return source
    fix = (
        "It is looked for beside the suite, in the folders above it, and in their src/. "
        "If it is elsewhere, install its project: pip install -e PATH"
    )
    for home in homes:
        if rest and home.is_dir():
            fix = suggest(rest[-1], (path.stem for path in home.rglob("[!_]*.py")))
    raise InputError(f"there is no module {module}.", fix)


def _locate_in(homes: Iterable[Path], module: str) -> CodeLocation | None:
    """`homes` are the places where the module's outermost package may be."""
    for home in homes:
        stem = home.joinpath(*module.split(".")[1:])
        for path in (stem / "__init__.py", stem.with_name(f"{stem.name}.py")):
            if path.is_file():
                return CodeLocation(path, module, home.parent)
    return None


def _installed_homes(name: str) -> Iterator[Path]:
    """Yields where Python finds a package; for a module, its file without the suffix."""
    with suppress(ImportError, ValueError):
        spec = find_spec(name)
        if spec and spec.submodule_search_locations:
            yield from (Path(home).resolve() for home in spec.submodule_search_locations)
        elif spec and spec.origin and spec.has_location:
            yield Path(spec.origin).resolve().with_suffix("")


def signature_of(function: Any, name: str) -> inspect.Signature:
    try:
        return inspect.signature(function)
    except (TypeError, ValueError):
        raise InputError(f"{name} is not a function.", "Name a function.") from None


def keywords_of(signature: inspect.Signature) -> list[str]:
    """Returns the parameters after the first; `**` stands for any other."""
    keywords = []
    for parameter in list(signature.parameters.values())[1:]:
        takes_any = parameter.kind is parameter.VAR_KEYWORD
        keywords.append("**" if takes_any else parameter.name)
    return keywords


def require_keywords(
    signature: inspect.Signature, name: str, keywords: Iterable[str], fix: str
) -> None:
    """Raises InputError unless the function takes one value and then these keywords."""
    try:
        signature.bind(None, **dict.fromkeys(keywords))
    except TypeError as error:
        raise InputError(f"{name} cannot be called: {error}.", fix) from None


def describe(error: BaseException) -> str:
    """Returns an exception from users' code in one line, with the place that raised it."""
    hide_secrets_of_process()
    if isinstance(error, WorkerException):
        return redact(str(error))
    frames = traceback.extract_tb(error.__traceback__)
    users_frames = [frame for frame in frames if frame.filename in _named_files]
    where = ""
    if users_frames:
        innermost = users_frames[-1]
        where = f" ({place(Path(innermost.filename), innermost.lineno)})"
    message = f"{type(error).__name__}: {error}".encode(errors="replace").decode()
    return redact(message)[:500] + where


def _load_module(source: CodeLocation, project: Project) -> ModuleType:
    path = source.path
    if path in project.modules and not source.module:
        return project.modules[path]
    if source.module in project.imported:
        return project.imported[source.module]
    text = content_of(path)
    _named_files.add(str(path))
    try:
        with project.importing(source):
            importlib.invalidate_caches()
            module = _import(source) if source.module else _run_file(path, text, project)
    except (Exception, SystemExit) as error:
        project.modules.pop(path, None)
        fix = "Fix the file, or install what it imports."
        if isinstance(error, ImportError):
            fix += " If the application has its own environment, name it in target.interpreter."
        raise InputError(f"cannot be imported: {describe(error)}", fix, path) from None
    if source.module:
        project.imported[source.module] = module
    hide_secrets_of_process()  # after the import, which may load a .env of its own
    return module


def _run_file(path: Path, text: bytes, project: Project) -> ModuleType:
    module = ModuleType(f"{path.stem}_{hashlib.sha256(bytes(path)).hexdigest()[:8]}")
    module.__file__ = str(path)
    project.modules[path] = sys.modules[module.__name__] = module
    exec(compile(text, path, "exec", dont_inherit=True), vars(module))
    return module


def _import(source: CodeLocation) -> ModuleType:
    """The module must be the file that the identity vouches for, and no other of its name."""
    top = source.module.partition(".")[0]
    is_needed = top in ("cleargate", *sys.builtin_module_names) or _is_from(top, STDLIB.resolve())
    if not is_needed and not _is_from(top, source.root):
        for name in list(sys.modules):
            if name.partition(".")[0] == top:
                del sys.modules[name]
    module = importlib.import_module(source.module)
    if Path(getattr(module, "__file__", None) or "").resolve() != source.path.resolve():
        raise ImportError(f"Python gives another module of the name {source.module}")
    return module


def _is_from(name: str, root: Path | None) -> bool:
    """Whether the module of this name is loaded, and lies directly in `root`."""
    module = sys.modules.get(name)
    paths = [*getattr(module, "__path__", ()), getattr(module, "__file__", None)]
    return any(path and Path(path).parent.resolve() == root for path in paths)
