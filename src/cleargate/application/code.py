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
from cleargate.application.project import Project, Source, project_of
from cleargate.errors import InputError, place, suggest
from cleargate.redaction import hide_secrets_of_process, redact

_named_files: set[str] = set()


class Raised(Exception):
    """Stands for an exception of users' code, whose class only a worker has."""


def is_code(text: str) -> bool:
    """Whether a setting names code, and not a file of data."""
    place, _, name = text.rpartition(":")
    return ".py:" in text or (_is_dotted(place) and _is_dotted(name))


def split_reference(reference: str) -> tuple[str, str]:
    """Returns the file or module, and the name in it."""
    place, _, name = reference.rpartition(":")
    if not (place.endswith(".py") or _is_dotted(place)) or not _is_dotted(name):
        fix = "Write it as file.py:name, or as package.module:name."
        raise InputError(f"{reference!r} names no Python object.", fix)
    return place, name


def _is_dotted(text: str) -> bool:
    return all(map(str.isidentifier, text.split(".")))


def code_file(reference: str, folder: Path) -> Path:
    return _source(reference, folder).path


def code_files(reference: str, folder: Path) -> list[Path]:
    """Returns the file, and the project's modules that importing it reaches."""
    source, files = _source(reference, folder), project_of(folder).files
    if source.root is None:
        return files.reached(source.path)
    starts = {source.path, *module_files(source.module, source.root)}
    return sorted({path for start in starts for path in files.reached(start, source.root)})


def load_code(reference: str, folder: Path) -> Any:
    source = _source(reference, folder)
    found: Any = _module(source, project_of(folder))
    for name in split_reference(reference)[1].split("."):
        if not hasattr(found, name):
            public = (known for known in dir(found) if not known.startswith("_"))
            raise InputError(f"has no {name!r}.", suggest(name, public), source.path)
        found = getattr(found, name)
    return found


def _source(reference: str, folder: Path) -> Source:
    place = split_reference(reference)[0]
    if not place.endswith(".py"):
        return _find_module(place, project_of(folder))
    path = (folder / place).resolve()
    if not (path.with_name("__init__.py").is_file() and has_relative_import(path)):
        return Source(path)
    outside = (parent for parent in path.parents if not (parent / "__init__.py").is_file())
    root = next(outside, path.parent)
    module = ".".join(path.relative_to(root).with_suffix("").parts)
    return Source(path, module.removesuffix(".__init__"), root)


def _find_module(module: str, project: Project) -> Source:
    """The project's own source comes before an installed copy, which may be older."""
    top, *rest = module.split(".")
    folder = project.folder
    above = [parent for parent in folder.parents if parent.is_relative_to(project.files.root)]
    searched = (folder, *(above or [folder.parent]))
    homes = [root / top for start in searched for root in (start, start / "src")]
    if source := _source_in(homes, module) or project.installed.get(module):
        return source
    if source := _source_in(_installed(top), module):
        project.installed[module] = source
        return source
    fix = (
        "It is looked for beside the suite, in the folders above it, and in their src/. "
        "If it is elsewhere, install its project: pip install -e PATH"
    )
    for home in filter(Path.is_dir, homes if rest else ()):
        fix = suggest(rest[-1], (path.stem for path in home.rglob("[!_]*.py")))
    raise InputError(f"there is no module {module}.", fix)


def _source_in(homes: Iterable[Path], module: str) -> Source | None:
    """`homes` are the places where the module's outermost package may be."""
    for home in homes:
        stem = home.joinpath(*module.split(".")[1:])
        for path in (stem / "__init__.py", stem.with_name(f"{stem.name}.py")):
            if path.is_file():
                return Source(path, module, home.parent)
    return None


def _installed(name: str) -> Iterator[Path]:
    """Yields where Python finds a package; for a module, its file without the suffix."""
    with suppress(ImportError, ValueError):
        if spec := find_spec(name):
            yield from (Path(home).resolve() for home in spec.submodule_search_locations or ())
            if spec.origin and spec.has_location and not spec.submodule_search_locations:
                yield Path(spec.origin).resolve().with_suffix("")


def signature_of(function: Any, name: str) -> inspect.Signature:
    try:
        return inspect.signature(function)
    except (TypeError, ValueError):
        raise InputError(f"{name} is not a function.", "Name a function.") from None


def keywords_of(signature: inspect.Signature) -> list[str]:
    """Returns the parameters after the first; `**` stands for any other."""
    later = list(signature.parameters.values())[1:]
    return ["**" if given.kind is given.VAR_KEYWORD else given.name for given in later]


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
    if isinstance(error, Raised):
        return redact(str(error))
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if frame.filename in _named_files]
    at = f" ({place(Path(own[-1].filename), own[-1].lineno)})" if own else ""
    return redact(f"{type(error).__name__}: {error}".encode(errors="replace").decode())[:500] + at


def _module(source: Source, project: Project) -> ModuleType:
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
            module = _import(source) if source.module else _run(path, text, project)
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


def _run(path: Path, text: bytes, project: Project) -> ModuleType:
    module = ModuleType(f"{path.stem}_{hashlib.sha256(bytes(path)).hexdigest()[:8]}")
    module.__file__ = str(path)
    project.modules[path] = sys.modules[module.__name__] = module
    exec(compile(text, path, "exec", dont_inherit=True), vars(module))
    return module


def _import(source: Source) -> ModuleType:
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
    module = sys.modules.get(name)
    places = [*getattr(module, "__path__", ()), getattr(module, "__file__", None)]
    return any(found and Path(found).parent.resolve() == root for found in places)
