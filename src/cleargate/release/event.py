"""Sends the event of a deployment. By plain HTTP: Prefect's own call succeeds with no server."""

import base64
import json
import re
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any
from uuid import uuid4

import httpx

from cleargate.credentials import Environment
from cleargate.errors import Outage
from cleargate.ledger.writing import record_sent
from cleargate.model.release import Deployment
from cleargate.redaction import hide_if_secret
from cleargate.suite.load import Suite
from cleargate.targets.http.connection import tls_context

EVENT = "cleargate.prompt-version.deployed"
_SECONDS = 15
_CUSTOM = "PREFECT_CLIENT_CUSTOM_HEADERS"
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


def send_deployment(suite: Suite, deployment: Deployment) -> str:
    """Send the live deployment's event. It is noted first, as its run may start at once."""
    if suite.environment.get("PREFECT_API_URL"):
        record_sent(suite.store, deployment.version)
    return send(event_of(suite.name, deployment), suite.environment)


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
            response = client.post("events", json=[event])
            if _wants_csrf_token(response):
                client.headers.update(_csrf_headers(client))
                response = client.post("events", json=[event])
            status = response.status_code
            unheard = status == 204 and _nobody_listens(client)
    except (httpx.HTTPError, httpx.InvalidURL, ValueError) as error:
        fix = f"{_AGAIN}, once the server is up and PREFECT_API_URL is right."
        raise Outage(f"{failed}: {str(error) or type(error).__name__}.", fix) from None
    if status != 204:
        fix = "PREFECT_API_URL names the API, such as http://127.0.0.1:4200/api"
        if _wants_csrf_token(response):
            fix = "the server gives out CSRF tokens at /csrf-token, and gets the headers with them"
        elif status in (401, 403):
            fix = f"PREFECT_API_AUTH_STRING or PREFECT_API_KEY is right, and any {_CUSTOM}"
        elif status == 429 or status >= 500:
            fix = "the server has recovered"
        raise Outage(f"{failed}: it answered HTTP {status}.", f"{_AGAIN}, once {fix}.")
    line = f"The event {EVENT} was delivered to {shown}."
    if unheard:
        line += " Warning: nothing there listens for it; run `prefect deploy --all`."
    return line


def _headers(environment: Environment) -> dict[str, str]:
    """As in Prefect's own client, a custom header wins over the password or key."""
    headers = {}
    if pair := environment.get("PREFECT_API_AUTH_STRING"):
        headers["authorization"] = f"Basic {base64.b64encode(pair.encode()).decode()}"
    elif key := environment.get("PREFECT_API_KEY"):
        headers["authorization"] = f"Bearer {key}"
    try:
        custom = json.loads(environment.get(_CUSTOM) or "{}")
    except ValueError:
        custom = None
    if not isinstance(custom, dict) or not all(isinstance(one, str) for one in custom.values()):
        fix = f'{_AGAIN}, once it has the form {{"X-Name": "value"}}.'
        raise Outage(f"the event was not sent, as {_CUSTOM} is not a JSON object of texts.", fix)
    for name, value in custom.items():
        hide_if_secret(name, value)
        headers[name.lower()] = value
    return headers


def _wants_csrf_token(response: httpx.Response) -> bool:
    return response.status_code == 403 and "CSRF token" in response.text


def _csrf_headers(client: httpx.Client) -> dict[str, str]:
    """Empty if the server gives out no token."""
    name = str(uuid4())
    with suppress(httpx.HTTPStatusError, ValueError, TypeError, KeyError):
        token = client.get("csrf-token", params={"client": name}).raise_for_status().json()["token"]
        return {"prefect-csrf-token": str(token), "prefect-csrf-client": name}
    return {}


def _nobody_listens(client: httpx.Client) -> bool:
    """False if it cannot be told: a key that may send events need not be able to read triggers."""
    with suppress(httpx.HTTPError, ValueError, TypeError, KeyError):
        found = client.post("automations/filter", json={}).raise_for_status().json()
        return not any(one["enabled"] and "cleargate." in str(one["trigger"]) for one in found)
    return False
