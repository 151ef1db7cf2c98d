"""What both ways of sending a request share: faults, trust, proxies and unpacking."""

import ssl
import zlib
from functools import cache
from typing import Protocol
from urllib.parse import urlsplit

from cleargate import limits
from cleargate.errors import InputError
from cleargate.targets.http.address import is_loopback
from cleargate.targets.http.response import Response

CONNECT_SECONDS = 4.0


class Unconnected(Exception):
    """Nothing was sent."""


class TooSlowToConnect(Unconnected):
    pass


class Broken(Exception):
    """The request may have been sent, but no whole response came."""


class Wire(Protocol):
    """Connections to one address, kept open between requests."""

    async def post(self, body: bytes) -> Response:
        """Raises Unconnected or Broken."""

    async def aclose(self) -> None: ...


def unpacked(status: int, headers: dict[str, str], body: bytes) -> Response:
    """Some gateways compress though they were asked not to. httpx would unpack without a bound."""
    if len(body) <= limits.ANSWER_BYTES and headers.get("content-encoding", "").lower() in _PACKED:
        try:
            body = zlib.decompressobj(32 + zlib.MAX_WBITS).decompress(body, limits.ANSWER_BYTES + 1)
        except zlib.error as error:
            raise Broken(f"the body cannot be unpacked: {error}") from None
    oversized = len(body) > limits.ANSWER_BYTES
    return Response(status, headers, b"" if oversized else body, oversized)


_PACKED = ("gzip", "deflate")


def proxy_for(url: str) -> str | None:
    if is_loopback(url):
        return None
    import urllib.request

    parts, proxies = urlsplit(url), urllib.request.getproxies()
    found = proxies.get(parts.scheme) or proxies.get("all")
    if not found or urllib.request.proxy_bypass(parts.netloc):
        return None
    return found if "://" in found else f"http://{found}"


def tls_for(url: str) -> ssl.SSLContext:
    secure = urlsplit(url).scheme == "https"
    return trusting_context() if secure else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


@cache
def trusting_context() -> ssl.SSLContext:
    """Shared, because loading the certificates takes far longer than a request."""
    import httpx

    try:
        return httpx.create_ssl_context()
    except OSError as error:
        fix = "Point SSL_CERT_FILE at a PEM file, or unset it."
        raise InputError(f"the trusted certificates cannot be loaded: {error}", fix) from None
