"""Asks git about the repository that a folder is in. Nothing here changes it."""

import re
import subprocess
from pathlib import Path

CONFLICT = re.compile(r"^<{7}( |$)", re.MULTILINE)
"""The start of lines that git could not merge."""


def git(folder: Path, *arguments: str) -> str | None:
    """Returns what git printed. None if it failed, as outside a repository, or is not installed."""
    try:
        done = subprocess.run(["git", *arguments], cwd=folder, capture_output=True, check=False)
    except (OSError, ValueError):
        return None
    if done.returncode:
        return None
    return done.stdout.decode("utf-8-sig", "replace").rstrip("\n")


def commit_of(folder: Path, revision: str = "HEAD") -> str | None:
    """Returns the hash of the commit that a branch, tag or hash names."""
    return git(folder, "rev-parse", "--verify", "-q", "--end-of-options", f"{revision}^{{commit}}")
