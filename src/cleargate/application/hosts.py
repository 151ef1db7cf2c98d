"""Where a target's Python runs. `InProcess` is the usual place; see also `workers.py`."""

import asyncio
import contextvars
import inspect
import re
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import replace
from functools import partial
from typing import Any, Protocol, TypeVar

from cleargate.application.jobs import Call, Result, as_exception
from cleargate.application.model_calls import Calls, belonging_to
from cleargate.application.project import Project, is_running
from cleargate.application.recording import answering

T = TypeVar("T")
_OF_ANOTHER_THREAD = re.compile("different event loop|Event loop is closed|(same|main) thread")
_USE_A_WORKER = "With target.interpreter, each call runs in the main thread of a process"


class Host(Protocol):
    """A job is a function of this package, whose first parameter is the project."""

    project: Project

    def load(self, job: Callable[..., T], *arguments: Any) -> T:
        """Returns the result of a job that imports code, and that later jobs depend on."""

    def run(self, job: Callable[..., T], *arguments: Any) -> T:
        """Returns the result of a short job."""

    def one_try(self) -> AbstractAsyncContextManager[None]:
        """All the calls inside reach the same copy of the application, and so share its memory."""

    async def call(self, call: Call, calls: Calls) -> Result:
        """Runs a user's function, inside `one_try`. Its requests to models go to `calls`."""

    def close(self) -> None:
        """The run is over. The host can still be used, but will have to start again."""


class InProcess:
    def __init__(self, project: Project) -> None:
        self.project = project

    def load(self, job: Callable[..., T], *arguments: Any) -> T:
        return job(self.project, *arguments)

    def run(self, job: Callable[..., T], *arguments: Any) -> T:
        running = nullcontext() if is_running(self.project) else self.project.running()
        with running, answering():
            return job(self.project, *arguments)

    def one_try(self) -> AbstractAsyncContextManager[None]:
        return nullcontext()

    async def call(self, call: Call, calls: Calls) -> Result:
        with answering():
            function = call.prepare(self.project)
        started = time.perf_counter()
        try:
            with belonging_to(calls):
                value = await call_function(function)
        except Exception as error:
            result = Result.of_exception(error)
            if _OF_ANOTHER_THREAD.search(result.message):
                return replace(result, exception=f"{result.exception}. {_USE_A_WORKER}")
            return result
        return Result.of_value(value, time.perf_counter() - started)

    def close(self) -> None:
        pass


async def call_function(function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
    """Returns the result of a user's function, sync or async. The files it reads are recorded."""
    try:
        with answering():
            if inspect.iscoroutinefunction(function):
                return await function(*arguments, **keywords)
            value = await asyncio.wrap_future(in_thread(partial(function, *arguments, **keywords)))
            return await value if inspect.isawaitable(value) else value
    except asyncio.CancelledError as error:
        task = asyncio.current_task()
        if task and task.cancelling():
            raise
        raise RuntimeError("a task of its own was cancelled") from error
    except (Exception, GeneratorExit):
        raise
    except BaseException as error:  # Ctrl-C reaches only the main thread, so this is its own
        raise as_exception(error) from error


def in_thread(work: Callable[[], T]) -> Future[T]:
    """Returns the future of work in a thread that the process does not wait for at its end."""
    future: Future[T] = Future()

    def run() -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(work())
            except (SystemExit, StopIteration) as error:  # asyncio cannot pass these on
                future.set_exception(as_exception(error))
            except BaseException as error:
                future.set_exception(error)

    threading.Thread(target=contextvars.copy_context().run, args=[run], daemon=True).start()
    return future
