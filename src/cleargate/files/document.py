"""YAML, JSON and JSON Lines documents, with the line of every value at hand for errors.

YAML is built from libyaml's events, which is about twenty times as fast as a pure-Python loader
and lets scalars follow JSON's rules: `no`, `010` and `2026-03-04` are text.
"""

import json
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import IO, Any

import yaml

from cleargate import limits
from cleargate.errors import InputError, place
from cleargate.files.cells import WrittenNumber
from cleargate.files.git import CONFLICT
from cleargate.files.json_values import JsonValue, json_lines, json_values
from cleargate.files.packed import YAML, format_suffix
from cleargate.files.text import open_file, read_blocks, read_chunks, read_text
from cleargate.model.value import value_class

Location = Sequence[str | int]

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_JSON_LINES = (".jsonl", ".ndjson")
_INTEGER = re.compile(r"-?(0|[1-9][0-9]{0,99})")
_DECIMAL = re.compile(r"-?((0|[1-9][0-9]*)(\.[0-9]+)?|\.[0-9]+)([eE][-+]?[0-9]{1,2})?")
_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
_JSON_LIST = re.compile(r'\A(\xef\xbb\xbf)?\s*\[\s*|"fixtures"\s*:\s*\[\s*')
_JSON_COMMA = re.compile(r"\s*,\s*")
_WORDS: dict[str, bool | None] = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
}


def as_written(value: object) -> object:
    """Returns a number as the text that it was written with; anything else unchanged."""
    if isinstance(value, WrittenNumber):
        return value.text
    return str(value) if type(value) in (int, float) else value


def plain(value: Any) -> Any:
    """Returns the value in plain JSON types."""
    if isinstance(value, str):
        return value
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return float(value) if isinstance(value, WrittenNumber) else value


def scalar(text: str) -> Any:
    """Returns what unquoted text means."""
    if text in _WORDS:
        return _WORDS[text]
    if _INTEGER.fullmatch(text):
        return int(text)
    return WrittenNumber(text) if _DECIMAL.fullmatch(text) else text


@value_class
class Document:
    path: Path
    value: Any
    text: str = ""
    lines: Sequence[int] = ()
    """For a file with one item on each line or row: the line of each."""

    @cached_property
    def folder(self) -> Path:
        return self.path.parent

    def where(self, location: Location) -> str:
        """Returns `file:line` of the value at a location, or of the nearest one around it."""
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
        if suffix in _JSON_LINES:
            return json_of_rows(json_values(file, place(path), ROW_DECODER, whole=True), path)
    text = read_text(path)
    if suffix == ".json" and text.strip():
        return Document(path, json_at(text, path), text)
    return parse_yaml(text, path)


def json_of_rows(rows: Iterable[JsonValue], path: Path) -> Document:
    """Returns the file's one document, or else the list of its values. They were decoded by
    `ROW_DECODER`. Raises InputError at the first that is broken."""
    values, lines = [], []
    row = None
    for row in rows:
        if row.error:
            json_at(row.text, path, row.line, ROW_DECODER)  # raises it, with its place
        _require_storable(row.text, row.value, path, row.line)
        items = row.value if row.is_document and isinstance(row.value, list) else [row.value]
        values += items
        lines += [row.line] * len(items)
    if row and len(set(lines)) <= 1 and format_suffix(path.name) not in _JSON_LINES:
        return Document(path, row.value, "\n" * (row.line - 1) + row.text)
    return Document(path, values, lines=lines)


def parse_yaml(text: str, path: Path) -> Document:
    return Document(path, _YamlBuilder(path).build(text), text)


class _KeyTwice(ValueError):
    pass


def _distinct_keys(items: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping = dict(items)
    if len(mapping) < len(items):
        raise _KeyTwice("a key is given twice")
    return mapping


def _refuse_constant(name: str) -> None:
    raise ValueError(f"{name} is not a JSON value")


_DECODER = json.JSONDecoder(
    object_pairs_hook=_distinct_keys, parse_float=WrittenNumber, parse_constant=_refuse_constant
)
ROW_DECODER = json.JSONDecoder(
    object_pairs_hook=_distinct_keys,
    parse_float=WrittenNumber,
    parse_constant=lambda name: None,
    strict=False,
)
"""As data is exported: pandas writes NaN for a blank, and other tools a raw tab in a text."""


def json_at(text: str, path: Path, line: int = 1, decoder: json.JSONDecoder = _DECODER) -> Any:
    """Parses strict JSON that starts on the given line of a file."""
    try:
        try:
            value = decoder.decode(text)
        except _KeyTwice:
            _YamlBuilder(path, line - 1).build(text)  # finds both places
            raise
    except ValueError as error:
        if isinstance(error, json.JSONDecodeError):
            line += error.lineno - 1
        cause = f"not valid JSON: {getattr(error, 'msg', error)}."
        fix = "Check the quotes, commas and brackets there. JSON has no comments."
        raise InputError(cause, fix, place(path, line)) from None
    except RecursionError:
        raise _nesting_error(place(path, line)) from None
    _require_storable(text, value, path, line)
    return value


def _require_storable(text: str, value: Any, path: Path, line: int) -> None:
    if text.count("[") + text.count("{") > limits.NESTING and is_too_deep(value):
        raise _nesting_error(place(path, line))
    if has_lone_surrogate(text, value):
        cause = "a \\uD… escape is half of a Unicode character."
        raise InputError(cause, "Add its other half, or remove it.", place(path, line))


def has_lone_surrogate(text: str, value: Any) -> bool:
    """Whether this JSON's escapes gave its value a lone surrogate, which no file can hold."""
    if _SURROGATE.search(text):
        try:
            json.dumps(value, ensure_ascii=False).encode()
        except UnicodeEncodeError:
            return True
    return False


def is_too_deep(value: Any) -> bool:
    level = _containers([value])
    for _ in range(limits.NESTING):
        level = [inner for container in level for inner in _containers(container)]
        if not level:
            return False
    return True


def _containers(parent: dict[str, Any] | list[Any]) -> list[Any]:
    """Returns the objects and lists that are directly inside."""
    children = parent.values() if isinstance(parent, dict) else parent
    return [child for child in children if isinstance(child, dict | list)]


def _nesting_error(where: str) -> InputError:
    return InputError(f"nested more than {limits.NESTING} deep.", "Flatten the data.", where)


class _YamlBuilder:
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
                value = self._value(event, 1)
                if value is not None:
                    documents.append(value)
                if len(documents) > 1:
                    raise self._error(event, "a second document starts.", "Remove the --- line.")
        except yaml.YAMLError as error:
            mark = getattr(error, "problem_mark", None)
            problem = getattr(error, "problem", None) or getattr(error, "reason", "")
            where = place(self._path, mark and mark.line + 1 + self._offset)
            if "nesting depth" in str(problem):  # libyaml reads ahead, and has a limit of its own
                raise _nesting_error(where) from None
            fix = "Indent with spaces, and put quotes around text that holds ': ', '#' or '{'."
            if CONFLICT.search(text):
                problem = "git could not merge it"
                fix = "Resolve the conflict between <<<<<<< and >>>>>>>."
            raise InputError(f"not valid YAML: {problem}.", fix, where) from None
        if self._aliased and is_too_deep(documents[0]):
            raise _nesting_error(place(self._path))
        return documents[0] if documents else None

    def _value(self, event: Any, depth: int) -> Any:
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event)
        if event.tag not in (None, "tag:yaml.org,2002:str"):
            cause = f"the tag {event.tag} is not supported."
            raise self._error(event, cause, "Remove or quote it.")
        before = self._values
        self._values += 1
        if isinstance(event, yaml.ScalarEvent):
            value = event.value if event.style or event.tag else scalar(event.value)
        elif depth > limits.NESTING:
            raise _nesting_error(place(self._path, self._line(event)))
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
                to_merge = value if isinstance(value, list) else [value]
                for merged in to_merge:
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


def refuse_too_many_fixtures(file: IO[bytes], path: Path) -> None:
    """Raises InputError if the file's list, or the one under `fixtures`, is over the limit.

    It counts them without building them: a built fixture takes far more memory than its text.
    A file that cannot be parsed passes, as the real reader explains what is wrong with it.
    """
    size = file.seek(0, os.SEEK_END)
    file.seek(0)
    if size <= limits.FIXTURES:
        return
    blocks = read_blocks(file, place(path), limits.FILE_BYTES)
    suffix = format_suffix(path.name)
    if suffix == ".json":
        items = _json_items(read_chunks(file, place(path)))
    elif suffix in YAML:
        items = _yaml_items(blocks)
    else:
        items = json_lines(blocks)
    if sum(1 for _ in islice(items, limits.FIXTURES + 1)) > limits.FIXTURES:
        raise too_many_fixtures(place(path))
    file.seek(0)


def too_many_fixtures(where: str) -> InputError:
    cause = f"the suite has over {limits.FIXTURES:,} fixtures."
    return InputError(cause, "Split it into several suites.", where)


def _json_items(chunks: Iterable[bytes]) -> Iterator[object]:
    decoder = json.JSONDecoder()
    find_item = _JSON_LIST.search
    text = ""
    for chunk in chunks:
        text += chunk.decode("latin-1")  # only the structure matters, and that is ASCII
        end = 0
        with suppress(ValueError, RecursionError):  # the item may go on in the next chunk
            while before := find_item(text, end):
                item, end = decoder.raw_decode(text, before.end())
                find_item = _JSON_COMMA.match
                yield item
        text = text[end:]


def _yaml_items(blocks: Iterable[bytes]) -> Iterator[yaml.Event]:
    data = b"".join(blocks)
    if sum(map(data.count, (b"-", b","))) < limits.FIXTURES:
        return  # each item needs one of these, and parsing is slow
    depth = 0
    item_depth = None
    key = "fixtures"  # a list at the top needs no key
    with suppress(yaml.YAMLError):
        for event in yaml.parse(data, Loader=_LOADER):
            if isinstance(event, yaml.CollectionEndEvent):
                if depth == item_depth:
                    return
                depth -= 1
            elif isinstance(event, yaml.NodeEvent):
                if depth == item_depth:
                    yield event
                elif depth <= 1 and item_depth is None:
                    if key == "fixtures" and isinstance(event, yaml.SequenceStartEvent):
                        item_depth = depth + 1
                    key = getattr(event, "value", "")
                if isinstance(event, yaml.CollectionStartEvent):
                    depth += 1
                    if depth > limits.NESTING:
                        return
