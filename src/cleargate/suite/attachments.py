"""Images and PDFs in a fixture's input."""

import hashlib
from collections.abc import Callable, Collection, Iterable
from functools import lru_cache
from pathlib import Path
from typing import Any

from cleargate import limits
from cleargate.errors import InputError, place
from cleargate.files.text import open_file
from cleargate.model.parts import FilePart, ImagePart

KEY = "$file"
PDF = "application/pdf"
_STARTS = {b"\x89PNG\r\n\x1a\n": "image/png", b"\xff\xd8\xff": "image/jpeg", b"GIF8": "image/gif"}
_LIMIT = f"{limits.ATTACHMENT_BYTES // limits.MB} MB"


class Attachment(dict[str, str]):
    """A file in an input. As JSON it is only its name and hash, so it is cheap to store."""

    path: Path
    media_type: str
    size: int

    @property
    def sha256(self) -> str:
        return self["sha256"]

    def read(self) -> bytes:
        data = _read(self.path)
        if hashlib.sha256(data).hexdigest() != self.sha256:
            raise InputError(f"{place(self.path)} changed during the run.", "Run again.")
        return data

    def part(self) -> ImagePart | FilePart:
        """Returns it without the file's name, so fixtures of one fingerprint send one request."""
        kind = FilePart if self.media_type == PDF else ImagePart
        return kind(self.media_type, self.read())

    def data_url(self) -> str:
        return self.part().data_url

    def label(self) -> str:
        return f"<{self.media_type}, {self.size:,} bytes, sha256 {self.sha256[:12]}>"


def media_type_of(data: bytes) -> str | None:
    """Returns the type that the content has: providers refuse a PNG that is sent as a JPEG."""
    if data[:4] == b"RIFF" and data[8:12] == b"WEBP":
        return "image/webp"
    for start, media_type in _STARTS.items():
        if data.startswith(start):
            return media_type
    return PDF if b"%PDF-" in data[:1024] else None


def attach(input: Any, folder: Path, keys: Collection[str] = ()) -> Any:
    """Returns the input with an Attachment for each `{$file: path}` and each path under `keys`."""
    if keys and isinstance(input, dict):
        input = input | {key: _as_files(input[key]) for key in keys if key in input}
    elif "input" in keys:
        input = _as_files(input)
    input = _attached(input, folder)
    if sum(file.size for file in attachments_in(input)) > limits.ATTACHMENT_BYTES:
        raise InputError(f"its files are over {_LIMIT} together.", "Use fewer or smaller ones.")
    return input


def _as_files(value: Any) -> Any:
    if isinstance(value, list):
        return [_as_files(path) for path in value]
    return {KEY: value} if isinstance(value, str) and value.strip() else value


def _attached(value: Any, folder: Path) -> Any:
    if isinstance(value, list):
        return [_attached(inner, folder) for inner in value]
    if not isinstance(value, dict):
        return value
    if KEY not in value:
        return {name: _attached(inner, folder) for name, inner in value.items()}
    name = value[KEY]
    if len(value) > 1 or not isinstance(name, str) or not name.isprintable():
        raise InputError(f"{KEY} takes one path.", f"Write it as {{{KEY}: photo.png}}.")
    if "://" in name or name.startswith("data:"):
        fix = "Save the file beside the fixtures, so that it cannot change unseen."
        raise InputError(f"{name[:80]} is an address, not a file.", fix)
    path = (folder / name.strip().replace("\\", "/")).resolve()
    try:
        stamp = None
        if path.is_file():
            status = path.stat()
            stamp = (status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        digest, media_type, size = _described(path, stamp)
    except OSError as error:
        raise InputError(f"{name[:80]}: {error.strerror}.", "Correct the path.") from None
    except InputError as error:
        raise InputError(f"{place(path)}: {error.cause}", error.fix) from None
    attachment = Attachment({KEY: name, "sha256": digest})
    attachment.path, attachment.media_type, attachment.size = path, media_type, size
    return attachment


@lru_cache(4096)
def _described(path: Path, stamp: object) -> tuple[str, str, int]:
    """Returns a file's hash, type and size. A new `stamp` makes the cache read it again."""
    data = _read(path)
    if data.startswith(b"version https://git-lfs"):
        raise InputError("this is a Git LFS pointer, and not the file.", "Run: git lfs pull")
    if not (media_type := media_type_of(data)):
        raise InputError("this is not a PNG, JPEG, GIF, WebP or PDF.", "Convert it to one of them.")
    return hashlib.sha256(data).hexdigest(), media_type, len(data)


def _read(path: Path) -> bytes:
    with open_file(path) as file:
        data = file.read(limits.ATTACHMENT_BYTES + 1)
    if len(data) > limits.ATTACHMENT_BYTES:
        raise InputError(f"the file is over the limit of {_LIMIT}.", "Make it smaller.", path)
    return data


def attachments_in(value: Any) -> list[Attachment]:
    if isinstance(value, Attachment):
        return [value]
    if isinstance(value, dict):
        members: Iterable[Any] = value.values()
    elif isinstance(value, (list, tuple)):
        members = value
    else:
        return []
    attachments = []
    for member in members:
        if not isinstance(member, str):
            attachments += attachments_in(member)
    return attachments


def with_attachments_as(value: Any, form: Callable[[Attachment], Any]) -> Any:
    """Returns the value with each attachment replaced; the very same object if it has none."""
    if isinstance(value, Attachment):
        return form(value)
    if not attachments_in(value):
        return value
    if isinstance(value, dict):
        return {name: with_attachments_as(inner, form) for name, inner in value.items()}
    return [with_attachments_as(inner, form) for inner in value]
