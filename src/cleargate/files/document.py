"""YAML, JSON and JSON Lines documents, with the line of every value at hand for errors.

YAML is built from libyaml's events, which is about twenty times as fast as a pure-Python loader
and lets scalars follow JSON's rules: `no`, `010` and `2026-03-04` are text.
"""

import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from cleargate import limits
from cleargate.errors import InputError, place
from cleargate.files.cells import Written
from cleargate.files.counting import refuse_too_many_fixtures
from cleargate.files.git import CONFLICT
from cleargate.files.json_values import JsonValue, json_values
from cleargate.files.packed import format_suffix
from cleargate.files.text import open_file, read_text

Location = Sequence[str | int]

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_JSON_LINES = (".jsonl", ".ndjson")
_INTEGER = re.compile(r"-?(0|[1-9][0-9]{0,99})")
_DECIMAL = re.compile(r"-?((0|[1-9][0-9]*)(\.[0-9]+)?|\.[0-9]+)([eE][-+]?[0-9]{1,2})?")
_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
_WORDS: dict[str, bool | None] = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
}


def as_written(value: object) -> object:
    """A number as the text that it was written with; anything else unchanged."""
    if isinstance(value, Written):
        return value.text
    return str(value) if type(value) in (int, float) else value


def plain(value: Any) -> Any:
    """The value in plain JSON types."""
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return float(value) if isinstance(value, Written) else value


def scalar(text: str) -> Any:
    """What unquoted text means."""
    if text in _WORDS:
        return _WORDS[text]
    if _INTEGER.fullmatch(text):
        return int(text)
    return Written(text) if _DECIMAL.fullmatch(text) else text


@dataclass(frozen=True)
class Document:
    path: Path
    value: Any
    text: str = ""
    lines: Sequence[int] = ()
    """For a file with one item on each line or row: the line of each."""

    def where(self, location: Location) -> str:
        """`file:line` of the value at a location, or of the nearest one around it."""
        if self.lines and location:
            return place(self.path, self.lines[int(location[0])])
        return place(self.path, self.line(location))

    def line(self, location: Location) -> int | None:
        return _line_of(self.text, location)


def read_document(path: Path) -> Document:
    """Returns a file that is not read as rows, such as a suite or a schema."""
    suffix = path.suffix.lower()
    with open_file(path) as file:
        if file.seekable():
            refuse_too_many_fixtures(file, path)
        if suffix in (".jsonl", ".ndjson"):
            return json_of_rows(json_values(file, place(path), ROW_DECODER, whole=True), path)
    text = read_text(path)
    if suffix == ".json" and text.strip():
        return Document(path, json_at(text, path), text)
    return parse_yaml(text, path)


def json_of_rows(found: Iterable[JsonValue], path: Path) -> Document:
    """Returns the file's one document, or else the list of its values. They were decoded by
    `ROW_DECODER`. Raises InputError at the first that is broken."""
    values, lines = [], []
    last = None
    for last in found:
        if last.error:
            json_at(last.text, path, last.line, ROW_DECODER)
        _require_storable(last.text, last.value, path, last.line)
        items = last.value if last.is_document and isinstance(last.value, list) else [last.value]
        values += items
        lines += [last.line] * len(items)
    is_alone = last and len(set(lines)) <= 1 and format_suffix(path.name) not in _JSON_LINES
    if last and is_alone:
        return Document(path, last.value, "\n" * (last.line - 1) + last.text)
    return Document(path, values, lines=lines)


def parse_yaml(text: str, path: Path) -> Document:
    return Document(path, _Builder(path).build(text), text)


class _KeyTwice(ValueError):
    pass


def _pairs(items: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(mapping := dict(items)) < len(items):
        raise _KeyTwice("a key is given twice")
    return mapping


def _constant(name: str) -> None:
    raise ValueError(f"{name} is not a JSON value")


_DECODER = json.JSONDecoder(object_pairs_hook=_pairs, parse_float=Written, parse_constant=_constant)
ROW_DECODER = json.JSONDecoder(
    object_pairs_hook=_pairs, parse_float=Written, parse_constant=lambda name: None, strict=False
)
"""As data is exported: pandas writes NaN for a blank, and other tools a raw tab in a text."""


def json_at(text: str, path: Path, line: int = 1, decoder: json.JSONDecoder = _DECODER) -> Any:
    """Strict JSON that starts on the given line of a file."""
    try:
        try:
            value = decoder.decode(text)
        except _KeyTwice:
            _Builder(path, line - 1).build(text)  # finds both places
            raise
    except ValueError as error:
        if isinstance(error, json.JSONDecodeError):
            line += error.lineno - 1
        cause = f"not valid JSON: {getattr(error, 'msg', error)}."
        fix = "Check the quotes, commas and brackets there. JSON has no comments."
        raise InputError(cause, fix, place(path, line)) from None
    except RecursionError:
        raise _too_deep(place(path, line)) from None
    _require_storable(text, value, path, line)
    return value


def _require_storable(text: str, value: Any, path: Path, line: int) -> None:
    if text.count("[") + text.count("{") > limits.NESTING and too_deep(value):
        raise _too_deep(place(path, line))
    if half_a_character(text, value):
        cause = "a \\uD… escape is half of a Unicode character."
        raise InputError(cause, "Add its other half, or remove it.", place(path, line))


def half_a_character(text: str, value: Any) -> bool:
    """Whether this JSON's escapes gave its value a lone surrogate, which no file can hold."""
    if _SURROGATE.search(text):
        try:
            json.dumps(value, ensure_ascii=False).encode()
        except UnicodeEncodeError:
            return True
    return False


def too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(limits.NESTING):
        groups = (one.values() if isinstance(one, dict) else one for one in level if _nests(one))
        if not (level := [item for group in groups for item in group if _nests(item)]):
            return False
    return True


def _nests(value: Any) -> bool:
    return isinstance(value, dict | list)


def _too_deep(where: str) -> InputError:
    return InputError(f"nested more than {limits.NESTING} deep.", "Flatten the data.", where)


class _Builder:
    def __init__(self, path: Path, offset: int = 0) -> None:
        self._path = path
        self._offset = offset
        self._anchors: dict[str, tuple[Any, int]] = {}
        self._values = 0
        self._aliased = 0

    def build(self, text: str) -> Any:
        self._events = yaml.parse(text, Loader=_LOADER)
        documents: list[Any] = []
        try:
            for event in self._events:
                if not isinstance(event, yaml.NodeEvent):
                    continue
                if (value := self._value(event, 1)) is not None:
                    documents.append(value)
                if len(documents) > 1:
                    raise self._error(event, "a second document starts.", "Remove the --- line.")
        except yaml.YAMLError as error:
            mark = getattr(error, "problem_mark", None)
            problem = getattr(error, "problem", None) or getattr(error, "reason", "")
            where = place(self._path, mark and mark.line + 1 + self._offset)
            if "nesting depth" in str(problem):  # libyaml reads ahead, and has a limit of its own
                raise _too_deep(where) from None
            fix = "Indent with spaces, and put quotes around text that holds ': ', '#' or '{'."
            if CONFLICT.search(text):
                problem, fix = (
                    "git could not merge it",
                    "Resolve the conflict between <<<<<<< and >>>>>>>.",
                )
            raise InputError(f"not valid YAML: {problem}.", fix, where) from None
        if self._aliased and too_deep(documents[0]):
            raise _too_deep(place(self._path))
        return documents[0] if documents else None

    def _value(self, event: Any, depth: int) -> Any:
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event)
        if event.tag not in (None, "tag:yaml.org,2002:str"):
            raise self._error(
                event, f"the tag {event.tag} is not supported.", "Remove or quote it."
            )
        before = self._values
        self._values += 1
        if isinstance(event, yaml.ScalarEvent):
            value = event.value if event.style or event.tag else scalar(event.value)
        elif depth > limits.NESTING:
            raise _too_deep(place(self._path, self._line(event)))
        elif isinstance(event, yaml.SequenceStartEvent):
            value = []
            while not isinstance(item := next(self._events), yaml.SequenceEndEvent):
                value.append(self._value(item, depth + 1))
        else:
            value = self._mapping(depth)
        if event.anchor:
            self._anchors[event.anchor] = (value, self._values - before)
        return value

    def _mapping(self, depth: int) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        seen: dict[str, Any] = {}
        while not isinstance(key := next(self._events), yaml.MappingEndEvent):
            if not isinstance(key, yaml.ScalarEvent):
                raise self._error(key, "a key must be text.", "Quote a value that starts with '{'.")
            if key.value in seen:
                cause = f"the key {key.value!r} is also on line {self._line(seen[key.value])}."
                raise self._error(key, cause, "Keep one of them.")
            seen[key.value] = key
            value = self._value(next(self._events), depth + 1)
            if key.value == "<<" and not key.style:
                for merged in value if isinstance(value, list) else [value]:
                    if not isinstance(merged, dict):
                        raise self._error(key, "<< merges mappings only.", "Name a mapping.")
                    mapping = merged | mapping
            else:
                mapping[key.value] = value
        return mapping

    def _alias(self, event: Any) -> Any:
        if event.anchor not in self._anchors:
            fix = f"Define &{event.anchor} above, or quote text that starts with '*'."
            raise self._error(event, f"*{event.anchor} names no anchor.", fix)
        value, size = self._anchors[event.anchor]
        self._values += size
        self._aliased += size
        if self._aliased > limits.ALIAS_VALUES:
            cause = f"aliases expand to more than {limits.ALIAS_VALUES:,} values."
            raise self._error(event, cause, "Use fewer aliases of aliases.")
        return value

    def _line(self, event: Any) -> int:
        return int(event.start_mark.line) + 1 + self._offset

    def _error(self, event: Any, cause: str, fix: str) -> InputError:
        return InputError(cause, fix, place(self._path, self._line(event)))


def _line_of(text: str, location: Location) -> int | None:
    try:
        node = yaml.compose(text, Loader=_LOADER)
    except yaml.YAMLError:
        return None
    line = node.start_mark.line + 1 if node else None
    for part in location:
        if isinstance(node, yaml.MappingNode):
            for key, value in node.value:
                if key.value == part:
                    node, line = value, key.start_mark.line + 1
                    break
        elif isinstance(node, yaml.SequenceNode) and part in range(len(node.value)):
            node = node.value[int(part)]
            line = node.start_mark.line + 1
    return line
