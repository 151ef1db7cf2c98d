"""Turns a config's prompts into versions. One that is Python becomes a step of a chain."""

import json
import re
from typing import Any

from cleargate.errors import InputError, place
from cleargate.files.document import plain
from cleargate.starter import template
from cleargate.starter.imports.found import Imported, NotCarried, listed, mapping
from cleargate.starter.imports.promptfoo.code_files import CodeFiles
from cleargate.starter.imports.promptfoo.providers import Provider
from cleargate.starter.imports.promptfoo.references import FILE, Config, file_name, is_file

_SUPPORT = "promptfoo_prompts.py"
_PATH = re.compile(r"[\w./-]+\.(txt|md|j2|json|ya?ml|py|[cm]?[jt]s)(:[\w.]+)?")
_PYTHON = re.compile(r"file://.+\.py(:[\w.]+)?")


def add_prompts(config: Config, provider: Provider, found: Imported) -> None:
    code = CodeFiles(config.path, "prompt_code")
    steps: dict[str, str] = {}
    for written in _written(config, found):
        if is_file(written):
            file_name(written, config.path)
        try:
            if _PYTHON.fullmatch(str(written)):
                step = f"messages_v{len(found.prompts) + 1}"
                steps[step] = code.add(written)
                _add_version(f"- messages: {step}\n", "yaml", found)
            else:
                _add_texts(written, config, found)
        except (NotCarried, InputError) as why:
            found.leave(place(config.path), f"the prompt {written}", str(why).splitlines()[0])
    if not found.prompts:
        found.send_inputs()
    _make_optional(found)
    if steps:
        _add_chain(steps, code, provider, found)


def _written(config: Config, found: Imported) -> list[Any]:
    """Returns each prompt's text, messages or `file://`."""
    entries = config.value.get("prompts")
    if isinstance(entries, dict) and not {"raw", "id"} & entries.keys():  # labels, by path
        entries = list(entries)
    prompts = []
    for entry in listed(entries):
        if mapping(entry).get("config"):
            found.leave(place(config.path), "a prompt's config", "set it in suite.yaml")
        written = entry.get("raw") or entry.get("id") if isinstance(entry, dict) else entry
        if _PATH.fullmatch(str(written)):
            written = f"{FILE}{written}"
        prompts.append(written)
    return prompts


def _add_texts(written: Any, config: Config, found: Imported) -> None:
    prompt = config.load(written)
    if not isinstance(prompt, str):
        _add_version(json.dumps(plain(prompt), indent=2), "yaml", found)
        return
    texts = [prompt]
    if is_file(written) and written.endswith(".txt"):
        texts = re.split(r"\s*\n---\n\s*", prompt)
    for text in texts:
        is_chat = re.match(r'\s*(\[\s*\{\s*"role"|- role:)', text)
        _add_version(text, "yaml" if is_chat else "md", found)


def _add_version(text: str, suffix: str, found: Imported) -> None:
    found.prompts[f"v{len(found.prompts) + 1}.{suffix}"] = text


def _make_optional(found: Imported) -> None:
    """promptfoo writes nothing for a variable that a test lacks, where a prompt here refuses."""
    inputs = [fixture["input"] for fixture in found.fixtures]
    for name in dict.fromkeys(name for input in inputs for name in input):
        if all(name in input for input in inputs):
            continue
        use = re.compile(rf"(\{{\{{-?|\{{%-?\s*if)\s*{re.escape(name)}(?=\s*-?[%}}]\}})")
        for file, text in found.prompts.items():
            if use.search(text):
                found.prompts[file] = use.sub(r"\g<0> | default", text)
                found.note(f"Some tests lack the variable {name}, so it is empty in their prompts.")


def _add_chain(steps: dict[str, str], code: CodeFiles, provider: Provider, found: Imported) -> None:
    home, copies = code.copies()
    named = {"id": provider.id, "label": str(provider.written.get("label", ""))}
    head, _, rest = template(f"{_SUPPORT}.txt").partition("PROVIDER = {}")
    support = head.replace('HOME = "."', f"HOME = {home!r}") + f"PROVIDER = {named!r}{rest}"
    for step, reference in steps.items():
        file, _, function = reference.removeprefix(FILE).partition(":")
        support += f"\n\ndef {step}(input):\n    return messages(input, {file!r}, {function!r})\n"
    found.files |= {_SUPPORT: support, **copies}
    if found.target:
        chain = [{"name": step, "python": f"{_SUPPORT}:{step}"} for step in steps]
        found.target["chain"] = [*chain, {"name": "answer", "prompts": "prompts"}]
