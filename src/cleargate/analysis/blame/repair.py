"""`blame --write`: saves the candidate less its culprits."""

import copy
import os
import shlex
from glob import escape
from pathlib import Path

import yaml
from pydantic_core import to_jsonable_python

from cleargate.analysis.blame.edit import Edit, Setting, put_back
from cleargate.analysis.blame.search import Mixture
from cleargate.errors import InputError, place, short_list
from cleargate.files.document import plain
from cleargate.files.text import read_bytes, write_output
from cleargate.model.note import Step
from cleargate.runs.next_step import command_of
from cleargate.runs.plan import Plan


def run_command(plan: Plan, edit: Edit, mixture: Mixture) -> str:
    """Returns the command that runs the suite, without a flag that is a culprit."""
    undone = {setting.at[0] for setting in edit.undone_settings(mixture) if setting.is_flag}
    return command_of(plan, "run", without=undone)


def require_free(plan: Plan, file: Path) -> None:
    """Refuses to overwrite a version of the prompt, as its name stands for its text for good."""
    if _is_among_versions(plan, file) and any(file.parent.glob(f"{escape(file.stem)}.*")):
        raise InputError("this is a version of the prompt already.", "Give a new name.", file)


def _is_among_versions(plan: Plan, file: Path) -> bool:
    folders = {prompt.path.resolve().parent for prompt in plan.target.setup.prompts}
    return not plan.suite.prompt_path and file.resolve().parent in folders


def write_repair(plan: Plan, edit: Edit, mixture: Mixture, file: Path) -> Step:
    """Writes the mixture to `file`, and returns what to do with it.

    If several files change, `file` becomes a folder of them.
    """
    contents = {path: _with_line_ends(path, text) for path, text in edit.contents(mixture).items()}
    settings = [setting for setting in edit.undone_settings(mixture) if not setting.is_flag]
    if settings:
        contents[plan.suite.path] = _suite_text(plan, settings).encode()
    kept = {path: content for path, content in contents.items() if content is not None}
    removed = [place(path) for path in contents if path not in kept]
    to_do = "run it in full:"
    if removed:
        to_do = f"remove {short_list(removed)}, and {to_do}"
    command = run_command(plan, edit, mixture)
    if not kept:
        return Step(f"There is no file to write. Now {to_do}", command)
    if len(kept) > 1:
        if file.exists():
            cause = f"{len(kept)} files change, so this must be a new folder."
            raise InputError(cause, "Give another name.", file)
        top = Path(os.path.commonpath([plan.suite.project.files.root, *kept]))
        for path, content in kept.items():
            write_output(file / path.relative_to(top), content)
        return Step(f"Wrote {place(file)}. Copy its files to {place(top)}. Then {to_do}", command)
    [(path, content)] = kept.items()
    is_in_place = file.resolve() == path.resolve()
    if file.exists() and not is_in_place:
        cause = f"it exists, and the file to mend is {place(path)}."
        raise InputError(cause, "Name that, or a new file.", file)
    if _is_among_versions(plan, file):
        return _write_version(plan, path, content, file, command)
    write_output(file, content)
    text = f"Wrote {place(file)}."
    if not is_in_place:
        text += f" Put it in the place of {place(path)}."
    return Step(f"{text} Then {to_do}", command)


def _with_line_ends(path: Path, content: bytes | None) -> bytes | None:
    """Returns the text with Windows line ends, if today's file has them."""
    today = read_bytes(path) if path.is_file() else b""
    if content is None or b"\0" in today or b"\r\n" not in today:
        return content
    return content.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n")


def _write_version(plan: Plan, mended: Path, content: bytes, file: Path, command: str) -> Step:
    prompts = [prompt.path.resolve() for prompt in plan.target.setup.prompts]
    if mended.resolve() not in prompts:
        cause = f"it would be a version of the prompt, but the file to mend is {place(mended)}."
        raise InputError(cause, "Name a file in another folder.", file)
    file = file.with_suffix(mended.suffix)  # which tells a list of messages from one
    write_output(file, content)
    words = shlex.split(command)
    if "--prompt" in words:
        at = words.index("--prompt")
        del words[at : at + 2]
    text = f"Wrote {place(file)}."
    if len(prompts) > 1:
        text += " Give the other steps a copy of that name too."
    return Step(f"{text} Run it in full:", shlex.join([*words, "--prompt", file.stem]))


def _suite_text(plan: Plan, settings: list[Setting]) -> str:
    """Returns the suite's file with those settings put back. It loses its comments."""
    written = copy.deepcopy(plain(plan.suite.document.value))
    for setting in settings:
        put_back(setting, written["target"])
    written = to_jsonable_python(written, exclude_none=True)
    return yaml.safe_dump(written, sort_keys=False, allow_unicode=True)
