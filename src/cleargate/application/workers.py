"""Runs a target's Python in processes of its own, each with one try at a time.

So a timeout can kill one call, and a crash loses one try. They start one after another while
tries are waiting, as a large application takes seconds to import.
"""

import asyncio
import os
import pickle
import shutil
import signal
import subprocess
import threading
import time
import weakref
from collections.abc import AsyncIterator, Callable, Collection
from contextlib import asynccontextmanager, suppress
from contextvars import ContextVar
from functools import partial
from pathlib import Path
from typing import Any, TypeVar, cast

from cleargate.application import variables
from cleargate.application.hosts import in_thread
from cleargate.application.jobs import Call, Result
from cleargate.application.loaded_files import CLEARGATE
from cleargate.application.model_calls import Calls, Exchange
from cleargate.application.project import Project
from cleargate.application.worker import GRACE_SECONDS, Start, WorkerReply, make_call, send
from cleargate.errors import CleargateError, InputError, Outage
from cleargate.redaction import hide_if_secret

T = TypeVar("T")
_TOO_OLD = 39
# It takes this package from where it is, and nothing else that is installed beside it.
_BOOTSTRAP = f"""
import sys
if sys.version_info < (3, 9):
    sys.exit({_TOO_OLD})
sys.path[:] = filter(None, sys.path)
from importlib.util import module_from_spec, spec_from_file_location
spec = spec_from_file_location("cleargate", sys.argv.pop())
sys.modules["cleargate"] = module_from_spec(spec)
spec.loader.exec_module(sys.modules["cleargate"])
from cleargate.application.worker import main
main()
"""


class Crashed(Exception):
    """A worker ended in the middle of a job."""


def find_interpreter(written: str, folder: Path) -> Path:
    """Returns the program that a path, an environment's folder or a name on PATH stands for."""
    # Not resolved: a virtual environment's Python is a link, and is known by the link's place.
    path = Path(os.path.normpath(folder / Path(written).expanduser()))
    if path.is_dir():
        path = path / "bin" / "python"
    program = shutil.which(path)
    if not program and "/" not in written:
        program = shutil.which(written)
    if not program:
        fix = "Name the application's Python, from the suite's folder: ../.venv/bin/python."
        raise InputError(f"there is no program at {path}.", fix)
    return Path(program)


class _Worker:
    def __init__(self, interpreter: Path, start: Start, environment: dict[str, str]) -> None:
        folder = Path.cwd()
        if start.moved:
            project, copy = start.moved
            if folder.is_relative_to(project):
                folder = copy / folder.relative_to(project)
        command = [str(interpreter), "-u", "-c", _BOOTSTRAP, str(CLEARGATE / "__init__.py")]
        pipe = subprocess.PIPE
        self._process = subprocess.Popen(
            command, stdin=pipe, stdout=pipe, cwd=folder, env=environment, start_new_session=True
        )
        assert self._process.stdin
        assert self._process.stdout
        self._requests, self._replies = self._process.stdin, self._process.stdout
        self.loads = 0
        """How many of the host's loading jobs it has done."""
        self.has_started = False
        self.is_alive = True
        self.busy = threading.Lock()
        with suppress(OSError):  # the first job finds out why
            send(start, self._requests)

    def ask(self, job: Callable[..., Any], arguments: tuple[Any, ...], calls: Calls) -> WorkerReply:
        """Returns the reply. Each model call that ends before it is added to `calls`."""
        try:
            with self.busy:
                send((job, arguments), self._requests)
                reply: WorkerReply | Exchange = pickle.load(self._replies)
                while isinstance(reply, Exchange):
                    calls.exchanges.append(reply)
                    reply = pickle.load(self._replies)
        except (OSError, EOFError, ValueError, pickle.UnpicklingError):
            self.end(time.monotonic() + GRACE_SECONDS)
            raise Crashed(self._how_it_ended()) from None
        return reply

    def dismiss(self) -> None:
        with suppress(OSError):
            self._requests.close()

    def end(self, deadline: float = 0) -> None:
        """Kills it and all that it started, unless it ends by itself before the deadline."""
        was_alive, self.is_alive = self.is_alive, False
        if was_alive:
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(max(0, deadline - time.monotonic()))
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()
            self.dismiss()
            in_thread(self._replies.close)  # it waits for any thread that is still reading

    def _how_it_ended(self) -> str:
        code = self._process.wait()
        if code == _TOO_OLD:
            return "is older than Python 3.9"
        if code < 0:
            return f"was ended by signal {-code} ({signal.strsignal(-code)})"
        return f"ended with exit code {code}"


def _end_all(workers: Collection[_Worker]) -> None:
    deadline = time.monotonic() + GRACE_SECONDS
    for worker in list(workers):
        worker.dismiss()
    for worker in list(workers):
        worker.end(deadline)


_of_this_try: ContextVar[_Worker] = ContextVar("worker")


class Workers:
    def __init__(self, project: Project, interpreter: Path, start: Start | None = None) -> None:
        self.project = project
        self._interpreter = interpreter
        self._start = start or Start(project.folder)
        self._environment = variables.given_environment()
        self._loads: list[tuple[Callable[..., Any], tuple[Any, ...]]] = []
        self._all: set[_Worker] = set()
        self._idle: list[_Worker] = []
        self._is_starting = False
        self._fault: CleargateError | None = None
        """Why the last worker could not start. Others may have, as where one holds a lock."""
        self._closings = 0
        """Counts the calls of `close`, so that a thread can tell that its run is over."""
        self._changed = threading.Condition()
        weakref.finalize(self, _end_all, self._all)

    @property
    def is_current(self) -> bool:
        """Whether a worker that started now would get the same environment."""
        return self._environment == variables.given_environment()

    def load(self, job: Callable[..., T], *arguments: Any) -> T:
        worker = self._take()
        try:
            value = self._load_in(worker, job, arguments)
            if (job, arguments) not in self._loads:
                self._loads.append((job, arguments))
                worker.loads += 1
            return cast(T, value)
        finally:
            self._give_back(worker)

    def run(self, job: Callable[..., T], *arguments: Any) -> T:
        """It borrows a worker between two calls, as a try may need this thread in order to end."""
        with self._changed:
            worker = self._wait_for(self._between_calls)
        try:
            self._catch_up(worker)
            return cast(T, self._ask(worker, job, arguments))
        except Crashed as crash:
            raise Outage(f"the application's process {crash}.") from None
        finally:
            self._drop_if_dead(worker)

    @asynccontextmanager
    async def one_try(self) -> AsyncIterator[None]:
        try:
            worker = await asyncio.wrap_future(in_thread(self._take))
        except InputError as error:  # it could be imported when the run began
            raise Outage(error.cause, error.fix, error.where) from None
        token = _of_this_try.set(worker)
        try:
            yield
        finally:
            _of_this_try.reset(token)
            self._give_back(worker)

    async def call(self, call: Call, calls: Calls) -> Result:
        worker = _of_this_try.get()
        try:
            asking = in_thread(partial(self._ask, worker, make_call, (call,), calls))
            result: Result = await asyncio.wrap_future(asking)
        except Crashed as crash:
            self._fault = None  # any lock that it held is free now
            return Result(error=f"the application's process {crash}")
        except asyncio.CancelledError:
            worker.end()
            self._fault = None
            raise
        calls.exchanges += result.exchanges
        return result

    def close(self) -> None:
        with self._changed:
            workers = list(self._all)
            self._all.clear()
            self._idle.clear()
            self._closings += 1
            self._fault = None
            self._changed.notify_all()
        self.project.is_spent = True
        for worker in workers:
            if not worker.has_started:  # it is still importing
                worker.end()
        _end_all(workers)

    def _ask(
        self,
        worker: _Worker,
        job: Callable[..., Any],
        arguments: tuple[Any, ...],
        calls: Calls | None = None,
    ) -> Any:
        reply = worker.ask(job, arguments, calls or self.project.strays)
        with self._changed:
            if reply.seen:
                self.project.files.add(reply.seen)
                for name, value in reply.seen.settings.items():
                    hide_if_secret(name, value, any_token=True)
            self.project.installed.update(reply.installed)
            self.project.strays.exchanges += reply.strays
            self._changed.notify_all()
        if reply.error:
            raise reply.error
        return reply.value

    def _load_in(self, worker: _Worker, job: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
        try:
            return self._ask(worker, job, arguments)
        except Crashed as crash:
            fix = "Check that it is the application's Python, and that it can import the code."
            raise InputError(f"{self._interpreter} {crash}.", fix) from None

    def _catch_up(self, worker: _Worker) -> None:
        """Has the worker do the loading jobs that it has not done yet."""
        for job, arguments in self._loads[worker.loads :]:
            self._load_in(worker, job, arguments)
            worker.loads += 1

    def _take(self) -> _Worker:
        """Returns whichever worker is free first: one that ends a try, or a new one."""
        with self._changed:
            worker = self._wait_for(lambda: self._idle)
            self._idle.remove(worker)
        try:
            self._catch_up(worker)
        except BaseException:
            self._give_back(worker)
            raise
        return worker

    def _between_calls(self) -> list[_Worker]:
        return [worker for worker in self._all if worker.has_started and not worker.busy.locked()]

    def _wait_for(self, suitable: Callable[[], list[_Worker]]) -> _Worker:
        closings = self._closings
        while not (workers := suitable()):
            if self._closings != closings:
                raise Outage("the run has stopped.")
            if self._fault and not self._all:
                raise self._fault
            if not (self._is_starting or self._fault):
                self._is_starting = True
                threading.Thread(target=self._start_worker, args=[closings], daemon=True).start()
            self._changed.wait(timeout=0.5)  # waking up lets a signal be handled
        return workers[-1]

    def _start_worker(self, closings: int) -> None:
        worker, fault = None, None
        try:
            with self._changed:
                if self._closings == closings:
                    worker = _Worker(self._interpreter, self._start, self._environment)
                    self._all.add(worker)
            if worker:
                self._catch_up(worker)
        except InputError as error:
            fault = error
        except Exception as error:
            fix = "Check target.interpreter."
            fault = InputError(f"{self._interpreter} cannot run the application: {error}.", fix)
        with self._changed:
            self._is_starting = False
            if worker and fault:
                worker.end()
            if self._closings == closings:
                self._fault = fault
            if worker:
                worker.has_started = True
                self._give_back(worker)
            self._changed.notify_all()

    def _give_back(self, worker: _Worker) -> None:
        with self._changed:
            if worker in self._all:
                self._idle.append(worker)
            self._drop_if_dead(worker)
            self._changed.notify_all()

    def _drop_if_dead(self, worker: _Worker) -> None:
        with self._changed:
            if not worker.is_alive:
                self._all.discard(worker)
                self._idle = [other for other in self._idle if other is not worker]


def workers_of(project: Project, interpreter: Path) -> Workers:
    """Returns the same workers each time, as a command may read its suite more than once."""
    workers: Workers | None = project.prepared.get(interpreter)
    if workers is None or not workers.is_current:
        workers = project.prepared[interpreter] = Workers(project, interpreter)
    return workers
