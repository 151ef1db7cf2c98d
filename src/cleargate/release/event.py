"""The event that says a version is deployed, from its sending to what it selects on arrival.

It is sent by plain HTTP, because Prefect's own call succeeds with no server. A payload that arrives
is matched against known names, and never opens a path.
"""

import base64
import hashlib
import json
import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any
from uuid import uuid4

import httpx

from cleargate.credentials import Environment
from cleargate.errors import CleargateError, InputError, Outage, suggest
from cleargate.files.text import read_bytes, read_text
from cleargate.ledger import Ledger
from cleargate.ledger.writing import comeback_counts, record_sent
from cleargate.model.fingerprint import fingerprint, sha256
from cleargate.model.identity import in_words
from cleargate.model.release import UNVERSIONED, Deployment
from cleargate.model.value import value_class
from cleargate.redaction import hide_if_secret
from cleargate.release.candidate import Candidate
from cleargate.runs.options import Options
from cleargate.runs.plan import plan_run
from cleargate.store import Store
from cleargate.suite.load import Suite, load_suite
from cleargate.targets.http.tls import tls_context

EVENT = "cleargate.prompt-version.deployed"
_SECONDS = 15
_SHOWN = 100  # characters of a payload's value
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
    """Sends the live deployment's event. It is noted first, as its run may start at once."""
    if suite.environment.get("PREFECT_API_URL"):
        record_sent(suite.store, deployment.version)
    return send(event_of(suite.name, deployment), suite.environment)


def send(event: dict[str, Any], environment: Environment) -> str:
    """Returns a line on what became of the event. Raises Outage if a server is set and does not
    confirm it."""
    url = environment.get("PREFECT_API_URL")
    if not url:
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
    """Returns the request's headers. As in Prefect's client, custom ones win over credentials."""
    headers = {}
    if pair := environment.get("PREFECT_API_AUTH_STRING"):
        headers["authorization"] = f"Basic {base64.b64encode(pair.encode()).decode()}"
    elif key := environment.get("PREFECT_API_KEY"):
        headers["authorization"] = f"Bearer {key}"
    try:
        custom = json.loads(environment.get(_CUSTOM) or "{}")
    except ValueError:
        custom = None
    if not isinstance(custom, dict) or not all(isinstance(text, str) for text in custom.values()):
        fix = f'{_AGAIN}, once it has the form {{"X-Name": "value"}}.'
        raise Outage(f"the event was not sent, as {_CUSTOM} is not a JSON object of texts.", fix)
    for name, value in custom.items():
        hide_if_secret(name, value)
        headers[name.lower()] = value
    return headers


def _wants_csrf_token(response: httpx.Response) -> bool:
    return response.status_code == 403 and "CSRF token" in response.text


def _csrf_headers(client: httpx.Client) -> dict[str, str]:
    """Returns the headers with a new CSRF token; none if the server gives out no token."""
    name = str(uuid4())
    with suppress(httpx.HTTPStatusError, ValueError, TypeError, KeyError):
        token = client.get("csrf-token", params={"client": name}).raise_for_status().json()["token"]
        return {"prefect-csrf-token": str(token), "prefect-csrf-client": name}
    return {}


def _nobody_listens(client: httpx.Client) -> bool:
    """Whether no automation waits for cleargate's events. False if that cannot be told: a key that
    may send events need not be able to read triggers."""
    with suppress(httpx.HTTPError, ValueError, TypeError, KeyError):
        automations = client.post("automations/filter", json={}).raise_for_status().json()
        return not any(
            automation["enabled"] and "cleargate." in str(automation["trigger"])
            for automation in automations
        )
    return False


@value_class
class Arrival:
    """What an event's payload selects."""

    suite: Suite
    """The one that it names, or else the deployment's first."""
    key: str
    """The same for duplicates."""
    version: str | None = None
    """What it calls live, if it names a known suite and gives text."""
    candidate: Candidate | None = None
    fault: tuple[str, ...] = ()
    """If there is no candidate: a headline, then why nothing is evaluated."""

    @property
    def store(self) -> Store:
        return self.suite.store

    @property
    def environment(self) -> Environment:
        return self.suite.environment


def resolve(suites: Sequence[str], name: object, version: object, digest: object) -> Arrival:
    """Returns what an event selects. `suites` are the deployment's own paths; the other arguments
    are the payload's values, of any type."""
    known, broken = _load(suites)
    suite = known.get(name) if isinstance(name, str) else None
    home = suite or next(iter(known.values()))
    named = comebacks = None
    if suite and version and isinstance(version, str):
        named = version[:_SHOWN]
        # A version that comes back after another is news, however soon.
        comebacks = comeback_counts(Ledger(home.store), named)

    def faulty(header: str, *lead: str) -> Arrival:
        return Arrival(home, fingerprint([header, lead, comebacks]), named, fault=(header, *lead))

    if suite is None:
        unread = [f"A suite cannot be read: {error}" for error in broken]
        cause = f"An event named the suite {_shown(name)}, which this deployment does not know."
        return faulty("unknown suite", cause, suggest(str(name)[:_SHOWN], known), *unread)
    if not isinstance(version, str) or not version:
        cause = f"An event gave the version {_shown(version)}."
        fix = 'Send it as text, such as "1.10": as a number, that would be 1.1.'
        return faulty(f"unknown version of {suite.name}", cause, fix)
    try:
        candidate = _candidate(suite, version)
    except CleargateError as error:
        cause = f"An event named the version {_shown(version)}, which cannot be run."
        fix = "If it is new, push it to where the worker reads, and send the event again."
        return faulty(f"{suite.name} {version[:_SHOWN]}", cause, str(error), fix)
    if digest not in (None, "") and str(digest).strip().lower() not in _hashes(candidate):
        of_file = "This target has no text: set version_files."
        if prompt_hash := candidate.plan.current.base.prompt:
            of_file = f"The file's: {prompt_hash}"
        return faulty(
            candidate.subject,
            "The prompt's hash differs from the file's: production is not running the text that "
            "would be tested.",
            f"The event's prompt_sha256: {_shown(digest)}",
            of_file,
            "Deploy the file as it is, or commit production's text under a new version name.",
        )
    if changes := _unrestored(candidate):
        cause = f"The rollback is not in the worker's files: they differ in {in_words(changes)}."
        fix = "Restore that, push it, and repeat the rollback to send the event again."
        return faulty(candidate.subject, cause, fix)
    key = fingerprint([version, _contents(candidate), comebacks])
    return Arrival(suite, key, named, candidate)


def _load(paths: Sequence[str]) -> tuple[dict[str, Suite], list[CleargateError]]:
    """Returns the suites by name, and the errors of the rest: one must not silence the others."""
    known: dict[str, Suite] = {}
    broken = []
    for path in paths:
        try:
            suite = load_suite(path)
        except CleargateError as error:
            broken.append(error)
            continue
        if known.setdefault(suite.name, suite).path != suite.path:
            cause = f"two of the deployment's suites are named {suite.name!r}."
            raise InputError(cause, "Rename one of them.", suite.path)
    if known:
        return known, broken
    if broken:
        raise broken[0]
    raise InputError("the deployment lists no suites.", "List one.")


def _candidate(suite: Suite, version: str) -> Candidate:
    unnamed = version.startswith(UNVERSIONED) and suite.spec.target.prompt is None
    prompt = None if unnamed else version
    candidate = Candidate(plan_run(suite.path, Options(prompt=prompt, as_deployed=True)))
    if candidate.plan.target.setup.prompts:
        return candidate
    # Code has no file for each version: any name would load, and run whatever is here now.
    todays_name = candidate.version if unnamed else suite.spec.target.prompt
    names = {todays_name} | {
        deployment.version
        for deployment in candidate.ledger.deployments
        if deployment.fingerprints
        and not candidate.plan.current.behaviour_changes(deployment.fingerprints)
    }
    if version not in names:
        known = [name for name in names if name]
        raise InputError("the worker's code is not that version.", suggest(version, known))
    return candidate


def _unrestored(candidate: Candidate) -> list[str]:
    """Returns what the files still have of the deployment that a rollback to this version left."""
    live = candidate.plan.live
    if not (live and live.rollback and live.fingerprints and live.version == candidate.version):
        return []
    return candidate.plan.current.behaviour_changes(live.fingerprints)


def _contents(candidate: Candidate) -> list[object]:
    """Returns what tells a duplicate event from one about other files."""
    now = candidate.plan.current.base
    return [now.key, now.location, now.contracts, now.checks, now.fixtures, now.gate]


def _hashes(candidate: Candidate) -> set[str]:
    """Returns the hashes that an event may give: the text's, with either kind of line end, and that
    of the file on this disk."""
    setup = candidate.plan.target.setup
    text = setup.text
    if text is None:
        return set()
    hashes = {sha256(text), sha256(text.replace("\n", "\r\n"))}
    suite = candidate.suite
    if suite.prompt_path and suite.prompt_text and suite.prompt_text.whole == text:
        with suppress(InputError):  # the file may hold a later version by now
            if read_text(suite.prompt_path) == text:
                hashes.add(hashlib.sha256(read_bytes(suite.prompt_path)).hexdigest())
    elif len(setup.prompts) == 1 and setup.prompts[0].text == text:
        hashes.add(hashlib.sha256(read_bytes(setup.prompts[0].path)).hexdigest())
    elif not setup.prompts and text.count("\n") == 1:  # one version file: its own hash
        hashes.add(text.split()[0])
    return hashes


def _shown(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)[:_SHOWN]
