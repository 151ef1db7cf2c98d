"""The value at a dotted name, such as `request.messages.-1.content`.

A part of the name is a key, or a place in a list, where -1 is the last. A key may hold dots itself.
"""

import json
import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from cleargate.files.cells import key

WHOLE = "$"
"""The name of the value itself."""
MISSING: Any = object()
"""Stands for a field that is not there, as None stands for JSON's null."""
DAMAGED: Any = object()
"""Stands for a field inside text that starts as JSON does, but is none."""

_PLACE = re.compile(r"-?[0-9]{1,9}")
_FENCE = re.compile(r"\A```\w*|```\Z")
_key = lru_cache(maxsize=4096)(key)


def field_of(value: Any, name: str) -> Any:
    """Returns the value at that name, or MISSING. An answer is read so, as production reads it."""
    if name == WHOLE:
        return value
    if isinstance(value, dict) and name in value:
        return value[name]
    return look_up(value, name.split("."))


def look_up(value: Any, parts: Sequence[str], decoder: json.JSONDecoder | None = None) -> Any:
    """Returns the value at a name's parts, MISSING or DAMAGED.

    With a `decoder`, it reads as a person's file must be read: a key may have another case or
    spacing, and JSON that is held as text is opened on the way.
    """
    if not parts:
        return value
    if decoder:
        value = opened(value, decoder)
    if isinstance(value, list) and _PLACE.fullmatch(parts[0]):
        place = int(parts[0])
        if not -len(value) <= place < len(value):
            return MISSING
        return look_up(value[place], parts[1:], decoder)
    if not isinstance(value, dict):
        is_damaged = decoder and isinstance(value, str) and _json_in(value)
        return DAMAGED if is_damaged else MISSING
    if parts[0] in value:
        inner = look_up(value[parts[0]], parts[1:], decoder)
        if inner is not MISSING:
            return inner
    normalize = _key if decoder else str
    others = {normalize(str(name)): item for name, item in value.items() if name != parts[0]}
    for end in range(1, len(parts) + 1):
        name = normalize(".".join(parts[:end]))
        if name in others:
            inner = look_up(others[name], parts[end:], decoder)
            if inner is not MISSING:
                return inner
    return MISSING


def opened(value: Any, decoder: json.JSONDecoder) -> Any:
    """Returns the object or list that a text holds as JSON, and any other value as it is."""
    return _opened_text(value, decoder) if isinstance(value, str) else value


@lru_cache(maxsize=16)
def _opened_text(text: str, decoder: json.JSONDecoder) -> Any:
    bare = _json_in(text)
    if not bare:
        return text
    try:
        return opened(decoder.decode(bare), decoder)  # some exports encode it twice
    except (ValueError, RecursionError):
        return text


def _json_in(text: str) -> str:
    """Returns the text without any code fence if it starts as an object or a list does."""
    bare = _FENCE.sub("", text.strip()).strip()
    return bare if bare.startswith(("{", "[", '"{', '"[')) else ""
