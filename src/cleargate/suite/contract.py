"""The shape that an input or an answer must have."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import jsonschema_rs

from cleargate.application.code import is_code
from cleargate.application.contracts import fault_in, load_model
from cleargate.application.hosts import Host, InProcess
from cleargate.application.project import project_of
from cleargate.errors import InputError, suggest
from cleargate.files.document import plain, read_document

# JSON Schema ignores a key that it does not know, so a misspelt `requird` would check nothing.
_NESTED = "items additionalProperties not if then else contains propertyNames additionalItems"
_NESTED += " unevaluatedItems unevaluatedProperties"
_LISTED = "allOf anyOf oneOf prefixItems"
_NAMED = "properties patternProperties $defs definitions dependentSchemas"
_KEYWORDS = frozenset(
    f"""{_NESTED} {_LISTED} {_NAMED} $schema $id $ref $anchor $comment $dynamicRef $dynamicAnchor
    type enum const required dependentRequired dependencies format pattern title description
    default examples example deprecated readOnly writeOnly minimum maximum exclusiveMinimum
    exclusiveMaximum multipleOf minLength maxLength minItems maxItems uniqueItems minContains
    maxContains minProperties maxProperties discriminator
    contentEncoding contentMediaType contentSchema propertyOrdering""".split()
)
# An unknown format is ignored too, but OpenAPI and pydantic have their own, such as uuid4.
_FORMATS = ("date", "date-time", "time", "duration", "email", "hostname", "uri", "uuid")
_MEANT = re.compile(r"(idn-|iri|uri-|name-).*|.*\d|decimal")


@dataclass(frozen=True)
class Contract:
    schema: dict[str, Any]
    breach: Callable[[Any], str | None]
    """Why a value breaks the contract, or None."""

    def field(self, name: str) -> dict[str, Any]:
        """The schema of a dotted field, such as `lines.0.price`; empty if it is not described.

        A blank name is the whole value.
        """
        schema = self._resolved(self.schema)
        steps = [name] if name in schema.get("properties", ()) else name.split(".")
        for step in steps if name else ():
            schema = self._only_branch(schema)
            in_list = step.isdecimal() and "prefixItems" not in schema
            inner = schema.get("properties", {}).get(step, schema.get("items") if in_list else None)
            schema = self._resolved(inner)
        return schema

    def types(self, name: str) -> set[str]:
        """The JSON types that a field may have, besides null."""
        found: set[str] = set()
        for one in self._branches(self.field(name)):
            found |= _types(one)
            if "enum" in one and all(isinstance(choice, str | None) for choice in one["enum"]):
                found.add("string")
        return found - {"null"}

    def nullable(self, name: str) -> bool:
        """Whether the contract says that the field may be null."""
        branches = self._branches(self.field(name))
        return any("null" in _types(one) or None in one.get("enum", ()) for one in branches)

    def choices(self, name: str) -> list[Any] | None:
        """The only values that a field may have, if the contract lists them."""
        schema = self.field(name)
        listed = "enum" in schema or "const" in schema
        values: list[Any] = []
        for one in [schema] if listed else self._branches(schema)[1:]:
            if "enum" in one or "const" in one:
                values += one.get("enum", [one.get("const")])
            elif _types(one) == {"null"}:
                values.append(None)
            else:
                return None
        return values or None

    @property
    def names(self) -> list[str]:
        return list(self._resolved(self.schema).get("properties", ()))

    def names_in(self, name: str) -> list[str]:
        """The fields of the object at a dotted name."""
        return list(self._only_branch(self.field(name)).get("properties", ()))

    def _branches(self, schema: dict[str, Any]) -> list[dict[str, Any]]:
        """The schema, then its alternatives."""
        return [schema, *map(self._resolved, schema.get("anyOf") or schema.get("oneOf") or ())]

    def _only_branch(self, schema: dict[str, Any]) -> dict[str, Any]:
        """For "this or null", which is how pydantic writes an optional field: this."""
        others = [one for one in self._branches(schema)[1:] if _types(one) != {"null"}]
        return others[0] if len(others) == 1 and "properties" not in schema else schema

    def _resolved(self, schema: Any) -> dict[str, Any]:
        if not isinstance(schema, dict):
            return {}
        if (reference := schema.get("$ref", "")).startswith("#/"):
            target: Any = self.schema
            for part in reference.split("/")[1:]:
                target = target.get(part) if isinstance(target, dict) else None
            return target if isinstance(target, dict) else {}
        return schema


def _types(schema: dict[str, Any]) -> set[str]:
    written = schema.get("type", [])
    return {written} if isinstance(written, str) else set(written)


def load_contract(
    written: dict[str, Any] | str, folder: Path, host: Host | None = None
) -> Contract:
    """From a schema, the path of one, or the name of a pydantic model that `host` imports."""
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
            name = ".".join(map(str, [*first.instance_path, first.kind.property]))
            return f"the field {name} is missing"
        return _worded(first.instance_path, first.message)

    return Contract(schema, breach)


def _from_model(reference: str, host: Host) -> Contract:
    def breach(value: Any) -> str | None:
        if (fault := host.run(fault_in, reference, json.dumps(value))) is None:
            return None
        location, message = fault
        if message is None:
            return f"the field {'.'.join(map(str, location))} is missing"
        return _worded(location, message)

    return Contract(host.load(load_model, reference), breach)


def _worded(location: Any, message: str) -> str:
    if len(message) > 200:
        message = f"{message[:100]} … {message[-100:]}"
    return f"{'.'.join(map(str, location))}: {message}" if location else message


def _refuse(uri: str) -> Any:
    raise ValueError(f"{uri} is outside the schema")


def _require_keywords(schema: Any) -> None:
    if not isinstance(schema, dict):
        return
    for key, value in schema.items():
        if key not in _KEYWORDS and not key.startswith("x-"):
            fix = f"{suggest(key, _KEYWORDS)} Start a key of your own with x-."
            raise InputError(
                f"{key!r} is not a JSON Schema keyword, so it would check nothing.", fix
            )
        if key == "format" and isinstance(value, str):
            _require_format(value)
        inner: Any = ()
        if key in _NAMED.split() and isinstance(value, dict):
            inner = value.values()
        elif key in f"{_NESTED} {_LISTED}".split():
            inner = value if isinstance(value, list) else [value]
        for one in inner:
            _require_keywords(one)


def _require_format(name: str) -> None:
    if name in _FORMATS or _MEANT.fullmatch(name):
        return
    if near := get_close_matches(name.lower(), _FORMATS, n=1, cutoff=0.65):
        cause = f"{name!r} is not a JSON Schema format, so it would check nothing."
        raise InputError(cause, f"Did you mean {near[0]!r}?")
