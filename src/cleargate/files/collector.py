"""What an OpenTelemetry Collector's file exporter writes with `compression: zstd`.

Each message is compressed by itself, and follows its length in four bytes.
"""

from collections.abc import Iterator
from functools import partial
from typing import IO

import pyarrow as pa

from cleargate import limits
from cleargate.errors import InputError
from cleargate.files.workbook import damaged

_ZSTD = b"\x28\xb5\x2f\xfd"
_TORN_LINE = b"{\n"


def has_messages(head: bytes) -> bool:
    """Returns whether a file that starts with these eight bytes is in this form."""
    return head[4:8] == _ZSTD


def as_json_lines(file: IO[bytes], where: str) -> Iterator[bytes]:
    """Yields the file in chunks, as the Collector would have written it without compression."""
    while length := file.read(4):
        size = int.from_bytes(length, "big")
        if size > limits.FILE_BYTES:
            raise damaged(where)
        message = file.read(size)
        if not message or len(message) < size:  # the Collector may still be writing
            yield _TORN_LINE
        else:
            yield from _line(message, where)


def _line(message: bytes, where: str) -> Iterator[bytes]:
    try:
        with pa.CompressedInputStream(pa.BufferReader(message), "zstd") as unpacked:
            start = unpacked.read(1)
            if start != b"{":
                cause = "its messages are not JSON."
                raise InputError(cause, "Give the Collector's file exporter format: json.", where)
            yield start
            yield from iter(partial(unpacked.read, limits.MB), b"")
    except OSError:
        raise damaged(where) from None
    yield b"\n"
