"""Runs users' functions and the calls of a run on an event loop of their own."""

import asyncio
import inspect
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future, wait
from typing import Any, TypeVar

T = TypeVar("T")
_GRACE_SECONDS = 6  # the MCP SDK takes over 4 to kill a server that will not stop


class Loop:
    def __init__(self) -> None:
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()

    def run(self, work: Coroutine[Any, Any, T]) -> T:
        future = asyncio.run_coroutine_threadsafe(work, self._loop)
        try:
            while not wait([future], timeout=0.5).done:
                pass  # waking up lets a signal that another thread received be handled
            return future.result()
        finally:
            future.cancel()

    def close(self, last: Coroutine[Any, Any, None]) -> None:
        """Cancel what is running, do one last thing, and stop. Users' code cannot hold that up."""

        async def wind_down() -> None:
            if running := asyncio.all_tasks() - {asyncio.current_task()}:
                for task in running:
                    task.cancel()
                await asyncio.wait(running, timeout=1)
            await last
            await self._loop.shutdown_asyncgens()

        wait([asyncio.run_coroutine_threadsafe(wind_down(), self._loop)], _GRACE_SECONDS)
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join(1)
        if not self._thread.is_alive():
            self._loop.close()


class Exited(Exception):
    """A function called `sys.exit`, which must not choose the gate's exit code."""


async def call(function: Callable[..., Any], /, *args: Any, **keywords: Any) -> Any:
    try:
        if inspect.iscoroutinefunction(function):
            return await function(*args, **keywords)
        result = await asyncio.wrap_future(_in_thread(lambda: function(*args, **keywords)))
        return await result if inspect.isawaitable(result) else result
    except SystemExit as exit:
        raise Exited(f"sys.exit({exit.code!r})") from exit
    except asyncio.CancelledError as error:
        task = asyncio.current_task()
        if task and task.cancelling():
            raise
        raise RuntimeError("a task of its own was cancelled") from error


def _in_thread(work: Callable[[], Any]) -> Future[Any]:
    """A daemon thread, since a pool's threads are waited for when the process ends."""
    future: Future[Any] = Future()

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

    threading.Thread(target=run, daemon=True).start()
    return future
