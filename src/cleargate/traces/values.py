"""The parts of JSON that a provider or a tracing tool wrote, any of which may be absent or odd."""

import json
import math
from collections.abc import Mapping
from typing import Any

from cleargate import limits

_DECODER = json.JSONDecoder(strict=False)


def mapping(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def objects(value: object) -> list[dict[str, Any]]:
    """Returns the objects in a list."""
    if not isinstance(value, list):
        return []
    return [item for item in value if isinstance(item, dict)]


def count(value: object) -> int | None:
    """Returns the value if it is an integer that could be a count of tokens."""
    return value if type(value) is int and 0 <= value < 2**31 else None


def text_or_none(value: object) -> str | None:
    """Returns the value if it is text that is not empty."""
    return value if isinstance(value, str) and value else None


def number(value: Any) -> float | None:
    """Returns the value if it is a finite number, also where it is written as text."""
    try:
        amount = float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    return amount if math.isfinite(amount) else None


def first(fields: Mapping[str, Any], *names: str) -> Any:
    """Returns the value under the first of these names that has one."""
    return next((fields[name] for name in names if fields.get(name) not in (None, "")), None)


def parsed(value: Any) -> Any:
    """Returns the object or list that a text holds as JSON, and any other value as it is."""
    if not (isinstance(value, str) and value.lstrip().startswith(("{", "[", '"{', '"['))):
        return value
    try:
        decoded = _DECODER.decode(value)
    except (ValueError, RecursionError):
        return value
    return parsed(decoded)  # some exports encode it twice


def as_text(value: Any) -> str:
    """Returns text as it is, and anything else as JSON. Either can be saved as UTF-8."""
    if value is None:
        return ""
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
    if text.isascii():
        return text
    return text.encode(errors="replace").decode()


def storable(value: Any) -> Any:
    """Returns the value with any JSON text parsed, or as text if it is too deep to be stored."""
    opened = parsed(value)
    if isinstance(opened, str) or _is_too_deep(opened, limits.NESTING):
        return as_text(value)
    if isinstance(opened, dict | list):
        return json.loads(as_text(opened))
    return opened


def _is_too_deep(value: Any, room: int) -> bool:
    if not isinstance(value, dict | list):
        return False
    items = value.values() if isinstance(value, dict) else value
    return any(room == 0 or _is_too_deep(item, room - 1) for item in items)
