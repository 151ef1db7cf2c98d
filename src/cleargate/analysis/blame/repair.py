"""`blame --write`: saves the candidate less its culprits."""

import copy
import os
import shlex
from pathlib import Path

import yaml
from pydantic_core import to_jsonable_python

from cleargate.analysis.blame.edit import Edit, put_back
from cleargate.analysis.blame.search import Mixture
from cleargate.errors import InputError, place, some
from cleargate.files.document import plain
from cleargate.files.text import write_output
from cleargate.model.step import Step
from cleargate.runs.next_step import command_of
from cleargate.runs.plan import Plan
from cleargate.suite.prompt_versions import versions


def require_free(plan: Plan, file: Path) -> None:
    """A version's name stands for its text for good, so none is overwritten."""
    suite = plan.suite
    taken = versions(suite.folder / suite.spec.target.prompts).values()
    if any(path.resolve() == file.resolve() for paths in taken for path in paths):
        raise InputError("this is a version of the prompt already.", "Give a new name.", file)


def write_repair(plan: Plan, edit: Edit, mixture: Mixture, file: Path) -> Step:
    """Returns what to do with it. If several files change, `file` becomes a folder of them."""
    contents = edit.contents(mixture)
    if edit.undone_settings(mixture):
        contents[plan.suite.path] = _suite_text(plan, edit, mixture).encode()
    kept = {path: content for path, content in contents.items() if content is not None}
    removed = [place(path) for path in contents if path not in kept]
    remove = f"remove {some(removed)}, " if removed else ""
    run = f"cleargate run {plan.suite.argument}"
    if len(kept) == 1:
        [(path, content)] = kept.items()
        write_output(file, content)
        if plan.version and not plan.suite.prompt_path and _is_new_version(plan, path, file):
            return Step(
                f"Wrote {place(file)}. Run it in full:", f"{run} --prompt {shlex.quote(file.stem)}"
            )
        is_in_place = file.resolve() == path.resolve()
        put = "" if is_in_place else f"put it in the place of {place(path)}, "
        return Step(
            f"Wrote {place(file)}. Now {put}{remove}run it in full:", command_of(plan, "run")
        )
    top = Path(os.path.commonpath([plan.suite.project.files.root, *kept]))
    for path, content in kept.items():
        write_output(file / path.relative_to(top), content)
    copied = f"Wrote {place(file)}. Copy its files to {place(top)}, " if kept else "Now "
    return Step(f"{copied}{remove}and run it in full:", command_of(plan, "run"))


def _is_new_version(plan: Plan, replaced: Path, file: Path) -> bool:
    is_prompt = [prompt.path.resolve() for prompt in plan.target.setup.prompts] == [
        replaced.resolve()
    ]
    return is_prompt and file.resolve().parent == replaced.resolve().parent


def _suite_text(plan: Plan, edit: Edit, mixture: Mixture) -> str:
    """Returns the suite's file with those settings put back. It loses its comments."""
    written = copy.deepcopy(plain(plan.suite.document.value))
    for setting in edit.undone_settings(mixture):
        put_back(setting, written["target"])
    written = to_jsonable_python(written, exclude_none=True)
    return yaml.safe_dump(written, sort_keys=False, allow_unicode=True)
