"""Reads the fixtures in a suite's files, whatever their format, into the nested spelling.

Tables and n8n users have the flat spelling, with keys such as `expected_path`.
"""

import json
import re
from collections.abc import Callable, Collection
from dataclasses import field
from difflib import get_close_matches
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from cleargate import limits
from cleargate.errors import InputError, located, place, short_list, suggest
from cleargate.files.cells import EXACT_UP_TO, WrittenNumber, is_ambiguous_number, key
from cleargate.files.document import Document, Location, json_at, scalar, too_many_fixtures
from cleargate.files.dotted import WHOLE
from cleargate.files.packed import format_suffix
from cleargate.files.rows import read_files
from cleargate.files.table import TableFile
from cleargate.model.record import require_format
from cleargate.model.value import value_class
from cleargate.suite.checks.check import REFERENCE
from cleargate.suite.checks.differences import is_number, show
from cleargate.suite.contract import Contract
from cleargate.suite.spec import Routing

DOCUMENTS = (".yaml", ".yml", ".json", ".jsonl", ".ndjson")
TABLES = (".csv", ".tsv", ".txt", ".xlsx")
_FORMATS = (*DOCUMENTS, *TABLES, ".parquet")
_FILE_KEYS = ("fixtures", "format", "version", "description", "$schema")

COLUMNS = ("id", "fixture_id", "input", "rationale", "tags")
_KEYS = (*COLUMNS, "expect", "checks", "turns", "pin", "critical", "timeout", "models")
_RULE_WORDS = ("expect", "expected", "exp", "input", "critical", "checks", "contains", "lacks")
_EXPECTED = re.compile(r"expected(?:_(.+))?|expect\.(.+)")
_EXPECTED_LABEL = re.compile(r"\s*expect(?:ed[\s_-]+|\s*\.\s*)(.+?)\s*", re.IGNORECASE)
_NONE = ("n/a", "null")
_FLAGS = {"true": True, "yes": True, "false": False, "no": False, "1": True, "0": False}
_OR = re.compile(r"\s+OR\s+")
_LABEL = re.compile(r"[^\s=<>!:;*(){}\[\]\"]+(?: [^\s=<>!:;*(){}\[\]\"]+){0,2}")
_SHORTENED = re.compile(r"-?\d\.(\d+)[eE]\+(?:1[1-9]|[2-9]\d)")
_EXCEL_DECIMALS = 14

ReadNumber = Callable[[str], float | None]


@value_class
class Spelling:
    """What a suite knows that settles a flat key or a cell's type."""

    input: Contract | None
    output: Contract | None
    routing: Routing | None
    takes_reference: bool = False
    """A check reads the gold answer. Otherwise a column of that name may hold anything."""
    notes: dict[str, None] = field(default_factory=dict)
    """What was left out, or could have been read in another way: each once, in order."""

    def nested(self, item: dict[str, Any], number: ReadNumber | None = None) -> dict[str, Any]:
        """Returns the fixture in the nested spelling, without its blank keys. `number` is given
        for the text cells of a table."""
        nested: dict[str, Any] = {}
        flat: dict[str, str] = {}  # by key, the field that it names, with any suffix
        for name, value in item.items():
            if name.startswith(("expected", "expect.")) and (match := _EXPECTED.fullmatch(name)):
                flat[name] = match[1] or match[2] or WHOLE
            elif name == "fixture_id" and "id" not in item:
                nested["id"] = value
            elif value is not None or name not in ("rationale", "tags", "expect", "checks"):
                nested[name] = value
        if not flat:
            return nested
        for name in flat:
            if item[name] is None and not number:
                fix = "To expect a null, write it under expect."
                self.notes[f"Where {name} is null, it is not checked. {fix}"] = None
        given = {name: item[name] for name in flat if item[name] not in (None, "")}
        if not given:
            return nested
        if "expect" in nested:
            raise InputError("it has both expect and expected_… keys.", "Use one spelling.")
        expect: dict[str, dict[str, Any]] = {}
        for name, value in given.items():
            if str(value).strip():
                field, suffix = self._split_suffix(flat[name], flat.values())
                _add(expect, field, self._rule(name, field, suffix, value, number))
        # A tolerance is often filled down a whole column, also where nothing is expected.
        expect = {name: rules for name, rules in expect.items() if rules.keys() - {"tolerance"}}
        if expect:
            nested["expect"] = expect
        return nested

    def columns(self, table: TableFile) -> list[str]:
        """Returns the key that each column holds; blank for one that is no part of a fixture."""
        names = []
        keys = (*_KEYS, REFERENCE) if self.takes_reference else _KEYS
        for label in table.header:
            name = key(label)
            if _EXPECTED.fullmatch(name):
                name = self._keeping_case(label) or name
            elif name not in keys and not name.startswith("input."):
                if meant := self._meant(name):
                    cause = f"the column {label!r} would be ignored, but looks like a key."
                    fix = f"Did you mean {meant!r}? If it holds only remarks, name it notes."
                    raise InputError(cause, fix, place(table.path, table.header_line))
                name = ""
            names.append(name)
        if unused := [label for label, name in zip(table.header, names, strict=True) if not name]:
            self.notes[
                f"These columns of {table.path.name} are not used: {short_list(unused)}."
            ] = None
        return names

    def row(
        self, table: TableFile, names: list[str], cells: list[str], line: int
    ) -> dict[str, Any]:
        """Returns one row as a fixture. `names` are the table's `columns`."""

        def number(text: str) -> float | None:
            return table.number(text, line)

        item: dict[str, Any] = {}
        input: dict[str, Any] = {}
        for label, name, cell in zip(table.header, names, cells, strict=True):
            if name.startswith("input."):
                item.setdefault("input", input)
                field = _field(label.partition(".")[2].strip(), self.input)
                if cell.strip():
                    input[field] = typed_cell(cell, self.input, field, number)
            elif name and cell.strip():
                item[name] = _cell(name, cell, table, line)
            elif _EXPECTED.fullmatch(name):
                item[name] = None
        if input and item["input"] is not input:
            raise InputError("it has both input and input.<name> cells.", "Use one spelling.")
        return self.nested(item, number)

    def _keeping_case(self, label: str) -> str | None:
        """Returns an expected_… column's key if its field's capitals matter, as in `userName`."""
        match = _EXPECTED_LABEL.fullmatch(label)
        if not match or match[1] == key(match[1]):
            return None
        matters = self.output.field(match[1]) if self.output else _is_camel_case(match[1])
        return f"expected_{match[1]}" if matters else None

    def _meant(self, name: str) -> str | None:
        """Returns the key that an unknown column may be a slip for, which would drop a rule."""
        words = re.split(r"[_.:/]", name)
        bare = "_".join(word for word in words if word not in ("min", "max"))
        for prefix, contract in (("expected_", self.output), ("input.", self.input)):
            if contract and _field(bare, contract) in contract.names:
                return prefix + _field(bare, contract)
        if near := get_close_matches(name, _KEYS, n=1, cutoff=0.8):
            return near[0]
        for word in words:
            prefixes = [prefix for prefix in ("expect", "input") if word.startswith(prefix)]
            near = prefixes or get_close_matches(word, _RULE_WORDS, n=1, cutoff=0.8)
            if not near:
                continue
            rest = "_".join(other for other in words if other != word) or "NAME"
            if near[0].startswith("exp"):
                return f"expected_{rest}"
            if near[0] == "input":
                return f"input.{rest}"
            return "critical" if near[0] == "critical" else "checks"
        return None

    def _split_suffix(self, name: str, others: Collection[str]) -> tuple[str, str]:
        """Returns the field and the rule, which may be blank, in a name such as `price_min`."""
        base, _, suffix = name.rpartition("_")
        beside_value = (base or WHOLE) in others or f"{base}_equals".lstrip("_") in others
        is_rule = suffix in ("min", "max", "equals") or (suffix == "tolerance" and beside_value)
        if not is_rule or (self.output and self.output.field(_field(name, self.output))):
            return _field(name, self.output), ""
        if base == "confidence" and self.routing:
            base = self.routing.confidence
        return _field(base or WHOLE, self.output), suffix

    def _rule(
        self, written: str, field: str, suffix: str, value: Any, number: ReadNumber | None
    ) -> dict[str, Any]:
        """Returns the matcher's keys that one flat key stands for; none, if it expects nothing."""
        if not isinstance(value, str):
            return {suffix or "equals": value}
        text = value.strip()
        if suffix in ("min", "max", "tolerance"):
            if text.lower() in _NONE:
                return {}
            if suffix == "tolerance" and text.endswith("%"):
                return {suffix: text.replace(",", ".")}
            read = (number or scalar)(text)
            return {suffix: read if is_number(read) else value}
        texts = [text] if suffix else self._choices(written, field, text)
        choices: list[Any] = texts
        if number:
            choices = [typed_cell(choice, self.output, field, number) for choice in texts]
        if text.lower() == "null" and texts and self._takes_null(field, text):
            choices = [None]
        if len(choices) > 1:
            return {"one_of": choices}
        return {"equals": choices[0]} if choices else {}

    def _takes_null(self, field: str, text: str) -> bool:
        if not self.output:
            return False
        return self.output.nullable(field) and text not in (self.output.choices(field) or ())

    def _choices(self, written: str, field: str, text: str) -> list[str]:
        """Returns the values that a text allows: itself, those between its ORs, or none for N/A."""
        parts = _OR.split(text)
        if len(parts) == 1 and text.lower() not in _NONE:
            return parts
        allowed = []
        if self.output:
            allowed += self.output.choices(field) or []
        if self.routing and field == self.routing.path:
            allowed.append(self.routing.fallback)
        if any(isinstance(choice, str) and key(choice) == key(text) for choice in allowed):
            return [text]
        types = self.output.types(field) if self.output else set()
        free_text = not allowed and (not types or "string" in types)
        literally = f"If the whole text is the answer, name the key {written}_equals."
        if len(parts) == 1:
            if text.lower() == "null" and self._takes_null(field, text):
                return [text]
            if free_text:
                self.notes[f"Where {written} is {text}, it is not checked. {literally}"] = None
            return []
        if types & {"array", "object"} and _json_or_text(text) is not text:
            return [text]
        if free_text and not all(map(_LABEL.fullmatch, parts)):
            cause = f"{written} holds OR, which may be part of the answer: {show(text)}."
            raise InputError(cause, f"{literally} For a choice, use expect with one_of.")
        if free_text:
            self.notes[f"In {written}, OR separates answers that are all right. {literally}"] = None
        return parts


def _add(expect: dict[str, dict[str, Any]], field: str, rule: dict[str, Any]) -> None:
    rules = expect.setdefault(field, {})
    if not rules.keys().isdisjoint(rule):
        raise InputError(f"it expects {field} twice.", "Keep one of the two keys.")
    rules.update(rule)


def _field(label: str, contract: Contract | None) -> str:
    """Returns the contract's spelling of a field, such as `userName` for the column `User Name`."""
    if label == WHOLE or (contract and contract.field(label)):
        return label
    is_one_name = contract and _alike(label, contract.names)
    written_steps = [label] if is_one_name else label.split(".")
    steps: list[str] = []
    for step in written_steps:
        known = contract.names_in(".".join(steps)) if contract else []
        alike = _alike(step, known)
        if not alike and steps and step.isdecimal():  # an item of a list
            alike = [step]
        if len(alike) > 1 and step not in alike:
            cause = f"{label!r} may be the field {' or '.join(alike)}."
            raise InputError(cause, "Write it exactly as the contract does.")
        if not alike:
            return label if _is_camel_case(label) else key(label)
        steps.append(step if step in alike else alike[0])
    return ".".join(steps)


def _alike(label: str, names: Collection[str]) -> list[str]:
    bare = key(label).replace("_", "")
    return [name for name in names if key(name).replace("_", "") == bare]


def _is_camel_case(label: str) -> bool:
    return label.isidentifier() and label[0].islower()


def _cell(name: str, cell: str, table: TableFile, line: int) -> Any:
    text = cell.strip()
    if name in ("tags", "models"):
        return [part.strip() for part in re.split(r"[,;|\n]", text) if part.strip()]
    if name in ("pin", "critical"):
        return _FLAGS.get(text.lower(), text)
    if name == "timeout":
        return table.number(text, line) or text
    if name == "input" and not re.match(r'\{\s*["}]', text):
        return cell
    if name in ("input", "expect", "checks", "turns"):
        return json_at(text, table.path, line)
    return text


def typed_cell(cell: str, contract: Contract | None, field: str, number: ReadNumber) -> Any:
    """Returns a cell as the contract types it; with no type there, as unquoted YAML reads it."""
    types = contract.types(field) if contract else set()
    if contract and field == WHOLE:
        types = contract.types("") & {"array", "object"}
    text = cell.strip()
    shortened = _SHORTENED.fullmatch(text)
    cut_by_excel = shortened and len(shortened[1]) == _EXCEL_DECIMALS and "number" not in types
    if cut_by_excel or (shortened and types == {"integer"}):
        cause = f"{field} is {text}, a long number whose last digits a spreadsheet has lost."
        raise InputError(cause, "Set the column's format to Text, and enter the number again.")
    if "string" in types:
        return cell
    if types & {"number", "integer"} or re.fullmatch(r"-?(0|[1-9]\d*),\d+", text):
        value = number(text)
        return cell if value is None else _whole_if_it_is(value)
    if "boolean" in types:
        return _FLAGS.get(text.lower(), cell)
    if types & {"array", "object"}:
        return _json_or_text(cell)
    value = scalar(text)
    if isinstance(value, WrittenNumber) and is_ambiguous_number(text):
        read = number(text)
        return value if read is None or read == value else _whole_if_it_is(read)
    return value if isinstance(value, int | WrittenNumber) else cell


def _whole_if_it_is(number: float) -> int | float:
    if isinstance(number, WrittenNumber):  # too long for a float, so its digits are read instead
        whole = re.fullmatch(r"([-+]?\d+)(?:\.0*)?", number.text)
        return int(whole[1]) if whole else float(number)
    is_whole = number.is_integer() and abs(number) < EXACT_UP_TO
    return int(number) if is_whole else number


def _json_or_text(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text


class RawFixture(NamedTuple):
    """A fixture in the nested spelling, not yet validated."""

    value: dict[str, Any]
    document: Document
    at: Location
    home: Path | None = None
    """The folder of the files that it attaches, if that is not its own file's."""

    def where(self) -> str:
        return self.document.where(self.at)


def find_fixtures(
    suite: Document, entries: tuple[Any, ...], spelling: Spelling
) -> list[RawFixture]:
    """Returns the fixtures that a suite's `fixtures` entries hold or name, in order."""
    fixtures: list[RawFixture] = []
    for number, entry in enumerate(entries):
        at = ("fixtures", number)
        if isinstance(entry, str):
            path = suite.path.parent / entry
            with located(partial(suite.where, at)):
                in_file = _in_file(path, spelling)
            if not in_file:
                fix = "Add one with an id, an input and what to expect."
                raise InputError("the file holds no fixtures.", fix, path)
            fixtures += in_file
        else:
            fixtures.append(_raw_fixture(entry, suite, at, spelling))
        if len(fixtures) > limits.FIXTURES:
            raise too_many_fixtures(suite.where(at))
    return fixtures


def _in_file(path: Path, spelling: Spelling) -> list[RawFixture]:
    if not path.is_dir() and format_suffix(path.name) not in (*_FORMATS, ".zip"):
        fix = f"Use one of: {', '.join(_FORMATS)}."
        raise InputError(f"{path.name} is not in a format that holds fixtures.", fix)
    fixtures = []
    for file in read_files(path, COLUMNS):
        if isinstance(file, TableFile):
            fixtures += _in_table(file, spelling)
        else:
            fixtures += _in_document(file, spelling)
    return fixtures


def _in_document(document: Document, spelling: Spelling) -> list[RawFixture]:
    items = document.value or []
    at: Location = ()
    if isinstance(items, dict) and "fixtures" in items:
        require_format(items.get("format"), document.path)
        for name in items:
            if name not in _FILE_KEYS:
                cause = f"unknown key {name!r}."
                raise InputError(cause, suggest(name, _FILE_KEYS), document.where([name]))
        items, at = items["fixtures"] or [], ("fixtures",)
    if not isinstance(items, list):
        fix = "Start each fixture with '- id: …'."
        raise InputError("this is not a list of fixtures.", fix, document.where(at))
    return [
        _raw_fixture(item, document, (*at, number), spelling) for number, item in enumerate(items)
    ]


def _raw_fixture(item: Any, document: Document, at: Location, spelling: Spelling) -> RawFixture:
    with located(partial(document.where, at)):
        if not isinstance(item, dict):
            raise InputError("this is not a fixture.", "Write a mapping with id, input and expect.")
        return RawFixture(spelling.nested(item), document, at)


def _in_table(table: TableFile, spelling: Spelling) -> list[RawFixture]:
    document = Document(table.path, None, lines=[row.line for row in table.rows])
    names = spelling.columns(table)
    fixtures = []
    for number, row in enumerate(table.rows):
        with located(partial(document.where, (number,))):
            value = spelling.row(table, names, row.cells, row.line)
        fixtures.append(RawFixture(value, document, (number,)))
    return fixtures
