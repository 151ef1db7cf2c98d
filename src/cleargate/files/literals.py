"""A list or an object that was saved in a table's cell."""

import ast
import re
import warnings
from typing import Any

from cleargate.files.document import ROW_DECODER
from cleargate.files.dotted import opened

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_NUMPY_LIST = re.compile(rf"\[\s*(?:(?:{_QUOTED}|-?\d+)\s+)+(?:{_QUOTED}|-?\d+)\s*\]")
_LONGEST_LITERAL = 1_000_000
_NUMPY_ARRAY = re.compile(rf"array\((\[(?:{_QUOTED}|[^\]'\"])*\])(?:,\s*dtype=[^)]+)?\)")


def structure_in(cell: Any) -> Any:
    """Returns the list or object that a text spells in JSON, or as pandas saves it in a table.
    Any other value is returned as it is."""
    value = opened(cell, ROW_DECODER)
    if not isinstance(value, str) or len(value) > _LONGEST_LITERAL:
        return value
    text = value.strip()
    if not text.startswith(("[", "{")):
        return value
    if _NUMPY_LIST.fullmatch(text):  # it has no commas, so Python would join its texts
        text = f"[{', '.join(re.findall(rf'{_QUOTED}|-?[0-9]+', text))}]"
    text = _NUMPY_ARRAY.sub(r"\1", text)
    try:
        with warnings.catch_warnings(action="ignore"):
            found = ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return value
    if isinstance(found, set):
        return sorted(found, key=str)
    return found if isinstance(found, list | dict) else value
