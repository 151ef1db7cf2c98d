"""Some rows of a table that may be too large to read whole, in the columns that were asked for.

A column may have a dotted name, which points inside a record or a cell.
"""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import field, replace
from typing import Any

import pyarrow as pa

from cleargate.errors import InputError, short_list, suggest
from cleargate.files import dotted
from cleargate.files.cells import key
from cleargate.files.dotted import DAMAGED, MISSING
from cleargate.files.table import require_distinct
from cleargate.model.trace import ModelCall
from cleargate.model.value import value_class
from cleargate.traces.messages import sent_messages

ROWS = 65_536

Columns = Mapping[str, str]
"""Each column to read, and the setting that names it."""

_EXAMPLES = 20
_NAMED_DEPTH = 6


@value_class
class Batch:
    columns: Mapping[str, pa.Array]
    """By the names that were asked for: text, or the types of a format that has them."""
    place: Callable[[int], str]
    """Where a row is. This may be slow."""
    broken: Sequence[str] = ()
    """The place and the fault of each row that could not be split into cells."""
    damaged: Mapping[str, int] = field(default_factory=dict)
    """By dotted name: the rows in which it is blank, as it leads into JSON that cannot be read."""


def of_rows(
    columns: Columns, rows: Sequence[Sequence[str]], places: Sequence[str], broken: Sequence[str]
) -> Batch:
    """Returns a batch of rows that have a cell for each column, in order."""
    return Batch(_text_arrays(columns, rows), places.__getitem__, broken)


def _text_arrays(columns: Columns, rows: Sequence[Sequence[str]]) -> dict[str, pa.Array]:
    return {
        name: pa.array([row[index] for row in rows], pa.string())
        for index, name in enumerate(columns)
    }


def locate(header: Sequence[str], columns: Columns, where: str) -> list[int]:
    """Returns the index of each column in a header, whatever its case and spacing."""
    require_distinct(header, where, only={key(name) for name in columns})
    indexes = {key(name): index for index, name in enumerate(header) if name}
    if absent := [name for name in columns if key(name) not in indexes]:
        named = short_list(f"{name!r} ({columns[name]})" for name in absent)
        spare = indexes.keys() - {key(name) for name in columns}
        hints = (suggest(key(name), spare) for name in absent)
        advice = " ".join(hint for hint in hints if hint.startswith("Did"))
        if not advice:
            present = short_list((name[:60] for name in header if name), 20)
            advice = f"It has: {present or 'none'}."
        fix = f"{advice} Correct the suite, or add the column to the export."
        raise InputError(f"there is no column {named}.", fix, where)
    return [indexes[key(name)] for name in columns]


class _Number(str):
    """A JSON number as it was written: the version 1.10 is not 1.1."""


DECODER = json.JSONDecoder(
    parse_float=_Number, parse_int=_Number, parse_constant=_Number, strict=False
)


class FieldReader:
    """Reads the named fields of records, and remembers which of them no record had."""

    def __init__(self, columns: Columns) -> None:
        self.columns = columns
        self._parts = {name: name.split(".") for name in columns}
        self._unseen = dict(columns)
        self._examples: list[object] = []
        self._damaged: Counter[str] = Counter()

    def cells(self, record: dict[str, Any]) -> list[str]:
        values = [self._value(record, name) for name in self._parts]
        if DAMAGED in values:
            named = zip(self._parts, values, strict=True)
            self._damaged.update(name for name, value in named if value is DAMAGED)
            values = [MISSING if value is DAMAGED else value for value in values]
        if self._unseen:
            if len(self._examples) < _EXAMPLES:
                self._examples.append(record)
            for name, value in zip(self._parts, values, strict=True):
                if value is not MISSING:
                    self._unseen.pop(name, None)
        return [as_cell(value) for value in values]

    def _value(self, record: dict[str, Any], name: str) -> Any:
        parts = self._parts[name]
        # In a tool loop the last message is a tool's result, which is never an input.
        if parts[-2:] == ["-1", "content"] and self.columns[name].startswith("drift.inputs"):
            messages = sent_messages(opened(_look_up(record, parts[:-2])))
            if messages and messages[-1].role == "tool":
                return ModelCall(messages=messages).question
        return _look_up(record, parts)

    def take_damaged(self) -> Counter[str]:
        """Returns how many records since the last call had damaged JSON on the way to each name."""
        damaged, self._damaged = self._damaged, Counter()
        return damaged

    def require_all(self, where: str) -> None:
        """Refuses a name that no record had, as it is most likely misspelt."""
        if not (self._examples and self._unseen):
            return
        for name, setting in self._unseen.items():
            if all(_look_up(record, self._parts[name]) is DAMAGED for record in self._examples):
                cause = f"{name!r} ({setting}) leads into text that is not valid JSON."
                fix = "Export it as JSON. A cell may be cut short, or in Python's spelling."
                raise InputError(cause, fix, where)
        names = {key(name): name for record in self._examples for name in _dotted_names(record)}
        locate(list(names.values()), self._unseen, where)


class NestedColumns:
    """The columns of a table that must be read, where some names point inside a column."""

    def __init__(self, header: Sequence[str], wanted: Columns) -> None:
        known = {key(name) for name in header}
        holders = {name: _holder(name, known) for name in wanted}
        self.columns: dict[str, str] = {}
        for name, setting in wanted.items():
            self.columns.setdefault(holders[name], setting)
        self._inner = FieldReader(
            {name: why for name, why in wanted.items() if holders[name] != name}
        )
        self._holders = list({holders[name]: None for name in self._inner.columns})

    def opened(self, batches: Iterable[Batch], where: str) -> Iterator[Batch]:
        """Yields the batches with a column for each wanted name."""
        for batch in batches:
            if not self._holders:
                yield batch
                continue
            held = (
                batch.columns[name].to_pylist(maps_as_pydicts="lossy") for name in self._holders
            )
            rows = [
                self._inner.cells(dict(zip(self._holders, values, strict=True)))
                for values in zip(*held, strict=True)
            ]
            columns = {**batch.columns, **_text_arrays(self._inner.columns, rows)}
            yield replace(batch, columns=columns, damaged=self._inner.take_damaged())
        self._inner.require_all(where)


def as_cell(value: object) -> str:
    """Returns a value as the text of a cell. An object or a list becomes JSON."""
    if value is None or value is MISSING:
        return ""
    try:
        text = value if isinstance(value, str) else _as_json(value)
    except RecursionError:
        return ""
    return text if text.isascii() else text.encode(errors="replace").decode()  # lone surrogates


def opened(value: Any) -> Any:
    """Returns the object or list that a text holds as JSON, with its numbers as written."""
    return dotted.opened(value, DECODER)


def _look_up(value: Any, parts: Sequence[str]) -> Any:
    return dotted.look_up(value, parts, DECODER)


def _holder(name: str, known: set[str]) -> str:
    """Returns the longest start of the name that is a column, or else the name itself."""
    parts = name.split(".")
    starts = (".".join(parts[:end]) for end in range(len(parts), 0, -1))
    return next((start for start in starts if key(start) in known), name)


def _dotted_names(value: Any, prefix: str = "", depth: int = 0) -> Iterator[str]:
    """Yields the name of each innermost value, in the first three items of any list."""
    value = opened(value)
    if depth >= _NAMED_DEPTH or not isinstance(value, dict | list):
        return
    children = value.items() if isinstance(value, dict) else enumerate(value[:3])
    for name, child in children:
        inner_names = list(_dotted_names(child, f"{prefix}{name}.", depth + 1))
        yield from inner_names or [f"{prefix}{name}"]


def _as_json(value: object) -> str:
    if isinstance(value, dict):
        pairs = (f"{_as_json(str(name))}: {_as_json(item)}" for name, item in value.items())
        return f"{{{', '.join(pairs)}}}"
    if isinstance(value, list):
        return f"[{', '.join(map(_as_json, value))}]"
    if isinstance(value, _Number):
        return value
    return json.dumps(value, ensure_ascii=False, default=str)
