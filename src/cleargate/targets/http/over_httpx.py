"""Sends requests over httpx, also with a suite's auth or through a proxy."""

import asyncio
import socket
import ssl
from collections.abc import Mapping
from urllib.parse import unquote, urlsplit

import httpx

from cleargate import limits
from cleargate.application.code import describe
from cleargate.errors import InputError, Outage
from cleargate.redaction import hide
from cleargate.targets.http.address import MAY_BE_SECRET, Address
from cleargate.targets.http.response import NotConnected, Response, broken, decompressed, excerpt
from cleargate.targets.http.tls import tls_context

_UNPACKED = {"content-encoding": "identity"}
_THROUGH_PROXY = " The request went through a proxy: check HTTPS_PROXY, HTTP_PROXY and NO_PROXY."


class HttpxTransport:
    """It does without httpx's client, which would carry cookies from one draw to the next, and
    decompress a body without a limit."""

    def __init__(self, address: Address, auth: httpx.Auth | None, connect_seconds: float) -> None:
        self._auth = auth
        self._connect_seconds = connect_seconds
        try:
            self._url = httpx.URL(address.url)
        except (httpx.InvalidURL, ValueError):
            raise InputError(f"{address} is not a valid address.", "Correct it.") from None
        self._headers = httpx.Headers({"host": self._url.netloc.decode()} | address.headers)
        self._proxy = _proxy_for(address)
        # Plain HTTP never uses its context, so it is spared the loading of certificates.
        # An auth may ask another server for a token.
        needs_tls = address.uses_tls or auth
        self._tls = tls_context() if needs_tls else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        self._transports: list[httpx.AsyncBaseTransport] = []
        self._idle = [self._add_transport()]

    async def post(self, body: bytes, further_headers: Mapping[str, str]) -> Response:
        """Returns the response, whatever its status. Raises NotConnected, Retry or Outage."""
        headers = self._headers
        if further_headers:
            headers = headers.copy()
            headers.update(further_headers)
        transport = self._idle.pop() if self._idle else self._add_transport()
        try:
            return await self._post(transport, headers, body)
        except (httpx.ConnectTimeout, httpx.ConnectError, httpx.ProxyError) as error:
            failure = _diagnose(error)
            if self._proxy:
                failure.fix += _THROUGH_PROXY
            raise failure from None
        except (httpx.RequestError, OSError) as error:  # httpx lets mid-stream TLS errors through
            raise broken(str(error)) from None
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
            extensions={"timeout": {"connect": self._connect_seconds}},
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
        timeout = httpx.Timeout(None, connect=self._connect_seconds)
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
            self._transports.append(httpx.AsyncHTTPTransport(verify=self._tls, proxy=self._proxy))
        except ImportError:
            fix = "Install it: pip install 'httpx[socks]'."
            raise InputError("a SOCKS proxy needs one more package.", fix) from None
        return self._transports[-1]


async def _read(response: httpx.Response) -> Response:
    headers = dict(response.headers.items())
    if response.is_closed:  # an auth has read it, and httpx has decompressed it
        return decompressed(response.status_code, headers | _UNPACKED, response.content)
    assert isinstance(response.stream, httpx.AsyncByteStream)
    content = bytearray()
    try:
        async for chunk in response.stream:
            content += chunk
            if len(content) > limits.ANSWER_BYTES:
                break
    finally:
        await response.stream.aclose()
    return decompressed(response.status_code, headers, bytes(content))


def _hide_if_repeated(request: httpx.Request, response: Response) -> None:
    """Hide the credentials that the server sent back.

    Only those: a signature is new for each request, and every hidden value slows all output.
    """
    for name, value in (*request.headers.items(), *request.url.params.items()):
        token = value.rpartition(" ")[2]  # without its "Bearer"
        if MAY_BE_SECRET.search(name) and token.encode() in response.body:
            hide(token)


def _proxy_for(address: Address) -> httpx.Proxy | None:
    proxy = address.proxy()
    if proxy is None:
        return None
    try:
        hide(unquote(urlsplit(proxy).password or ""))
        return httpx.Proxy(proxy)
    except (httpx.InvalidURL, ValueError):
        variable = "HTTPS_PROXY" if address.uses_tls else "HTTP_PROXY"
        raise InputError(
            "the proxy's address cannot be used.",
            f"Set {variable} (or ALL_PROXY) to http://host:port, or unset it.",
        ) from None


def _diagnose(error: Exception) -> NotConnected:
    """Returns why no connection was made, and the fix."""
    if isinstance(error, httpx.ConnectTimeout):
        return NotConnected.after_timeout()
    causes = _causes(error)
    said = excerpt(str(error))
    if any(isinstance(inner, socket.gaierror) for inner in causes):
        fix = "Check the address's spelling, and the network."
        return NotConnected("the host name is unknown", fix)
    if any(isinstance(inner, ssl.SSLCertVerificationError) for inner in causes):
        fix = "For a private authority, set SSL_CERT_FILE to its certificate."
        return NotConnected(f"its TLS certificate is not trusted ({said})", fix)
    if any(isinstance(inner, ssl.SSLError) for inner in causes):
        fix = "If the server speaks plain HTTP, write http://."
        return NotConnected(f"TLS failed ({said})", fix)
    if any(isinstance(inner, ConnectionRefusedError) for inner in causes):
        fix = "Start the server, or correct the address and port."
        return NotConnected("connection refused", fix)
    return NotConnected(said or "the connection was closed")


def _causes(error: BaseException, depth: int = 8) -> list[BaseException]:
    """Returns the error, and every error that it wraps."""
    causes = [error]
    if depth == 0:
        return causes
    for inner in (error.__cause__ or error.__context__, *getattr(error, "exceptions", ())):
        if inner:
            causes += _causes(inner, depth - 1)
    return causes
