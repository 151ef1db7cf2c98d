"""Calls users' functions, sync or async, without letting a stuck one hold up the run."""

import asyncio
import inspect
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any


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
