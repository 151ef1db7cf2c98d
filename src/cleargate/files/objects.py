"""JSON Lines of any size, or one JSON array, as rows. A nested field has a dotted name."""

import json
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import chain, islice
from typing import IO, Any

from cleargate import limits
from cleargate.errors import InputError
from cleargate.files.batch import ROWS, Batch, Columns, locate, of_rows
from cleargate.files.cells import key
from cleargate.files.layout import is_empty
from cleargate.files.text import read_blocks

# Numbers stay as written: the version 1.10 is not 1.1.
_decode = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str).decode
_key = lru_cache(maxsize=4096)(key)
_MOST_NAMES = 1000


def read_objects(file: IO[bytes], columns: Columns, where: str) -> Iterator[Batch]:
    blocks = read_blocks(file, where)
    head = next(blocks, b"")
    read = _array if head.lstrip().startswith(b"[") else _lines
    objects = read(chain([head], blocks), where)
    keys = [key(name) for name in columns]
    seen: set[str] = set()
    while True:
        rows, places, broken = [], [], []
        for place, value in islice(objects, ROWS):
            if not isinstance(value, dict):
                broken.append(f"{place}: not one whole JSON object")
                continue
            fields = _flat(value, "", 0)
            seen.update(fields if len(seen) < _MOST_NAMES else fields.keys() & keys)
            rows.append([_text(fields.get(name)) for name in keys])
            places.append(place)
        if not rows and not broken:
            break
        yield of_rows(columns, rows, places, broken)
    if seen:
        locate(sorted(seen), columns, where)


def _lines(blocks: Iterable[bytes], where: str) -> Iterator[tuple[str, object]]:
    lines = (line for block in blocks for line in block.decode().split("\n")[:-1])
    for number, line in enumerate(lines, 1):
        if not is_empty([line]):
            try:
                yield f"{where}:{number}", _decode(line.lstrip("\ufeff").rstrip(", "))
            except (ValueError, RecursionError):
                yield f"{where}:{number}", None


def _array(blocks: Iterable[bytes], where: str) -> Iterator[tuple[str, object]]:
    data = bytearray()
    for block in blocks:
        data += block
        if len(data) > limits.FILE_BYTES:
            cause = f"a JSON array is read whole, up to {limits.FILE_BYTES // limits.MB} MB."
            raise InputError(cause, "Write one object to a line.", where)
    try:
        items = _decode(data.decode())
    except (ValueError, RecursionError) as error:
        raise InputError(f"not valid JSON: {error}.", "Export it again.", where) from None
    return ((f"{where}, item {number}", item) for number, item in enumerate(items, 1))


def _flat(value: dict[str, Any], prefix: str, depth: int) -> dict[str, Any]:
    fields = {}
    for name, item in value.items():
        fields[prefix + _key(name)] = item
        if isinstance(item, dict) and depth < limits.NESTING:
            fields |= _flat(item, f"{prefix}{_key(name)}.", depth + 1)
    return fields


def _text(value: object) -> str:
    if value is None:
        return ""
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return text if text.isascii() else text.encode(errors="replace").decode()  # lone surrogates
