"""Versioned JSON records, kept by kind and name for one suite."""

from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from typing import TypeVar
from urllib.parse import quote, unquote

from cleargate.credentials import Environment
from cleargate.errors import InputError
from cleargate.model.fingerprint import fingerprint
from cleargate.model.record import Record, new_id, time_of
from cleargate.model.value import value_class
from cleargate.redaction import seal_json, unseal_json
from cleargate.store.blobs import Blobs, Folder

_LONGEST_NAME = 255  # of a file, on most disks


R = TypeVar("R", bound=Record)


@value_class
class Store:
    """One suite's part of the store. A change is a new record: only erasure rewrites one."""

    blobs: Blobs
    suite: str
    local: Path
    """This machine's folder for the suite's journals and cached answers."""

    def put(self, kind: str, name: str, record: Record) -> bool:
        """Returns False, and writes nothing, if the name is taken."""
        return self.put_json(kind, name, record.model_dump_json())

    def put_json(self, kind: str, name: str, text: str) -> bool:
        """As `put`, for a record whose JSON is at hand."""
        return self.put_bytes(kind, f"{name}.json", seal_json(text).encode())

    def get(self, kind: str, name: str, model: type[R]) -> R | None:
        data = self.get_bytes(kind, f"{name}.json")
        return None if data is None else self.parsed(data, kind, name, model)

    def parsed(self, data: bytes, kind: str, name: str, model: type[R]) -> R:
        where = f"{self.blobs}/{self._key(kind, name)}.json"
        if b"[secret:" in data:
            return model.parse(unseal_json(data.decode()), where)
        return model.parse(data, where)

    def next_id(self, kind: str) -> str:
        """Returns a new id that sorts after every record of this kind, whatever the clocks say."""
        new, last = new_id(), max(self.names(kind), default="")
        if new > last:
            return new
        with suppress(ValueError):
            return new_id(time_of(last) + timedelta(microseconds=1))
        return new

    def names(self, kind: str) -> list[str]:
        """Returns the records' names, sorted. Those made by `new_id` come oldest first."""
        return [name.removesuffix(".json") for name in self.files(kind) if name.endswith(".json")]

    def files(self, kind: str) -> list[str]:
        files = self.blobs.names(f"{_folder(self.suite)}/{kind}")
        return [unquote(file, errors="surrogateescape") for file in files]

    def all(self, kind: str, model: type[R]) -> list[R]:
        records = (self.get(kind, name, model) for name in self.names(kind))
        return [record for record in records if record]

    def put_bytes(self, kind: str, file: str, data: bytes) -> bool:
        if len(_safe(file)) > _LONGEST_NAME:
            raise InputError(f"the name {file[:40]!r}… is too long to store.", "Shorten it.")
        return self.blobs.create(self._key(kind, file), data)

    def get_bytes(self, kind: str, file: str) -> bytes | None:
        if len(_safe(file)) > _LONGEST_NAME:
            return None
        return self.blobs.read(self._key(kind, file))

    def discard(self, kind: str, name: str) -> None:
        """Deletes a record. Only for caches, and what passes between a run and its shards."""
        self.remove(kind, f"{name}.json")

    def every_file(self) -> list[tuple[str, str]]:
        """Returns the kind and the name of each file, whatever wrote it."""
        start = _folder(self.suite)
        keys = (key.removeprefix(f"{start}/").rpartition("/") for key in self.blobs.keys(start))
        return [(kind, unquote(file, errors="surrogateescape")) for kind, _, file in keys if kind]

    def overwrite(self, kind: str, file: str, data: bytes) -> None:
        self.blobs.replace(self._key(kind, file), data)

    def remove(self, kind: str, file: str) -> None:
        self.blobs.remove(self._key(kind, file))

    def _key(self, kind: str, file: str) -> str:
        return f"{_folder(self.suite)}/{kind}/{_safe(file)}"


def open_store(folder: Path, suite: str, environment: Environment) -> Store:
    """Returns the store at `CLEARGATE_STORE` (a folder or S3), or in the suite's `.cleargate/`."""
    address, root = environment.get("CLEARGATE_STORE"), folder / ".cleargate"
    if address and "://" in address:
        from cleargate.store.bucket import open_bucket

        return Store(open_bucket(address, environment), suite, root / _folder(suite))
    if address:
        root = Path(address).expanduser().resolve()
    return Store(Folder(root), suite, root / _folder(suite))


def _safe(name: str) -> str:
    """Returns the text as one file name, so that an id from outside cannot name another folder."""
    quoted = quote(name, safe="", errors="surrogateescape")
    return "%2E" + quoted[1:] if quoted.startswith(".") else quoted


def _folder(suite: str) -> str:
    """Returns the suite's folder name. Quoting makes another script up to twelve times as long."""
    safe = _safe(suite)
    return safe if len(safe) <= _LONGEST_NAME else f"{safe[:200]}-{fingerprint(suite)}"
