"""Keeps users' code from ending this process, or from moving its output."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TextIO

exit_now = os._exit
_ENDINGS = {name: getattr(os, name) for name in ("_exit", "execv", "execve")}
_pinned: tuple[TextIO, TextIO] | None = None
_replaced: list[TextIO] = []
"""Streams that users' code put in place. One that wraps ours would close it when collected."""


def stdout() -> TextIO:
    return _pinned[0] if _pinned else sys.stdout


def stderr() -> TextIO:
    return _pinned[1] if _pinned else sys.stderr


def take_over() -> None:
    """For a command: protect the process to its end, as users' threads can outlive a run."""
    global _pinned
    _pinned = (_own_copy(sys.stdout), _own_copy(sys.stderr))
    _refuse_endings()


def _own_copy(stream: TextIO) -> TextIO:
    """It stays open, and leads to the same place, whatever is done to the original."""
    try:
        number = os.dup(stream.fileno())
        return os.fdopen(number, "w", 1, stream.encoding, stream.errors, closefd=False)
    except (AttributeError, OSError, ValueError):
        return stream


@contextmanager
def protected() -> Iterator[None]:
    """Inside, `os._exit` raises SystemExit. After it, the folder and the streams are as before."""
    folder, streams = Path.cwd(), (sys.stdout, sys.stderr)
    endings = {name: getattr(os, name) for name in _ENDINGS}
    _refuse_endings()
    try:
        yield
    finally:
        for stream in (sys.stdout, sys.stderr):
            if stream not in streams:
                _replaced.append(stream)
        sys.stdout, sys.stderr = streams
        vars(os).update(endings)
        with suppress(OSError):
            os.chdir(folder)


def _refuse_endings() -> None:
    own = os.getpid()

    def refusing(end: Callable[..., Any]) -> Callable[..., Any]:
        def refuse(first: Any, *others: Any) -> Any:
            if os.getpid() != own:  # a forked child ends this way, or becomes another program
                return end(first, *others)
            raise SystemExit(first)

        return refuse

    vars(os).update({name: refusing(end) for name, end in _ENDINGS.items()})
