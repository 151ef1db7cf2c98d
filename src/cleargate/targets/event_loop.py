"""The event loop that all calls run on.

It has a thread of its own, so the caller may have a loop running, as a notebook does. One loop
serves every run of the process: a module-level client belongs to the loop that first used it.
"""

import asyncio
import os
import threading
from collections.abc import AsyncIterator, Callable, Coroutine
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import asynccontextmanager
from functools import cache, partial
from typing import Any, TypeVar

from cleargate.application.hosts import in_thread
from cleargate.errors import Outage

T = TypeVar("T")
_GRACE_SECONDS = 6  # the MCP SDK takes over 4 to kill a server that will not stop
_LATE_SECONDS = 2
_deadlines: dict[asyncio.Task[Any] | None, float] = {}


class Loop:
    """One run's use of the shared loop."""

    def __init__(self) -> None:
        self._loop = _shared_loop(os.getpid())
        self._running: set[asyncio.Task[Any]] = set()
        self._blocked = False

    def run(self, work: Coroutine[Any, Any, T]) -> T:
        future = asyncio.run_coroutine_threadsafe(self._tracked(work), self._loop)
        try:
            while not wait([future], timeout=0.5).done:
                self._require_unblocked()  # waking up also lets a signal be handled
            return future.result()
        finally:
            future.cancel()

    def _require_unblocked(self) -> None:
        """Raises Outage if an async function holds the loop past its deadline.

        No timer fires while it does, so this thread watches.
        """
        deadline = _deadlines.get(asyncio.current_task(self._loop))
        if deadline and self._loop.time() > deadline + _LATE_SECONDS:
            _shared_loop.cache_clear()
            self._blocked = True
            raise Outage(
                "an async function ran past its timeout without awaiting, and holds up all calls.",
                "Write it as a plain function, or await its slow part; or raise target.timeout.",
            )

    def close(self, last: Coroutine[Any, Any, None]) -> None:
        """Wait briefly for cancelled work, then run `last`. Users' code cannot hold that up."""

        if self._blocked:
            last.close()
            return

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
def _shared_loop(process_id: int) -> asyncio.AbstractEventLoop:
    """Returns this process's loop. A forked child has none of its parent's threads."""
    loop = asyncio.new_event_loop()
    loop.set_default_executor(_DaemonThreads())

    def serve() -> None:
        while True:
            try:
                loop.run_forever()
            except (SystemExit, KeyboardInterrupt):
                continue  # from a task that users' code started; its own waiter hears of it

    threading.Thread(target=serve, name="cleargate", daemon=True).start()
    return loop


class _DaemonThreads(ThreadPoolExecutor):
    """For `asyncio.to_thread`. An ordinary pool's threads are waited for when the process ends."""

    def submit(self, function: Callable[..., T], /, *args: Any, **keywords: Any) -> Future[T]:
        return in_thread(partial(function, *args, **keywords))


@asynccontextmanager
async def time_limit(seconds: float) -> AsyncIterator[asyncio.Timeout]:
    """`asyncio.timeout` for users' code. If that code blocks the loop, the run stops."""
    task = asyncio.current_task()
    _deadlines[task] = asyncio.get_running_loop().time() + seconds
    try:
        async with asyncio.timeout(seconds) as limit:
            yield limit
    finally:
        _deadlines.pop(task, None)
