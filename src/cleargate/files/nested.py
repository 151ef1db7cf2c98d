"""The cells of a log's records, by dotted names."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa

from cleargate.errors import InputError
from cleargate.files import dotted
from cleargate.files.batch import Batch, Columns, locate
from cleargate.files.cells import key
from cleargate.files.dotted import DAMAGED, MISSING
from cleargate.model.trace import ModelCall
from cleargate.traces.messages import sent_messages

_EXAMPLES = 20
_NAMED_DEPTH = 6


class _Number(str):
    """A JSON number as it was written: the version 1.10 is not 1.1."""


DECODER = json.JSONDecoder(
    parse_float=_Number, parse_int=_Number, parse_constant=_Number, strict=False
)


class Fields:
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
            self._examples += [record][: _EXAMPLES - len(self._examples)]
            for name, value in zip(self._parts, values, strict=True):
                if value is not MISSING:
                    self._unseen.pop(name, None)
        return [as_cell(value) for value in values]

    def _value(self, record: dict[str, Any], name: str) -> Any:
        """In a tool loop the last message is a tool's result, which is never an input."""
        parts = self._parts[name]
        if parts[-2:] == ["-1", "content"] and self.columns[name].startswith("drift.inputs"):
            messages = sent_messages(opened(_dig(record, parts[:-2])))
            if messages and messages[-1].role == "tool":
                return ModelCall(messages=messages).question
        return _dig(record, parts)

    def take_damaged(self) -> Counter[str]:
        """By name, how many records since the last call had damaged JSON on the way to it."""
        damaged, self._damaged = self._damaged, Counter()
        return damaged

    def require_all(self, where: str) -> None:
        """Refuse a name that no record had, as it is most likely misspelt."""
        for name, setting in self._unseen.items():
            if self._examples and all(
                _dig(one, self._parts[name]) is DAMAGED for one in self._examples
            ):
                cause = f"{name!r} ({setting}) leads into text that is not valid JSON."
                fix = "Export it as JSON. A cell may be cut short, or in Python's spelling."
                raise InputError(cause, fix, where)
        if self._examples and self._unseen:
            names = {key(name): name for one in self._examples for name in _names(one, "", 0)}
            locate(list(names.values()), self._unseen, where)


class Nested:
    """The columns of a table that must be read, where some names point inside a column."""

    def __init__(self, header: Sequence[str], wanted: Columns) -> None:
        known = {key(name) for name in header}
        holders = {name: _holder(name, known) for name in wanted}
        self.columns: dict[str, str] = {}
        for name, setting in wanted.items():
            self.columns.setdefault(holders[name], setting)
        self._inner = Fields({name: why for name, why in wanted.items() if holders[name] != name})
        self._holders = list({holders[name]: None for name in self._inner.columns})

    def opened(self, batches: Iterable[Batch], where: str) -> Iterator[Batch]:
        """The batches with a column for each wanted name."""
        for batch in batches:
            if not self._holders:
                yield batch
                continue
            held = (batch.columns[one].to_pylist(maps_as_pydicts="lossy") for one in self._holders)
            records = (dict(zip(self._holders, r, strict=True)) for r in zip(*held, strict=True))
            rows = [self._inner.cells(record) for record in records]
            inner = {
                name: pa.array([row[index] for row in rows], pa.string())
                for index, name in enumerate(self._inner.columns)
            }
            yield replace(
                batch, columns={**batch.columns, **inner}, damaged=self._inner.take_damaged()
            )
        self._inner.require_all(where)


def as_cell(value: object) -> str:
    """A value as the text of a cell. An object or a list becomes JSON."""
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


def _dig(value: Any, parts: Sequence[str]) -> Any:
    return dotted.look_up(value, parts, DECODER)


def _holder(name: str, known: set[str]) -> str:
    """The longest start of the name that is a column. With none, the name itself."""
    parts = name.split(".")
    starts = (".".join(parts[:end]) for end in range(len(parts), 0, -1))
    return next((start for start in starts if key(start) in known), name)


def _names(value: Any, prefix: str, depth: int) -> Iterator[str]:
    value = opened(value)
    if depth < _NAMED_DEPTH and isinstance(value, dict | list):
        for name, item in value.items() if isinstance(value, dict) else enumerate(value[:3]):
            yield from list(_names(item, f"{prefix}{name}.", depth + 1)) or [f"{prefix}{name}"]


def _as_json(value: object) -> str:
    if isinstance(value, dict):
        pairs = (f"{_as_json(str(name))}: {_as_json(item)}" for name, item in value.items())
        return f"{{{', '.join(pairs)}}}"
    if isinstance(value, list):
        return f"[{', '.join(map(_as_json, value))}]"
    if isinstance(value, _Number):
        return value
    return json.dumps(value, ensure_ascii=False, default=str)
