"""A server and a runner for one machine, as child processes that end when their parent does."""

import json
import os
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NoReturn

from filelock import FileLock, Timeout

from cleargate.errors import InputError, Outage, Refusal
from cleargate.flows.server import NO_TELEMETRY, prefect_server
from cleargate.listening import is_loopback_host
from cleargate.model.value import value_class
from cleargate.starter.prefect_file import deployments_of
from cleargate.store.blobs import unwritable
from cleargate.suite.load import Suite

_PASSWORD = "PREFECT_SERVER_API_AUTH_STRING"


@value_class
class Served:
    url: str
    log: Path
    runner: subprocess.Popen[bytes]

    def wait(self) -> NoReturn:
        self.runner.wait()
        self.fail()

    def fail(self) -> NoReturn:
        last = self.log.read_text(errors="replace").strip().splitlines()[-1:]
        raise Outage(f"the runner of the flows stopped: {''.join(last)}", f"See {self.log}.")


@contextmanager
def serving(
    suites: Sequence[Suite], host: str, port: int, say: Callable[[str], None]
) -> Iterator[Served]:
    """Yields the server once an event that is sent to it would start a run."""
    password = suites[0].environment.get(_PASSWORD)
    if not password and not is_loopback_host(host):
        cause = f"whoever can reach {host} could run code here through Prefect."
        raise Refusal(cause, f"Set {_PASSWORD} to user:password, or leave out --host.")
    # A database of its own, so that it never takes over what `prefect deploy` made.
    home = suites[0].store.local / "prefect"
    settings = {"PREFECT_HOME": str(home), "PREFECT_UI_API_URL": "/api", **NO_TELEMETRY}
    if password:
        settings |= {_PASSWORD: password, "PREFECT_API_AUTH_STRING": password}
    with _locked(home):
        say("Starting Prefect's server…")
        with prefect_server(settings | _cors_settings(), host, port) as url:
            settings |= {"PREFECT_API_URL": url, "PREFECT_UI_URL": url.removesuffix("/api")}
            with _runner(suites, settings, home / "runner.log") as served:
                yield served


def _cors_settings() -> dict[str, str]:
    """By default Prefect lets any web page call it, and so start runs from a visitor's browser."""
    name = "PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS"
    return {name: os.environ.get(name, "")}


@contextmanager
def _runner(suites: Sequence[Suite], settings: dict[str, str], log: Path) -> Iterator[Served]:
    deployments = deployments_of(suites, lambda suite: str(suite.path))
    with (
        log.open("wb") as output,
        subprocess.Popen(
            [sys.executable, "-P", "-m", "cleargate.flows.runner", json.dumps(deployments)],
            env={"PREFECT_RUNNER_POLL_FREQUENCY": "2", **os.environ, **settings},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=output,
            start_new_session=True,
        ) as child,
    ):
        assert child.stdin
        assert child.stdout
        served = Served(settings["PREFECT_API_URL"], log, child)
        try:
            if not child.stdout.readline():
                served.fail()
            yield served
        finally:
            child.stdin.close()
            child.wait()  # before the server goes: runs in progress have states to report


@contextmanager
def _locked(home: Path) -> Iterator[None]:
    lock = FileLock(home / "serve.lock")
    try:
        home.mkdir(parents=True, exist_ok=True)
        lock.acquire(blocking=False)
    except Timeout:
        raise InputError("this suite is being served already.", "Stop that first.", home) from None
    except OSError as error:
        raise unwritable(home, error) from None
    try:
        yield
    finally:
        lock.release()
