"""The images and PDFs of a run's inputs, to be shown inside its page."""

from base64 import b64encode
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from cleargate import limits
from cleargate.errors import CleargateError
from cleargate.reports.report import Attachment
from cleargate.runs.stored_draws import ATTACHMENTS
from cleargate.store import Store
from cleargate.suite.attachments import KEY, PDF, media_type_of

PAGE_BYTES = 25 * limits.MB
"""The most that one page holds. The fixtures that need attention come first."""


class Files:
    def __init__(self, store: Store) -> None:
        self._store, self._room = store, PAGE_BYTES

    def of(self, input: Any) -> Iterator[Attachment]:
        if isinstance(input, dict) and input.keys() == {KEY, "sha256"}:
            yield self._file(str(input[KEY]), str(input["sha256"]))
        elif isinstance(input, dict | list):
            for value in input.values() if isinstance(input, dict) else input:
                yield from self.of(value)

    def _file(self, name: str, digest: str) -> Attachment:
        data = b""
        with suppress(CleargateError):
            data = (self._room > 0 and self._store.get_bytes(ATTACHMENTS, digest)) or b""
        self._room -= len(data)
        if self._room < 0 or not (media_type := media_type_of(data)):
            return Attachment(name)
        address = f"data:{media_type};base64,{b64encode(data).decode()}"
        return Attachment(name, address, media_type == PDF)
