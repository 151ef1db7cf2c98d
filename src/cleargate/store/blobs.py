"""The small interface behind the store, and its folder on a disk."""

from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from cleargate.errors import Outage
from cleargate.files.text import write_whole


class Blobs(Protocol):
    """Bytes by key. A key is a `/`-separated path whose parts are safe as file names."""

    def create(self, key: str, data: bytes) -> bool:
        """Write whole or not at all. False, and nothing is written, if the key exists."""

    def read(self, key: str) -> bytes | None: ...

    def names(self, folder: str) -> list[str]:
        """The sorted names of the blobs directly in a folder."""


@dataclass(frozen=True)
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
        try:
            return (self.root / key).read_bytes()
        except (FileNotFoundError, NotADirectoryError):
            return None

    def names(self, folder: str) -> list[str]:
        return sorted(path.name for path in (self.root / folder).glob("[!.]*") if path.is_file())

    def __str__(self) -> str:
        return str(self.root)


def unwritable(root: Path, error: OSError) -> Outage:
    return Outage(
        f"the store cannot be written: {error.strerror}. What it held is unharmed.",
        "Free some space, or set CLEARGATE_STORE to a folder that you may write to.",
        root,
    )
