"""The text of a version that is code or a workflow, and not a prompt."""

from collections.abc import Iterator
from pathlib import Path

from cleargate.application.hashes import file_hash, is_scratch
from cleargate.errors import InputError
from cleargate.suite.load import Suite


def version_text(suite: Suite) -> str | None:
    """Returns a `prompt_file` that the application reads itself, then the `version_hashes`."""
    prompt_file = None if suite.spec.target.model else suite.prompt_text
    texts = [prompt_file.whole] if prompt_file else []
    texts.append(version_hashes(suite))
    return "\n".join(filter(None, texts)) or None


def version_hashes(suite: Suite) -> str:
    """Returns a line for each file that `version_files` names, as `sha256sum` prints them."""
    lines = {}
    for pattern in suite.spec.target.version_files:
        with suite.at("target", "version_files"):
            paths = list(matching_files(suite.folder, pattern))
            if not paths:
                raise InputError(f"{pattern!r} matches no file.", "Correct it, or remove it.")
        for path in paths:
            name = path.relative_to(suite.folder).as_posix()
            lines[name] = f"{file_hash(path)}  {name}\n"
    return "".join(lines[name] for name in sorted(lines))


def matching_files(folder: Path, pattern: str) -> Iterator[Path]:
    if Path(pattern).is_absolute():
        raise InputError(
            f"{pattern!r} is an absolute path.", "Write it relative to the suite file."
        )
    if any("**" in part and part != "**" for part in Path(pattern).parts):
        raise InputError(f"{pattern!r} has ** inside a name.", "Write it as in rules/**/*.py.")
    matches = folder.glob(pattern) if Path(pattern).parts else [folder]  # "." has no parts
    for match in matches:
        paths = match.rglob("*") if match.is_dir() else [match]
        for path in paths:
            inner = path.relative_to(match).parts
            is_hidden = any(part.startswith((".", "__pycache__")) for part in inner)
            if path.is_file() and not is_hidden and not is_scratch(path):
                yield path
