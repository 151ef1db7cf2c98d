"""The suite that `cleargate init --dataset` writes around a file of labelled rows."""

import json
import os
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from cleargate.files.cells import key
from cleargate.files.rows import Records, read_records
from cleargate.files.text import read_bytes
from cleargate.model.text import plural
from cleargate.model.value import value_class
from cleargate.starter import StarterOptions, suite_head, target_lines, template, write_suite_files
from cleargate.starter.dataset_columns import (
    ANSWERS,
    FINAL_ANSWER,
    INPUTS,
    ChosenColumns,
    SampledColumn,
    Shape,
    about_unused,
    choose_columns,
    shape_of,
)
from cleargate.suite.checks.judge import AGREES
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


@value_class
class DatasetStarter:
    written: list[Path]
    notes: list[str]
    """What it took the file for, and what it could not tell."""


def write_dataset_starter(dataset: Path, options: StarterOptions) -> DatasetStarter:
    """Writes the suite. A dataset outside its folder is copied in, so that git gets it too."""
    records = _distinct_records(dataset, options)
    rows = len(records.rows)
    chosen = choose_columns(records, options.input, options.expect)
    shape = shape_of(chosen)
    inputs = _by_key(chosen.inputs)

    file = Path(os.path.relpath(dataset.resolve(), options.folder.resolve())).as_posix()
    is_copied = file.startswith("../") and dataset.is_file() and not _has_image_paths(inputs)
    if is_copied:
        file = dataset.name
    prompt_file, prompt = _prompt(inputs, shape)
    lines = [_head(options, shape, prompt_file), *_dataset_lines(file, inputs, shape, rows)]
    if shape.kind == "text":
        lines += _check_lines(options)
    texts: dict[str, str | bytes] = {
        "suite.yaml": "\n".join(lines) + "\n",
        f"prompts/{prompt_file}": prompt,
    }
    if not options.model:
        texts |= _stand_in_files(shape)
    if is_copied:
        texts[file] = read_bytes(dataset)
    notes = _notes(chosen, shape, rows, options.model)
    if is_copied:
        notes = [*notes, f"The suite reads its own copy of {file}, so make later edits there."]
    return DatasetStarter(write_suite_files(options.folder, texts), notes)


def _distinct_records(dataset: Path, options: StarterOptions) -> Records:
    named = [column for column in (options.input, options.expect) if column]
    records = read_records(dataset, named or INPUTS + ANSWERS)
    distinct = {repr(row.values): row for row in records.rows}
    return replace(records, rows=list(distinct.values()))


def _by_key(columns: list[SampledColumn]) -> dict[str, SampledColumn]:
    """Returns the columns by their keys in the input. A single text is always `text`."""
    if len(columns) == 1 and columns[0].kind == "plain":
        return {"text": columns[0]}
    inputs: dict[str, SampledColumn] = {}
    for number, column in enumerate(columns, 1):
        name = "text" if column.plain_name == "input" else column.plain_name
        if not (name.isidentifier() and name.isascii()) or name in inputs:
            name = f"text_{number}"
        while name in inputs:
            name += "_"
        inputs[name] = column
    return inputs


def _has_image_paths(inputs: dict[str, SampledColumn]) -> bool:
    """Returns whether images are given by paths. Those start from the file, so it cannot move."""
    images = (column for column in inputs.values() if column.kind == "image")
    return any(not embedded_file(column.filled[0]) for column in images)


def _head(options: StarterOptions, shape: Shape, prompt_file: str) -> str:
    target = target_lines(options, structured=False)
    if shape.kind == "worked":
        target += f"  extract: {{pattern: {_yaml(FINAL_ANSWER)}}}  # where the result is\n"
    return suite_head(options.folder, target.replace("v1.md", prompt_file))


def _dataset_lines(
    file: str, inputs: dict[str, SampledColumn], shape: Shape, rows: int
) -> Iterator[str]:
    pairs = [f"{name}: {_input_column(column)}" for name, column in inputs.items()]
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


def _input_column(column: SampledColumn) -> str:
    if column.kind == "chat":
        return _column(column.name, {"as": "messages"})
    if column.kind == "image":
        return _column(column.name, {"as": "image"})
    if column.kind == "list" and not column.is_list_in_json:
        return _column(column.name, {"as": "list"})
    return _yaml(column.name)


def _column(name: str, keys: dict[str, Any]) -> str:
    if not keys:
        return _yaml(name)
    pairs = (f"{key}: {_yaml(value)}" for key, value in {"column": name, **keys}.items())
    return f"{{{', '.join(pairs)}}}"


def _check_lines(options: StarterOptions) -> Iterator[str]:
    yield "checks:"
    yield "  agrees:"
    if not options.model:
        yield "    python: checks.py:overlap  # a judge is better, as it sees meaning:"
        yield f"    # judge: {{rubric: {AGREES}, model: openai/NAME}}"
        yield "    gate: true"
        return
    yield "    judge:"
    yield f"      rubric: {AGREES}"
    *model_lines, _prompt_line = target_lines(options, structured=False).splitlines()
    for line in model_lines:
        without_comment = line.partition("  # ")[0]
        yield f"    {without_comment}"
    yield "    gate: true"


def _stand_in_files(shape: Shape) -> dict[str, str]:
    """Returns the code of a suite that has no model, by file name."""
    labels = json.dumps(shape.labels, indent=4, ensure_ascii=False)
    files = {"app.py": template("dataset_app.py.txt").replace("@LABELS@", labels)}
    if shape.kind == "text":
        files["checks.py"] = template("overlap.py.txt")
    return files


def _prompt(inputs: dict[str, SampledColumn], shape: Shape) -> tuple[str, str]:
    """Returns the name and the text of a first prompt."""
    task = _TASKS[shape.kind]
    if shape.kind in ("class", "set"):
        task += "\n\n" + "\n".join(f"- {_literal(label)}" for label in shape.labels)
    if chats := [name for name, column in inputs.items() if column.kind == "chat"]:
        prompt = f"- messages: {chats[0]}\n"
        if shape.labels:
            prompt = f"- role: system\n  content: {json.dumps(task, ensure_ascii=False)}\n{prompt}"
        return "v1.yaml", prompt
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


def _notes(chosen: ChosenColumns, shape: Shape, rows: int, model: str | None) -> list[str]:
    notes = [
        _about_columns(_by_key(chosen.inputs), shape, rows),
        shape.doubt,
        about_unused(chosen, shape),
        _about_checking(shape, model),
    ]
    if rows < _FEW_ROWS:
        notes.append("So few rows can show only a large fall. Add rows, or write fixtures.")
    return [note for note in notes if note]


def _about_columns(inputs: dict[str, SampledColumn], shape: Shape, rows: int) -> str:
    sample = f"a sample of {SAMPLE} of its " if rows > SAMPLE else ""
    names = " and ".join(column.name for column in inputs.values())
    noun = "column" if len(inputs) == 1 else "columns"
    checked = _CHECKED[shape.kind].format(labels=plural(len(shape.labels), "label"))
    if shape.keys.get("as") == "one_of":
        checked = "any of its items"
    return (
        f"It takes {sample}{plural(rows, 'row')}. The input is the {noun} {names}, "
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
