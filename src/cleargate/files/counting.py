"""Counts the fixtures in a YAML, JSON or JSON Lines file without building them.

A built fixture takes far more memory than its text, so a file of millions must be refused first.
A file that cannot be parsed passes: the real reader explains what is wrong with it.
"""

import json
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import IO

import yaml

from cleargate import limits
from cleargate.errors import InputError, place
from cleargate.files.json_values import json_lines
from cleargate.files.packed import YAML, format_suffix
from cleargate.files.text import read_blocks, read_chunks

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_JSON_LIST = re.compile(r'\A(\xef\xbb\xbf)?\s*\[\s*|"fixtures"\s*:\s*\[\s*')
_JSON_COMMA = re.compile(r"\s*,\s*")


def refuse_too_many_fixtures(file: IO[bytes], path: Path) -> None:
    """Raise InputError if the file's list, or the one under `fixtures`, is over the limit."""
    size = file.seek(0, os.SEEK_END)
    file.seek(0)
    if size <= limits.FIXTURES:
        return
    blocks = read_blocks(file, place(path), limits.FILE_BYTES)
    suffix = format_suffix(path.name)
    if suffix == ".json":
        items = _json_items(read_chunks(file, place(path)))
    else:
        items = _yaml_items(blocks) if suffix in YAML else json_lines(blocks)
    if sum(1 for _ in islice(items, limits.FIXTURES + 1)) > limits.FIXTURES:
        raise too_many_fixtures(place(path))
    file.seek(0)


def too_many_fixtures(where: str) -> InputError:
    cause = f"the suite has over {limits.FIXTURES:,} fixtures."
    return InputError(cause, "Split it into several suites.", where)


def _json_items(chunks: Iterable[bytes]) -> Iterator[object]:
    decoder = json.JSONDecoder()
    find_item = _JSON_LIST.search
    text = ""
    for chunk in chunks:
        text += chunk.decode("latin-1")  # only the structure matters, and that is ASCII
        end = 0
        with suppress(ValueError, RecursionError):  # the item may go on in the next chunk
            while before := find_item(text, end):
                item, end = decoder.raw_decode(text, before.end())
                find_item = _JSON_COMMA.match
                yield item
        text = text[end:]


def _yaml_items(blocks: Iterable[bytes]) -> Iterator[yaml.Event]:
    data = b"".join(blocks)
    if sum(map(data.count, (b"-", b","))) < limits.FIXTURES:
        return  # each item needs one of these, and parsing is slow
    depth = 0
    item_depth = None
    key = "fixtures"  # a list at the top needs no key
    with suppress(yaml.YAMLError):
        for event in yaml.parse(data, Loader=_LOADER):
            if isinstance(event, yaml.CollectionEndEvent):
                if depth == item_depth:
                    return
                depth -= 1
            elif isinstance(event, yaml.NodeEvent):
                if depth == item_depth:
                    yield event
                elif depth <= 1 and item_depth is None:
                    if key == "fixtures" and isinstance(event, yaml.SequenceStartEvent):
                        item_depth = depth + 1
                    key = getattr(event, "value", "")
                if isinstance(event, yaml.CollectionStartEvent):
                    depth += 1
                    if depth > limits.NESTING:
                        return
