"""Who may ask: the Host and Origin checks, and the token."""

import hmac
from collections.abc import Sequence
from dataclasses import field
from ipaddress import ip_address
from urllib.parse import urlsplit

from starlette.requests import Request

from cleargate.errors import InputError, Refusal
from cleargate.listening import is_loopback_host
from cleargate.model.value import value_class

SETTING = "CLEARGATE_VIEW_TOKEN"
SHORTEST = 16
_MAKE = 'python -c "import secrets; print(secrets.token_urlsafe())"'


@value_class
class Guard:
    names: frozenset[str] = frozenset()
    """What a request's Host may be, beside loopback."""
    token: str | None = field(default=None, repr=False)

    @classmethod
    def of(cls, host: str, allowed: Sequence[str], token: str | None) -> "Guard":
        """Returns the guard, or refuses to let others in without a token.

        An allowed name means a proxy, which opens a loopback server to others too.
        """
        names = {_host_name(name) for name in allowed}
        if "" in names:
            raise InputError("--allow-host takes a host's name.", "Such as gate.example.com.")
        if token and not (len(token) >= SHORTEST and token.isascii() and token.isprintable()):
            cause = f"{SETTING} needs at least {SHORTEST} characters, all of them ASCII."
            raise InputError(cause, f"Make one: {_MAKE}")
        if not token and (names or not is_loopback_host(host.lower())):
            cause = "others could reach this dashboard, and so decide reviews, without a token."
            raise Refusal(cause, f"Set {SETTING} in the environment or .env. Make one: {_MAKE}")
        return cls(frozenset({*names, host.lower()} - {""}), token)

    def objection(self, request: Request) -> str | None:
        """Returns why this request may come from another site's page, or None."""
        host, origin = request.headers.get("host", ""), request.headers.get("origin")
        name = _host_name(host)
        # Another site can point its own name at this machine, but never a bare address.
        if not (is_loopback_host(name) or name in self.names or (self.token and _is_address(name))):
            return "This Host is not allowed. Start cleargate view with --allow-host NAME."
        if origin is not None and origin.lower().partition("://")[2] != host.lower():
            return "This request comes from another site."
        if origin is None and request.method not in ("GET", "HEAD"):
            return "A request that changes something needs this dashboard's own Origin."
        return None

    def admits(self, request: Request) -> bool:
        if not self.token:
            return True
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        name, proof = self.cookie
        bearer = scheme.lower() == "bearer" and self.is_token(given)
        return bearer or _same(request.cookies.get(name, ""), proof)

    def is_token(self, given: str) -> bool:
        return self.token is not None and _same(given.strip(), self.token)

    @property
    def cookie(self) -> tuple[str, str]:
        """The cookie's name and value, neither of which is the token itself.

        The name differs by token, as ports share their cookies.
        """
        digest = hmac.new((self.token or "").encode(), b"cleargate view", "sha256").hexdigest()
        return f"cleargate-{digest[:8]}", digest[8:]


def _same(given: str, wanted: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), wanted.encode())


def _host_name(host: str) -> str:
    """Returns the host without its port, or "" if it is not a plain host."""
    try:
        parts = urlsplit(f"//{host}")
    except ValueError:
        return ""
    if parts.netloc != host or "@" in host:
        return ""
    return parts.hostname or ""


def _is_address(name: str) -> bool:
    try:
        ip_address(name)
    except ValueError:
        return False
    return True
