"""Where requests go, with which headers, and which parts of both are secret."""

import base64
import ipaddress
import re
from collections.abc import Mapping
from urllib.parse import parse_qsl, unquote, urlsplit

from cleargate.credentials import hide, redact
from cleargate.errors import InputError

_SECRET = re.compile(r"key|token|secret|password|auth|cookie|^sig|^code$", re.IGNORECASE)
_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_VALUE = re.compile(r"[ -~\t]*")
_COMPUTED = ("content-length", "transfer-encoding")


class Address:
    """Making one has `redact` hide the secrets in it. `str()` is safe to show."""

    def __init__(self, url: str, headers: Mapping[str, str]) -> None:
        parts = urlsplit(url)
        self.headers = {
            "content-type": "application/json",
            "accept": "application/json",
            "accept-encoding": "identity",
            "user-agent": "cleargate",
        } | {name.lower(): value.strip() for name, value in headers.items()}
        if parts.username is not None:
            login = f"{unquote(parts.username)}:{unquote(parts.password or '')}"
            self.headers["authorization"] = f"Basic {base64.b64encode(login.encode()).decode()}"
            hide(unquote(parts.password or parts.username))
        self._parts = parts._replace(netloc=parts.netloc.rpartition("@")[2], fragment="")
        self.url = self._parts.geturl()
        self._settings = sorted([*self.headers.items(), *parse_qsl(parts.query)])
        for name, value in self._settings:
            if _SECRET.search(name):
                hide(value)
                hide(value.rpartition(" ")[2])  # a token without its "Bearer"
        for name, value in self.headers.items():
            _check_header(name, value)

    def __str__(self) -> str:
        return redact(self._parts._replace(query="").geturl())

    def identity(self) -> str:
        """All of it that can change an answer, and no secret."""
        public = [f"{name}={value}" for name, value in self._settings if not _SECRET.search(name)]
        return "\n".join([self._parts._replace(query="").geturl(), *public])


def is_loopback(url: str) -> bool:
    host = (urlsplit(url).hostname or "").rstrip(".")
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")
    # Servers print 0.0.0.0 as their address, and connecting to it reaches this machine.
    return address.is_loopback or address.is_unspecified


def _check_header(name: str, value: str) -> None:
    if not _NAME.fullmatch(name) or name in _COMPUTED:
        raise InputError(f"{name!r} cannot be set as a header.", "Remove it from `headers`.")
    if not _VALUE.fullmatch(value):
        raise InputError(
            f"the {name} header holds a line break or a character outside ASCII.",
            "Copy the key or value again, without quotation marks or invisible characters.",
        )
