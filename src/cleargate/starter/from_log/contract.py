"""Proposes a JSON Schema that nearly all of some logged values follow."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from typing import Any

_OUTLIERS = 0.02
"""A type, or a field's absence, that is rarer than this share is taken for a mistake."""
_FEWEST_WITH_FIELD = 0.1  # a rarer key may be data, as in a map from names to amounts
_MOST_CHOICES = 20
_FEWEST_FOR_ENUM = 100
_TYPES = {
    dict: "object",
    list: "array",
    str: "string",
    bool: "boolean",
    int: "number",  # the next amount may have cents
    float: "number",
    type(None): "null",
}


def schema_of(values: Sequence[Any], classes: Collection[str] = (), at: str = "") -> dict[str, Any]:
    """Returns the schema of the values at a dotted name. Only `classes` may get an enum."""
    by_type = defaultdict(list)
    for value in values:
        by_type[_TYPES[type(value)]].append(value)
    types = sorted(name for name, alike in by_type.items() if _is_usual(name, alike, len(values)))
    if types in ([], ["null"]):  # nothing shows what it holds when it is filled
        return {}
    schema: dict[str, Any] = {"type": types[0] if len(types) == 1 else types}
    if "object" in types:
        schema |= _fields(by_type["object"], classes, at)
    if "array" in types:
        items = [item for listed in by_type["array"] for item in listed]
        if of_items := schema_of(items):
            schema["items"] = of_items
    if at in classes and set(types) - {"null"} == {"string"} and _is_closed(by_type["string"]):
        schema["enum"] = sorted(set(by_type["string"]))
        if "null" in types:
            schema["enum"].append(None)
    return schema


def _is_usual(type_name: str, alike: Sequence[Any], total: int) -> bool:
    """Returns whether the type is allowed. A null is seldom a mistake, so two are enough."""
    if type_name == "null" and len(alike) > 1:
        return True
    if len(alike) == 1 and total >= 10:
        return False
    return len(alike) > _OUTLIERS * total


def _fields(objects: Sequence[dict[str, Any]], classes: Collection[str], at: str) -> dict[str, Any]:
    by_name = defaultdict(list)
    for fields in objects:
        for name, value in fields.items():
            by_name[name].append(value)
    required, properties = [], {}
    for name, values in by_name.items():
        share = len(values) / len(objects)
        if share >= 1 - _OUTLIERS:
            required.append(name)
        if share >= _FEWEST_WITH_FIELD:
            properties[name] = schema_of(values, classes, f"{at}.{name}".removeprefix("."))
    keywords = {"required": required, "properties": properties}
    return {keyword: value for keyword, value in keywords.items() if value}


def _is_closed(texts: Sequence[str]) -> bool:
    """Returns whether no other value is likely. One that came only once is a sign of more."""
    counts = Counter(texts)
    is_few = len(counts) <= min(_MOST_CHOICES, len(texts) / 10)
    return len(texts) >= _FEWEST_FOR_ENUM and is_few and min(counts.values()) > 1
