"""Where requests go, with which headers and credentials, and which parts of those are secret."""

import base64
import ipaddress
import re
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import parse_qsl, unquote, urlsplit

from cleargate.application.code import describe, load_code
from cleargate.errors import InputError
from cleargate.redaction import hide, redact

if TYPE_CHECKING:
    import httpx

MAY_BE_SECRET = re.compile(r"key|token|secret|password|auth|cookie|^sig|^code$", re.IGNORECASE)
"""The names of headers and query values that are hidden in output. It decides nothing else."""
_CREDENTIAL_NAMES = frozenset(
    [
        "authorization",
        "proxy_authorization",
        "cookie",
        "api_key",
        "apikey",
        "x_api_key",
        "x_apikey",
        "api_token",
        "x_api_token",
        "access_token",
        "x_access_token",
        "auth_token",
        "x_auth_token",
        "bearer_token",
        "password",
        "client_secret",
        "secret_key",
        "x_goog_api_key",
        "x_amz_security_token",
        "x_functions_key",
        "x_n8n_api_key",
        "ocp_apim_subscription_key",
        "cf_access_client_secret",
        "cf_aig_authorization",
        "helicone_auth",
        "x_portkey_api_key",
        "x_litellm_api_key",
    ]
)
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
        self.uses_tls = parts.scheme == "https"
        self.settings = sorted([*self.headers.items(), *parse_qsl(parts.query)])
        for name, value in self.settings:
            if MAY_BE_SECRET.search(name):
                hide(value)
                hide(value.rpartition(" ")[2])  # a token without its "Bearer"
        for name, value in self.headers.items():
            _check_header(name, value)

    def __str__(self) -> str:
        return redact(self._parts._replace(query="").geturl())

    def proxy(self) -> str | None:
        """Returns the proxy that the environment names for it. Loopback never has one."""
        if is_loopback(self.url):
            return None
        import urllib.request

        proxies = urllib.request.getproxies()
        proxy = proxies.get(self._parts.scheme) or proxies.get("all")
        if not proxy or urllib.request.proxy_bypass(self._parts.netloc):
            return None
        return proxy if "://" in proxy else f"http://{proxy}"

    def identity(self) -> str:
        """Returns all of the address but its credentials, for the cache."""
        public = [
            f"{name}={value}" for name, value in self.settings if not is_credential(name, value)
        ]
        return "\n".join([self._parts._replace(query="").geturl(), *public])


def is_credential(name: str, value: object) -> bool:
    """Returns whether the whole name of a header, query value or setting is that of a key."""
    known = name.lower().replace("-", "_") in _CREDENTIAL_NAMES
    return known or (isinstance(value, str) and value.startswith("Bearer "))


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


def load_auth(reference: str | None, folder: Path) -> "httpx.Auth | None":
    """Returns a suite's own auth, which signs requests or gives them a token that it keeps fresh.

    `reference` names one, or a class or function that makes one with no arguments.
    """
    if reference is None:
        return None
    import httpx

    auth = load_code(reference, folder)
    if callable(auth) and not isinstance(auth, httpx.Auth):
        try:
            auth = auth()
        except (Exception, SystemExit) as error:
            fix = "Name an httpx.Auth, or a class or function that makes one with no arguments."
            raise InputError(f"{reference} raised {describe(error)}", fix) from None
    kind = type(auth)
    if not isinstance(auth, httpx.Auth):
        cause = (
            f"{reference} gives a {kind.__module__}.{kind.__name__}, which is not an httpx.Auth."
        )
        raise InputError(cause, "Subclass httpx.Auth.")
    if (kind.auth_flow, kind.async_auth_flow) == (httpx.Auth.auth_flow, httpx.Auth.async_auth_flow):
        cause = f"{reference} would add nothing to a request, as requests are asynchronous."
        raise InputError(cause, "Give it an auth_flow or an async_auth_flow method.")
    return auth
