"""The sandbox guard: what may write runs only against an address that is listed as staging."""

import json
import re
from collections.abc import Mapping, Sequence
from urllib.parse import parse_qs, unquote, urlsplit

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


def marked(headers: Mapping[str, str]) -> dict[str, str]:
    """The headers with the test marker, which a suite cannot turn off."""
    return {name.lower(): value for name, value in headers.items()} | {MARKER_HEADER: "1"}


def is_staging(address: str, staging: Sequence[str]) -> bool:
    if address.startswith(STDIO):
        return address in staging
    return any(_covers(one, address) for one in staging if not one.startswith(STDIO))


def objection(
    suite: Suite, key: str, address: str, headers: Mapping[str, str], subject: str, declare: str
) -> Refusal | None:
    """Why `subject`, which may write, must not be called at the address under `target.<key>`."""
    where = suite.document.where(("target", key))
    if not is_staging(address, suite.spec.target.staging):
        cause = f"{subject} counts as writing, and {shown(address)} is not listed as staging."
        fix = f"If that is no production system, add it to target.staging. {declare}"
        return Refusal(f"{cause} It was not called.", fix, where)
    if names := [name for name in headers if name.lower() in _ROUTING]:
        cause = f"{subject} counts as writing, and a {names[0]} header could lead it off staging."
        return Refusal(cause, "Remove the header, and name the host in the address.", where)
    written = suite.document.value["target"]
    listed, used = (_VARIABLE.findall(json.dumps(written.get(one))) for one in ("staging", key))
    if both := [name for name in listed if name in used]:
        cause = f"staging and {key} both read ${{{both[0]}}}, so any address would pass as staging."
        return Refusal(cause, "Write the staging host out. It covers the paths under it.", where)
    return None


def shown(address: str) -> str:
    """Without a login, a query or a known secret. The host stays: the guard is about it."""
    if address.startswith(STDIO):
        return redact(address)
    parts = urlsplit(address)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{redact(parts.path)}"


def _covers(entry: str, address: str) -> bool:
    """The same origin, a path under the entry's by whole segments, and the entry's query."""
    listed, asked = urlsplit(entry), urlsplit(address)
    origins = {
        (one.scheme, one.hostname, one.port or _PORTS[one.scheme]) for one in (listed, asked)
    }
    if len(origins) > 1 or re.search(r"[\\\s]", address) or not address.isprintable():
        return False
    folder = listed.path.rstrip("/")
    if folder and (_climbs(asked.path) or not f"{asked.path}/".startswith(f"{folder}/")):
        return False
    wanted, given = (parse_qs(one.query, keep_blank_values=True) for one in (listed, asked))
    return all(given.get(name) == values for name, values in wanted.items())


def _climbs(path: str) -> bool:
    """Whether some server could read a step upward in it, however often it decodes the path."""
    while (decoded := unquote(path)) != path:
        path = decoded
    return any(one.startswith("..") for one in re.split(r"[/\\]", path))
