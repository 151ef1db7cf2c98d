"""The JSON values of a file: one to a line, or each printed over as many lines as it needs."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import IO, Any, NamedTuple

from cleargate import limits
from cleargate.errors import InputError
from cleargate.files.table import is_empty
from cleargate.files.text import read_blocks

_ONE_LONG_LINE = re.compile(rb'\s*(\[|\{\s*"resource(Spans|Logs)")')
# A first line that opens a list or an object, and ends where no value can end.
_DOCUMENT = re.compile(rb"\s*(\[|\{[ \t]*\n|\{[^\n]*([\[{:]|[^}\s][ \t]*,)[ \t]*\n)")
_GAP = re.compile(r"[\s,]*")


class JsonValue(NamedTuple):
    line: int
    text: str
    value: Any = None
    error: Exception | None = None
    """Why the text is not one whole value."""
    is_document: bool = False
    """It may hold the whole of the file. Nothing after a broken one can be read."""


def json_values(
    file: IO[bytes], where: str, decoder: json.JSONDecoder, *, whole: bool = False
) -> Iterator[JsonValue]:
    """Yields the file's values. With `whole`, it is small enough to keep, even as one line."""
    is_long = whole or _ONE_LONG_LINE.match(file.read(64))
    file.seek(0)
    longest_line = limits.FILE_BYTES if is_long else limits.ROW_BYTES
    blocks = read_blocks(file, where, longest_line)
    head = next(blocks, b"")
    if _DOCUMENT.match(head) and not _is_torn_line(head, decoder):
        return _documents(chain([head], blocks), where, decoder)
    return _lines(chain([head], blocks), decoder)


def _is_torn_line(head: bytes, decoder: json.JSONDecoder) -> bool:
    """Whether the first line only looks like a document's start: the next is a whole record."""
    first, _, rest = head.lstrip().partition(b"\n")
    if first.startswith(b"[") or first.rstrip().endswith((b"{", b"[")):
        return False
    second = next(_lines([rest.partition(b"\n")[0] + b"\n"], decoder), None)
    return second is not None and isinstance(second.value, dict)


def json_lines(blocks: Iterable[bytes]) -> Iterator[tuple[int, str]]:
    """Yields the number and the text of each line that is not blank."""
    lines = (line for block in blocks for line in block.decode().split("\n")[:-1])
    for number, line in enumerate(lines, 1):
        if not is_empty([line]):
            yield number, line.lstrip("\ufeff").rstrip(", ")


def _lines(blocks: Iterable[bytes], decoder: json.JSONDecoder) -> Iterator[JsonValue]:
    for number, text in json_lines(blocks):
        try:
            yield JsonValue(number, text, decoder.decode(text))
        except (ValueError, RecursionError) as error:
            yield JsonValue(number, text, error=error)


def _documents(
    blocks: Iterable[bytes], where: str, decoder: json.JSONDecoder
) -> Iterator[JsonValue]:
    data = bytearray()
    for block in blocks:
        data += block
        if len(data) > limits.FILE_BYTES:
            cause = f"a JSON array is read whole, up to {limits.FILE_BYTES // limits.MB} MB."
            raise InputError(cause, "Write one object to a line.", where)
    text = data.decode()
    line, start, end = 1, 0, 0
    while (gap := _GAP.match(text, end)) and gap.end() < len(text):
        line += text.count("\n", start, gap.end())
        start = gap.end()
        try:
            value, end = decoder.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            yield JsonValue(line, text[start:], error=error, is_document=True)
            return
        yield JsonValue(line, text[start:end], value, is_document=True)
