"""The shape that an input or an answer must have."""

import json
import re
from collections.abc import Callable
from difflib import get_close_matches
from functools import cached_property
from pathlib import Path
from typing import Any

import jsonschema_rs

from cleargate.application.code import is_code
from cleargate.application.hosts import Host, InProcess
from cleargate.application.project import project_of
from cleargate.errors import InputError, suggest
from cleargate.files.document import plain, read_document
from cleargate.model.value import value_class

# JSON Schema ignores a key that it does not know, so a misspelt `requird` would check nothing.
_NESTING = """items additionalProperties not if then else contains propertyNames additionalItems
    unevaluatedItems unevaluatedProperties allOf anyOf oneOf prefixItems"""
_NESTING_BY_NAME = "properties patternProperties $defs definitions dependentSchemas"
_KEYWORDS = frozenset(
    f"""{_NESTING} {_NESTING_BY_NAME} $schema $id $ref $anchor $comment $dynamicRef $dynamicAnchor
    type enum const required dependentRequired dependencies format pattern title description
    default examples example deprecated readOnly writeOnly minimum maximum exclusiveMinimum
    exclusiveMaximum multipleOf minLength maxLength minItems maxItems uniqueItems minContains
    maxContains minProperties maxProperties discriminator
    contentEncoding contentMediaType contentSchema propertyOrdering""".split()
)
# An unknown format is ignored too, but OpenAPI and pydantic have their own, such as uuid4.
_FORMATS = ("date", "date-time", "time", "duration", "email", "hostname", "uri", "uuid")
_OTHER_FORMATS = re.compile(r"(idn-|iri|uri-|name-).*|.*\d|decimal")


@value_class
class Contract:
    schema: dict[str, Any]
    breach: Callable[[Any], str | None]
    """Why a value breaks the contract, or None."""

    def field(self, name: str) -> dict[str, Any]:
        """Returns the schema of a dotted field, such as `lines.0.price`; empty if it has none.

        A blank name is the whole value.
        """
        schema = self._resolved(self.schema)
        if not name:
            return schema
        steps = [name] if name in schema.get("properties", ()) else name.split(".")
        for step in steps:
            schema = self._only_branch(schema)
            in_list = step.isdecimal() and "prefixItems" not in schema
            of_items = schema.get("items") if in_list else None
            schema = self._resolved(schema.get("properties", {}).get(step, of_items))
        return schema

    def types(self, name: str) -> set[str]:
        """Returns the JSON types that a field may have, besides null."""
        if name not in self._types_by_field:
            types: set[str] = set()
            for branch in self._branches(self.field(name)):
                types |= _types(branch)
                values = branch.get("enum", ())
                if "enum" in branch and all(isinstance(value, str | None) for value in values):
                    types.add("string")
            self._types_by_field[name] = types
        return self._types_by_field[name] - {"null"}

    @cached_property
    def _types_by_field(self) -> dict[str, set[str]]:
        """Those worked out so far. Every cell of a table asks for its field's."""
        return {}

    def nullable(self, name: str) -> bool:
        """Whether the contract says that the field may be null."""
        branches = self._branches(self.field(name))
        return any(
            "null" in _types(branch) or None in branch.get("enum", ()) for branch in branches
        )

    def choices(self, name: str) -> list[Any] | None:
        """Returns the only values that a field may have, if the contract lists them."""
        schema = self.field(name)
        branches = [schema] if _lists_values(schema) else self._alternatives(schema)
        values: list[Any] = []
        for branch in branches:
            if _lists_values(branch):
                values += branch.get("enum", [branch.get("const")])
            elif _types(branch) == {"null"}:
                values.append(None)
            else:
                return None
        return values or None

    @property
    def names(self) -> list[str]:
        return list(self._resolved(self.schema).get("properties", ()))

    def names_in(self, name: str) -> list[str]:
        """Returns the fields of the object at a dotted name."""
        return list(self._only_branch(self.field(name)).get("properties", ()))

    def _branches(self, schema: dict[str, Any]) -> list[dict[str, Any]]:
        return [schema, *self._alternatives(schema)]

    def _alternatives(self, schema: dict[str, Any]) -> list[dict[str, Any]]:
        return list(map(self._resolved, schema.get("anyOf") or schema.get("oneOf") or ()))

    def _only_branch(self, schema: dict[str, Any]) -> dict[str, Any]:
        """Returns the X of "X or null", which is how pydantic writes an optional field."""
        others = [branch for branch in self._alternatives(schema) if _types(branch) != {"null"}]
        is_optional = len(others) == 1 and "properties" not in schema
        return others[0] if is_optional else schema

    def _resolved(self, schema: Any) -> dict[str, Any]:
        if not isinstance(schema, dict):
            return {}
        reference = schema.get("$ref", "")
        if not reference.startswith("#/"):
            return schema
        target = self.schema
        for part in reference.split("/")[1:]:
            if not isinstance(target.get(part), dict):
                return {}
            target = target[part]
        return target


def _lists_values(schema: dict[str, Any]) -> bool:
    return "enum" in schema or "const" in schema


def _types(schema: dict[str, Any]) -> set[str]:
    written = schema.get("type", [])
    return {written} if isinstance(written, str) else set(written)


def load_contract(
    written: dict[str, Any] | str, folder: Path, host: Host | None = None
) -> Contract:
    """Reads a schema, the path of one, or the name of a pydantic model that `host` imports."""
    if isinstance(written, dict):
        return _from_schema(written)
    if is_code(written):
        return _from_model(written, host or InProcess(project_of(folder)))
    schema = plain(read_document(folder / written).value)
    try:
        return _from_schema(schema)
    except InputError as error:
        raise InputError(error.cause, error.fix, folder / written) from None


def _from_schema(schema: Any) -> Contract:
    if not isinstance(schema, dict):
        raise InputError("this is not a JSON Schema.", "Write a mapping, such as {type: object}.")
    _require_keywords(schema)
    try:
        validator = jsonschema_rs.validator_for(schema, retriever=_refuse, validate_formats=True)
    except (ValueError, jsonschema_rs.ReferencingError) as error:
        cause = f"the schema is not valid: {str(error).splitlines()[0]}."
        fix = "Follow JSON Schema, with every $ref inside the schema."
        raise InputError(cause, fix) from None

    def breach(value: Any) -> str | None:
        if validator.is_valid(value):
            return None
        first = next(iter(validator.iter_errors(value)))
        if isinstance(first.kind, jsonschema_rs.ValidationErrorKind.Required):
            return _worded([*first.instance_path, first.kind.property], None)
        return _worded(first.instance_path, first.message)

    return Contract(schema, breach)


def _from_model(reference: str, host: Host) -> Contract:
    from cleargate.application.adapters import fault_in, load_model

    def breach(value: Any) -> str | None:
        fault = host.run(fault_in, reference, json.dumps(value))
        return None if fault is None else _worded(*fault)

    return Contract(host.load(load_model, reference), breach)


def _worded(location: Any, message: str | None) -> str:
    """Returns a breach in words. With no message, the field is missing."""
    name = ".".join(map(str, location))
    if message is None:
        return f"the field {name} is missing"
    if len(message) > 200:
        message = f"{message[:100]} … {message[-100:]}"
    return f"{name}: {message}" if location else message


def _refuse(uri: str) -> Any:
    raise ValueError(f"{uri} is outside the schema")


def _require_keywords(schema: Any) -> None:
    if not isinstance(schema, dict):
        return
    for key, value in schema.items():
        if key not in _KEYWORDS and not key.startswith("x-"):
            fix = f"{suggest(key, _KEYWORDS)} Start a key of your own with x-."
            cause = f"{key!r} is not a JSON Schema keyword, so it would check nothing."
            raise InputError(cause, fix)
        if key == "format" and isinstance(value, str):
            _require_format(value)
        inner: Any = ()
        if key in _NESTING_BY_NAME.split() and isinstance(value, dict):
            inner = value.values()
        elif key in _NESTING.split():
            inner = value if isinstance(value, list) else [value]
        for subschema in inner:
            _require_keywords(subschema)


def _require_format(name: str) -> None:
    if name in _FORMATS or _OTHER_FORMATS.fullmatch(name):
        return
    if near := get_close_matches(name.lower(), _FORMATS, n=1, cutoff=0.65):
        cause = f"{name!r} is not a JSON Schema format, so it would check nothing."
        raise InputError(cause, f"Did you mean {near[0]!r}?")
