"""The sandbox guard: what may write runs only against an address that is listed as staging."""

import json
import re
from collections.abc import Mapping, Sequence
from urllib.parse import SplitResult, parse_qs, unquote, urlsplit

from cleargate.errors import Refusal
from cleargate.redaction import redact
from cleargate.suite.load import Suite
from cleargate.suite.target import STDIO

MARKER_HEADER = "x-cleargate-test"
MARKER_VARIABLE = "CLEARGATE_TEST"
MARKER_META = "cleargate/test"

_PORTS = {"http": 80, "https": 443}
_VARIABLE = re.compile(r"\$\{(\w+)")
# A proxy in front of both staging and production may route by these, and not by the address.
_ROUTING = ("host", "forwarded", "x-forwarded-host", "x-original-url", "x-rewrite-url")


def with_test_marker(headers: Mapping[str, str]) -> dict[str, str]:
    """Returns the headers with the test marker, which a suite cannot turn off."""
    return {name.lower(): value for name, value in headers.items()} | {MARKER_HEADER: "1"}


def is_staging(address: str, staging: Sequence[str]) -> bool:
    if address.startswith(STDIO):
        return address in staging
    return any(_covers(listed, address) for listed in staging if not listed.startswith(STDIO))


def objection(
    suite: Suite, key: str, address: str, headers: Mapping[str, str], subject: str, declare: str
) -> Refusal | None:
    """Returns why `subject`, which may write, must not be called at `address`; None if it may.

    The address stands under `target.<key>`. `declare` tells how to declare it read-only.
    """
    where = suite.document.where(("target", key))
    if not is_staging(address, suite.spec.target.staging):
        cause = f"{subject} counts as writing, and {shown(address)} is not listed as staging."
        fix = f"If that is no production system, add it to target.staging. {declare}"
        return Refusal(f"{cause} It was not called.", fix, where)
    if names := [name for name in headers if name.lower() in _ROUTING]:
        cause = f"{subject} counts as writing, and a {names[0]} header could lead it off staging."
        return Refusal(cause, "Remove the header, and name the host in the address.", where)
    written = suite.document.value["target"]
    staging_variables = _VARIABLE.findall(json.dumps(written.get("staging")))
    target_variables = _VARIABLE.findall(json.dumps(written.get(key)))
    if both := [name for name in staging_variables if name in target_variables]:
        cause = f"staging and {key} both read ${{{both[0]}}}, so any address would pass as staging."
        return Refusal(cause, "Write the staging host out. It covers the paths under it.", where)
    return None


def shown(address: str) -> str:
    """Returns the address without a login, query or known secret. The guard is about its host."""
    if address.startswith(STDIO):
        return redact(address)
    parts = urlsplit(address)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{redact(parts.path)}"


def _covers(entry: str, address: str) -> bool:
    """Returns whether the address is under an entry of `staging`.

    It needs the same origin, a path under the entry's by whole segments, and the entry's query.
    """
    listed, asked = urlsplit(entry), urlsplit(address)
    if _origin(listed) != _origin(asked):
        return False
    if re.search(r"[\\\s]", address) or not address.isprintable():
        return False
    folder = listed.path.rstrip("/")
    if folder and (_climbs(asked.path) or not f"{asked.path}/".startswith(f"{folder}/")):
        return False
    wanted = parse_qs(listed.query, keep_blank_values=True)
    given = parse_qs(asked.query, keep_blank_values=True)
    return all(given.get(name) == values for name, values in wanted.items())


def _origin(url: SplitResult) -> tuple[str, str | None, int]:
    return url.scheme, url.hostname, url.port or _PORTS[url.scheme]


def _climbs(path: str) -> bool:
    """Returns whether a server could read a step upward in it, however often it decodes it."""
    while (decoded := unquote(path)) != path:
        path = decoded
    return any(segment.startswith("..") for segment in re.split(r"[/\\]", path))
