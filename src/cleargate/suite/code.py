"""Users' own Python, named as `file.py:name` or as `package.module:name`."""

import hashlib
import importlib
import inspect
import sys
import traceback
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from importlib.util import find_spec
from itertools import chain
from pathlib import Path
from types import ModuleType
from typing import Any

from cleargate.errors import InputError, place, suggest
from cleargate.files.text import read_bytes
from cleargate.redaction import hide_secrets_of_process, redact
from cleargate.suite.code_hash import has_relative_import, module_files
from cleargate.suite.project import Project, project_of

_named_files: set[str] = set()


@dataclass(frozen=True)
class Source:
    """Where named code is. Finding it runs nothing."""

    path: Path
    module: str = ""
    """Its dotted name, if it is imported as a module and not run as a file."""
    root: Path | None = None
    """The folder from which that name can be imported."""


def is_code(text: str) -> bool:
    """Whether a setting names code, and not a file of data."""
    place, _, name = text.rpartition(":")
    return ".py:" in text or (_is_dotted(place) and _is_dotted(name))


def split_reference(reference: str) -> tuple[str, str]:
    """The file or module, and the name in it."""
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
    """The file, and the project's modules that importing it reaches."""
    source, files = _source(reference, folder), project_of(folder).files
    if source.root is None:
        return files.reached(source.path)
    starts = {source.path, *module_files(source.module, source.root)}
    return sorted({one for start in starts for one in files.reached(start, source.root)})


def load_code(reference: str, folder: Path) -> Any:
    source = _source(reference, folder)
    found: Any = _module(source, project_of(folder))
    for name in split_reference(reference)[1].split("."):
        if not hasattr(found, name):
            public = (one for one in dir(found) if not one.startswith("_"))
            raise InputError(f"has no {name!r}.", suggest(name, public), source.path)
        found = getattr(found, name)
    return found


def _source(reference: str, folder: Path) -> Source:
    place = split_reference(reference)[0]
    if not place.endswith(".py"):
        return _find_module(place, folder)
    path = (folder / place).resolve()
    if not (path.with_name("__init__.py").is_file() and has_relative_import(path)):
        return Source(path)
    root = next((one for one in path.parents if not (one / "__init__.py").is_file()), path.parent)
    module = ".".join(path.relative_to(root).with_suffix("").parts)
    return Source(path, module.removesuffix(".__init__"), root)


def _find_module(module: str, folder: Path) -> Source:
    """The project's own source comes before an installed copy, which may be older."""
    top, *rest = module.split(".")
    limit = project_of(folder).files.root
    above = [one for one in folder.parents if one.is_relative_to(limit)] or [folder.parent]
    homes = [root / top for one in (folder, *above) for root in (one, one / "src")]
    for home in chain(homes, _installed(top)):
        stem = home.joinpath(*rest)
        for path in (stem / "__init__.py", stem.with_name(f"{stem.name}.py")):
            if path.is_file():
                return Source(path, module, home.parent)
    fix = (
        "It is looked for beside the suite, in the folders above it, and in their src/. "
        "If it is elsewhere, install its project: pip install -e PATH"
    )
    for home in filter(Path.is_dir, homes if rest else ()):
        fix = suggest(rest[-1], (one.stem for one in home.rglob("[!_]*.py")))
    raise InputError(f"there is no module {module}.", fix)


def _installed(name: str) -> Iterator[Path]:
    """Where Python finds a package; for a module, its file without the suffix."""
    with suppress(ImportError, ValueError):
        if spec := find_spec(name):
            yield from (Path(one).resolve() for one in spec.submodule_search_locations or ())
            if spec.origin and spec.has_location and not spec.submodule_search_locations:
                yield Path(spec.origin).resolve().with_suffix("")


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


def _module(source: Source, project: Project) -> ModuleType:
    path = source.path
    if path in project.modules and not source.module:
        return project.modules[path]
    if source.module in project.imported:
        return project.imported[source.module]
    text = read_bytes(path)
    _named_files.add(str(path))
    try:
        with project.importing(path, source.root):
            importlib.invalidate_caches()
            module = _import(source) if source.module else _run(path, text, project)
    except (Exception, SystemExit) as error:
        project.modules.pop(path, None)
        cause = f"cannot be imported: {describe(error)}"
        raise InputError(cause, "Fix the file, or install what it imports.", path) from None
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
    if top not in (*sys.stdlib_module_names, "cleargate") and not _is_from(top, source.root):
        for name in [one for one in sys.modules if one.partition(".")[0] == top]:
            del sys.modules[name]
    module = importlib.import_module(source.module)
    if Path(getattr(module, "__file__", None) or "").resolve() != source.path.resolve():
        raise ImportError(f"Python gives another module of the name {source.module}")
    return module


def _is_from(name: str, root: Path | None) -> bool:
    module = sys.modules.get(name)
    places = [*getattr(module, "__path__", ()), getattr(module, "__file__", None)]
    return any(one and Path(one).parent.resolve() == root for one in places)
