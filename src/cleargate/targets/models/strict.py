"""Turns a contract into the schema that each vendor's SDK sends for structured output.

Both forms say less than the contract, so answers are still validated against the whole of it.
"""

from typing import Any

from cleargate.errors import InputError

Schema = dict[str, Any]

_DEFINITIONS = ("$defs", "definitions")
_ANTHROPIC_FORMATS = "date-time time date duration email hostname uri ipv4 ipv6 uuid"


def for_openai(contract: Schema) -> Schema:
    """Objects are closed and every field is required, as `openai`'s `parse` methods do it."""

    def convert(written: Any, inlining: tuple[str, ...]) -> Any:
        if not isinstance(written, dict):
            return written
        schema = dict(written)
        if len(schema.get("allOf", ())) == 1 and isinstance(schema["allOf"][0], dict):
            schema |= schema.pop("allOf")[0]
        if schema.get("default", True) is None:
            del schema["default"]
        reference = schema.get("$ref")
        if reference and len(schema) > 1:  # OpenAI takes no key beside a $ref
            target = _referred_to(contract, reference)
            if target is None or reference in inlining:
                return {"$ref": reference}
            del schema["$ref"]
            schema |= {key: value for key, value in target.items() if key not in schema}
            return convert(schema, (*inlining, reference))
        for key in (*_DEFINITIONS, "properties"):
            if key in schema:
                schema[key] = {name: convert(one, inlining) for name, one in schema[key].items()}
        if "discriminator" in schema and "oneOf" in schema and "anyOf" not in schema:
            schema["anyOf"] = schema.pop("oneOf")  # the same, as the tags differ
        for key in ("anyOf", "allOf"):
            if key in schema:
                schema[key] = [convert(one, inlining) for one in schema[key]]
        if "items" in schema:
            schema["items"] = convert(schema["items"], inlining)
        return _closed(schema)

    return dict(convert(contract, ()))


def _closed(schema: Schema) -> Schema:
    """An object that does not list its fields stays open: closed, no answer could be valid."""
    required = schema.get("required", [])
    if "properties" not in schema or not schema["properties"].keys() >= set(required):
        return schema
    if "object" in _types(schema):
        schema.setdefault("additionalProperties", False)
    if "required" not in schema or len(required) < len(schema["properties"]):
        schema["required"] = list(schema["properties"])
    return schema


def _referred_to(contract: Schema, reference: str) -> Schema | None:
    target: Any = contract if reference.startswith("#/") else None
    for name in reference.split("/")[1:]:
        target = target.get(name) if isinstance(target, dict) else None
    return target if isinstance(target, dict) else None


def for_anthropic(contract: Any, place: str = "") -> Schema:
    """Objects are closed, and the rules that Anthropic does not take move into the description.

    This is what `anthropic`'s `parse` method does. Raises InputError where that method raises.
    """
    rest = dict(contract) if isinstance(contract, dict) else {}
    sent: Schema = {}
    for key in _DEFINITIONS:
        if key in rest:
            sent[key] = {name: for_anthropic(one, name) for name, one in rest.pop(key).items()}
    if "$ref" in rest:
        return sent | {key: rest[key] for key in ("$ref", "description") if key in rest}
    types, written_type = _types(rest), rest.pop("type", None)
    unions = {key: rest.pop(key) for key in ("anyOf", "oneOf", "allOf") if key in rest}
    if rest.get("enum") and all(map(_is_scalar, rest["enum"])):
        sent["enum"], types = rest.pop("enum"), []
    if "const" in rest and _is_scalar(rest["const"]):
        sent["const"], types = rest.pop("const"), []
    if unions:
        key, variants = next(iter(unions.items()))
        sent[key.replace("oneOf", "anyOf")] = [for_anthropic(one, place) for one in variants]
    elif types:
        sent["type"] = written_type
    elif "enum" not in sent and "const" not in sent:
        cause = f"Anthropic's structured output needs a type for {place or 'the whole answer'}."
        raise InputError(cause, "Give it one in the contract, such as type: string.")
    sent |= {key: rest.pop(key) for key in ("description", "title") if key in rest}
    sent |= _rules_of_types(rest, types, place)
    if rest:
        rules = "{" + ", ".join(f"{key}: {value}" for key, value in rest.items()) + "}"
        sent["description"] = (
            f"{sent['description']}\n\n{rules}" if "description" in sent else rules
        )
    return sent


def _rules_of_types(rest: Schema, types: list[str], place: str) -> Schema:
    """Takes out of `rest` the rules that Anthropic enforces for these types."""
    sent: Schema = {}
    if "object" in types:
        sent["properties"] = {
            name: for_anthropic(one, f"{place}.{name}".lstrip("."))
            for name, one in rest.pop("properties", {}).items()
        }
        rest.pop("additionalProperties", None)
        sent["additionalProperties"] = False
        if "required" in rest:
            sent["required"] = rest.pop("required")
    if "string" in types and "format" in rest:
        kind = rest.pop("format")
        (sent if kind in _ANTHROPIC_FORMATS.split() else rest)["format"] = kind
    if "array" in types and "items" in rest:
        sent["items"] = for_anthropic(rest.pop("items"), f"the items of {place or 'the answer'}")
    if "array" in types and "minItems" in rest:
        least = rest.pop("minItems")
        (sent if least in (0, 1) else rest)["minItems"] = least
    return sent


def _types(schema: Schema) -> list[str]:
    written = schema.get("type", [])
    return [written] if isinstance(written, str) else list(written)


def _is_scalar(value: Any) -> bool:
    return not isinstance(value, dict | list)
