"""Real git repositories, for tests of a team."""

import os
import subprocess


def git(folder, *arguments, check=True):
    """Returns the exit code."""
    who = ["-c", "user.name=Your Name", "-c", "user.email=you@example.com"]
    settings = {"GIT_CONFIG_GLOBAL": os.devnull, "PATH": os.environ["PATH"]}
    command = ["git", *who, *map(str, arguments)]
    return subprocess.run(command, cwd=folder, env=settings, check=check).returncode


def commit(folder):
    git(folder, "add", "-A")
    git(folder, "commit", "-q", "--allow-empty", "-m", "Change the suite")


def push(folder):
    commit(folder)
    git(folder, "push", "-q", "origin", "main")


def pull(folder):
    git(folder, "pull", "-q", "--no-rebase", "origin", "main")
