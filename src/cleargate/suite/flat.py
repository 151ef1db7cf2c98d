"""The flat spelling of a fixture, which tables and n8n users have, turned into the nested one."""

import json
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import Any

from cleargate.errors import InputError, place, some
from cleargate.files.cells import EXACT_UP_TO, Written, key, two_ways
from cleargate.files.document import json_at, scalar
from cleargate.files.table import Table
from cleargate.suite.checks.check import REFERENCE
from cleargate.suite.checks.matchers import WHOLE, is_number, show
from cleargate.suite.contract import Contract
from cleargate.suite.spec import Routing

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


@dataclass(frozen=True)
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
        """A blank key is left out. `number` is given for the text cells of a table."""
        nested: dict[str, Any] = {}
        flat: dict[str, tuple[str, Any]] = {}
        for name, value in item.items():
            if name.startswith("expect") and (match := _EXPECTED.fullmatch(name)):
                flat[name] = (match[1] or match[2] or WHOLE, value)
            elif value is not None or name not in ("rationale", "tags", "expect", "checks"):
                nested["id" if name == "fixture_id" and "id" not in item else name] = value
        given = {name: one for name, one in flat.items() if one[1] not in (None, "")}
        for name, (_, value) in flat.items():
            if value is None and not number:
                fix = "To expect a null, write it under expect."
                self.notes[f"Where {name} is null, it is not checked. {fix}"] = None
        if not given:
            return nested
        if "expect" in nested:
            raise InputError("it has both expect and expected_… keys.", "Use one spelling.")
        expect: dict[str, dict[str, Any]] = {}
        names = [name for name, _ in flat.values()]
        for written, (name, value) in given.items():
            if str(value).strip():
                target, suffix = self._split_suffix(name, names)
                _add(expect, target, self._rule(written, target, suffix, value, number))
        # A tolerance is often filled down a whole column, also where nothing is expected.
        expect = {name: rules for name, rules in expect.items() if rules.keys() - {"tolerance"}}
        return nested | {"expect": expect} if expect else nested

    def columns(self, table: Table) -> list[str]:
        """The key that each column holds; blank for one that is no part of a fixture."""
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
            self.notes[f"These columns of {table.path.name} are not used: {some(unused)}."] = None
        return names

    def row(self, table: Table, names: list[str], cells: list[str], line: int) -> dict[str, Any]:
        """One row as a fixture. `names` are the table's `columns`."""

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
        """An expected_… column's key, if the capitals of its field matter, as in `userName`."""
        match = _EXPECTED_LABEL.fullmatch(label)
        if not match or match[1] == key(match[1]):
            return None
        matters = self.output.field(match[1]) if self.output else _is_camel_case(match[1])
        return f"expected_{match[1]}" if matters else None

    def _meant(self, name: str) -> str | None:
        """The key that an unknown column may be a slip for. Ignoring one would drop a rule."""
        words = re.split(r"[_.:/]", name)
        bare = "_".join(word for word in words if word not in ("min", "max"))
        for prefix, contract in (("expected_", self.output), ("input.", self.input)):
            if contract and _field(bare, contract) in contract.names:
                return prefix + _field(bare, contract)
        if near := get_close_matches(name, _KEYS, n=1, cutoff=0.8):
            return near[0]
        for word in words:
            joined = [one for one in ("expect", "input") if word.startswith(one)]
            if near := joined or get_close_matches(word, _RULE_WORDS, n=1, cutoff=0.8):
                rest = "_".join(one for one in words if one != word) or "NAME"
                if near[0].startswith("exp"):
                    return f"expected_{rest}"
                return {"input": f"input.{rest}", "critical": "critical"}.get(near[0], "checks")
        return None

    def _split_suffix(self, name: str, others: Collection[str]) -> tuple[str, str]:
        """The field and the rule in a name such as `price_min`. With no rule, that is blank."""
        base, _, suffix = name.rpartition("_")
        beside_value = not {base or WHOLE, f"{base}_equals".lstrip("_")}.isdisjoint(others)
        is_rule = suffix in ("min", "max", "equals") or (suffix == "tolerance" and beside_value)
        if not is_rule or (self.output and self.output.field(_field(name, self.output))):
            return _field(name, self.output), ""
        if base == "confidence" and self.routing:
            base = self.routing.confidence
        return _field(base or WHOLE, self.output), suffix

    def _rule(
        self, written: str, field: str, suffix: str, value: Any, number: ReadNumber | None
    ) -> dict[str, Any]:
        """The matcher's keys that one flat key stands for; none, if it expects nothing."""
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
            choices = [typed_cell(one, self.output, field, number) for one in texts]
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
        """The values that a text allows: itself, those between its ORs, or none for N/A."""
        parts = _OR.split(text)
        if len(parts) == 1 and text.lower() not in _NONE:
            return parts
        allowed = list(self.output.choices(field) or ()) if self.output else []
        routed = self.routing is not None and field == self.routing.path
        allowed += [self.routing.fallback] if self.routing and routed else []
        if any(isinstance(one, str) and key(one) == key(text) for one in allowed):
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
    """The contract's own spelling of a field, such as `userName` for the column `User Name`."""
    if label == WHOLE or (contract and contract.field(label)):
        return label
    steps: list[str] = []
    for step in [label] if contract and _alike(label, contract.names) else label.split("."):
        alike = _alike(step, contract.names_in(".".join(steps)) if contract else ())
        alike = alike or ([step] if steps and step.isdecimal() else [])  # an item of a list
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


def _cell(name: str, cell: str, table: Table, line: int) -> Any:
    text = cell.strip()
    if name in ("tags", "models"):
        return [part.strip() for part in re.split(r"[,;|\n]", text) if part.strip()]
    if name in ("pin", "critical"):
        return _FLAGS.get(text.lower(), text)
    if name == "timeout":
        return table.number(text, line) or text
    if name == "input":
        return json_at(text, table.path, line) if re.match(r'\{\s*["}]', text) else cell
    return json_at(text, table.path, line) if name in ("expect", "checks", "turns") else text


def typed_cell(cell: str, contract: Contract | None, field: str, number: ReadNumber) -> Any:
    """A cell as the contract types it; with no type there, as unquoted YAML would read it."""
    types = contract.types(field) if contract else set()
    if contract and field == WHOLE:
        types = contract.types("") & {"array", "object"}
    text = cell.strip()
    shortened = _SHORTENED.fullmatch(text)
    excel = shortened and len(shortened[1]) == _EXCEL_DECIMALS and "number" not in types
    if excel or (shortened and types == {"integer"}):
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
    if isinstance(value, Written) and two_ways(text):
        read = number(text)
        return value if read is None or read == value else _whole_if_it_is(read)
    return value if isinstance(value, int | Written) else cell


def _whole_if_it_is(number: float) -> int | float:
    if isinstance(number, Written):  # too long for a float, so its digits are read instead
        whole = re.fullmatch(r"([-+]?\d+)(?:\.0*)?", number.text)
        return int(whole[1]) if whole else float(number)
    return int(number) if number.is_integer() and abs(number) < EXACT_UP_TO else number


def _json_or_text(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text
