"""Keeps users' code from ending this process, or from moving its output."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NoReturn, TextIO

exit_now = os._exit
_pinned: tuple[TextIO, TextIO] | None = None


def stdout() -> TextIO:
    return _pinned[0] if _pinned else sys.stdout


def stderr() -> TextIO:
    return _pinned[1] if _pinned else sys.stderr


def take_over() -> None:
    """For a command: protect the process to its end, as users' threads can outlive a run."""
    global _pinned
    _pinned = (sys.stdout, sys.stderr)
    _refuse_exit()


@contextmanager
def protected() -> Iterator[None]:
    """Inside, `os._exit` raises SystemExit. After it, the folder and the streams are as before."""
    folder, streams, exit = Path.cwd(), (sys.stdout, sys.stderr), os._exit
    _refuse_exit()
    try:
        yield
    finally:
        sys.stdout, sys.stderr = streams
        os._exit = exit
        with suppress(OSError):
            os.chdir(folder)


def _refuse_exit() -> None:
    own = os.getpid()

    def exit(status: int) -> NoReturn:
        if os.getpid() != own:  # this is how a forked child ends
            exit_now(status)
        raise SystemExit(status)

    os._exit = exit
