"""Tells by their names which columns and fields hold a person's data, for the masker to hide."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from cleargate.files.cells import key
from cleargate.monitor.review.masking import mask

_PERSON = "(end_?)?user|customer|client|contact|patient|sender|recipient|author|person"
_PERSONAL = re.compile(
    rf"""name
      | (.*[._])?({_PERSON})([._]?(id|name))?
      | (.*[._])?(first|last|full|given|family|sur)_?name
      | (.*[._])?(e_?mail|(tele)?phone|mobile|ip)(_?(address|number))?
      | (.*[._])?(address|street|ssn|iban|date_of_birth|birth_?date)""",
    re.VERBOSE,
)
_NOT_A_PERSON = re.compile(r"(.*\.)?server\.address")
_SHORT_NUMBER = re.compile(r"\d{1,4}|true|false", re.IGNORECASE)


def is_personal(name: str) -> bool:
    """Returns whether a column or a dotted field is named like a person's data."""
    return bool(_PERSONAL.fullmatch(key(name))) and not _NOT_A_PERSON.fullmatch(name)


def personal_values(cells: Mapping[str, str], *values: Any) -> dict[str, str]:
    """Returns what to hide, by its name: these cells, and the personal fields of JSON values."""
    hidden = dict(cells)
    for value in values:
        for name, text in _leaves(value, ""):
            if (is_personal(name) or _is_long_number(name, text)) and text not in hidden.values():
                # The name becomes the stand-in, and the keys above it may be data.
                field = mask(name, {}).rpartition(".")[2]
                hidden[_unused_name(field, hidden)] = text
    # To hide the user 3 would take the 3 out of "3 days".
    return {
        name: text for name, text in hidden.items() if not _SHORT_NUMBER.fullmatch(text.strip())
    }


def _is_long_number(name: str, text: str) -> bool:
    """Returns whether the masker would hide it in a text. It leaves JSON's numbers alone."""
    return text.isdecimal() and not mask(f"{name}: {text}", {}).endswith(text)


def _leaves(value: Any, name: str) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for field, inner in value.items():
            yield from _leaves(inner, f"{name}.{field}".lstrip("."))
    elif isinstance(value, list):
        for item in value:
            yield from _leaves(item, name)
    elif isinstance(value, str | int):
        yield name, str(value)


def _unused_name(name: str, taken: Mapping[str, str]) -> str:
    if name in taken:
        return f"{name}_{len(taken)}"
    return name
