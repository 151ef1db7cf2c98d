"""Executions that production wrote to HubSpot's contacts, through the contact search."""

import json
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

from cleargate.errors import InputError, Outage, some
from cleargate.files.batch import Batch, locate, of_rows
from cleargate.files.cells import key
from cleargate.monitor.drift import weeks
from cleargate.monitor.drift.settings import DriftSettings
from cleargate.monitor.drift.values import label_of
from cleargate.redaction import redact
from cleargate.targets.http.connection import tls_context

if TYPE_CHECKING:
    import httpx

ADDRESS = "https://api.hubapi.com"
PAGE = 200
SPACING = 0.22  # search allows about five requests a second
BACKOFF = (0.5, 1.0, 2.0, 4.0, 8.0)

_RECORD_ID = "hs_object_id"
_ID_NAMES = ("id", "contact_id", "record_id")
_TOKEN_FIX = "Set HUBSPOT_TOKEN to a private app's token with the scope crm.objects.contacts.read."


def reader(
    settings: DriftSettings, week: str, respelled: dict[str, dict[str, str]]
) -> Callable[[], Iterator[Batch]]:
    """A function that reads the week and its reference weeks. Older weeks come from the store.

    It fills `respelled` with the name that it gives to each option of a dropdown, by column.
    """
    token = settings.environment.get("HUBSPOT_TOKEN")
    if not token:
        raise InputError("there is no token for HubSpot.", _TOKEN_FIX)
    if not (token.isascii() and token.isprintable()):
        raise InputError("the token holds a line break or a character outside ASCII.", _TOKEN_FIX)
    return partial(_batches, settings, week, token, respelled)


def _batches(
    settings: DriftSettings, week: str, token: str, respelled: dict[str, dict[str, str]]
) -> Iterator[Batch]:
    import httpx

    address = settings.environment.get("HUBSPOT_BASE_URL") or ADDRESS
    try:
        usable = httpx.URL(address).scheme in ("https", "http")
    except (httpx.InvalidURL, ValueError):
        usable = False
    if not usable:
        raise InputError("HUBSPOT_BASE_URL is not an address.", f"Write one such as {ADDRESS}.")
    headers = {"Authorization": f"Bearer {token}"}
    with httpx.Client(
        verify=tls_context(), base_url=address, headers=headers, timeout=30
    ) as client:
        found = _properties(client, settings)
        names = {column: one["name"] for column, one in found.items()}
        respelled |= {column: _option_names(one, settings, column) for column, one in found.items()}
        window = [
            _filter(names[settings.spec.time], operator, int(start.timestamp()) * 1000)
            for operator, start in (
                ("GTE", weeks.start(weeks.shift(week, -weeks.REFERENCE_WEEKS), settings.zone)),
                ("LT", weeks.start(weeks.shift(week, 1), settings.zone)),
            )
        ]
        seen: set[str] = set()
        for contacts in _pages(client, window, sorted(set(names.values()))):
            seen.update(name for fields in contacts for name in fields)
            rows = [
                [_text(one.get(name), respelled[column]) for column, name in names.items()]
                for one in contacts
            ]
            places = [f"HubSpot contact {one[_RECORD_ID]}" for one in contacts]
            yield of_rows(settings.columns, rows, places, ())
    if seen:  # search passes over an unknown property without a word
        locate(sorted(seen), {names[c]: why for c, why in settings.columns.items()}, "HubSpot")


def _text(value: object, options: dict[str, str]) -> str:
    # A property that was cut to length may end in half an emoji, which has no UTF-8.
    text = "" if value is None else str(value).encode(errors="replace").decode()
    return ";".join(options.get(one, one) for one in text.split(";")) if options else text


def _properties(client: "httpx.Client", settings: DriftSettings) -> dict[str, dict[str, Any]]:
    """Each column's property. Labels serve too, so one suite reads exports and the API alike."""
    known: dict[str, list[dict[str, Any]]] = {name: [{"name": _RECORD_ID}] for name in _ID_NAMES}
    response = _send(client, "GET", "/crm/v3/properties/contacts")
    if response.status_code in (403, 404, 405):  # a token or a proxy that allows only search
        return {one: known.get(key(one), [{"name": key(one)}])[0] for one in settings.columns}
    listed = [one for one in _results(response)[0] if isinstance(one.get("name"), str)]
    labelled = defaultdict(list)
    for one in listed:
        labelled[key(str(one.get("label", "")))].append(one)
    known |= labelled | {key(one["name"]): [one] for one in listed}
    locate(list(known), settings.columns, "HubSpot's contacts")
    for column, setting in settings.columns.items():
        meant = known[key(column)]
        if not any(one["name"] == column for one in meant):
            meant = labelled.get(key(column), meant)
        if len(meant) > 1:
            cause = f"{len(meant)} properties of HubSpot's contacts have the label {column!r}."
            names = some(one["name"] for one in meant)
            raise InputError(cause, f"In {setting}, write the name of the one you mean: {names}.")
    return {column: known[key(column)][0] for column in settings.columns}


def _option_names(about: dict[str, Any], settings: DriftSettings, column: str) -> dict[str, str]:
    """One name for each option of a dropdown, by its value and by its label.

    Search gives values and exports give labels. The label is used, unless the suite knows the
    option by its value, or two options share the label.
    """
    options = [one for one in about.get("options") or () if isinstance(one, dict)]
    labels = {str(one.get("value")): str(one.get("label") or one.get("value")) for one in options}
    uses = Counter(map(label_of, labels.values()))
    known = list(settings.paths)
    if contract := labels and settings.suite and settings.suite.input_contract:
        inputs = (name for name, one in settings.spec.inputs.items() if one == column)
        known += [str(one) for name in inputs for one in contract.field(name).get("enum", ())]
    return dict(
        (label, value) if value in known else (value, label)
        for value, label in labels.items()
        if uses[label_of(label)] == 1 and (value not in known or label not in labels)
    )


def _pages(
    client: "httpx.Client", window: list[dict[str, str]], properties: list[str]
) -> Iterator[list[dict[str, Any]]]:
    """Pages by record id: the cursor stops at 10,000, and many contacts may share one time."""
    last = 0
    while True:
        began = time.monotonic()
        search = {
            "filterGroups": [{"filters": [*window, _filter(_RECORD_ID, "GT", last)]}],
            "sorts": [{"propertyName": _RECORD_ID, "direction": "ASCENDING"}],
            "properties": properties,
            "limit": PAGE,
        }
        results, more = _results(_send(client, "POST", "/crm/v3/objects/contacts/search", search))
        try:
            ids = [int(one["id"]) for one in results]
            contacts = [{**one["properties"], _RECORD_ID: one["id"]} for one in results]
        except (KeyError, TypeError, ValueError):
            raise _garbled() from None
        if ids != sorted(ids) or (ids and ids[0] <= last):
            raise _garbled()
        yield contacts
        if not ids or not (more or len(ids) == PAGE):
            return
        last = ids[-1]
        time.sleep(max(0, began + SPACING - time.monotonic()))


def _filter(name: str, operator: str, value: int) -> dict[str, str]:
    return {"propertyName": name, "operator": operator, "value": str(value)}


def _send(client: "httpx.Client", method: str, path: str, body: object = None) -> "httpx.Response":
    import httpx

    for wait in (*BACKOFF, None):
        try:
            response = client.request(method, path, json=body)
        except httpx.HTTPError as error:
            fault = redact(str(error)) or type(error).__name__
        else:
            if response.status_code != 429 and response.status_code < 500:
                return response
            fault = _fault(response)
            if '"DAILY"' in response.text:  # the day's quota does not come back by waiting
                break
            if wait is not None and (asked := response.headers.get("retry-after", "")).isdecimal():
                wait = min(int(asked), 60)
        if wait is not None:
            time.sleep(wait)
    raise Outage(f"HubSpot gave no contacts: {fault}.", "Nothing was stored. Run it again later.")


def _results(response: "httpx.Response") -> tuple[list[dict[str, Any]], bool]:
    """The results, and whether more follow."""
    if response.status_code in (401, 403):
        raise Outage(f"HubSpot refused the token: {_fault(response)}.", _TOKEN_FIX)
    if response.status_code != 200:
        fix = "Check that drift.time names a date-and-time property of contacts."
        raise InputError(f"HubSpot refused the search: {_fault(response)}.", fix)
    try:
        body = json.loads(response.content)
        return [dict(one) for one in body["results"]], bool(body.get("paging"))
    except (KeyError, TypeError, ValueError):
        raise _garbled() from None


def _fault(response: "httpx.Response") -> str:
    try:
        message = str(response.json()["message"])
    except (KeyError, TypeError, ValueError):
        message = response.reason_phrase
    return f"HTTP {response.status_code}, {redact(message)[:200].rstrip('.')}"


def _garbled() -> Outage:
    return Outage("HubSpot's answer is not a page of contacts.", "Check HUBSPOT_BASE_URL, if set.")
