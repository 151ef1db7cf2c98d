"""Every error that cleargate raises on purpose: where it is, why, and the fix."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from difflib import get_close_matches
from pathlib import Path


class CleargateError(Exception):
    """The root of the tree. The command line prints it as is, and exits with `exit_code`."""

    exit_code = 2

    def __init__(self, cause: str, mend: str = "", where: str | Path = "") -> None:
        super().__init__(cause, mend, where)
        self.cause = cause
        self.fix = self.mend = mend  # users' programs know it by either name
        self.where = place(where) if isinstance(where, Path) else where

    def __str__(self) -> str:
        head = f"{self.where}: {self.cause}" if self.where else self.cause
        return f"{head}\n{self.fix}" if self.fix else head


class InputError(CleargateError):
    """A suite, data file, setting or argument cannot be used as written."""


class Refusal(CleargateError):
    """The request is well formed, but granting it would open a way around the gate."""


class MissingExtra(CleargateError):
    """A feature needs an optional dependency."""

    def __init__(self, feature: str, extra: str) -> None:
        super().__init__(
            f"{feature} needs the '{extra}' extra, which is not installed.",
            f"Install it: pip install 'cleargate[{extra}]' (in a clone: pip install '.[{extra}]').",
        )


class Outage(CleargateError):
    """Something that cleargate depends on is down, so there is no verdict."""

    exit_code = 3


class Withheld(CleargateError):
    """Stands in for an error that may quote personal data, wherever errors are kept or posted."""

    def __init__(self, cause: str, fix: str, where: str, reason: Exception | None = None) -> None:
        super().__init__(cause, fix, where)
        self.reason = reason
        """For the person at the terminal."""

    def __reduce__(self) -> tuple[type[Withheld], tuple[str, ...]]:
        """Without the reason: Prefect pickles a failed flow's error to its result storage."""
        return Withheld, self.args


class located:
    """Gives a place to the errors raised inside that have none. Finding a line can be slow."""

    def __init__(self, where: Callable[[], str], subject: str = "") -> None:
        self._where = where
        self._subject = subject

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        if isinstance(error, InputError) and not error.where:
            cause = f"{self._subject}: {error.cause}" if self._subject else error.cause
            raise InputError(cause, error.fix, self._where()) from None


def unreadable(path: Path, error: OSError) -> InputError:
    """Returns the error for a user's file that could not be opened."""
    if isinstance(error, FileNotFoundError):
        beside = [other.name for other in path.parent.glob("[!.]*")]
        fix = suggest(path.name, beside) if beside else "Check the path."
        return InputError("no such file.", fix, path)
    return InputError(
        f"cannot be read: {error.strerror or error}.", "Name a file that you may read.", path
    )


def place(path: Path, line: int | None = None) -> str:
    """Returns `file:line`, relative to the working directory when the file is inside it."""
    if path.is_absolute() and path.is_relative_to(Path.cwd()):
        path = path.relative_to(Path.cwd())
    return f"{path}:{line}" if line else str(path)


def suggest(name: str, known: Iterable[str]) -> str:
    """Returns the fix for an unknown name: the nearest known ones, or else what exists."""
    names = sorted(set(known))
    if near := get_close_matches(name, names, n=2, cutoff=0.7):
        return f"Did you mean {' or '.join(map(repr, near))}?"
    return f"Choose from: {short_list(names, 20)}." if names else "There are none."


def short_list(names: Iterable[str], most: int = 5) -> str:
    """Returns the first few names, with commas between, and how many more there are."""
    names = list(names)
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more
