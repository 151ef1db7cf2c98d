"""The event loop that all calls run on, and the calling of users' functions.

It has a thread of its own, so the caller may have a loop running, as a notebook does. One loop
serves every run of the process: a module-level client belongs to the loop that first used it.
"""

import asyncio
import contextvars
import inspect
import os
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import cache, partial
from typing import Any, TypeVar

from cleargate.suite.loaded_files import answering

T = TypeVar("T")
_GRACE_SECONDS = 6  # the MCP SDK takes over 4 to kill a server that will not stop


class Loop:
    """One run's use of the shared loop."""

    def __init__(self) -> None:
        self._loop = _shared_loop(os.getpid())
        self._running: set[asyncio.Task[Any]] = set()

    def run(self, work: Coroutine[Any, Any, T]) -> T:
        future = asyncio.run_coroutine_threadsafe(self._tracked(work), self._loop)
        try:
            while not wait([future], timeout=0.5).done:
                pass  # waking up lets a signal that another thread received be handled
            return future.result()
        finally:
            future.cancel()

    def close(self, last: Coroutine[Any, Any, None]) -> None:
        """Wait briefly for cancelled work, then run `last`. Users' code cannot hold that up."""

        async def wind_down() -> None:
            if self._running:
                await asyncio.wait(self._running, timeout=1)
            await last

        closing = asyncio.run_coroutine_threadsafe(wind_down(), self._loop)
        if not wait([closing], _GRACE_SECONDS).done:
            _shared_loop.cache_clear()  # it may be blocked for good, so the next run gets another

    async def _tracked(self, work: Coroutine[Any, Any, T]) -> T:
        task = asyncio.current_task()
        assert task
        self._running.add(task)
        task.add_done_callback(self._running.discard)
        return await work


@cache
def _shared_loop(process: int) -> asyncio.AbstractEventLoop:
    """By process id, since a forked child has none of its parent's threads."""
    loop = asyncio.new_event_loop()
    loop.set_default_executor(_DaemonThreads())

    def serve() -> None:
        while True:
            try:
                loop.run_forever()
            except SystemExit:  # from a task that users' code started; its own waiter hears of it
                continue

    threading.Thread(target=serve, name="cleargate", daemon=True).start()
    return loop


class _DaemonThreads(ThreadPoolExecutor):
    """For `asyncio.to_thread`. An ordinary pool's threads are waited for when the process ends."""

    def submit(self, function: Callable[..., T], /, *args: Any, **keywords: Any) -> Future[T]:
        return _in_thread(partial(function, *args, **keywords))


class Exited(Exception):
    """A function tried to end the process, which must not choose the gate's exit code."""


async def call(function: Callable[..., Any], /, *args: Any, **keywords: Any) -> Any:
    """The result of a user's function, sync or async. The files that it reads are recorded."""
    try:
        with answering():
            if inspect.iscoroutinefunction(function):
                return await function(*args, **keywords)
            result = await asyncio.wrap_future(_in_thread(partial(function, *args, **keywords)))
            return await result if inspect.isawaitable(result) else result
    except SystemExit as exit:
        raise Exited(f"sys.exit({exit.code!r})") from exit
    except asyncio.CancelledError as error:
        task = asyncio.current_task()
        if task and task.cancelling():
            raise
        raise RuntimeError("a task of its own was cancelled") from error


def _in_thread(work: Callable[[], T]) -> Future[T]:
    future: Future[T] = Future()

    def run() -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(work())
            except SystemExit as exit:
                future.set_exception(Exited(f"sys.exit({exit.code!r})"))
            except StopIteration as error:  # asyncio cannot pass this one on
                future.set_exception(RuntimeError(repr(error)))
            except BaseException as error:
                future.set_exception(error)

    threading.Thread(target=contextvars.copy_context().run, args=[run], daemon=True).start()
    return future
