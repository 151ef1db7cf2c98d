"""JSON Lines of any size, or one JSON document, as rows. A nested field has a dotted name."""

import json
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import IO

from cleargate.errors import InputError
from cleargate.files.batch import Batch, of_rows
from cleargate.files.json_values import json_values
from cleargate.files.nested import DECODER, Fields
from cleargate.files.traces import model_calls
from cleargate.traces.otlp import is_otlp

_ROWS = 8192  # a row may hold a whole conversation

Placed = Iterator[tuple[str, object]]
"""Each value with its place in the file. None stands for one that cannot be read."""


def read_values(file: IO[bytes], where: str, decoder: json.JSONDecoder) -> Placed:
    """Yields the file's lines, or the items of its one document."""
    items = 0
    for found in json_values(file, where, decoder):
        if not found.is_document:
            yield f"{where}:{found.line}", found.value
            continue
        if found.error:
            raise InputError(f"not valid JSON: {found.error}.", "Export it again.", where)
        for item in found.value if isinstance(found.value, list) else [found.value]:
            items += 1
            yield f"{where}, item {items}", item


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
