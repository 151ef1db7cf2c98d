"""Runs a flow from the command line: on the configured server or a temporary one, and quietly."""

import logging
import os
import re
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict
from datetime import timedelta
from pathlib import Path
from typing import Any
from uuid import UUID

import httpx

from cleargate.credentials import Environment
from cleargate.errors import InputError, Outage, Refusal, Withheld
from cleargate.flows.server import NO_TELEMETRY, TEMPORARY, prefect_server
from cleargate.redaction import redact
from cleargate.runs.options import Options
from cleargate.runs.run import Run
from cleargate.suite.load import Suite, load_suite

_RECORDING_SECONDS = 5


def launch_evaluate(path: Path, options: Options, slack: bool) -> tuple[Run, list[str]]:
    """Runs the flow `evaluate`. Returns the run, and lines about the flow and the post."""
    suite = load_suite(path, prompt=options.prompt, model=options.model, base_url=options.base_url)
    require_no_secret(options.base_url)
    local = ("kind", "answers", "as_deployed")
    parameters = {name: value for name, value in asdict(options).items() if name not in local}
    with connected() as temporary:
        from cleargate.flows.evaluate import evaluate

        state = evaluate(str(suite.path), **parameters, slack=slack, return_state=True)
        result, line = outcome(state, temporary)
    return result.run, [line, *result.lines]


def require_no_secret(url: str | None) -> None:
    if url and (redact(url) != url or re.search(r"//[^/]*@", url)):
        cause = "--base-url holds a secret, which Prefect would store as a flow parameter."
        raise InputError(cause, "Put the address in the suite, as base_url: ${NAME}.")


@contextmanager
def connected() -> Iterator[bool]:
    """Connects to a server, so that flows can run. Yields whether it is a temporary one."""
    for name, value in NO_TELEMETRY.items():
        os.environ.setdefault(name, value)
    from prefect.settings import PREFECT_API_URL, get_current_settings, temporary_settings

    from cleargate.tasks.step import on_temporary_server

    _quieten()
    with ExitStack() as stack:
        if url := get_current_settings().api.url:
            _require_server(url)
        else:
            if sys.stderr.isatty():
                print("Starting a temporary Prefect server…", file=sys.stderr)
            address = stack.enter_context(prefect_server(TEMPORARY))
            stack.enter_context(temporary_settings({PREFECT_API_URL: address}))
            stack.callback(_flush)
            token = on_temporary_server.set(True)
            stack.callback(on_temporary_server.reset, token)
        try:
            yield not url
        except httpx.HTTPError as error:
            cause = f"Prefect's server failed during the flow: {error!r}."
            raise Outage(cause, "Check the server, then run again with --resume.") from None


def outcome(state: Any, temporary: bool) -> tuple[Any, str]:
    """Returns a flow's result, and a line that says where it ran. Raises what the flow raised."""
    from prefect.settings import get_current_settings

    try:
        result = state.result()
    except Withheld as error:
        raise error.reason or error from None
    flow_run = state.state_details.flow_run_id
    where = f"{get_current_settings().ui_url}/runs/flow-run/{flow_run}"
    if temporary:
        _await_task_runs(flow_run)
        where = "on a temporary server; `prefect server start` shows it"
    return result, f"The Prefect flow ended as {state.name} ({where})."


def _require_server(url: str) -> None:
    """Raises Outage at once, where Prefect's client would retry and then print a traceback."""
    from prefect.client.orchestration import get_client
    from prefect.settings import PREFECT_CLIENT_MAX_RETRIES, temporary_settings

    fix = "Start it, or correct PREFECT_API_URL; unset that to run without Prefect."
    try:
        with temporary_settings({PREFECT_CLIENT_MAX_RETRIES: 0}):
            once = {"timeout": 8, "limits": httpx.Limits(max_keepalive_connections=0)}
            client = get_client(sync_client=True, httpx_settings=once)
            client.read_flows(limit=1)
    except httpx.HTTPStatusError as error:
        status = error.response.status_code
        if status in (401, 403):
            fix = "Set PREFECT_API_AUTH_STRING or PREFECT_API_KEY."
        raise Outage(f"Prefect's server at {url} answered HTTP {status}.", fix) from None
    except (httpx.HTTPError, ValueError) as error:
        raise Outage(f"Prefect's server at {url} cannot be reached: {error}.", fix) from None


def _quieten() -> None:
    """Keeps Prefect's logs off the console, unless a level is set. They still go to the server."""
    from prefect.logging.configuration import ensure_logging_setup
    from prefect.logging.handlers import PrefectConsoleHandler

    ensure_logging_setup()
    if "PREFECT_LOGGING_LEVEL" in os.environ:
        return
    for logger in [logging.getLogger(), *logging.Logger.manager.loggerDict.values()]:
        for handler in getattr(logger, "handlers", ()):
            if isinstance(handler, PrefectConsoleHandler):
                # A filter, because Prefect sets the level again on each import.
                handler.addFilter(lambda record: False)


def _flush() -> None:
    from prefect.events.worker import EventsWorker
    from prefect.logging.handlers import APILogWorker

    with suppress(Exception):  # the verdict stands, whatever becomes of the logs
        APILogWorker.drain_all(timeout=_RECORDING_SECONDS)
        EventsWorker.drain_all(timeout=_RECORDING_SECONDS)


def _await_task_runs(flow_run: UUID) -> None:
    """The server records task runs in batches, so wait until it has stopped finding more."""
    from prefect.client.orchestration import get_client
    from prefect.client.schemas.filters import FlowRunFilter, FlowRunFilterId

    _flush()
    deadline = time.monotonic() + _RECORDING_SECONDS
    of_flow = FlowRunFilter(id=FlowRunFilterId(any_=[flow_run]))
    ended_before = None
    with get_client(sync_client=True) as client:
        while time.monotonic() < deadline:
            task_runs = client.read_task_runs(flow_run_filter=of_flow)
            ended = sum(1 for task in task_runs if task.state and task.state.is_final())
            if task_runs and ended == len(task_runs) == ended_before:
                return
            ended_before = ended
            time.sleep(1.1 if ended else 0.2)


def set_up_alerts(patience: timedelta) -> list[str]:
    """Installs the alerts and returns their names. Slack's settings may be in secret blocks."""
    from prefect.settings import get_current_settings

    if not get_current_settings().api.url:
        raise InputError(
            "alerts need a Prefect server, and none is set.", "Export PREFECT_API_URL."
        )
    with connected():
        from cleargate.flows.alerts import install_alerts
        from cleargate.tasks.step import load_secret_blocks

        load_secret_blocks()
        return install_alerts(Environment(Path.cwd()), patience)


def ask_approval(suite: Suite, run: Run, say: Callable[[str], None]) -> None:
    """Returns once the run is approved."""
    if not os.environ.get("PREFECT_API_URL"):
        fix = "Export PREFECT_API_URL, or approve by command: cleargate approve."
        raise InputError("a form needs a Prefect server, and none is set.", fix)
    with connected():
        from prefect.exceptions import FlowPauseTimeout
        from prefect.settings import get_current_settings

        from cleargate.flows.approval import HOURS, approval

        def point_to_form(flow: Any, flow_run: Any, state: Any) -> None:
            page = f"{get_current_settings().ui_url}/runs/flow-run/{flow_run.id}"
            say(f"Waiting up to {HOURS} hours for approval. Press Resume at {page}")

        asking = approval.with_options(on_running=[point_to_form])
        try:
            state = asking(str(suite.path), run.run_id, return_state=True)
            state.result()
        except FlowPauseTimeout:
            raise Outage("nobody filled in the form in time.", "Ask again.") from None
    if state.name != "Approved":
        raise Refusal(f"{run.subject} was not approved. {state.message}")
