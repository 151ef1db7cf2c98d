"""Prefect automations that post to Slack when a flow cannot speak for itself.

They run on Prefect's server, so they need no worker. They watch the runs tagged `cleargate`.
"""

import json
from datetime import timedelta
from typing import Any

from prefect.blocks.webhook import Webhook
from prefect.client.orchestration import get_client
from prefect.events.schemas.automations import AutomationCore
from prefect.settings import get_current_settings

from cleargate.credentials import Environment
from cleargate.errors import InputError
from cleargate.starter.prefect_file import POOL, TAG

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


def install_alerts(environment: Environment, patience: timedelta) -> list[str]:
    """Create the automations, or replace them. Gives their names."""
    block, channel = _slack(environment)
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
            for one in earlier:
                client.delete_automation(one.id)
    return list(alerts)


def _alerts(patience: timedelta) -> dict[str, tuple[dict[str, Any], str]]:
    """By name, each automation's trigger and what its post advises."""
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


def _slack(environment: Environment) -> tuple[Webhook, str]:
    """Where to post, and the JSON member that names the channel. A bot wins, as in other posts."""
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
