"""Sends one request over httpx: the proxy, TLS, the size limit and decompression."""

import asyncio
import os
import ssl
import sys
import urllib.request
import zlib
from collections.abc import Mapping
from functools import cache
from urllib.parse import unquote, urlsplit

import httpx

from cleargate import limits
from cleargate.application.code import describe
from cleargate.errors import InputError, Outage
from cleargate.redaction import hide
from cleargate.targets.http.address import MAY_BE_SECRET, Address, is_loopback
from cleargate.targets.http.response import Response

CONNECT_SECONDS = 4.0
AIOHTTP_ABOVE = 16
"""With more calls at once than this, aiohttp's faster transport is worth the time to import it."""
_UNPACKED = {"content-encoding": "identity"}


class Connections:
    """Connections to one address, kept open between requests.

    It uses httpx's transports without httpx's client, which would carry cookies from one draw to
    the next, and decompress a body without a limit.
    """

    def __init__(self, address: Address, concurrency: int, auth: httpx.Auth | None = None) -> None:
        self._auth = auth
        try:
            self._url = httpx.URL(address.url)
        except (httpx.InvalidURL, ValueError):
            raise InputError(f"{address} is not a valid address.", "Correct it.") from None
        self._headers = httpx.Headers({"host": self._url.netloc.decode()} | address.headers)
        self.proxy = _proxy_for(address.url)
        # Plain HTTP never uses its context, so it is spared the loading of certificates.
        # An auth may ask another server for a token.
        needs_tls = self._url.scheme == "https" or auth
        self._tls = tls_context() if needs_tls else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        self._transports: list[httpx.AsyncBaseTransport] = []
        # aiohttp cannot speak SOCKS, and the requests that an auth makes need httpx's defaults.
        if concurrency > AIOHTTP_ABOVE and not self.proxy and not auth:
            from cleargate.targets.http.aiohttp_transport import AiohttpTransport

            self._transports.append(AiohttpTransport(self._tls))
            self._idle = self._transports * concurrency  # one serves every request
        else:
            self._idle = [self._add_transport()]

    async def post(self, body: bytes, further_headers: Mapping[str, str]) -> Response:
        """Returns the response, whatever its status. Raises httpx.RequestError or OSError."""
        headers = self._headers
        if further_headers:
            headers = headers.copy()
            headers.update(further_headers)
        transport = self._idle.pop() if self._idle else self._add_transport()
        try:
            return await self._post(transport, headers, body)
        finally:
            self._idle.append(transport)

    async def aclose(self) -> None:
        await asyncio.gather(*(transport.aclose() for transport in self._transports))

    async def _post(
        self, transport: httpx.AsyncBaseTransport, headers: httpx.Headers, body: bytes
    ) -> Response:
        if self._auth:
            return await self._post_with_auth(transport, headers, body, self._auth)
        request = httpx.Request(
            "POST",
            self._url,
            headers=headers,
            stream=httpx.ByteStream(body),  # with `content`, httpx rebuilds the headers each time
            extensions={"timeout": {"connect": CONNECT_SECONDS}},
        )
        request.headers["content-length"] = str(len(body))
        return await _read(await transport.handle_async_request(request))

    async def _post_with_auth(
        self,
        transport: httpx.AsyncBaseTransport,
        headers: httpx.Headers,
        body: bytes,
        auth: httpx.Auth,
    ) -> Response:
        """httpx's client runs the flow. It is a new one each time, so it keeps no cookies."""
        timeout = httpx.Timeout(None, connect=CONNECT_SECONDS)
        client = httpx.AsyncClient(transport=transport, timeout=timeout, trust_env=False)
        request = httpx.Request("POST", self._url, headers=headers, content=body)
        try:
            sent = await client.send(request, auth=auth, stream=True)
        except (Exception, SystemExit) as error:
            in_transit = isinstance(error, httpx.RequestError) and error.request.url == request.url
            if in_transit or isinstance(error, ssl.SSLError | Outage):
                raise
            fix = "Fix it, or its credentials; then run again with --resume."
            raise Outage(f"the suite's auth raised {describe(error)}.", fix) from None
        response = await _read(sent)
        _hide_if_repeated(sent.request, response)
        return response

    def _add_transport(self) -> httpx.AsyncBaseTransport:
        """Adds and returns one of httpx's own transports, for one request at a time.

        A shared one would search all its connections for every request, which at 64 of them takes
        four times the CPU time.
        """
        try:
            self._transports.append(httpx.AsyncHTTPTransport(verify=self._tls, proxy=self.proxy))
        except ImportError:
            fix = "Install it: pip install 'httpx[socks]'."
            raise InputError("a SOCKS proxy needs one more package.", fix) from None
        return self._transports[-1]


async def _read(response: httpx.Response) -> Response:
    headers = dict(response.headers.items())
    if response.is_closed:  # an auth has read it, and httpx has decompressed it
        return _decompressed(response.status_code, headers | _UNPACKED, response.content)
    assert isinstance(response.stream, httpx.AsyncByteStream)
    content = bytearray()
    try:
        async for chunk in response.stream:
            content += chunk
            if len(content) > limits.ANSWER_BYTES:
                break
    finally:
        await response.stream.aclose()
    return _decompressed(response.status_code, headers, bytes(content))


def _hide_if_repeated(request: httpx.Request, response: Response) -> None:
    """Hide the credentials that the server sent back.

    Only those: a signature is new for each request, and every hidden value slows all output.
    """
    for name, value in (*request.headers.items(), *request.url.params.items()):
        token = value.rpartition(" ")[2]  # without its "Bearer"
        if MAY_BE_SECRET.search(name) and token.encode() in response.body:
            hide(token)


def _decompressed(status: int, headers: dict[str, str], body: bytes) -> Response:
    """Returns the response with its body decompressed, or with none if that is over the limit."""
    # Some gateways compress though they were asked not to.
    compressed = headers.get("content-encoding", "").lower() in ("gzip", "deflate")
    if compressed and len(body) <= limits.ANSWER_BYTES:
        try:
            body = zlib.decompressobj(32 + zlib.MAX_WBITS).decompress(body, limits.ANSWER_BYTES + 1)
        except zlib.error as error:
            raise httpx.DecodingError(f"the body cannot be unpacked: {error}") from None
    if len(body) > limits.ANSWER_BYTES:
        return Response(status, headers, b"", oversized=True)
    return Response(status, headers, body)


def _proxy_for(url: str) -> httpx.Proxy | None:
    """Returns the proxy that the environment names for this address. Loopback never has one."""
    if is_loopback(url):
        return None
    parts, proxies = urlsplit(url), urllib.request.getproxies()
    proxy = proxies.get(parts.scheme) or proxies.get("all")
    if not proxy or urllib.request.proxy_bypass(parts.netloc):
        return None
    if "://" not in proxy:
        proxy = f"http://{proxy}"
    try:
        hide(unquote(urlsplit(proxy).password or ""))
        return httpx.Proxy(proxy)
    except (httpx.InvalidURL, ValueError):
        raise InputError(
            "the proxy's address cannot be used.",
            f"Set {parts.scheme.upper()}_PROXY (or ALL_PROXY) to http://host:port, or unset it.",
        ) from None


@cache
def tls_context() -> ssl.SSLContext:
    """Trusts the certificates in SSL_CERT_FILE or SSL_CERT_DIR, or else those of the system.

    It is shared, because loading certificates takes far longer than a request.
    """
    try:
        if file := os.environ.get("SSL_CERT_FILE"):
            return ssl.create_default_context(cafile=file)
        if folder := os.environ.get("SSL_CERT_DIR"):
            return ssl.create_default_context(capath=folder)
    except OSError as error:
        fix = "Point SSL_CERT_FILE at a PEM file, or unset it."
        raise InputError(f"the trusted certificates cannot be loaded: {error}", fix) from None
    # On Linux, truststore would load every certificate again for each connection.
    paths = ssl.get_default_verify_paths()
    if sys.platform == "linux" and paths.cafile:
        return ssl.create_default_context(cafile=paths.cafile, capath=paths.capath)
    import truststore

    return truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
