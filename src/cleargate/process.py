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
"""The standard output and error as they were when the command began."""
_replaced: list[TextIO] = []
"""Streams that users' code put in place. One that wraps ours would close it when collected."""


def stdout() -> TextIO:
    return _pinned[0] if _pinned else sys.stdout


def stderr() -> TextIO:
    return _pinned[1] if _pinned else sys.stderr


def take_over() -> None:
    """For a command: protect the process to its end, as users' threads can outlive a run."""
    global _pinned
    _pinned = (_duplicate(sys.stdout), _duplicate(sys.stderr))
    _refuse_endings()


def _duplicate(stream: TextIO) -> TextIO:
    """Returns a stream to the same place, which stays open whatever is done to the original."""
    try:
        descriptor = os.dup(stream.fileno())
        return os.fdopen(descriptor, "w", 1, stream.encoding, stream.errors, closefd=False)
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
    gate_pid = os.getpid()

    def refusing(end: Callable[..., Any]) -> Callable[..., Any]:
        def refuse(first: Any, *others: Any) -> Any:
            if os.getpid() != gate_pid:  # a forked child may end, or become another program
                return end(first, *others)
            raise SystemExit(first)

        return refuse

    vars(os).update({name: refusing(end) for name, end in _ENDINGS.items()})
