"""Short, stable names for values, to tell when something has changed."""

import hashlib
import json
from typing import Any

_CANONICAL = json.JSONEncoder(sort_keys=True, separators=(",", ":"))


def sha256(text: str) -> str:
    """What `sha256sum` prints for a UTF-8 file of this text."""
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()


def fingerprint(value: Any) -> str:
    """The same for equal JSON values, whatever the order of their keys."""
    return sha256(_CANONICAL.encode(value))[:16]
