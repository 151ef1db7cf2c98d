"""Fields inside a record, by a dotted name such as `request.messages.-1.content`.

A part of the name is a key, or a place in a list, where -1 is the last. JSON that is held as text
is opened on the way.
"""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

import pyarrow as pa

from cleargate.errors import InputError
from cleargate.files.batch import Batch, Columns, locate
from cleargate.files.cells import key
from cleargate.model.trace import ModelCall
from cleargate.traces.messages import sent_messages

_ABSENT: Any = object()
_DAMAGED: Any = object()
_PLACE = re.compile(r"-?[0-9]{1,9}")
_FENCE = re.compile(r"\A```\w*|```\Z")
_EXAMPLES = 20
_NAMED_DEPTH = 6
_key = lru_cache(maxsize=4096)(key)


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
        if _DAMAGED in values:
            named = zip(self._parts, values, strict=True)
            self._damaged.update(name for name, value in named if value is _DAMAGED)
            values = [_ABSENT if value is _DAMAGED else value for value in values]
        if self._unseen:
            self._examples += [record][: _EXAMPLES - len(self._examples)]
            for name, value in zip(self._parts, values, strict=True):
                if value is not _ABSENT:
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
                _dig(one, self._parts[name]) is _DAMAGED for one in self._examples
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
    if value is None or value is _ABSENT:
        return ""
    try:
        text = value if isinstance(value, str) else _as_json(value)
    except RecursionError:
        return ""
    return text if text.isascii() else text.encode(errors="replace").decode()  # lone surrogates


def opened(value: Any) -> Any:
    """The object or list that a text holds as JSON. Any other value is returned as it is."""
    return _opened_text(value) if isinstance(value, str) else value


@lru_cache(maxsize=16)
def _opened_text(text: str) -> Any:
    if not (bare := _json_in(text)):
        return text
    try:
        return opened(DECODER.decode(bare))  # some exports encode it twice
    except (ValueError, RecursionError):
        return text


def _json_in(text: str) -> str:
    """The text without any code fence if it starts as an object or a list does, or else blank."""
    bare = _FENCE.sub("", text.strip()).strip()
    return bare if bare.startswith(("{", "[", '"{', '"[')) else ""


def _dig(value: Any, parts: Sequence[str]) -> Any:
    if not parts:
        return value
    value = opened(value)
    if isinstance(value, list) and _PLACE.fullmatch(parts[0]):
        place = int(parts[0])
        return _dig(value[place], parts[1:]) if -len(value) <= place < len(value) else _ABSENT
    if not isinstance(value, dict):
        return _DAMAGED if isinstance(value, str) and _json_in(value) else _ABSENT
    if parts[0] in value and (found := _dig(value[parts[0]], parts[1:])) is not _ABSENT:
        return found
    # A key may be spelled another way, and may hold dots of its own.
    by_key = {_key(str(name)): item for name, item in value.items() if name != parts[0]}
    for end in range(1, len(parts) + 1):
        name = _key(".".join(parts[:end]))
        if name in by_key and (found := _dig(by_key[name], parts[end:])) is not _ABSENT:
            return found
    return _ABSENT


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
