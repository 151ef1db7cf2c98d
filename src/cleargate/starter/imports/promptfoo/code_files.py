"""Copies a config's code files, with the modules and data that they name. Nothing is run."""

import ast
import hashlib
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from cleargate.files.text import read_bytes
from cleargate.starter.imports.imported_suite import NotCarried
from cleargate.starter.imports.promptfoo.config import FILE, file_name

_JAVASCRIPT = (".js", ".cjs", ".mjs")
_CODE = re.compile(r"file://.+\.(py|[cm]?[jt]s)(:[\w.$]+)?")
_QUOTED = re.compile(r"""['"`]([\w./ -]{1,200})['"`]""")
_ENDINGS = ("", ".js", ".json", "/index.js")
_MODULE_SYNTAX = re.compile(rb"^(export\s|import\s[^(])", re.MULTILINE)


def is_code_file(reference: str) -> bool:
    return bool(_CODE.fullmatch(reference))


@dataclass
class CodeFiles:
    """The files to copy. They keep their relative places, so that their imports still work."""

    config: Path
    folder: str
    """In the suite."""
    contents: dict[Path, bytes] = field(default_factory=dict)

    @property
    def _home(self) -> Path:
        return self.config.parent.resolve()

    def add(self, reference: str) -> str:
        """Returns `file://path:function`, relative to the config. Raises NotCarried."""
        name, colon, function = file_name(reference, self.config).partition(":")
        file = (self._home / name).resolve()
        if file.suffix not in (".py", *_JAVASCRIPT):
            raise NotCarried(f"{name} is neither Python nor plain JavaScript")
        if not file.is_file():
            raise NotCarried(f"there is no file {name}")
        self._add_with_named(file)
        relative = Path(os.path.relpath(file, self._home)).as_posix()
        return f"{FILE}{relative}{colon}{function}"

    def source(self, reference: str) -> str:
        """Returns the text of a file that was added."""
        name = reference.removeprefix(FILE).partition(":")[0]
        return self.contents[(self._home / name).resolve()].decode(errors="replace")

    def _add_with_named(self, script: Path) -> None:
        waiting = [script]
        while waiting:
            file = waiting.pop()
            if file in self.contents:
                continue
            content = self.contents[file] = read_bytes(file)
            if file.suffix in (".py", *_JAVASCRIPT):
                folders = {file.parent, script.parent, self._home}
                waiting += _named_files(file, content, folders)

    def copies(self) -> tuple[str, dict[str, bytes]]:
        """Returns the place of the config's folder in the suite, and the files by their places."""
        if not self.contents:
            return ".", {}
        contents = self.contents | self._package_files()
        root = Path(os.path.commonpath([self._home, *contents]))

        def place(path: Path) -> str:
            return (self.folder / path.relative_to(root)).as_posix()

        copies = {place(file): content for file, content in sorted(contents.items())}
        if not any(file.is_relative_to(self._home) for file in contents):
            copies[place(self._home / ".keep")] = b""  # the code runs in this folder
        return place(self._home), copies

    def _package_files(self) -> dict[Path, bytes]:
        """Returns a package.json for each folder of .js files, to tell Node if they are modules."""
        packages: dict[Path, bytes] = {}
        for file, content in self.contents.items():
            package = file.with_name("package.json")
            if file.suffix != ".js" or package in self.contents:
                continue
            packages.setdefault(package, b'{"type": "commonjs"}\n')
            if _MODULE_SYNTAX.search(content):
                packages[package] = b'{"type": "module"}\n'
        return packages


def hash_of(content: bytes) -> str:
    """Returns the hash by which the support file knows a copy."""
    return hashlib.sha256(content.replace(b"\r\n", b"\n")).hexdigest()[:16]


def _named_files(file: Path, content: bytes, folders: set[Path]) -> Iterator[Path]:
    """Yields the files that code imports or quotes. Hidden ones, such as .env, stay behind."""
    names = set(_QUOTED.findall(content.decode(errors="replace")))
    if file.suffix == ".py":
        names |= set(_imported(content))
    else:
        relative = [name for name in names if name.startswith(".")]
        names |= {name + ending for name in relative for ending in _ENDINGS}
    for name in names:
        is_hidden = any(part.startswith(".") and part != ".." for part in Path(name).parts)
        if is_hidden or Path(name).is_absolute():
            continue
        for folder in folders:
            if (folder / name).is_file():
                yield (folder / name).resolve()


def _imported(content: bytes) -> Iterator[str]:
    """Yields the relative paths at which a Python file's imports may be."""
    try:
        tree = ast.parse(content)
    except (SyntaxError, ValueError):
        return
    for node in ast.walk(tree):
        if not isinstance(node, ast.Import | ast.ImportFrom):
            continue
        start = ""
        modules = [alias.name for alias in node.names]
        if isinstance(node, ast.ImportFrom):
            start = "../" * max(node.level - 1, 0)
            modules = [f"{node.module or ''}.{name}".lstrip(".") for name in modules]
        for module in modules:
            path = start
            for part in module.split("."):
                yield f"{path}{part}.py"
                yield f"{path}{part}/__init__.py"
                path += f"{part}/"
