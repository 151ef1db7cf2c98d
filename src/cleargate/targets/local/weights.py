"""From the name after `local/` to a GGUF file on this machine."""

import hashlib
import importlib
import os
import re
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from cleargate.errors import InputError, MissingExtra, Outage

# Part of every cached file's name. Raise it when the converter's output changes.
_CONVERSION = 1
_HUB_NAME = re.compile(r"(\w[\w.-]*/\w[\w.-]*)(?:/(.+\.gguf))?", re.ASCII)
_FORMS = (
    "After local/, give a Hugging Face name (owner/model or owner/model/file.gguf), "
    "or the path of a GGUF file or a folder of safetensors, relative to the suite."
)


def gguf_path(name: str, folder: Path, stop: threading.Event | None = None) -> Path:
    """Returns the model's GGUF file, downloaded and converted if this is its first use.

    Setting `stop` abandons a download: Ctrl-C does not reach one that runs in a worker thread.
    """
    path = folder / os.path.expanduser(name)  # noqa: PTH111 (Path's raises on an unknown user)
    try:
        if path.is_file():
            return _checked(path)
        if name and path.is_dir():
            return _from_folder(path)
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}.", _FORMS, path) from None
    match = _HUB_NAME.fullmatch(name)
    if match and ".." not in name and not _is_path(name, folder):
        return _from_hub(name, match[1], match[2], stop or threading.Event())
    raise InputError("no such model file or folder.", _FORMS, path)


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "cleargate", "models")


def import_extra(name: str) -> Any:
    """Returns a library of the `local` extra, which is imported when a model first needs it."""
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError:
        raise MissingExtra("A local/… model", "local") from None


def _is_path(name: str, folder: Path) -> bool:
    """A mistyped path is reported as one, and is not sent to Hugging Face."""
    if name.count("/") == 1 and name.endswith(".gguf"):
        return True
    return (folder / name.partition("/")[0]).is_dir()


def _checked(path: Path) -> Path:
    with path.open("rb") as file:
        if file.read(4) != b"GGUF":
            raise InputError("this is not a GGUF file.", _FORMS, path)
    return path


def _from_folder(source: Path) -> Path:
    files = sorted(file for file in source.iterdir() if file.is_file())
    if not any(file.suffix == ".safetensors" for file in files):
        raise InputError("the folder holds no .safetensors file.", _FORMS, source)
    # Retrained weights in the same folder must never be answered for by the old conversion.
    state = [(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in files]
    cached = _cache_path(source.name, repr((source.resolve(), state)))
    if not cached.is_file():
        import_extra("gguf")
        from cleargate.targets.local.convert import convert

        with _writing(cached) as draft:
            convert(source, draft, source)
    return cached


def _from_hub(name: str, repo: str, file: str | None, stop: threading.Event) -> Path:
    cached = _cache_path(name, name)
    if not cached.is_file():
        import_extra("gguf")
        import_extra("huggingface_hub")
        from cleargate.targets.local.hub import fetch

        with _writing(cached) as draft:
            fetch(repo, file, draft, stop)
    return cached


def _cache_path(label: str, key: str) -> Path:
    digest = hashlib.sha256(f"{_CONVERSION} {key}".encode()).hexdigest()[:12]
    return cache_folder() / f"{re.sub(r'[^A-Za-z0-9.]+', '-', label)[:100]}-{digest}.gguf"


@contextmanager
def _writing(path: Path) -> Iterator[Path]:
    """Yields a draft in its own scratch folder, which becomes `path` whole or not at all."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".writing-") as scratch:
            draft = Path(scratch, "draft")
            yield draft
            with draft.open("rb+") as file:
                os.fsync(file.fileno())
            draft.replace(path)
    except OSError as error:
        raise Outage(
            f"the model cannot be saved: {error.strerror or error}.",
            "Free some space, or set XDG_CACHE_HOME to a folder that you may write to.",
            path.parent,
        ) from None
