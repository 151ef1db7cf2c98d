"""Asks git about the repository that a folder is in. Nothing here changes it."""

import os
import re
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path

CONFLICT = re.compile(r"^<{7}( |$)", re.MULTILINE)
"""The start of lines that git could not merge."""
_BLOB = re.compile(r"(?<= )(?!0+ )[0-9a-f]{40,64}(?= )")
_MOST_COMMITS = 500
"""How many of a file's commits are searched for an earlier content."""


def git(folder: Path, *arguments: str) -> str | None:
    """Returns what git printed. None if it failed, as outside a repository, or is not installed."""
    printed = _output(folder, arguments)
    return None if printed is None else printed.decode("utf-8-sig", "replace").rstrip("\n")


def _output(folder: Path, arguments: Sequence[str], given: bytes = b"") -> bytes | None:
    try:
        command = ["git", *arguments]
        done = subprocess.run(command, cwd=folder, input=given, capture_output=True, check=False)
    except (OSError, ValueError):
        return None
    return None if done.returncode else done.stdout


def earlier_contents(folder: Path, name: str) -> Iterator[bytes]:
    """Yields each content that the file is staged with or had on any branch, newest first."""
    path = ("--", f":(literal){name}")
    staged = git(folder, "ls-files", "--stage", *path) or ""
    options = ("--all", "--full-history", "-m", "--raw", "--no-abbrev", "--format=")
    history = git(folder, "log", *options, f"--max-count={_MOST_COMMITS}", *path) or ""
    for blob in dict.fromkeys(_BLOB.findall(f"{staged}\n{history}")):
        content = _output(folder, ["cat-file", "blob", blob])
        if content is not None:
            yield content


def ignored_files(folder: Path, names: Sequence[str]) -> set[str]:
    """Returns those of these files that git is told to leave out."""
    if not names:
        return set()
    listed = b"".join(os.fsencode(name) + b"\0" for name in names)
    printed = _output(folder, ["check-ignore", "-z", "--stdin"], listed)
    if printed is None and len(names) > 1 and any(name.startswith("../") for name in names):
        # One name outside the repository makes git refuse them all.
        return {name for name in names if ignored_files(folder, [name])}
    return set(map(os.fsdecode, (printed or b"").split(b"\0")[:-1]))


def commit_of(folder: Path, revision: str = "HEAD") -> str | None:
    """Returns the hash of the commit that a branch, tag or hash names."""
    return git(folder, "rev-parse", "--verify", "-q", "--end-of-options", f"{revision}^{{commit}}")
