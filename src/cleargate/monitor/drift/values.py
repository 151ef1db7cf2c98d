"""Columns as production wrote them, turned into the values that drift counts."""

import re
import unicodedata
from collections.abc import Callable
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from cleargate.files.batch import as_cell
from cleargate.files.cells import decimal_mark, key, parse_number
from cleargate.monitor.drift.summary import FULL

BLANK = -1
NO_CONFIDENCE = -2
"""Something is written, but it is no number on the confidence's scale."""

SYNTHETIC_ID = "synthetic-"
LONGEST_ID = 256
_LONGEST_LABEL = 200
_BLANKS = frozenset(("", "n/a", "#n/a", "null", "nan", "(no_value)", "undefined", "-", "--"))
_WHOLE = re.compile(r"([-+]?)([0-9]+)(?:[.,]0{1,2}|\.0{4,})?")
_KEPT_BYTES = np.array([(1 << 8 * count) - 1 for count in range(9)], np.uint64)

Keys = NDArray[np.uint64]


def as_text(column: pa.Array) -> pa.Array:
    """Returns the column as text, with no nulls."""
    if pa.types.is_floating(column.type):
        column = pc.if_else(pc.is_nan(column), None, column)
        with suppress(pa.ArrowInvalid):  # given one blank, pandas makes floats of whole numbers
            column = column.cast(pa.int64())
    try:
        return column.cast(pa.string()).fill_null("")
    except (pa.ArrowNotImplementedError, pa.ArrowInvalid):
        return pa.array(map(as_cell, column.to_pylist(maps_as_pydicts="lossy")), pa.string())


def label_of(text: str) -> str:
    """Returns a path or a segment's value, the same however it is spelled; `""` for a blank.

    The code `2.0` is `2`, as tools write whole numbers both ways.
    """
    label = key(text[:_LONGEST_LABEL])
    if whole := _WHOLE.fullmatch(label):
        sign, digits = whole.groups()
        return f"-{digits}" if sign == "-" and int(digits) > 0 else digits
    if label in _BLANKS or not label.isprintable():
        return ""
    return label


def version_of(text: str) -> str:
    """Returns a version's label. Its spelling counts: `1.10` is not `1.1`, nor `V1` `v1`."""
    text = unicodedata.normalize("NFKC", text[:_LONGEST_LABEL]).strip()
    if not label_of(text):
        return ""
    return "".join(filter(str.isprintable, text))


def coded(column: pa.Array, label: Callable[[str], str]) -> tuple[NDArray[np.int32], list[str]]:
    """Returns a number for each row, and the label of each number."""
    if pa.types.is_nested(column.type) or pa.types.is_null(column.type):
        column = as_text(column)
    if not pa.types.is_dictionary(column.type):
        column = column.dictionary_encode()
    values = column.dictionary
    if label is version_of and pa.types.is_floating(values.type):
        # A version that is typed as a decimal number keeps its `.0`.
        texts = [str(value) for value in values.to_pylist()]
    else:
        texts = as_text(values).to_pylist()
    labels = [*map(label, texts), ""]
    return column.indices.cast(pa.int32()).fill_null(len(values)).to_numpy(), labels


def confidences(column: pa.Array, top: float) -> NDArray[np.int16]:
    """Returns confidences in ten-thousandths of `top`, rounded down to cross no threshold."""
    if pa.types.is_floating(column.type):
        numbers = column.cast(pa.float64()).to_numpy(zero_copy_only=False) / top
    else:
        numbers = _parsed(as_text(column), top)
    on_scale = (numbers >= 0) & (numbers <= 1)
    # The allowance is for binary noise: as a 32-bit float, 0.65 is 0.64999998.
    steps = (np.where(on_scale, numbers, 0) * FULL + 0.001).astype(np.int16)
    unusable = np.where(np.isnan(numbers), BLANK, NO_CONFIDENCE)
    return np.where(on_scale, steps, unusable).astype(np.int16)


def numbers_of(text: pa.Array) -> NDArray[np.float64]:
    """Returns each cell's number, or NaN. `1,234` has a decimal comma only if others do."""
    cells = text.to_pylist()
    marks_seen = set(map(decimal_mark, cells)) - {None}
    mark = "," if marks_seen == {","} else "."
    return np.array([parse_number(cell, mark) for cell in cells], np.float64)


def ids_of(column: pa.Array) -> pa.Array:
    """Returns the ids as text. One that a spreadsheet rounded to `1.23E+11` becomes blank."""
    text = as_text(column)
    if pa.types.is_integer(column.type):
        return text
    text = pc.utf8_trim_whitespace(text)
    if b"." in text.buffers()[2].to_pybytes():
        text = pc.replace_substring_regex(text, r"^(?:(\d+)\.0|\d\.\d{1,5}E\+\d\d)$", r"\1")
    return text


def keys_of(ids: pa.Array, weeks: NDArray[np.int64]) -> Keys:
    """Returns an even, repeatable 64-bit hash of each id in its week.

    It finds duplicates, and is the random number by which the review sample is drawn.
    """
    _, offset_buffer, data = ids.buffers()
    offsets = np.frombuffer(offset_buffer, np.int32)[ids.offset : ids.offset + len(ids) + 1]
    starts, lengths = offsets[:-1].astype(np.int64), np.diff(offsets)
    padded = b"".join((memoryview(data), bytes(8)))
    words = np.ndarray(len(padded) - 7, "<u8", padded, strides=(1,))  # one at every byte
    keys = _mix((weeks * 1024 + lengths).astype(np.uint64))
    for at in range(0, int(lengths.max(initial=0)), 8):
        rows = slice(None) if lengths.min() > at else np.flatnonzero(lengths > at)
        word = words[starts[rows] + at] & _KEPT_BYTES[np.minimum(lengths[rows] - at, 8)]
        keys[rows] = _mix(keys[rows] ^ word)
    return keys


def _mix(x: Keys) -> Keys:
    """SplitMix64's step."""
    x = x + np.uint64(0x9E3779B97F4A7C15)
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return x ^ (x >> np.uint64(31))


def _parsed(text: pa.Array, top: float) -> NDArray[np.float64]:
    """Arrow reads the plain numbers, and Python each distinct value among the rest."""
    with suppress(pa.ArrowInvalid):
        text[:8].cast(pa.float64())  # a cast that fails is slow on a long column
        return np.asarray(text.cast(pa.float64()), np.float64) / top
    # No confidence reaches a thousand, so a comma in one is a decimal comma.
    text = pc.replace_substring(text, ",", ".")
    plain = np.asarray(pc.match_substring_regex(text, r"^\d+(\.\d+)?$"))
    numbers = np.empty(len(text))
    numbers[plain] = np.asarray(text.filter(plain).cast(pa.float64())) / top
    rest = text.filter(~plain).dictionary_encode()
    parsed = [_confidence(cell, top) for cell in rest.dictionary.to_pylist()]
    numbers[~plain] = np.array(parsed, float)[rest.indices.to_numpy()]
    return numbers


def _confidence(text: str, top: float) -> float:
    """Returns NaN for a blank, and infinity, which is off any scale, for other text."""
    number = parse_number(text, ".")
    if number is None:
        return np.inf if label_of(text) else np.nan
    return number if "%" in text else number / top
