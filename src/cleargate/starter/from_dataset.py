"""The suite that `cleargate init --dataset` writes around a file of labelled rows."""

import json
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from cleargate.files.cells import key
from cleargate.files.rows import read_records
from cleargate.files.text import read_bytes
from cleargate.model.text import plural
from cleargate.starter import suite_head, target_lines, template, write_suite_files
from cleargate.starter.dataset_columns import ANSWERS, INPUTS, Column, choose_columns
from cleargate.starter.dataset_shapes import FINAL_ANSWER, Shape, about_unused, shape_of
from cleargate.suite.checks.rubrics import AGREES
from cleargate.suite.dataset_cells import embedded_file

SAMPLE = 500
_FEW_ROWS = 30
_TASKS = {
    "class": "Which label fits the text? Answer with the label only.",
    "set": "Which labels fit the text? Answer with those labels only, one to a line, or with none.",
    "choice": "Answer with the letter of the right option only.",
    "worked": "Work it out, and end with a line of #### and the result.",
    "short": "Answer with the result only.",
    "text": "Answer briefly.",
}
_CHECKED = {
    "class": "one of {labels}",
    "set": "any number of {labels}, in any order",
    "choice": "the letter of an option",
    "worked": "the result after ####",
    "short": "matched in any letter case",
    "text": "a reference that the application never sees",
}
_LETTERED = """\
{{% for option in {name} %}}{{{{ "ABCDEFGHIJKLMNOPQRSTUVWXYZ"[loop.index0] }}}}. {{{{ option }}}}
{{% endfor %}}"""


@dataclass(frozen=True)
class DatasetStarter:
    written: list[Path]
    notes: list[str]
    """What it took the file for, and what it could not tell."""


def write_dataset_starter(
    folder: Path,
    model: str | None,
    base_url: str | None,
    dataset: Path,
    input: str | None,
    expect: str | None,
) -> DatasetStarter:
    """A file that lies outside the folder is copied into it, so that git gets it too."""
    records = read_records(dataset, list(filter(None, [input, expect])) or INPUTS + ANSWERS)
    distinct = {repr(row.values): row for row in records.rows}
    records = replace(records, rows=list(distinct.values()))
    chosen = choose_columns(records, input, expect)
    shape, inputs = shape_of(chosen), _by_key(chosen.inputs)
    file = Path(os.path.relpath(dataset.resolve(), folder.resolve())).as_posix()
    is_copied = file.startswith("../") and dataset.is_file() and not _has_image_paths(inputs)
    file = dataset.name if is_copied else file
    target = target_lines(model, base_url, structured=False)
    if shape.kind == "worked":
        target += f"  extract: {{pattern: {_yaml(FINAL_ANSWER)}}}  # where the result is\n"
    lines = [*_dataset_lines(file, inputs, shape, len(records.rows))]
    lines += _check_lines(model, base_url) if shape.kind == "text" else []
    prompt_file, prompt = _prompt(inputs, shape)
    head = suite_head(folder, target.replace("v1.md", prompt_file))
    texts: dict[str, str | bytes] = {
        "suite.yaml": "\n".join([head, *lines, ""]),
        f"prompts/{prompt_file}": prompt,
    }
    if not model:
        labels = json.dumps(shape.labels, indent=4, ensure_ascii=False)
        texts["app.py"] = template("dataset_app.py.txt").replace("@LABELS@", labels)
    if shape.kind == "text" and not model:
        texts["checks.py"] = template("overlap.py.txt")
    if is_copied:
        texts[file] = read_bytes(dataset)
    notes = [_about(inputs, shape, len(records.rows)), shape.doubt, about_unused(chosen, shape)]
    notes.append(_about_checking(shape, model))
    if len(records.rows) < _FEW_ROWS:
        notes.append("So few rows can show only a large fall. Add rows, or write fixtures.")
    return DatasetStarter(write_suite_files(folder, texts), list(filter(None, notes)))


def _by_key(columns: list[Column]) -> dict[str, Column]:
    """Returns the columns by their keys in the input. A single text is always `text`."""
    if len(columns) == 1 and columns[0].kind == "plain":
        return {"text": columns[0]}
    inputs: dict[str, Column] = {}
    for number, column in enumerate(columns, 1):
        name = "text" if column.plain_name == "input" else column.plain_name
        is_usable = name.isidentifier() and name.isascii() and name not in inputs
        inputs[name if is_usable else f"text_{number}"] = column
    return inputs


def _has_image_paths(inputs: dict[str, Column]) -> bool:
    """Paths start from the file, which must then stay where it is."""
    images = (column for column in inputs.values() if column.kind == "image")
    return any(not embedded_file(column.filled[0]) for column in images)


def _dataset_lines(file: str, inputs: dict[str, Column], shape: Shape, rows: int) -> Iterator[str]:
    forms = {"chat": "messages", "image": "image", "list": "list"}
    pairs = []
    for name, column in inputs.items():
        is_table_list = column.kind == "list" and not column.is_list_in_json
        keys = (
            {"as": forms[column.kind]} if column.kind in ("chat", "image") or is_table_list else {}
        )
        pairs.append(f"{name}: {_column(column.name, keys)}")
    yield "datasets:"
    yield f"  - file: {_yaml(file)}"
    yield f"    input: {{{', '.join(pairs)}}}  # input key: column"
    if shape.kind == "text":
        yield f"    reference: {_yaml(shape.column)}  # a gold answer, which is never sent"
    else:
        column_text = _column(shape.column, shape.keys)
        yield f"    expect: {{$: {column_text}}}  # output field: column; $ is all of it"
    if shape.kind in ("class", "set"):
        yield "    label: $  # the field whose values are classes"
    if rows > SAMPLE:
        yield f"    rows: {SAMPLE}  # a fixed sample; remove this line to use every row"


def _column(name: str, keys: dict[str, Any]) -> str:
    if not keys:
        return _yaml(name)
    pairs = (f"{key}: {_yaml(value)}" for key, value in {"column": name, **keys}.items())
    return f"{{{', '.join(pairs)}}}"


def _check_lines(model: str | None, base_url: str | None) -> Iterator[str]:
    yield "checks:"
    yield "  agrees:"
    if not model:
        yield "    python: checks.py:overlap  # a judge is better, as it sees meaning:"
        yield f"    # judge: {{rubric: {AGREES}, model: openai/NAME}}"
        yield "    gate: true"
        return
    yield "    judge:"
    yield f"      rubric: {AGREES}"
    for line in target_lines(model, base_url, structured=False).splitlines()[:-1]:
        yield f"    {line.partition('  # ')[0]}"
    yield "    gate: true"


def _prompt(inputs: dict[str, Column], shape: Shape) -> tuple[str, str]:
    """Returns the name and the text of a first prompt."""
    task = _TASKS[shape.kind]
    if shape.kind in ("class", "set"):
        task += "\n\n" + "\n".join(f"- {_literal(label)}" for label in shape.labels)
    if chat := next((name for name, column in inputs.items() if column.kind == "chat"), None):
        system = f"- role: system\n  content: {json.dumps(task, ensure_ascii=False)}\n"
        return "v1.yaml", f"{system if shape.labels else ''}- messages: {chat}\n"
    lines = []
    for name, column in inputs.items():
        if column.is_option and column.kind == "list" and shape.kind == "choice":
            lines.append(_LETTERED.format(name=name))
        elif column.is_option and column.kind == "plain":
            lines.append(f"{key(name)[-1].upper()}. {{{{ {name} }}}}")
        else:
            value = f"{name} | json" if column.kind in ("list", "object") else name
            lines.append(f"{name.replace('_', ' ').capitalize()}: {{{{ {value} }}}}")
    return "v1.md", "\n".join([task, "", *lines, ""])


def _about(inputs: dict[str, Column], shape: Shape, rows: int) -> str:
    sample = f"a sample of {SAMPLE} of its " if rows > SAMPLE else ""
    names = " and ".join(column.name for column in inputs.values())
    checked = _CHECKED[shape.kind].format(labels=plural(len(shape.labels), "label"))
    if shape.keys.get("as") == "one_of":
        checked = "any of its items"
    return (
        f"It takes {sample}{plural(rows, 'row')}. The input is the column {names}, "
        f"and the expected answer is {shape.column}: {checked}."
    )


def _about_checking(shape: Shape, model: str | None) -> str:
    if shape.kind == "text" and model:
        return "The same model judges each answer. Name your best one there, and measure it."
    if shape.kind == "text":
        return "Answers are marked by the words that they share with it, until you name a judge."
    if not (model or shape.labels):
        return "app.py cannot answer these: put your application there first, or use --model."
    return ""


def _yaml(value: Any) -> str:
    """Returns it as a suite file's text, in which `${` would read a variable."""
    return json.dumps(value, ensure_ascii=False).replace("${", "$${")


def _literal(text: str) -> str:
    """Returns it as a template's text, in which `{{`, `{%` and `{#` would be code."""
    return re.sub(r"\{(?=[{%#])", '{{ "{" }}', text)
