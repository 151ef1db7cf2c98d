"""A text file of any size, as blocks of whole lines in UTF-8."""

import codecs
from collections.abc import Iterator
from typing import IO

from cleargate import limits
from cleargate.errors import InputError
from cleargate.files.text import encoding_of

BLOCK_BYTES = 8 * limits.MB


def read_blocks(file: IO[bytes], where: str) -> Iterator[bytes]:
    """Every line ends in `\\n`, the last one too, and the first has no byte-order mark."""
    rest = b""
    first = True
    for data in _narrow(file, where):
        # A `\r` at the very end may be half of a line end.
        end = max(data.rfind(b"\n"), data.rfind(b"\r", data.rfind(b"\n") + 1, -1)) + 1
        if end:
            block, rest = b"".join((rest, memoryview(data)[:end])), data[end:]
            yield _plain(block.removeprefix(codecs.BOM_UTF8) if first else block, where)
            first = False
        elif len(rest := rest + data) > limits.ROW_BYTES:
            cause = f"a line is longer than the limit of {limits.ROW_BYTES // limits.MB} MB."
            raise InputError(cause, "Write one row to a line.", where)
    if rest:
        yield _plain(rest.removeprefix(codecs.BOM_UTF8) + b"\n", where)


def _narrow(file: IO[bytes], where: str) -> Iterator[bytes]:
    """The bytes, in an encoding in which a line end is one byte."""
    data = file.read(BLOCK_BYTES)
    encoding = encoding_of(data[:4096])
    wide = encoding.startswith(("utf-16", "utf-32"))
    decoder = codecs.getincrementaldecoder(encoding)()
    while data:
        try:
            yield decoder.decode(data).encode() if wide else data
        except UnicodeError:
            raise _not_text(encoding, where) from None
        data = file.read(BLOCK_BYTES)


def _plain(block: bytes, where: str) -> bytes:
    # Each block is judged alone, as the first accent may come a million rows in.
    if not block.isascii():
        try:
            block.decode()
        except UnicodeDecodeError:
            encoding = encoding_of(block.removeprefix(codecs.BOM_UTF8))
            try:
                block = block.decode(encoding).encode()
            except UnicodeError:
                raise _not_text(encoding, where) from None
    return block.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in block else block


def _not_text(encoding: str, where: str) -> InputError:
    return InputError(f"this is not valid {encoding.upper()} text.", "Save it as UTF-8.", where)
