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
    """The file that takes new fixtures, and whether the suite already lists it."""
    listed = [suite.folder / one for one in suite.spec.fixtures if isinstance(one, str)]
    if documents := [path for path in listed if path.suffix.lower() in DOCUMENTS]:
        return documents[-1], True
    stem = "" if suite.path.stem == "suite" else f"{suite.path.stem}-"
    return suite.folder / f"{stem}from-reviews.yaml", False


def edits(suite: Suite, fixtures: Sequence[dict[str, Any]]) -> dict[Path, bytes]:
    """The new content of each file that must change, in the order in which to write them."""
    path, listed = destination(suite)
    text = _HEADING + "\n".join(map(as_yaml, fixtures))
    if listed:  # a suite of datasets may have no file of fixtures yet
        return {path: _added(path, fixtures) if path.exists() else text.encode()}
    if path.exists():
        fix = f"Add {path.name} to fixtures in {suite.path.name}, or move it away."
        raise InputError("new fixtures would go here, but the suite does not list it.", fix, path)
    return {path: text.encode(), suite.path: _added(suite.path, [path.name])}


def as_yaml(item: Any, unicode: bool = True) -> str:
    """The item as one entry of a YAML block list."""
    return yaml_text([item], unicode)


def yaml_text(value: Any, unicode: bool = True) -> str:
    """Returns YAML from which cleargate reads the same value back."""
    return yaml.dump(value, Dumper=_Dumper, sort_keys=False, allow_unicode=unicode, width=96)


def _added(path: Path, items: Sequence[Any]) -> bytes:
    data = read_bytes(path)
    encoding = encoding_of(data)
    if encoding in ("utf_16", "utf_32"):  # these would write this machine's byte order
        encoding += "_le" if data.startswith(codecs.BOM_UTF16_LE) else "_be"
    text, unicode = data.decode(encoding), encoding.startswith("utf")
    mark = "\ufeff" if text.startswith("\ufeff") else ""
    text = text.removeprefix(mark)
    line_end = re.search(r"\r\n|\r|\n", text)
    newline = line_end[0] if line_end else "\n"
    if path.suffix.lower() in (".jsonl", ".ndjson"):
        lines = "".join(_as_json(item, unicode) + "\n" for item in items)
        insertions = [(len(text), _line_end(text) + lines)]
    else:
        insertions = _insertions(text, items, unicode)
    for at, new in reversed(insertions):
        text = text[:at] + new.replace("\n", newline) + text[at:]
    return (mark + text).encode(encoding)


def _insertions(text: str, items: Sequence[Any], unicode: bool) -> list[tuple[int, str]]:
    """Where to insert what, to extend the document's list or the one under `fixtures`."""
    # YAML's parser reads JSON, but for these escapes. Their stand-ins keep every position.
    events = _list_events(re.sub(r"\\u[dD][89a-fA-F]", r"\\u00", text))
    first = events[0]
    if len(events) == 1:  # fixtures: one-file.csv
        new = "".join(f", {_as_json(item, unicode)}" for item in items)
        return [(first.start_mark.index, "["), (first.end_mark.index, f"{new}]")]
    content = [one for one in events[:-1] if one.end_mark.index > one.start_mark.index]
    end = content[-1].end_mark.index
    if first.flow_style:
        start = events[1].start_mark
        if start.line == first.start_mark.line:
            return [(end, "".join(f", {_as_json(item, unicode)}" for item in items))]
        pad = "\n" + " " * start.column
        spread = len(events) > 3 and events[2].start_mark.line > start.line
        step = events[2].start_mark.column - start.column if spread else 0
        written = (_as_json(item, unicode, step if step > 0 else None) for item in items)
        return [(end, "".join("," + pad + one.replace("\n", pad) for one in written))]
    dash = re.compile(r"(?:^|(?<=\r))( *)-\s", re.MULTILINE)
    found = dash.search(text, first.start_mark.index - first.start_mark.column)
    pad = found[1] if found else ""
    # After the last value's line, and after the comments that are indented as part of its item.
    rest = re.compile(rf"(?:(?<=[\r\n])|[^\r\n]*(?:\r\n?|\n|\Z))(?:{pad} +#[^\r\n]*(?:\r\n?|\n))*")
    at = found.end() if (found := rest.match(text, end)) else len(text)
    gap = "\n" if re.search(rf"\n\r?\n(?:{pad}#.*\n)*{pad}- ", text[:at]) else ""
    blocks = "".join(gap + re.sub(r"(?m)^(?=.)", pad, as_yaml(one, unicode)) for one in items)
    if text[:at].endswith(("\n\n", "\n\r\n")):
        blocks = blocks.removeprefix(gap)
    return [(at, _line_end(text[:at]) + blocks)]


def _list_events(text: str) -> list[Any]:
    events: list[Any] = []
    depth = nodes = 0
    wanted = False
    for event in yaml.parse(text, Loader=_LOADER):
        wanted |= depth == 0 and isinstance(event, yaml.SequenceStartEvent)
        if depth == 1 and isinstance(event, yaml.NodeEvent) and not wanted:
            nodes += 1
            if nodes % 2 and getattr(event, "value", None) == "fixtures":
                wanted, depth = True, 0
                continue
        depth += isinstance(event, yaml.CollectionStartEvent)
        depth -= isinstance(event, yaml.CollectionEndEvent)
        if wanted:
            events.append(event)
            if depth == 0:
                break
    return events


def _line_end(text: str) -> str:
    return "" if text.endswith(("\n", "\r")) else "\n"


def _as_json(item: Any, unicode: bool, indent: int | None = None) -> str:
    """The item as JSON that is also valid YAML."""
    text = json.dumps(item, ensure_ascii=not unicode, indent=indent)
    return re.sub("[\x7f-\x9f\u2028\u2029\ufffe\uffff]", lambda m: json.dumps(m[0])[1:-1], text)


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


def _text(dumper: yaml.SafeDumper, text: str) -> yaml.Node:
    """Quoted wherever cleargate's own reader would see a number, or a line end would change."""
    simple = isinstance(scalar(text), str) and text.isprintable()
    lines = "\n" in text.strip() and text.replace("\n", "").isprintable() and text == text.strip()
    style = None if simple else "|" if lines else '"'
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style)


def _list(dumper: yaml.SafeDumper, items: list[Any]) -> yaml.Node:
    words = all(isinstance(one, str) and one.isidentifier() for one in items)
    return dumper.represent_sequence("tag:yaml.org,2002:seq", items, flow_style=words)


_Dumper.add_representer(str, _text)
_Dumper.add_representer(list, _list)
