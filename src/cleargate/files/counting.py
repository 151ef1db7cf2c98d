"""Counts the fixtures in a YAML, JSON or JSON Lines file without building them.

A built fixture takes far more memory than its text, so a file of millions must be refused first.
A file that cannot be parsed passes: the real reader explains what is wrong with it.
"""

import io
import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

import yaml

from cleargate import limits
from cleargate.errors import InputError, place
from cleargate.files.text import open_file, read_blocks, read_chunks

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_JSON_LIST = re.compile(r'\A(\xef\xbb\xbf)?\s*\[\s*|"fixtures"\s*:\s*\[\s*')
_JSON_COMMA = re.compile(r"\s*,\s*")


def refuse_too_many_fixtures(path: Path) -> None:
    """Raise InputError if the file's list, or the one under `fixtures`, is over the limit."""
    with open_file(path) as file:
        if path.stat().st_size <= limits.FIXTURES:
            return
        blocks = read_blocks(file, place(path), limits.FILE_BYTES)
        suffix = path.suffix.lower()
        if suffix in (".jsonl", ".ndjson"):
            items: Iterator[object] = _lines(blocks)
        elif suffix == ".json":
            items = _json_items(read_chunks(file, place(path)))
        else:
            items = _yaml_items(blocks)
        if sum(1 for _ in islice(items, limits.FIXTURES + 1)) > limits.FIXTURES:
            raise too_many_fixtures(place(path))


def too_many_fixtures(where: str) -> InputError:
    cause = f"the suite has over {limits.FIXTURES:,} fixtures."
    return InputError(cause, "Split it into several suites.", where)


def _lines(blocks: Iterable[bytes]) -> Iterator[bytes]:
    return (line for block in blocks for line in io.BytesIO(block) if line.strip())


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
