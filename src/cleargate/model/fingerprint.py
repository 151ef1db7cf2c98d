"""Short, stable names for values, to tell when something has changed."""

import hashlib
import json
from typing import Any

_CANONICAL = json.JSONEncoder(sort_keys=True, separators=(",", ":"))


def sha256(text: str) -> str:
    """Returns what `sha256sum` prints for a UTF-8 file of this text."""
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()


def fingerprint(value: Any) -> str:
    """Returns a hash that is the same for equal JSON values, whatever the order of their keys."""
    return fingerprint_of_json(canonical_json(value))


def canonical_json(value: Any) -> str:
    """Returns the value as JSON with sorted keys and no spaces."""
    return _CANONICAL.encode(value)


def fingerprint_of_json(canonical: str) -> str:
    """Returns the `fingerprint` of the value of which this is the `canonical_json`."""
    return sha256(canonical)[:16]
