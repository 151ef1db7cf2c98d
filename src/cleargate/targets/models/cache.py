"""Answers that were paid for once, by their whole request and the draw's number."""

import hashlib
import json
import secrets
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cleargate.redaction import has_hidden_part, seal_json, unseal_json

_FORMAT = 1


@dataclass(frozen=True)
class CacheEntry:
    """A file that starts with the hash of its name and the rest, so any damage is a miss."""

    path: Path

    @classmethod
    def of(cls, folder: Path, address: str, body: bytes, number: int) -> "CacheEntry":
        key = hashlib.sha256(json.dumps([_FORMAT, address, number]).encode() + body).hexdigest()
        return cls(folder / key[:2] / key[2:])

    def read(self) -> tuple[Any, float] | None:
        """The provider's response, and how long it took then."""
        try:
            checksum, _, content = self.path.read_bytes().partition(b"\n")
        except OSError:
            return None
        if checksum != self._checksum(content):
            return None
        text = unseal_json(content.decode())
        if has_hidden_part(text):
            return None
        data, latency = json.loads(text)
        return data, latency

    def write(self, data: Any, latency: float) -> None:
        """Never raises: a full disk must not cost the answer. The checksum spares an fsync."""
        content = seal_json(json.dumps([data, latency])).encode()
        draft = self.path.with_name(f".writing-{secrets.token_hex(8)}")
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            draft.write_bytes(self._checksum(content) + b"\n" + content)
            draft.replace(self.path)
        except OSError:
            with suppress(OSError):
                draft.unlink()

    def _checksum(self, content: bytes) -> bytes:
        return hashlib.sha256(self.path.name.encode() + content).hexdigest().encode()
