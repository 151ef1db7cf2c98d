"""Connections to one address, kept open between requests."""

import asyncio
import ssl
import urllib.request
import zlib
from functools import cache
from urllib.parse import unquote, urlsplit

import httpx

from cleargate import limits
from cleargate.credentials import hide
from cleargate.errors import InputError
from cleargate.targets.models.http.address import Address, is_loopback
from cleargate.targets.models.http.response import Response

CONNECT_SECONDS = 4.0
CROWD = 16
"""Past this many requests at once, aiohttp's cheaper requests repay the time to import it."""


class Pool:
    """One httpx transport for each request in flight: a shared one costs more the more it holds.

    Transports are used without httpx's client, whose cookies would carry from draw to draw.
    """

    def __init__(self, address: Address) -> None:
        try:
            self._url = httpx.URL(address.url)
        except (httpx.InvalidURL, ValueError):
            raise InputError(f"{address} is not a valid address.", "Correct it.") from None
        headers = {"host": self._url.netloc.decode()} | address.headers
        self._headers = [(name.encode(), value.encode()) for name, value in headers.items()]
        self._proxy = None if is_loopback(address.url) else _proxy(self._url)
        secure = self._url.scheme == "https"
        self._tls = _trusting_context() if secure else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        self._crowd: httpx.AsyncBaseTransport | None = None
        self._all: list[httpx.AsyncBaseTransport] = []
        self._idle = [self._connect()]

    @property
    def proxied(self) -> bool:
        return self._proxy is not None

    async def post(self, body: bytes) -> Response:
        """Raises httpx.TransportError."""
        transport = self._crowd or (self._idle.pop() if self._idle else self._connect())
        waits = {"timeout": {"connect": CONNECT_SECONDS}}
        # Given a stream, httpx skips working out these headers again for every request.
        headers = [*self._headers, (b"content-length", b"%d" % len(body))]
        request = httpx.Request(
            "POST", self._url, headers=headers, stream=httpx.ByteStream(body), extensions=waits
        )
        try:
            response = await transport.handle_async_request(request)
            named = {
                name.decode("latin-1").lower(): value.decode("latin-1")
                for name, value in response.headers.raw
            }
            assert isinstance(response.stream, httpx.AsyncByteStream)
            try:
                content = bytearray()
                async for chunk in response.stream:
                    if len(content) + len(chunk) > limits.ANSWER_BYTES:
                        return Response(response.status_code, named, b"", oversized=True)
                    content += chunk
            finally:
                await response.stream.aclose()
        except OSError as error:  # httpx lets TLS faults in mid-stream through
            raise httpx.ReadError(str(error)) from error
        finally:
            if transport is not self._crowd:
                self._idle.append(transport)
        return _unpacked(response.status_code, named, bytes(content))

    async def aclose(self) -> None:
        await asyncio.gather(*(transport.aclose() for transport in self._all))

    def _connect(self) -> httpx.AsyncBaseTransport:
        transport: httpx.AsyncBaseTransport
        if len(self._all) >= CROWD and not self._proxy:
            from cleargate.targets.models.http.crowd import CrowdTransport

            transport = self._crowd = CrowdTransport(self._url, self._tls, CONNECT_SECONDS)
        else:
            try:
                transport = httpx.AsyncHTTPTransport(verify=self._tls, proxy=self._proxy)
            except ImportError:
                mend = "Install it: pip install 'httpx[socks]'."
                raise InputError("a SOCKS proxy needs one more package.", mend) from None
        self._all.append(transport)
        return transport


def _unpacked(status: int, headers: dict[str, str], body: bytes) -> Response:
    """Some gateways compress though they were asked not to. httpx would unpack without a bound."""
    if headers.get("content-encoding", "").lower() in ("gzip", "deflate"):
        try:
            body = zlib.decompressobj(32 + zlib.MAX_WBITS).decompress(body, limits.ANSWER_BYTES + 1)
        except zlib.error as error:
            raise httpx.ReadError(f"the body cannot be unpacked: {error}") from None
    oversized = len(body) > limits.ANSWER_BYTES
    return Response(status, headers, b"" if oversized else body, oversized)


def _proxy(url: httpx.URL) -> httpx.Proxy | None:
    proxies = urllib.request.getproxies()
    found = proxies.get(url.scheme) or proxies.get("all")
    if not found or urllib.request.proxy_bypass(url.netloc.decode()):
        return None
    found = found if "://" in found else f"http://{found}"
    try:
        hide(unquote(urlsplit(found).password or ""))
        return httpx.Proxy(found)
    except (httpx.InvalidURL, ValueError):
        raise InputError(
            "the proxy's address cannot be used.",
            f"Set {url.scheme.upper()}_PROXY (or ALL_PROXY) to http://host:port, or unset it.",
        ) from None


@cache
def _trusting_context() -> ssl.SSLContext:
    """Shared, because loading the certificates takes far longer than a request."""
    try:
        return httpx.create_ssl_context()
    except OSError as error:
        mend = "Point SSL_CERT_FILE at a PEM file, or unset it."
        raise InputError(f"the trusted certificates cannot be loaded: {error}", mend) from None
