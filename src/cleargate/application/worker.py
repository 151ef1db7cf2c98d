"""The process in which an application runs on its own Python. It does one job at a time.

Messages are pickles, on the standard input and output that it was started with.
"""

from __future__ import annotations

import atexit
import contextvars
import inspect
import os
import pickle
import queue
import signal
import sys
import threading
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import IO, Any

from cleargate.application import variables
from cleargate.application.code import WorkerException, describe
from cleargate.application.jobs import Call, Result, as_exception
from cleargate.application.loaded_files import Seen
from cleargate.application.model_calls import Calls, Exchange, belonging_to
from cleargate.application.old_copy import OldCopy
from cleargate.application.project import CodeLocation, Project, project_of
from cleargate.application.recording import answering
from cleargate.errors import CleargateError

GRACE_SECONDS = 2
"""For a worker that is no longer needed, to end by itself."""
_sending = threading.RLock()


@dataclass(frozen=True)
class Start:
    """The first message."""

    folder: Path
    search_path: list[str] | None = None
    """In place of its own `sys.path`."""
    moved: tuple[Path, Path] | None = None
    """The project's folder, and the restored copy that must be imported in its place."""


@dataclass(frozen=True)
class WorkerReply:
    value: Any
    error: Exception | None
    seen: Seen | None
    """None if nothing new was read."""
    installed: dict[str, CodeLocation]
    strays: list[Exchange]


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        """Python's versions keep the class of a path in different modules."""
        return (_path, (str(value),)) if isinstance(value, Path) else NotImplemented


def _path(text: str) -> Path:
    return Path(text)


def send(message: object, channel: IO[bytes]) -> None:
    _Pickler(channel, protocol=5).dump(message)
    channel.flush()


def make_call(project: Project, call: Call) -> Result:
    """A job. The function runs in the main thread, as it would in a script."""
    function = call.prepare(project)
    worker_pid = os.getpid()

    def pass_on(exchange: Exchange) -> None:
        """Sends it at once, as what was paid for counts even if the try then hangs or crashes."""
        if os.getpid() != worker_pid:  # a forked process must not write between our messages
            return
        with _sending:
            if calls.is_open:
                calls.exchanges.remove(exchange)
                _, outgoing = _channels()
                send(exchange.copy(), outgoing)

    calls = Calls(pass_on)
    started = time.perf_counter()
    try:
        with belonging_to(calls):
            value = function()
            if inspect.isawaitable(value):
                value = _event_loop().run_until_complete(_awaited(value))
    except BaseException as error:
        result = Result.of_exception(as_exception(error))
    else:
        result = Result.of_value(value, time.perf_counter() - started)
    with _sending:
        calls.is_open = False
    return replace(result, exchanges=tuple(calls.take()))


@cache
def _event_loop() -> Any:
    """Returns one loop for all calls: a module-level client belongs to the first that used it."""
    import asyncio

    loop = asyncio.new_event_loop()
    asyncio.set_event_loop(loop)
    return loop


async def _awaited(value: Awaitable[Any]) -> Any:
    return await value


def main() -> None:
    incoming, outgoing = _channels()
    messages: queue.SimpleQueue[Any] = queue.SimpleQueue()
    threading.Thread(target=_receive, args=(incoming, messages), daemon=True).start()
    atexit.register(_end_children)
    start: Start = messages.get()
    project, events_sent = project_of(start.folder), 0
    if start.moved:
        OldCopy(*start.moved, project.files).confine(start.search_path or sys.path.copy())
    if sys.version_info < (3, 10):
        _event_loop()
    for job, arguments in iter(messages.get, None):
        value, error = contextvars.copy_context().run(_do_job, project, job, arguments)
        seen = None
        if project.files.events != events_sent:
            events_sent = project.files.events
            seen = replace(project.files.seen.copy(), settings=variables.loaded_settings())
        strays = project.strays.take(unfinished=False)
        send(WorkerReply(value, error, seen, project.installed, strays), outgoing)


def _do_job(
    project: Project, job: Callable[..., Any], arguments: Any
) -> tuple[Any, Exception | None]:
    try:
        with project.running(), answering():
            return job(project, *arguments), None
    except CleargateError as error:
        return None, error
    except BaseException as error:
        return None, WorkerException(describe(as_exception(error)))


@cache
def _channels() -> tuple[IO[bytes], IO[bytes]]:
    """Returns the standard input and output, and takes them from the application.

    It then reads nothing, and what it prints goes to the standard error.
    """
    channels = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    return channels


def _receive(incoming: IO[bytes], messages: queue.SimpleQueue[Any]) -> None:
    """Queues messages until cleargate has gone, even if killed. Then it ends the application."""
    with suppress(Exception):
        while True:
            messages.put(pickle.load(incoming))
    messages.put(None)
    time.sleep(GRACE_SECONDS)
    os.killpg(0, signal.SIGKILL)


def _end_children() -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    os.killpg(0, signal.SIGTERM)
