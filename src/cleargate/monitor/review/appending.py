"""Adds fixtures to a suite's files by inserting text, so that all that was there stays as it was.

A table is never rewritten: a spreadsheet holds more than its cells. The fixtures of a suite that
has only tables, or only fixtures in place, go to a YAML file of their own, which the suite lists.
"""

import codecs
import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml

from cleargate.errors import InputError
from cleargate.files.document import scalar
from cleargate.files.text import encoding_of, read_bytes
from cleargate.suite.fixture_files import DOCUMENTS
from cleargate.suite.load import Suite

_HEADING = "# Made from reviews of production by `cleargate review promote`.\n"
_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


def destination(suite: Suite) -> tuple[Path, bool]:
    """Returns the file that takes new fixtures, and whether the suite already lists it."""
    listed = [suite.folder / name for name in suite.spec.fixtures if isinstance(name, str)]
    if documents := [path for path in listed if path.suffix.lower() in DOCUMENTS]:
        return documents[-1], True
    stem = "" if suite.path.stem == "suite" else f"{suite.path.stem}-"
    return suite.folder / f"{stem}from-reviews.yaml", False


def edits(suite: Suite, fixtures: Sequence[dict[str, Any]]) -> dict[Path, bytes]:
    """Returns the new content of each file that must change, in the order to write them."""
    path, listed = destination(suite)
    text = _HEADING + "\n".join(map(as_yaml, fixtures))
    if listed:  # a suite of datasets may have no file of fixtures yet
        content = _added(path, fixtures) if path.exists() else text.encode()
        return {path: content}
    if path.exists():
        fix = f"Add {path.name} to fixtures in {suite.path.name}, or move it away."
        raise InputError("new fixtures would go here, but the suite does not list it.", fix, path)
    return {path: text.encode(), suite.path: _added(suite.path, [path.name])}


def as_yaml(item: Any, unicode: bool = True) -> str:
    """Returns the item as one entry of a YAML block list."""
    return yaml_text([item], unicode)


def yaml_text(value: Any, unicode: bool = True) -> str:
    """Returns YAML from which cleargate reads the same value back."""
    return yaml.dump(value, Dumper=_Dumper, sort_keys=False, allow_unicode=unicode, width=96)


def _added(path: Path, items: Sequence[Any]) -> bytes:
    """Returns the file's content with the items added, in its own encoding and line ends."""
    data = read_bytes(path)
    encoding = encoding_of(data)
    if encoding in ("utf_16", "utf_32"):  # these would write this machine's byte order
        encoding += "_le" if data.startswith(codecs.BOM_UTF16_LE) else "_be"
    text, unicode = data.decode(encoding), encoding.startswith("utf")
    byte_order_mark = "\ufeff" if text.startswith("\ufeff") else ""
    text = text.removeprefix(byte_order_mark)
    line_end = re.search(r"\r\n|\r|\n", text)
    newline = line_end[0] if line_end else "\n"
    if path.suffix.lower() in (".jsonl", ".ndjson"):
        lines = "".join(_as_json(item, unicode) + "\n" for item in items)
        insertions = [(len(text), _missing_line_end(text) + lines)]
    else:
        insertions = _insertions(text, items, unicode)
    for at, new in reversed(insertions):
        text = text[:at] + new.replace("\n", newline) + text[at:]
    return (byte_order_mark + text).encode(encoding)


def _insertions(text: str, items: Sequence[Any], unicode: bool) -> list[tuple[int, str]]:
    """Returns where to insert what, to extend the document's list or the one under `fixtures`."""
    # YAML's parser reads JSON, but for these escapes. Their stand-ins keep every position.
    events = _list_events(re.sub(r"\\u[dD][89a-fA-F]", r"\\u00", text))
    first = events[0]
    if len(events) == 1:  # fixtures: one-file.csv
        closing = _on_one_line(items, unicode) + "]"
        return [(first.start_mark.index, "["), (first.end_mark.index, closing)]
    content = [event for event in events[:-1] if event.end_mark.index > event.start_mark.index]
    end = content[-1].end_mark.index
    if first.flow_style:
        return [(end, _flow_items(events, items, unicode))]
    first_line = first.start_mark.index - first.start_mark.column
    return [_block_insertion(text, first_line, end, items, unicode)]


def _on_one_line(items: Sequence[Any], unicode: bool) -> str:
    return "".join(f", {_as_json(item, unicode)}" for item in items)


def _flow_items(events: Sequence[Any], items: Sequence[Any], unicode: bool) -> str:
    """Returns the text that continues a list in brackets, laid out like its first item."""
    start = events[1].start_mark
    if start.line == events[0].start_mark.line:
        return _on_one_line(items, unicode)
    indent = None
    if len(events) > 3:
        inner = events[2].start_mark
        if inner.line > start.line and inner.column > start.column:
            indent = inner.column - start.column
    new_line = "\n" + " " * start.column
    written = (_as_json(item, unicode, indent).replace("\n", new_line) for item in items)
    return "".join(f",{new_line}{text}" for text in written)


def _block_insertion(
    text: str, start: int, end: int, items: Sequence[Any], unicode: bool
) -> tuple[int, str]:
    """Returns where and how to continue the list of dashes whose values end at `end`."""
    dash = re.compile(r"(?:^|(?<=\r))( *)-\s", re.MULTILINE).search(text, start)
    pad = dash[1] if dash else ""
    # After the last value's line, and after the comments that are indented as part of its item.
    rest_of_line = r"(?:(?<=[\r\n])|[^\r\n]*(?:\r\n?|\n|\Z))"
    comments = rf"(?:{pad} +#[^\r\n]*(?:\r\n?|\n))*"
    rest = re.compile(rest_of_line + comments).match(text, end)
    at = rest.end() if rest else len(text)
    before = text[:at]
    has_blank_lines = re.search(rf"\n\r?\n(?:{pad}#.*\n)*{pad}- ", before)
    gap = "\n" if has_blank_lines else ""
    blocks = "".join(gap + re.sub(r"(?m)^(?=.)", pad, as_yaml(item, unicode)) for item in items)
    if before.endswith(("\n\n", "\n\r\n")):
        blocks = blocks.removeprefix(gap)
    return at, _missing_line_end(before) + blocks


def _list_events(text: str) -> list[Any]:
    """Returns the parser's events for the document's list, or for the value of `fixtures`."""
    events: list[Any] = []
    depth = top_nodes = 0
    is_inside = False
    for event in yaml.parse(text, Loader=_LOADER):
        if depth == 0 and isinstance(event, yaml.SequenceStartEvent):
            is_inside = True
        if depth == 1 and isinstance(event, yaml.NodeEvent) and not is_inside:
            top_nodes += 1
            is_key = top_nodes % 2 == 1
            if is_key and getattr(event, "value", None) == "fixtures":
                is_inside, depth = True, 0
                continue
        if isinstance(event, yaml.CollectionStartEvent):
            depth += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            depth -= 1
        if is_inside:
            events.append(event)
            if depth == 0:
                break
    return events


def _missing_line_end(text: str) -> str:
    return "" if text.endswith(("\n", "\r")) else "\n"


def _as_json(item: Any, unicode: bool, indent: int | None = None) -> str:
    """Returns the item as JSON that is also valid YAML."""
    text = json.dumps(item, ensure_ascii=not unicode, indent=indent)
    return re.sub("[\x7f-\x9f\u2028\u2029\ufffe\uffff]", lambda m: json.dumps(m[0])[1:-1], text)


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


def _represent_text(dumper: yaml.SafeDumper, text: str) -> yaml.Node:
    """Quotes it wherever cleargate's own reader would see a number, or a line end would change."""
    if isinstance(scalar(text), str) and text.isprintable():
        style = None
    elif "\n" in text and text == text.strip() and text.replace("\n", "").isprintable():
        style = "|"
    else:
        style = '"'
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style)


def _represent_list(dumper: yaml.SafeDumper, items: list[Any]) -> yaml.Node:
    are_words = all(isinstance(item, str) and item.isidentifier() for item in items)
    return dumper.represent_sequence("tag:yaml.org,2002:seq", items, flow_style=are_words)


_Dumper.add_representer(str, _represent_text)
_Dumper.add_representer(list, _represent_list)
