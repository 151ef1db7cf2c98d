"""Finds a version's text: in a folder with a file for each, or in one file edited in place."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from jinja2 import TemplateSyntaxError, meta

from cleargate import limits
from cleargate.errors import InputError, place, suggest
from cleargate.files.text import read_text
from cleargate.model.baseline import Baseline, PromptText
from cleargate.redaction import unseal_json
from cleargate.store import Store
from cleargate.suite.prompt import MessageSpec, Prompt, PromptForm
from cleargate.suite.template import JINJA, compile_template, syntax_advice

SUFFIXES = (".md", ".txt", ".yaml", ".yml")
KIND = "prompts"
"""The store's folder of the texts of a `prompt_file` that have run."""


def versions(folder: Path) -> dict[str, list[Path]]:
    files: dict[str, list[Path]] = {}
    for path in sorted(folder.glob("[!.]*")):
        if path.suffix in SUFFIXES and path.is_file():
            files.setdefault(path.stem, []).append(path)
    return files


def load_prompt(folder: Path, version: str | None, form: PromptForm) -> Prompt:
    """Reads a version. It is looked up among the folder's files, so it can never name a path."""
    known = versions(folder)
    if not known:
        cause = f"there is no prompt in {place(folder)}."
        fix = "Add <version>.md there; or set target.prompts, or target.prompt_file for one file."
        raise InputError(cause, fix)
    if version is None:
        fix = f"Set target.prompt, or pass --prompt. {suggest('', known)}"
        raise InputError("no prompt version is named.", fix)
    if version not in known:
        cause = f"there is no prompt version {version!r} in {place(folder)}."
        raise InputError(cause, suggest(version, known))
    path, *others = known[version]
    if others:
        raise InputError(f"{others[0].name} has the same version.", "Keep one of them.", path)
    return _read_prompt(version, path, form)


def _read_prompt(version: str, path: Path, form: PromptForm) -> Prompt:
    prompt = Prompt(version, path, _template_in(path), form=form)
    prompt.items  # noqa: B018 - a broken template is reported when it is loaded
    if form.template != "jinja":
        return prompt
    included: dict[str, str] = {}
    sources = [(path, spec.content) for spec in prompt.written if isinstance(spec, MessageSpec)]
    for file, source in sources:  # it grows as it is read
        for name in _includes(source, file):
            if name not in included:
                included[name] = _template_in(path.parent / name)
                sources.append((path.parent / name, included[name]))
    return replace(prompt, included=included) if included else prompt


def _template_in(path: Path) -> str:
    """Returns the file's text. One that no model could take would be slow to compile."""
    text = read_text(path)
    if len(text) > limits.PROMPT_BYTES:
        cause = f"the prompt is over {limits.PROMPT_BYTES // limits.MB} MB."
        raise InputError(cause, "Check that this is the right file.", path)
    return text


def _includes(source: str, file: Path) -> Iterator[str]:
    try:
        compile_template(source, "jinja", {})
    except TemplateSyntaxError as error:
        where = place(file, error.lineno)
        raise InputError(f"template error: {error.message}", syntax_advice(source), where) from None
    for name in meta.find_referenced_templates(JINJA.parse(source)):
        if name is None:
            cause = "it includes a file by a variable, so its text cannot be fingerprinted."
            raise InputError(cause, "Write each name out, inside an {% if %}.", file)
        parts = [part for part in Path(name).parts if part != ".."]
        if Path(name).is_absolute() or any(part.startswith(".") for part in parts):
            fix = "Name a file that is not hidden, by its path from the prompt's folder."
            raise InputError(f"it may not include {name}.", fix, file)
        yield name


def text_in_file(path: Path, form: PromptForm | None) -> PromptText:
    """Returns today's text of a `prompt_file`. With no form, the application fills it itself."""
    if form is None:
        return PromptText.of(path.name, read_text(path), {})
    if path.suffix == ".py":
        fix = "Name the function that uses it in target.python, in place of a model."
        raise InputError("this is Python code, which cannot be sent as a prompt.", fix, path)
    prompt = _read_prompt("", path, form)
    return PromptText.of(path.name, prompt.text, prompt.included)


def earlier_text(version: str, path: Path, baseline: Path, store: Store) -> PromptText:
    """Returns an older text of a `prompt_file`, from the baseline or else from the store."""
    known = []
    with suppress(InputError):
        if text := Baseline.parse(unseal_json(read_text(baseline)), baseline).prompt_text:
            if text.version == version:
                return text
            known.append(text.version)
    stored = store.names(KIND)
    text = store.get(KIND, version, PromptText) if version in stored else None
    if text and text.version == version:
        return text
    raise InputError(
        f"{place(path)} is not version {version!r}, and that text is not kept.",
        f"Leave out --prompt, to use the file as it is. {suggest(version, [*known, *stored])}",
    )
