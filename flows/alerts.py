"""Tells Slack of a flow with no verdict: one that nobody watches must not fail in silence.

Give a flow `report_trouble` as its hook `on_failure`, `on_crashed` and `on_cancellation`. Where no
hook can run, the automations of `install_alerts` post. They run on Prefect's server, so they need
no worker, and they watch the runs tagged `cleargate`.
"""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from typing import Any

from prefect import Flow
from prefect.blocks.webhook import Webhook
from prefect.client.orchestration import get_client
from prefect.client.schemas.objects import FlowRun, State
from prefect.events.schemas.automations import AutomationCore
from prefect.logging.loggers import flow_run_logger
from prefect.settings import get_current_settings

from cleargate.credentials import Environment
from cleargate.errors import CleargateError, InputError
from cleargate.ledger import Ledger
from cleargate.model.note import Step
from cleargate.posts.briefing import message_of
from cleargate.posts.delivery import post
from cleargate.release.production import production
from cleargate.reports.report import Link, Report
from cleargate.reports.slack import Message
from cleargate.starter.prefect_file import POOL, TAG
from cleargate.suite.load import Suite, load_suite
from cleargate.tasks.step import load_secret_blocks

BLOCK = "cleargate-alerts"
_EVENT = "prefect.flow-run."
_UNDER_WAY = ("Pending", "Submitting", "InfrastructurePending", "Running")
# Jinja, for Prefect's server. The parameters may come from an event, so Slack's markup is escaped.
_TEXT = """
{%- set given = flow_run.parameters -%}
{%- set about = [flow.name, given.get("suite"), given.get("version") or given.get("prompt")] -%}
{%- set about = (about | select | join(" "))[:200] -%}
{%- set about = about | replace("&", "&amp;") | replace("<", "&lt;") | replace(">", "&gt;") -%}
{%- set text = "NOT CHECKED: " ~ about ~ ADVICE ~ flow_run.id ~ "|Flow run>" -%}
{ CHANNEL"text": {{ text | tojson }} }"""


def report_trouble(flow: Flow[..., Any], flow_run: FlowRun, state: State[Any]) -> None:
    """Posts to Slack. After a `kill -9`, the worker calls it in a process of its own."""
    parameters = flow_run.parameters
    is_unwatched = flow_run.deployment_id is not None
    if not parameters.get("slack", True):
        return
    if not is_unwatched and _seen_by_caller(state):
        return
    with suppress(Exception):  # the server may be the very thing that is down
        load_secret_blocks()
    about = " ".join(
        str(parameters[name]) for name in ("suite", "version", "prompt") if parameters.get(name)
    )
    report = Report(
        _ending(state),
        f"{flow.name} {about}",
        "bad",
        reasons=["The flow ended with no verdict.", state.message or ""],
        steps=[Step("Fix the cause, then press Retry on the flow run's page.")],
    )
    page = f"{get_current_settings().ui_url or ''}/runs/flow-run/{flow_run.id}"
    unknown = "Production's state is unknown, as the suite or its store cannot be read."
    message = replace(Message.of(report), state=unknown, links=[Link("Flow run", page)])
    with suppress(CleargateError, StopIteration):
        suite = next(_suites(parameters))
        now = production(Ledger(suite.store))
        message = message_of(report, suite, now, flow_run=page, urgent=is_unwatched)
    flow_run_logger(flow_run, flow).info("%s", post(message, _environment(parameters)).line)


def _ending(state: State[Any]) -> str:
    if state.is_failed():
        return "FAILED"
    return "CRASHED" if state.is_crashed() else "CANCELLED"


def _seen_by_caller(state: State[Any]) -> bool:
    """Whether it was Ctrl-C, or an error that the command line prints with its fix."""
    return not state.is_failed() or isinstance(state.result(raise_on_failure=False), CleargateError)


def _suites(parameters: dict[str, Any]) -> Iterator[Suite]:
    """Yields the suite that the flow was about, if it is one of the flow's own."""
    if "suites" not in parameters:
        yield load_suite(parameters.get("suite") or ".")
    for path in parameters.get("suites") or ():
        with suppress(CleargateError):
            suite = load_suite(path)
            if suite.name == parameters.get("suite"):
                yield suite


def _environment(parameters: dict[str, Any]) -> Environment:
    """Returns the environment to post with: the first suite's that has Slack, if any has.

    The suite may be what is broken, so only its folder's `.env` is read.
    """
    # Where there is a list of suites, `suite` is a name from an event, and no path.
    paths = parameters["suites"] if "suites" in parameters else [parameters.get("suite") or "."]
    environments = []
    for path in map(Path, paths or ["."]):
        folder = path if path.is_dir() else path.parent
        environments.append(Environment(folder))
    for environment in environments:
        if environment.get("SLACK_WEBHOOK_URL") or environment.get("SLACK_BOT_TOKEN"):
            return environment
    return environments[0]


def install_alerts(environment: Environment, patience: timedelta) -> list[str]:
    """Creates the automations, or replaces them. Returns their names."""
    block, channel = _slack_webhook(environment)
    action = {"type": "call-webhook", "block_document_id": block.save(BLOCK, overwrite=True)}
    page = f"{get_current_settings().ui_url}/runs/flow-run/"
    alerts = _alerts(patience)
    with get_client(sync_client=True) as client:
        for name, (trigger, advice) in alerts.items():
            payload = _TEXT.replace("ADVICE", json.dumps(f"\n{advice}\n<{page}"))
            payload = payload.replace("CHANNEL", channel, 1)
            automation = AutomationCore.model_validate(
                {"name": name, "trigger": trigger, "actions": [action | {"payload": payload}]}
            )
            earlier = client.read_automations_by_name(name)
            client.create_automation(automation)
            for replaced in earlier:
                client.delete_automation(replaced.id)
    return list(alerts)


def _alerts(patience: timedelta) -> dict[str, tuple[dict[str, Any], str]]:
    """Returns, by name, each automation's trigger and what its post advises."""
    minutes = f"{patience.total_seconds() / 60:.0f} minutes"
    ours = {
        "type": "event",
        "match": {"prefect.resource.id": f"{_EVENT}*"},
        "match_related": {"prefect.resource.id": f"prefect.tag.{TAG}"},
        "for_each": ["prefect.resource.id"],
    }
    silence = ours | {"posture": "Proactive", "within": patience, "expect": [f"{_EVENT}*"]}
    # A run that had begun is reported by its own hook.
    never_began = {"prefect.resource.id": f"{_EVENT}*", "prefect.run-count": "0"}
    return {
        "cleargate: no worker took a run": (
            silence | {"after": [f"{_EVENT}Late"]},
            f"No worker has taken this run for {minutes}. It will run when you start one: "
            f"`prefect worker start --pool {POOL}`",
        ),
        "cleargate: a run could not start": (
            ours | {"posture": "Reactive", "expect": [f"{_EVENT}Crashed"], "match": never_began},
            "A worker took this run and could not start it. Check that the worker can clone the "
            "repository and has cleargate, then press Retry on the run's page.",
        ),
        "cleargate: a run went silent": (
            silence | {"after": [_EVENT + name for name in (*_UNDER_WAY, "heartbeat")]},
            f"This run has been silent for {minutes}, so its worker has probably died. Start a "
            "worker, then start the run again.",
        ),
    }


def _slack_webhook(environment: Environment) -> tuple[Webhook, str]:
    """Returns where to post, and the JSON member that names the channel.

    A bot wins over a webhook, as in other posts.
    """
    token, channel = environment.get("SLACK_BOT_TOKEN"), environment.get("SLACK_CHANNEL")
    headers = {"Content-Type": "application/json; charset=utf-8"}
    url, member = environment.get("SLACK_WEBHOOK_URL"), ""
    if token and channel:
        api = environment.get("SLACK_API_URL") or "https://slack.com/api"
        url, member = f"{api.rstrip('/')}/chat.postMessage", f'"channel": {json.dumps(channel)}, '
        headers["Authorization"] = f"Bearer {token}"
    if not url or not url.startswith(("https://", "http://")):
        fix = "Set SLACK_WEBHOOK_URL to its https:// address, or SLACK_BOT_TOKEN and SLACK_CHANNEL."
        raise InputError("the alerts have no Slack channel to post to.", fix)
    return Webhook.model_validate({"url": url, "headers": headers}), member
