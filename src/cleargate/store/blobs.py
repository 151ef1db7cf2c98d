"""The small interface behind the store, and its folder on a disk."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Protocol

from cleargate.errors import Outage
from cleargate.files.text import write_whole
from cleargate.model.value import value_class

_ABSENT = (FileNotFoundError, NotADirectoryError)


class Blobs(Protocol):
    """Bytes by key. A key is a `/`-separated path whose parts are safe as file names."""

    def create(self, key: str, data: bytes) -> bool:
        """Writes whole or not at all. Returns False, and writes nothing, if the key exists."""

    def read(self, key: str) -> bytes | None: ...

    def names(self, folder: str) -> list[str]:
        """Returns the sorted names of the blobs directly in a folder."""

    def remove(self, key: str) -> None:
        """Deletes a blob. Only caches, messages between shards, and erasure need this."""

    def replace(self, key: str, data: bytes) -> None:
        """Writes whole or not at all, over what is there. Only erasure changes a record."""

    def keys(self, folder: str) -> list[str]:
        """Returns the sorted keys of all the blobs under a folder, at any depth."""


@value_class
class Folder:
    root: Path

    def create(self, key: str, data: bytes) -> bool:
        path = self.root / key
        try:
            write_whole(path, data, replace=False)
        except OSError as error:
            if isinstance(error, FileExistsError) and path.is_file():
                return False
            raise unwritable(self.root, error) from None
        return True

    def read(self, key: str) -> bytes | None:
        with self._reading(), suppress(*_ABSENT):
            return (self.root / key).read_bytes()
        return None

    def names(self, folder: str) -> list[str]:
        with self._reading(), suppress(*_ABSENT):
            with os.scandir(self.root / folder) as entries:
                files = [entry.name for entry in entries if entry.is_file()]
            return sorted(name for name in files if not name.startswith("."))
        return []

    def remove(self, key: str) -> None:
        try:
            (self.root / key).unlink(missing_ok=True)
        except OSError as error:
            raise unwritable(self.root, error) from None

    def replace(self, key: str, data: bytes) -> None:
        try:
            write_whole(self.root / key, data)
        except OSError as error:
            raise unwritable(self.root, error) from None

    def keys(self, folder: str) -> list[str]:
        with self._reading():
            files = (path for path in (self.root / folder).rglob("*") if path.is_file())
            return sorted(path.relative_to(self.root).as_posix() for path in files)

    @contextmanager
    def _reading(self) -> Iterator[None]:
        """Raises Outage on a fault, which must not pass for an empty store with no holds."""
        try:
            yield
        except OSError as error:
            cause = f"the store cannot be read: {error.strerror}."
            raise Outage(cause, "Check its disk and its permissions.", self.root) from None

    def __str__(self) -> str:
        return str(self.root)


def unwritable(root: Path, error: OSError) -> Outage:
    return Outage(
        f"the store cannot be written: {error.strerror}. What it held is unharmed.",
        "Free some space, or set CLEARGATE_STORE to a folder that you may write to.",
        root,
    )
