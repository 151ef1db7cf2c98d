"""Takes a command through several suites. One that fails does not stop the others."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

from cleargate.errors import CleargateError, InputError, place
from cleargate.reports.views.many import Unread
from cleargate.suite.load import load_suite
from cleargate.suite.prompt_versions import versions

T = TypeVar("T")


def for_each(paths: Sequence[Path], command: Callable[[Path], T]) -> tuple[list[T], list[Unread]]:
    """Returns the results, and why the other suites gave none."""
    results, errors = [], []
    named: dict[str, Path] = {}
    for path in paths:
        try:
            name = load_suite(path).name
            if named.setdefault(name, path) != path:
                cause = f"{place(named[name])} is also named {name!r}."
                raise InputError(cause, "Give each suite a name of its own.", path)
            results.append(command(path))
        except CleargateError as error:
            errors.append(Unread(place(path), str(error), error.exit_code))
    return results, errors


def refuse_version_as_suite(paths: Sequence[Path]) -> None:
    """Raises InputError for `run my-suite v2`, which would give a verdict on another version."""
    missing = {str(path) for path in paths if not path.exists()}
    if not missing:
        return
    for path in paths:
        try:
            suite = load_suite(path)
        except CleargateError:
            continue  # it is reported in its turn
        known = versions(suite.folder / suite.spec.target.prompts)
        if named := sorted(missing & known.keys()):
            cause = f"{named[0]} is no suite, but a prompt version of {suite.name}."
            raise InputError(cause, f"Put --prompt before it: --prompt {named[0]}")
