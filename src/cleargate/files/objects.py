"""JSON Lines of any size, or one JSON document, as rows. A nested field has a dotted name."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, islice
from typing import IO

from cleargate import limits
from cleargate.errors import InputError
from cleargate.files.batch import Batch, of_rows
from cleargate.files.layout import is_empty
from cleargate.files.nested import DECODER, Fields
from cleargate.files.text import read_blocks
from cleargate.files.traces import model_calls
from cleargate.traces.otlp import is_otlp

_ROWS = 8192  # a row may hold a whole conversation
_ONE_LONG_LINE = re.compile(rb'\s*(\[|\{\s*"resource(Spans|Logs)")')
_DOCUMENT = re.compile(rb"\s*(\[|\{[ \t]*\n)")
_SPACE = re.compile(r"[\s,]*")

Placed = Iterator[tuple[str, object]]
"""Each value with its place in the file. None stands for one that cannot be read."""


def read_values(file: IO[bytes], where: str, decoder: json.JSONDecoder) -> Placed:
    """Returns the file's lines, or the items of its one document."""
    longest = limits.FILE_BYTES if _ONE_LONG_LINE.match(file.read(64)) else limits.ROW_BYTES
    file.seek(0)
    blocks = read_blocks(file, where, longest)
    head = next(blocks, b"")
    read = _document if _DOCUMENT.match(head) else _lines
    return read(chain([head], blocks), where, decoder)


def read_objects(file: IO[bytes], fields: Fields, where: str) -> Iterator[Batch]:
    records = _records(read_values(file, where, DECODER))
    while True:
        rows, places, broken = [], [], []
        for place, record in islice(records, _ROWS):
            if isinstance(record, dict):
                rows.append(fields.cells(record))
                places.append(place)
            else:
                broken.append(f"{place}: not one whole JSON object")
        if not rows and not broken:
            return
        yield replace(of_rows(fields.columns, rows, places, broken), damaged=fields.take_damaged())


def _records(values: Placed) -> Placed:
    """The values as they are, except that an OTLP export gives a record for each model call."""
    for place, value in values:
        if not (isinstance(value, dict) and is_otlp(value)):
            yield place, value
            continue
        try:
            for number, call in enumerate(model_calls(value), 1):
                yield f"{place}, model call {number}", call
        except (AttributeError, KeyError, TypeError, ValueError, OverflowError, RecursionError):
            yield place, None


def _lines(blocks: Iterable[bytes], where: str, decoder: json.JSONDecoder) -> Placed:
    lines = (line for block in blocks for line in block.decode().split("\n")[:-1])
    for number, line in enumerate(lines, 1):
        if not is_empty([line]):
            try:
                yield f"{where}:{number}", decoder.decode(line.lstrip("\ufeff").rstrip(", "))
            except (ValueError, RecursionError):
                yield f"{where}:{number}", None


def _document(blocks: Iterable[bytes], where: str, decoder: json.JSONDecoder) -> Placed:
    """The items of an array, or objects that are each printed over many lines."""
    data = bytearray()
    for block in blocks:
        data += block
        if len(data) > limits.FILE_BYTES:
            cause = f"a JSON array is read whole, up to {limits.FILE_BYTES // limits.MB} MB."
            raise InputError(cause, "Write one object to a line.", where)
    text, end = data.decode(), 0
    items: list[object] = []
    try:
        while (gap := _SPACE.match(text, end)) and gap.end() < len(text):
            value, end = decoder.raw_decode(text, gap.end())
            items += value if isinstance(value, list) else [value]
    except (ValueError, RecursionError) as error:
        raise InputError(f"not valid JSON: {error}.", "Export it again.", where) from None
    return ((f"{where}, item {number}", item) for number, item in enumerate(items, 1))
