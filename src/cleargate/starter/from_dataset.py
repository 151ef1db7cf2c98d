"""The suite that `cleargate init --dataset` writes around a file of labelled rows."""

import json
import re
from pathlib import Path
from typing import NamedTuple

from cleargate.errors import InputError
from cleargate.files.cells import key
from cleargate.suite.checks.matchers import field_of
from cleargate.suite.dataset import Records, read_records
from cleargate.suite.fixture import label_text

SAMPLE = 500
_MOST_LABELS = 300
_INPUTS = ("text", "input", "question", "query", "prompt", "message", "sentence")
_ANSWERS = ("label", "category", "intent", "class", "expected", "answer", "output", "target")

_APP = '''\
"""A stand-in application, which picks the label that shares most words with the text."""

import re

LABELS = @LABELS@


def words(text):
    return set(re.findall(r"[^\\W_]+", str(text).lower()))


def answer(input):
    text = words(input["text"])
    return max(LABELS, key=lambda label: len(words(label) & text), default=input["text"])
'''


class Columns(NamedTuple):
    input: str
    expect: str
    labels: list[str]
    """The classes; none if the expected answers are free text."""
    rows: int


def choose_columns(path: Path, input: str | None, expect: str | None) -> Columns:
    """Those that are named; else by their names; else the longest texts and the fewest values."""
    records = read_records(path, [one for one in (input, expect) if one] or _INPUTS + _ANSWERS)
    input, expect = (one and records.column(one) for one in (input, expect))
    values = {name: _values(records, name) for name in records.columns if key(name) != "id"}
    filled = [name for name in values if values[name] and name not in (input, expect)]
    if len(filled) < [input, expect].count(None):
        fix = "It needs a column of inputs, and one of expected answers."
        raise InputError("the file has too few columns of text or numbers.", fix, path)
    expect = expect or _named(filled, _ANSWERS)
    others = [name for name in filled if name != expect]
    input = input or _named(others, _INPUTS)
    input = input or max(others, key=lambda name: sum(map(len, values[name])))
    others = [name for name in filled if name != input]
    expect = expect or min(others, key=lambda n: (len(set(values[n])) < 2, len(set(values[n]))))
    answers = _values(records, expect)
    labels = sorted(set(answers))
    are_classes = len(labels) <= min(_MOST_LABELS, len(answers) / 2)
    return Columns(input, expect, labels if are_classes else [], len(records.rows))


def _values(records: Records, column: str) -> list[str]:
    return [text for row in records.rows if (text := label_text(field_of(row, column)))]


def _named(columns: list[str], names: tuple[str, ...]) -> str | None:
    return next((column for name in names for column in columns if key(column) == name), None)


def dataset_texts(file: str, columns: Columns) -> dict[str, str]:
    """The suite's `datasets` key, a first prompt and a stand-in application, by their file."""
    lines = [
        f"  - file: {_quoted(file)}",
        f"    input: {{text: {_quoted(columns.input)}}}  # input key: column",
        f"    expect: {{$: {_quoted(columns.expect)}}}  # output field: column; $ is all of it",
    ]
    if columns.labels:
        lines.append("    label: $  # the field whose values are classes")
    if columns.rows > SAMPLE:
        lines.append(f"    rows: {SAMPLE}  # a fixed sample; remove this line to use every row")
    prompt = "Answer with the result only.\n"
    if columns.labels:
        listed = "".join(f"- {_literal(label)}\n" for label in columns.labels)
        prompt = f"Which label fits the text? Answer with the label only.\n\n{listed}"
    return {
        "suite.yaml": "datasets:\n" + "".join(f"{line}\n" for line in lines),
        "prompts/v1.md": prompt + "\nText: {{ text }}\n",
        "app.py": _APP.replace(
            "@LABELS@", json.dumps(columns.labels, indent=4, ensure_ascii=False)
        ),
    }


def _quoted(text: str) -> str:
    """As a suite file's text, in which `${` would read a variable."""
    return json.dumps(text, ensure_ascii=False).replace("${", "$${")


def _literal(text: str) -> str:
    """As a template's text, in which `{{`, `{%` and `{#` would be code."""
    return re.sub(r"\{(?=[{%#])", '{{ "{" }}', text)
