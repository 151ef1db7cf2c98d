"""A flow that nobody watches must not fail in silence.

Give a flow `report_trouble` as its hook `on_failure`, `on_crashed` and `on_cancellation`.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from prefect import Flow
from prefect.client.schemas.objects import FlowRun, State
from prefect.logging.loggers import flow_run_logger
from prefect.settings import get_current_settings

from cleargate.credentials import Environment
from cleargate.errors import CleargateError
from cleargate.ledger import Ledger
from cleargate.model.step import Step
from cleargate.posts.briefing import briefed
from cleargate.posts.delivery import post
from cleargate.release.production import production
from cleargate.reports.report import Link, Report
from cleargate.reports.slack import Message
from cleargate.suite.load import Suite, load_suite
from cleargate.tasks.step import load_secret_blocks


def report_trouble(flow: Flow[..., Any], flow_run: FlowRun, state: State[Any]) -> None:
    """Posts to Slack. After a `kill -9`, the worker calls it in a process of its own."""
    given = flow_run.parameters
    if not given.get("slack", True) or (not flow_run.deployment_id and _seen_by_caller(state)):
        return
    with suppress(Exception):  # the server may be the very thing that is down
        load_secret_blocks()
    about = " ".join(str(given[name]) for name in ("suite", "version", "prompt") if given.get(name))
    how = "FAILED" if state.is_failed() else "CRASHED" if state.is_crashed() else "CANCELLED"
    report = Report(
        how,
        f"{flow.name} {about}",
        "bad",
        reasons=["The flow ended with no verdict.", state.message or ""],
        steps=[Step("Fix the cause, then press Retry on the flow run's page.")],
    )
    page = f"{get_current_settings().ui_url or ''}/runs/flow-run/{flow_run.id}"
    unknown = "Production's state is unknown, as the suite or its store cannot be read."
    message = replace(Message.of(report), state=unknown, links=[Link("Flow run", page)])
    with suppress(CleargateError, StopIteration):
        suite = next(_suites(given))
        now, is_unwatched = production(Ledger(suite.store)), flow_run.deployment_id is not None
        message = briefed(report, suite, now, flow_run=page, urgent=is_unwatched)
    flow_run_logger(flow_run, flow).info("%s", post(message, _environment(given)).line)


def _seen_by_caller(state: State[Any]) -> bool:
    """Ctrl-C, or an error that the command line prints with its fix."""
    return not state.is_failed() or isinstance(state.result(raise_on_failure=False), CleargateError)


def _suites(given: dict[str, Any]) -> Iterator[Suite]:
    """The suite that the flow was about, if it is one of the flow's own."""
    if "suites" not in given:
        yield load_suite(given.get("suite") or ".")
    for path in given.get("suites") or ():
        with suppress(CleargateError):
            if (suite := load_suite(path)).name == given.get("suite"):
                yield suite


def _environment(given: dict[str, Any]) -> Environment:
    """The suite may be what is broken, so only its folder's `.env` is read."""
    # Where there is a list of suites, `suite` is a name from an event, and no path.
    paths = given["suites"] if "suites" in given else [given.get("suite") or "."]
    found = [Environment(one if one.is_dir() else one.parent) for one in map(Path, paths or ["."])]
    posting = (one for one in found if one.get("SLACK_WEBHOOK_URL") or one.get("SLACK_BOT_TOKEN"))
    return next(posting, found[0])
