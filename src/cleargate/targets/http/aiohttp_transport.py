"""An httpx transport over aiohttp, which needs a third of the CPU time for each request.

It only moves bytes and translates errors. It is a module of its own because aiohttp is slow to
import, and small runs do without it.
"""

import ssl
from collections.abc import AsyncIterator
from functools import lru_cache

import aiohttp
import httpx
import yarl

_ERRORS = (aiohttp.ClientError, aiohttp.http.HttpProcessingError)
# The next two are httpx's own values, so that both transports treat a server alike.
_KEEPALIVE_SECONDS = 5
_HEADER_BYTES = 100 * 1024


class AiohttpTransport(httpx.AsyncBaseTransport):
    """Sends any number of requests at once. It must be made inside the event loop that uses it."""

    def __init__(self, verify: ssl.SSLContext) -> None:
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(
                limit=0, ssl=verify, keepalive_timeout=_KEEPALIVE_SECONDS
            ),
            cookie_jar=aiohttp.DummyCookieJar(),
            auto_decompress=False,
            max_field_size=_HEADER_BYTES,
        )

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        try:
            response = await self._session.request(
                request.method,
                _yarl_url(str(request.url)),
                headers=[(name.decode(), value.decode()) for name, value in request.headers.raw],
                data=await request.aread(),
                allow_redirects=False,
                timeout=_timeout(request.extensions["timeout"]["connect"]),
            )
        except _ERRORS as error:
            raise _httpx_error(error) from error
        return httpx.Response(response.status, headers=response.raw_headers, stream=_Body(response))

    async def aclose(self) -> None:
        await self._session.close()


class _Body(httpx.AsyncByteStream):
    def __init__(self, response: aiohttp.ClientResponse) -> None:
        self._response = response

    async def __aiter__(self) -> AsyncIterator[bytes]:
        try:
            while not self._response.content.at_eof():
                yield await self._response.content.readany()
        except _ERRORS as error:
            raise _httpx_error(error) from error

    async def aclose(self) -> None:
        self._response.release()


@lru_cache
def _yarl_url(url: str) -> yarl.URL:
    # Encoding it a second time would break a signed query.
    return yarl.URL(url, encoded=True)


@lru_cache
def _timeout(connect_seconds: float) -> aiohttp.ClientTimeout:
    return aiohttp.ClientTimeout(sock_connect=connect_seconds)


def _httpx_error(error: Exception) -> httpx.TransportError:
    if isinstance(error, aiohttp.ConnectionTimeoutError):
        return httpx.ConnectTimeout("")
    if isinstance(error, aiohttp.ClientConnectorError):
        return httpx.ConnectError(str(error.__cause__ or error.os_error))
    # The full text of the next two quotes the address, whose query may hold a key.
    if isinstance(error, aiohttp.InvalidURL):
        return httpx.ConnectError("the address is not valid")
    if isinstance(error, aiohttp.ClientResponseError):
        return httpx.RemoteProtocolError(error.message)
    return httpx.ReadError(str(error))
