"""Follows a config's `file://` and `$ref`."""

import glob
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeGuard

from cleargate.errors import InputError
from cleargate.files.document import read_document
from cleargate.files.text import read_text
from cleargate.starter.imports.found import NotCarried, mapping
from cleargate.suite.fixture_files import DOCUMENTS

FILE = "file://"
_TEXTS = (".txt", ".md", ".j2", ".html")
_MOST_LINKS = 20


def is_file(value: Any) -> TypeGuard[str]:
    return isinstance(value, str) and value.startswith(FILE)


def file_name(reference: str, where: str | Path) -> str:
    """Returns what follows `file://`. Raises InputError if that cannot name a file."""
    name = reference.removeprefix(FILE)
    if not Path(name.strip()).name or not name.isprintable() or len(name.encode()) > 255:
        fix = "Write a file's path, as in file://tests.csv."
        raise InputError(f"{reference[:80]!r} names no file.", fix, where)
    return name


def matching_files(reference: str, folder: Path, where: str | Path) -> list[Path]:
    """Returns the files of a path, or of a pattern with `*`."""
    path = folder / file_name(reference, where)
    if path.is_file():
        return [path]
    pattern = Path(glob.escape(str(folder))) / reference.removeprefix(FILE)
    names = glob.glob(str(pattern), recursive=True)  # noqa: PTH207
    return sorted(Path(name) for name in names)


@dataclass(frozen=True)
class Config:
    path: Path
    value: dict[str, Any]

    def load(self, value: Any) -> Any:
        """Returns what `file://` or `$ref` names, or else the value itself. Raises NotCarried."""
        value = self._followed(value)
        if isinstance(value, str) and re.fullmatch(r"package:\S+:\S+", value):
            raise NotCarried(f"{value} is code")
        if not is_file(value):
            return value
        file = self.path.parent / file_name(value, self.path)
        if file.suffix.lower() in DOCUMENTS:
            return read_document(file).value
        if file.suffix.lower() in _TEXTS:
            return read_text(file).strip()
        raise NotCarried(f"{value} is not a text file")

    def _followed(self, value: Any) -> Any:
        for _ in range(_MOST_LINKS):
            reference = mapping(value).get("$ref")
            if not isinstance(reference, str):
                return value
            value = self.value if reference.startswith("#/") else None
            for key in reference.split("/")[1:]:
                value = mapping(value).get(key)
            if value is None:
                raise NotCarried(f"{reference} is not in this file")
        raise InputError(f"{reference} refers to itself.", "Remove that $ref.", self.path)
