"""Versioned JSON records, kept by kind and name for one suite."""

import json
import secrets
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Self, TypeVar
from urllib.parse import quote, unquote

from pydantic import BaseModel, ConfigDict, ValidationError

from cleargate.credentials import Environment
from cleargate.errors import InputError
from cleargate.store.blobs import Blobs, Folder

FORMAT = 1


def require_format(found: object, where: str | Path) -> None:
    if isinstance(found, int) and found > FORMAT:
        cause = f"this is format {found}, and this cleargate reads up to format {FORMAT}."
        raise InputError(cause, "Upgrade cleargate.", where)


class Record(BaseModel):
    """The base of everything stored as JSON."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    format: int = FORMAT

    @classmethod
    def parse(cls, data: bytes | str, where: str | Path) -> Self:
        mend = "Restore the file from git or a backup, or remove it."
        try:
            fields = json.loads(data)
            require_format(fields.get("format") if isinstance(fields, dict) else None, where)
            return cls.model_validate(fields)
        except ValidationError as error:
            first = error.errors()[0]
            cause = f"{'.'.join(map(str, first['loc']))}: {first['msg']}"
            raise InputError(f"the record is damaged ({cause}).", mend, where) from None
        except (ValueError, RecursionError) as error:
            raise InputError(f"the record is damaged ({error}).", mend, where) from None


R = TypeVar("R", bound=Record)


@dataclass(frozen=True)
class Store:
    """One suite's part of the store. Nothing is changed or removed: a change is a new record."""

    blobs: Blobs
    suite: str
    local: Path
    """This machine's folder for the suite's journals and cached answers."""

    def put(self, kind: str, name: str, record: Record) -> bool:
        """False, and nothing is written, if the name is taken."""
        return self.put_bytes(kind, f"{name}.json", record.model_dump_json().encode())

    def get(self, kind: str, name: str, model: type[R]) -> R | None:
        data = self.get_bytes(kind, f"{name}.json")
        where = f"{self.blobs}/{self._key(kind, name)}.json"
        return None if data is None else model.parse(data, where)

    def names(self, kind: str) -> list[str]:
        """Sorted, and so oldest first for names made by `new_id`."""
        files = self.blobs.names(f"{_safe(self.suite)}/{kind}")
        return [unquote(file.removesuffix(".json")) for file in files if file.endswith(".json")]

    def all(self, kind: str, model: type[R]) -> list[R]:
        return [record for name in self.names(kind) if (record := self.get(kind, name, model))]

    def put_bytes(self, kind: str, file: str, data: bytes) -> bool:
        return self.blobs.create(self._key(kind, file), data)

    def get_bytes(self, kind: str, file: str) -> bytes | None:
        return self.blobs.read(self._key(kind, file))

    def _key(self, kind: str, file: str) -> str:
        return f"{_safe(self.suite)}/{kind}/{_safe(file)}"


def open_store(folder: Path, suite: str, environment: Environment) -> Store:
    """`CLEARGATE_STORE`, or `.cleargate/` in the suite's folder."""
    address = environment.get("CLEARGATE_STORE")
    if address and "://" in address:
        raise InputError("CLEARGATE_STORE is not a folder.", "Set it to a folder's path.")
    root = Path(address).expanduser().resolve() if address else folder / ".cleargate"
    return Store(Folder(root), suite, root / _safe(suite))


def new_id() -> str:
    """A name that sorts by time and that no other machine will choose."""
    return f"{datetime.now(UTC):%Y%m%dT%H%M%S%f}-{secrets.token_hex(2)}"


def _safe(name: str) -> str:
    """One file name, whatever the text: an id from outside cannot name another folder."""
    quoted = quote(name, safe="")
    return "%2E" + quoted[1:] if quoted.startswith(".") else quoted
