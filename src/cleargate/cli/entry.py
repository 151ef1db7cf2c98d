"""Turns whatever happens in a command into a message and an exit code. A crash is never 0 or 1."""

import gc
import os
import signal
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from types import FrameType
from typing import NoReturn

from cleargate import process
from cleargate.errors import CleargateError

NO_VERDICT = 3
_EXIT_SECONDS = 5


def main() -> NoReturn:
    signal.signal(signal.SIGTERM, _interrupt)
    # Nearly all that a run allocates lives to its end, so frequent collections find nothing.
    gc.set_threshold(1_000_000)
    # httpx imports a command line of its own, with click and pygments, unless that import fails.
    sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
    process.take_over()
    code = invoke(sys.argv[1:])
    gc.freeze()  # the collection at exit would find nothing either
    _exit_despite_threads(code)
    sys.exit(code)


def _exit_despite_threads(code: int) -> None:
    """Python waits for threads and exit handlers, and those of users' code may never end."""
    for stream in (process.stdout(), process.stderr()):
        with suppress(OSError, ValueError):
            stream.flush()
    timer = threading.Timer(_EXIT_SECONDS, process.exit_now, [code])
    timer.daemon = True
    timer.start()


def _interrupt(number: int, frame: FrameType | None) -> NoReturn:
    raise KeyboardInterrupt


def invoke(arguments: Sequence[str]) -> int:
    try:
        from cleargate.cli.app import dispatch

        return dispatch(arguments)
    except CleargateError as error:
        _complain(f"error: {error}")
        return error.exit_code
    except KeyboardInterrupt:
        command = arguments[0] if arguments else None
        message = "Stopped, with no verdict."
        if command in ("run", "compare", "baseline", "wobble"):
            message += " The answers so far are kept: add --resume to go on."
        elif command in ("release", "rollback"):
            message += " Repeat the command to finish it."
        _complain(message)
    except BaseException as error:
        if os.environ.get("CLEARGATE_DEBUG"):
            import traceback

            _complain(traceback.format_exc())
        _complain(
            f"error: a fault in cleargate, so there is no verdict: {error!r}\n"
            "Please report it, with the output of the same command under CLEARGATE_DEBUG=1."
        )
    return NO_VERDICT


def _complain(message: str) -> None:
    from cleargate.model.text import visible
    from cleargate.redaction import redact

    print(visible(redact(message), lines=True), file=process.stderr())
