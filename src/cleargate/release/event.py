"""Sends the event of a deployment. By plain HTTP: Prefect's own call succeeds with no server."""

import base64
import re
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any
from uuid import uuid4

import httpx

from cleargate.credentials import Environment
from cleargate.errors import Outage
from cleargate.model.release import Deployment
from cleargate.targets.http.connection import tls_context

EVENT = "cleargate.prompt-version.deployed"
_SECONDS = 15
_AGAIN = "The deployment is recorded. Repeat this command to send the event"


def event_of(suite: str, deployment: Deployment) -> dict[str, Any]:
    payload = {"suite": suite, "version": deployment.version}
    if deployment.prompt_sha256:
        payload["prompt_sha256"] = deployment.prompt_sha256
    return {
        "id": str(uuid4()),
        "occurred": datetime.now(UTC).isoformat(),
        "event": EVENT,
        "resource": {"prefect.resource.id": f"cleargate.suite.{suite}"},
        "payload": payload,
    }


def send(event: dict[str, Any], environment: Environment) -> str:
    """Says what became of it. Raises Outage unless the server confirmed, or none is set."""
    if not (url := environment.get("PREFECT_API_URL")):
        return "No event was sent, as no Prefect server is set (PREFECT_API_URL)."
    shown = re.sub(r"//[^/]*@", "//", url)
    failed = f"the event was not delivered to {shown}"
    try:
        with httpx.Client(
            base_url=url, headers=_headers(environment), timeout=_SECONDS, verify=tls_context()
        ) as client:
            status = client.post("events", json=[event]).status_code
            unheard = status == 204 and _nobody_listens(client)
    except (httpx.HTTPError, httpx.InvalidURL, ValueError) as error:
        fix = f"{_AGAIN}, once the server is up and PREFECT_API_URL is right."
        raise Outage(f"{failed}: {str(error) or type(error).__name__}.", fix) from None
    if status != 204:
        fix = "PREFECT_API_URL names the API, such as http://127.0.0.1:4200/api"
        if status in (401, 403):
            fix = "PREFECT_API_AUTH_STRING or PREFECT_API_KEY is right"
        elif status == 429 or status >= 500:
            fix = "the server has recovered"
        raise Outage(f"{failed}: it answered HTTP {status}.", f"{_AGAIN}, once {fix}.")
    line = f"The event {EVENT} was delivered to {shown}."
    if unheard:
        line += " Warning: nothing there listens for it; run `prefect deploy --all`."
    return line


def _headers(environment: Environment) -> dict[str, str]:
    if pair := environment.get("PREFECT_API_AUTH_STRING"):
        return {"Authorization": f"Basic {base64.b64encode(pair.encode()).decode()}"}
    key = environment.get("PREFECT_API_KEY")
    return {"Authorization": f"Bearer {key}"} if key else {}


def _nobody_listens(client: httpx.Client) -> bool:
    """False if it cannot be told: a key that may send events need not be able to read triggers."""
    with suppress(httpx.HTTPError, ValueError, TypeError, KeyError):
        found = client.post("automations/filter", json={}).raise_for_status().json()
        return not any(one["enabled"] and "cleargate." in str(one["trigger"]) for one in found)
    return False
