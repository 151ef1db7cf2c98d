"""Executions that production wrote to HubSpot's contacts, through the contact search."""

import json
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

from cleargate.errors import InputError, Outage, short_list
from cleargate.files.batch import Batch, locate, of_rows
from cleargate.files.cells import key
from cleargate.monitor.drift import weeks
from cleargate.monitor.drift.settings import DriftSettings
from cleargate.monitor.drift.values import label_of
from cleargate.redaction import redact
from cleargate.targets.http.tls import tls_context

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
    """Returns a function that reads the week and its reference. Older weeks come from the store.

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

    address = _address(settings)
    headers = {"Authorization": f"Bearer {token}"}
    with httpx.Client(
        verify=tls_context(), base_url=address, headers=headers, timeout=30
    ) as client:
        properties = _properties(client, settings)
        names = {column: about["name"] for column, about in properties.items()}
        for column, about in properties.items():
            respelled[column] = _option_names(about, settings, column)
        window = _time_filters(names[settings.spec.time], week, settings)
        seen: set[str] = set()
        for contacts in _pages(client, window, sorted(set(names.values()))):
            seen.update(name for contact in contacts for name in contact)
            rows = [
                [_text(contact.get(name), respelled[column]) for column, name in names.items()]
                for contact in contacts
            ]
            places = [f"HubSpot contact {contact[_RECORD_ID]}" for contact in contacts]
            yield of_rows(settings.columns, rows, places, ())
    if seen:  # search passes over an unknown property without a word
        wanted = {names[column]: setting for column, setting in settings.columns.items()}
        locate(sorted(seen), wanted, "HubSpot")


def _address(settings: DriftSettings) -> str:
    import httpx

    address = settings.environment.get("HUBSPOT_BASE_URL") or ADDRESS
    try:
        usable = httpx.URL(address).scheme in ("https", "http")
    except (httpx.InvalidURL, ValueError):
        usable = False
    if not usable:
        raise InputError("HUBSPOT_BASE_URL is not an address.", f"Write one such as {ADDRESS}.")
    return address


def _time_filters(name: str, week: str, settings: DriftSettings) -> list[dict[str, str]]:
    """Returns the filters that keep the week and its reference weeks."""
    start = weeks.start(weeks.shift(week, -weeks.REFERENCE_WEEKS), settings.zone)
    end = weeks.start(weeks.shift(week, 1), settings.zone)
    return [
        _filter(name, "GTE", int(start.timestamp()) * 1000),
        _filter(name, "LT", int(end.timestamp()) * 1000),
    ]


def _text(value: object, options: dict[str, str]) -> str:
    # A property that was cut to length may end in half an emoji, which has no UTF-8.
    text = "" if value is None else str(value).encode(errors="replace").decode()
    if not options:
        return text
    return ";".join(options.get(choice, choice) for choice in text.split(";"))


def _properties(client: "httpx.Client", settings: DriftSettings) -> dict[str, dict[str, Any]]:
    """Returns each column's property. Labels serve too, so one suite reads exports and the API."""
    known: dict[str, list[dict[str, Any]]] = {name: [{"name": _RECORD_ID}] for name in _ID_NAMES}
    response = _send(client, "GET", "/crm/v3/properties/contacts")
    if response.status_code in (403, 404, 405):  # a token or a proxy that allows only search
        return {
            column: known.get(key(column), [{"name": key(column)}])[0]
            for column in settings.columns
        }
    results, _ = _results(response)
    listed = [about for about in results if isinstance(about.get("name"), str)]
    labelled = defaultdict(list)
    for about in listed:
        labelled[key(str(about.get("label", "")))].append(about)
    known |= labelled | {key(about["name"]): [about] for about in listed}
    locate(list(known), settings.columns, "HubSpot's contacts")
    for column, setting in settings.columns.items():
        meant = known[key(column)]
        if not any(about["name"] == column for about in meant):
            meant = labelled.get(key(column), meant)
        if len(meant) > 1:
            cause = f"{len(meant)} properties of HubSpot's contacts have the label {column!r}."
            names = short_list(about["name"] for about in meant)
            raise InputError(cause, f"In {setting}, write the name of the one you mean: {names}.")
    return {column: known[key(column)][0] for column in settings.columns}


def _option_names(about: dict[str, Any], settings: DriftSettings, column: str) -> dict[str, str]:
    """Returns one name for each option of a dropdown, by its value and by its label.

    Search gives values and exports give labels. The label is used, unless the suite knows the
    option by its value, or two options share the label.
    """
    labels = {}
    for option in about.get("options") or ():
        if isinstance(option, dict):
            labels[str(option.get("value"))] = str(option.get("label") or option.get("value"))
    if not labels:
        return {}
    uses = Counter(map(label_of, labels.values()))
    known = _values_in_suite(settings, column)
    names = {}
    for value, label in labels.items():
        if uses[label_of(label)] > 1:
            continue
        if value not in known:
            names[value] = label
        elif label not in labels:  # or else it would rename the option that has it as its value
            names[label] = value
    return names


def _values_in_suite(settings: DriftSettings, column: str) -> list[str]:
    """Returns the suite's paths, and the choices that its input contract gives for a column."""
    known = list(settings.paths)
    contract = settings.suite.input_contract if settings.suite else None
    if not contract:
        return known
    for name, input_column in settings.spec.inputs.items():
        if input_column == column:
            known += [str(choice) for choice in contract.field(name).get("enum", ())]
    return known


def _pages(
    client: "httpx.Client", window: list[dict[str, str]], properties: list[str]
) -> Iterator[list[dict[str, Any]]]:
    """Pages by record id: the cursor stops at 10,000, and many contacts may share one time."""
    last_id = 0
    while True:
        began = time.monotonic()
        search = {
            "filterGroups": [{"filters": [*window, _filter(_RECORD_ID, "GT", last_id)]}],
            "sorts": [{"propertyName": _RECORD_ID, "direction": "ASCENDING"}],
            "properties": properties,
            "limit": PAGE,
        }
        results, more = _results(_send(client, "POST", "/crm/v3/objects/contacts/search", search))
        try:
            ids = [int(result["id"]) for result in results]
            contacts = [{**result["properties"], _RECORD_ID: result["id"]} for result in results]
        except (KeyError, TypeError, ValueError):
            raise _garbled() from None
        if ids != sorted(ids) or (ids and ids[0] <= last_id):
            raise _garbled()
        yield contacts
        if not ids or not (more or len(ids) == PAGE):
            return
        last_id = ids[-1]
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
            asked = response.headers.get("retry-after", "")
            if wait is not None and asked.isdecimal():
                wait = min(int(asked), 60)
        if wait is not None:
            time.sleep(wait)
    raise Outage(f"HubSpot gave no contacts: {fault}.", "Nothing was stored. Run it again later.")


def _results(response: "httpx.Response") -> tuple[list[dict[str, Any]], bool]:
    """Returns the results, and whether more follow."""
    if response.status_code in (401, 403):
        raise Outage(f"HubSpot refused the token: {_fault(response)}.", _TOKEN_FIX)
    if response.status_code != 200:
        fix = "Check that drift.time names a date-and-time property of contacts."
        raise InputError(f"HubSpot refused the search: {_fault(response)}.", fix)
    try:
        body = json.loads(response.content)
        return [dict(result) for result in body["results"]], bool(body.get("paging"))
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
