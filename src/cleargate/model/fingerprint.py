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
    return sha256(_CANONICAL.encode(value))[:16]
