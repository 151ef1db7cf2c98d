"""Reads text files in whatever encoding an editor or a spreadsheet chose, and writes files."""

import codecs
import math
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, pairwise
from math import ceil
from pathlib import Path
from typing import IO

import charset_normalizer

from cleargate import limits
from cleargate.errors import InputError, place, unreadable

BLOCK_BYTES = 8 * limits.MB

_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
_WITHOUT_BOM = ["utf_16_le", "utf_16_be", "utf_32_le", "utf_32_be"]
_PROBE_BYTES = 4096


def encoding_of(data: bytes) -> str:
    """Returns the codec for these bytes. If they are damaged text, decoding with it fails."""
    # Any two bytes are some UTF-16 character, so a short `5€` would be read as Chinese.
    candidates = _ENCODINGS + _WITHOUT_BOM if b"\0" in data else _ENCODINGS
    match = charset_normalizer.from_bytes(
        data,
        cp_isolation=candidates,
        threshold=math.inf,  # fixtures may well look like noise
        preemptive_behaviour=False,  # a `charset=` in a fixture says nothing of the file
    ).best()
    if match is None or _is_damaged_unicode(data, match):
        return "utf_8"
    return match.encoding


def _is_damaged_unicode(data: bytes, match: charset_normalizer.CharsetMatch) -> bool:
    """Some other encoding fits nearly any bytes, and would garble such text in silence."""
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)):
        return not match.bom
    # Windows-1252 text practically never holds a valid UTF-8 sequence.
    return match.encoding == "cp1252" and not data.decode("utf_8", "ignore").isascii()


@contextmanager
def open_file(path: Path) -> Iterator[IO[bytes]]:
    """Opens a user's file. Raises InputError if it is missing, unreadable or too large."""
    try:
        require_size(path.stat().st_size, path)
        with path.open("rb") as file:
            yield file
    except OSError as error:
        raise unreadable(path, error) from None


def require_size(size: int, path: Path) -> None:
    """Raises InputError if a file of so many bytes is too large to be read whole."""
    if size > limits.FILE_BYTES:
        most = limits.FILE_BYTES // limits.MB
        cause = f"the file has {ceil(size / limits.MB)} MB; the limit is {most} MB."
        raise InputError(cause, "Split it into smaller files.", path)


def read_bytes(path: Path) -> bytes:
    with open_file(path) as file:
        return file.read()


def read_text(path: Path) -> str:
    """Returns the file's text, with no byte-order mark and with `\\n` line ends."""
    text = _decode(read_bytes(path), place(path), from_start=True)
    return text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def read_blocks(file: IO[bytes], where: str, longest_line: int = 0) -> Iterator[bytes]:
    """Yields a text file of any size, as blocks of whole lines in UTF-8.

    Every line ends in `\\n`, the last one too, and the first has no byte-order mark.
    """
    longest_line = longest_line or limits.ROW_BYTES
    rest = b""
    first = True
    chunks = (chunk for chunk in read_chunks(file, where) if chunk)
    for data, following in pairwise(chain(chunks, [b""])):
        if not following and not data.endswith(b"\n"):
            data += b"\n"
        newline = data.rfind(b"\n")
        # A `\r` at the very end may be half of a line end.
        end = max(newline, data.rfind(b"\r", newline + 1, -1)) + 1
        if end:
            block, rest = b"".join((rest, memoryview(data)[:end])), data[end:]
            yield _as_utf8(block, where, first)
            first = False
        else:
            rest += data
            if len(rest) > longest_line:
                cause = f"a line is longer than the limit of {longest_line // limits.MB} MB."
                raise InputError(cause, "Write one row to a line.", where)


def read_chunks(file: IO[bytes], where: str) -> Iterator[bytes]:
    """Yields the file's bytes, with UTF-16 and UTF-32 as UTF-8 so that a line end is one byte."""
    head = file.read(_PROBE_BYTES)
    file.seek(0)
    # Ending on ASCII at a multiple of four bytes cuts no character in two, in any encoding.
    end = next(n for n in range(_PROBE_BYTES, -1, -4) if head[n - 2 : n].isascii())
    encoding = encoding_of(head[:end] or head)
    wide = encoding.startswith(("utf_16", "utf_32"))
    decoder = codecs.getincrementaldecoder(encoding)()
    try:
        while data := file.read(BLOCK_BYTES):
            yield decoder.decode(data).encode() if wide else data
    except UnicodeError:
        raise _not_text("this", encoding, where) from None


def _as_utf8(block: bytes, where: str, first: bool) -> bytes:
    if first:
        block = block.removeprefix(codecs.BOM_UTF8)
    # Each block is decoded alone, as the first accent may come a million rows in.
    if not block.isascii():
        try:
            block.decode()  # it is UTF-8 already, and a copy would be wasted
        except UnicodeDecodeError:
            block = _decode(block, where, from_start=first).encode()
    return block.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in block else block


def _decode(data: bytes, where: str, *, from_start: bool) -> str:
    encoding = encoding_of(data)
    try:
        return data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        what = f"line {line}" if from_start else "this"
        raise _not_text(what, encoding, where) from None


def _not_text(what: str, encoding: str, where: str) -> InputError:
    cause = f"{what} is not valid {encoding.upper().replace('_', '-')} text."
    return InputError(cause, "Save the file as UTF-8.", where)


def write_whole(path: Path, data: bytes, *, replace: bool = True) -> None:
    """Writes a file that appears whole or not at all, even on a full disk or in a crash.

    Without `replace`, raises FileExistsError for all but the first of any number of writers.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".writing-") as folder:
        draft = Path(folder, "draft")
        with draft.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        publish = os.replace if replace else os.link
        publish(draft, path)


def write_output(path: Path, content: str | bytes) -> None:
    """Writes a file that a user asked for. It may be a link, or a device such as /dev/stdout."""
    data = content.encode() if isinstance(content, str) else content
    try:
        if path.exists() and not path.is_file():
            path.write_bytes(data)
        else:
            write_whole(path.resolve(), data)
    except OSError as error:
        fix = "Name a file in a folder that you may write to, and that has room."
        raise InputError(f"cannot be written: {error.strerror}.", fix, path) from None
