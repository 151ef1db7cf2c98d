"""The small working suite that `cleargate init` writes."""

import json
import re
from contextlib import suppress
from importlib.resources import files
from pathlib import Path

from cleargate.errors import InputError, short_list
from cleargate.files.text import write_output
from cleargate.model.value import value_class
from cleargate.starter.schemas import schemas
from cleargate.suite.model_spec import ModelSpec
from cleargate.targets.models import check_model, needs_max_tokens

_FUNCTION_TARGET = """\
  # A stand-in that needs no key. For your own prompt, replace the next line with:
  #   model: openai/NAME        (or anthropic/NAME, local/NAME and others)
  #   params: {temperature: 0}
  #   prompt: v1                (the file prompts/v1.md)
  python: app.py:answer
"""


@value_class
class StarterOptions:
    """The options of `cleargate init` that shape a new suite."""

    folder: Path
    model: str | None
    base_url: str | None
    input: str | None
    expect: str | None
    """These two name columns of a dataset or a log. Without them, the columns are guessed."""


def write_starter(options: StarterOptions) -> list[Path]:
    """Writes the example suite and returns its files. Nothing is written if any of them exists."""
    target = target_lines(options, structured=True)
    texts: dict[str, str | bytes] = {
        "suite.yaml": _suite(options.folder, target),
        "fixtures.yaml": template("fixtures.yaml"),
        "prompts/v1.md": template("v1.md"),
    }
    if not options.model:
        texts["app.py"] = template("app.py.txt")
    return write_suite_files(options.folder, texts)


def suite_head(folder: Path, target: str) -> str:
    """Returns a suite's first lines, down to the end of these keys of its target."""
    return _suite(folder, target).partition("\ninput_contract:")[0]


def suite_name(folder: Path) -> str:
    return re.sub(r"[^\w.-]+", "-", folder.resolve().name).strip("-.")[:100] or "suite"


def _suite(folder: Path, target: str) -> str:
    name = suite_name(folder)
    suite = template("suite.yaml").replace("@NAME@", json.dumps(name, ensure_ascii=False))
    return suite.replace("@TARGET@\n", target)


def write_suite_files(folder: Path, texts: dict[str, str | bytes]) -> list[Path]:
    """Returns the files that it wrote. It overwrites none, and leaves none if one fails."""
    if taken := [file for file in texts if (folder / file).exists()]:
        raise InputError(f"it already has {short_list(taken)}.", "Name a new folder.", folder)
    extras = {**schemas(), ".gitignore": ".cleargate/\n.env\n"}
    texts |= {file: text for file, text in extras.items() if not (folder / file).exists()}
    paths = [folder / file for file in texts]
    new_folders = {parent for path in paths for parent in path.parents if not parent.exists()}
    try:
        for file, text in texts.items():
            write_output(folder / file, text)
    except InputError:
        _remove(paths, new_folders)
        raise
    return paths


def _remove(paths: list[Path], folders: set[Path]) -> None:
    for path in paths:
        with suppress(OSError):
            path.unlink()
    for folder in sorted(folders, reverse=True):
        with suppress(OSError):
            folder.rmdir()


def target_lines(options: StarterOptions, *, structured: bool) -> str:
    """Returns the keys under a suite's `target`, as YAML."""
    model, base_url = options.model, options.base_url
    if model is None:
        if base_url:
            raise InputError("--base-url needs a model.", "Add --model openai/NAME.")
        return _FUNCTION_TARGET
    params = {"max_tokens": 300} if needs_max_tokens(model) else {}
    check_model(ModelSpec.model_construct(model=model, base_url=base_url, params=params))
    lines = [f"model: {json.dumps(model)}"]
    if base_url:
        lines.append(f"base_url: {json.dumps(base_url)}")
    lines.append(f"params: {json.dumps(params)}  # sent as written: give production's")
    if structured and model.startswith("local/"):
        lines.append("structured_output: true  # only if production asks for it too")
    lines.append("prompt: v1  # a file in prompts/")
    return "".join(f"  {line}\n" for line in lines)


def template(file: str) -> str:
    return (files(__name__) / "files" / file).read_text(encoding="utf-8")
