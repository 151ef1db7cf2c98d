"""The versions of the installed libraries that an application uses."""

from __future__ import annotations

import re
import sys
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from cleargate.application.imports import imported_packages
from cleargate.application.project import Project
from cleargate.errors import InputError

_NAME = re.compile(r"[\w.-]+")


def library_versions(project: Project, code: Sequence[Path]) -> dict[str, str]:
    """Returns Python's, and those of the loaded libraries that the code imports or they require."""
    versions = {"python": ".".join(map(str, sys.version_info[:2]))}
    packages = set()
    for path in code:
        with suppress(InputError):
            packages |= imported_packages(path)
    packages = set(filter(_is_installed, packages - {"cleargate"}))
    if not packages:
        return versions
    from importlib import metadata

    loaded = {name: held & sys.modules.keys() for name, held in _packages_by_library().items()}
    waiting = [name for name in loaded if loaded[name] & packages]
    while waiting:
        name = waiting.pop()
        if name not in versions and loaded.get(name):
            with suppress(metadata.PackageNotFoundError):
                library = metadata.distribution(name)
                versions[name] = library.version
                waiting += map(_normalised, library.requires or ())
    return dict(sorted(versions.items()))


def _is_installed(package: str) -> bool:
    module = sys.modules.get(package)
    places = [getattr(module, "__file__", None), *getattr(module, "__path__", ())]
    return any("-packages" in str(place) for place in places)


@cache
def _packages_by_library() -> dict[str, set[str]]:
    """Returns each library's top-level names, from its RECORD.

    `packages_distributions` would take a second in a large environment.
    """
    packages = {}
    for folder in reversed(sys.path):
        for record in Path(folder).glob("*.dist-info/RECORD"):
            lines = record.read_text(errors="replace").splitlines()
            name = _normalised(record.parent.name.partition("-")[0])
            packages[name] = {line.partition("/")[0].partition(".")[0] for line in lines}
    return packages


def _normalised(requirement: str) -> str:
    name = _NAME.match(requirement)
    return re.sub(r"[-_.]+", "-", name[0]).lower() if name else ""
