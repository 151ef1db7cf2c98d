"""The flat spelling of a fixture, which tables and n8n users have, turned into the nested one."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from cleargate.errors import InputError
from cleargate.files.cells import key
from cleargate.files.document import Written, json_at, scalar
from cleargate.files.table import Table
from cleargate.suite.checks.matchers import WHOLE, is_number
from cleargate.suite.contract import Contract
from cleargate.suite.spec import Routing

COLUMNS = ("id", "fixture_id", "input", "rationale", "tags")
_EXPECTED = re.compile(r"expected(?:_(.+))?|expect\.(.+)")
_NONE = ("", "n/a", "null")
_FLAGS = {"true": True, "yes": True, "false": False, "no": False, "1": True, "0": False}

ReadNumber = Callable[[str], float | None]


@dataclass(frozen=True)
class Spelling:
    """What a suite knows that settles a flat key or a cell's type."""

    input: Contract | None
    output: Contract | None
    routing: Routing | None

    def nested(self, item: dict[str, Any], number: ReadNumber | None = None) -> dict[str, Any]:
        """A blank key is left out. `number` is given for the text cells of a table."""
        nested: dict[str, Any] = {}
        flat: list[tuple[str, Any]] = []
        for name, value in item.items():
            if name.startswith("expect") and (match := _EXPECTED.fullmatch(name)):
                flat.append((match[1] or match[2] or WHOLE, value))
            elif value is not None or name not in ("rationale", "tags", "expect", "checks"):
                nested["id" if name == "fixture_id" and "id" not in item else name] = value
        if flat and "expect" in nested:
            raise InputError("it has both expect and expected_… keys.", "Use one spelling.")
        for name, value in flat:
            if value is not None and str(value).strip().lower() not in _NONE:
                self._expect(nested.setdefault("expect", {}), name, value, number)
        return nested

    def row(self, table: Table, cells: list[str], line: int) -> dict[str, Any]:
        def number(text: str) -> float | None:
            return table.number(text, line)

        item: dict[str, Any] = {}
        input: dict[str, Any] = {}
        for label, cell in zip(table.header, cells, strict=True):
            name = key(label)
            if name.startswith("input."):
                item.setdefault("input", input)
                field = _field(label.partition(".")[2].strip(), self.input)
                if cell.strip():
                    input[field] = typed_cell(cell, self.input, field, number)
            elif cell.strip():
                item[name] = _cell(name, cell, table, line)
        if input and item["input"] is not input:
            raise InputError("it has both input and input.<name> cells.", "Use one spelling.")
        return self.nested(item, number)

    def _expect(
        self, expect: dict[str, Any], name: str, value: Any, number: ReadNumber | None
    ) -> None:
        field, _, bound = name.rpartition("_")
        if bound in ("min", "max") and not (self.output and self.output.field(name)):
            if field == "confidence" and self.routing:
                field = self.routing.confidence
            if isinstance(value, str):
                read = (number or scalar)(value.strip())
                value = read if is_number(read) else value
            _add(expect, _field(field or WHOLE, self.output), {bound: value})
            return
        field = _field(name, self.output)
        choices = [value]
        if isinstance(value, str):
            choices = re.split(r"\s+OR\s+", value.strip())
            if number:
                choices = [typed_cell(one, self.output, field, number) for one in choices]
        rule = {"one_of": choices} if len(choices) > 1 else {"equals": choices[0]}
        _add(expect, field, rule)


def _add(expect: dict[str, Any], field: str, rule: dict[str, Any]) -> None:
    rules = expect.setdefault(field, {})
    if rules and not rules.keys().isdisjoint(rule):
        raise InputError(f"it expects {field} twice.", "Keep one of the two keys.")
    rules.update(rule)


def _field(label: str, contract: Contract | None) -> str:
    """The contract's own spelling of a field, such as `userName` for the column `User Name`."""
    bare = key(label).replace("_", "")
    for name in contract.names if contract else ():
        if key(name).replace("_", "") == bare:
            return name
    camel_case = label.isidentifier() and label[0].islower()
    return label if camel_case or label == WHOLE else key(label)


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
    text = cell.strip()
    if "string" in types:
        return cell
    if types & {"number", "integer"} or re.fullmatch(r"-?(0|[1-9]\d*),\d+", text):
        if (value := number(text)) is None:
            return cell
        return int(value) if value.is_integer() and abs(value) < 2**53 else value
    if "boolean" in types:
        return _FLAGS.get(text.lower(), cell)
    if types & {"array", "object"}:
        try:
            return json.loads(text)
        except (ValueError, RecursionError):
            return cell
    value = scalar(text)
    return value if isinstance(value, int | Written) else cell
