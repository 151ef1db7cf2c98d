"""Requests over httpx."""

import asyncio
from urllib.parse import unquote, urlsplit

import httpx

from cleargate import limits
from cleargate.errors import InputError
from cleargate.redaction import hide
from cleargate.targets.http import wire
from cleargate.targets.http.address import Address
from cleargate.targets.http.response import Response


class Pool:
    """One httpx transport for each request in flight: a shared one costs more the more it holds.

    Transports are used without httpx's client, whose cookies would carry from draw to draw.
    """

    def __init__(self, address: Address, proxy: str | None) -> None:
        try:
            self._url = httpx.URL(address.url)
        except (httpx.InvalidURL, ValueError):
            raise InputError(f"{address} is not a valid address.", "Correct it.") from None
        headers = {"host": self._url.netloc.decode()} | address.headers
        self._headers = [(name.encode(), value.encode()) for name, value in headers.items()]
        self._proxy = _proxy(proxy, self._url.scheme) if proxy else None
        self._tls = wire.tls_for(address.url)
        self._all: list[httpx.AsyncBaseTransport] = []
        self._idle = [self._connect()]

    async def post(self, body: bytes) -> Response:
        transport = self._idle.pop() if self._idle else self._connect()
        try:
            return await self._exchange(transport, body)
        except httpx.ConnectTimeout as error:
            raise wire.TooSlowToConnect from error
        except (httpx.ConnectError, httpx.ProxyError) as error:
            raise wire.Unconnected(str(error)) from error
        except (httpx.TransportError, OSError) as error:  # httpx lets mid-stream TLS faults through
            raise wire.Broken(str(error)) from error
        finally:
            self._idle.append(transport)

    async def aclose(self) -> None:
        await asyncio.gather(*(transport.aclose() for transport in self._all))

    async def _exchange(self, transport: httpx.AsyncBaseTransport, body: bytes) -> Response:
        waits = {"timeout": {"connect": wire.CONNECT_SECONDS}}
        # Given a stream, httpx skips working out these headers again for every request.
        headers = [*self._headers, (b"content-length", b"%d" % len(body))]
        request = httpx.Request(
            "POST", self._url, headers=headers, stream=httpx.ByteStream(body), extensions=waits
        )
        response = await transport.handle_async_request(request)
        assert isinstance(response.stream, httpx.AsyncByteStream)
        content = bytearray()
        try:
            async for chunk in response.stream:
                content += chunk
                if len(content) > limits.ANSWER_BYTES:
                    break
        finally:
            await response.stream.aclose()
        return wire.unpacked(response.status_code, dict(response.headers.items()), bytes(content))

    def _connect(self) -> httpx.AsyncBaseTransport:
        try:
            self._all.append(httpx.AsyncHTTPTransport(verify=self._tls, proxy=self._proxy))
        except ImportError:
            fix = "Install it: pip install 'httpx[socks]'."
            raise InputError("a SOCKS proxy needs one more package.", fix) from None
        return self._all[-1]


def _proxy(address: str, scheme: str) -> httpx.Proxy:
    try:
        hide(unquote(urlsplit(address).password or ""))
        return httpx.Proxy(address)
    except (httpx.InvalidURL, ValueError):
        raise InputError(
            "the proxy's address cannot be used.",
            f"Set {scheme.upper()}_PROXY (or ALL_PROXY) to http://host:port, or unset it.",
        ) from None
