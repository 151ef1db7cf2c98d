"""An httpx transport over aiohttp, for many requests at once."""

import ssl
from collections.abc import AsyncIterator

import aiohttp
import httpx
import yarl


class CrowdTransport(httpx.AsyncBaseTransport):
    """Serves one address, so that it is parsed once."""

    def __init__(self, url: httpx.URL, tls: ssl.SSLContext, connect_seconds: float) -> None:
        self._url = yarl.URL(str(url), encoded=True)
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, ssl=tls, keepalive_timeout=5),
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(sock_connect=connect_seconds),
            auto_decompress=False,
        )

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        try:
            response = await self._session.post(
                self._url,
                headers=[(name.decode(), value.decode()) for name, value in request.headers.raw],
                data=request.read(),
                allow_redirects=False,
            )
        except aiohttp.ConnectionTimeoutError as error:
            raise httpx.ConnectTimeout(str(error)) from error
        except aiohttp.ClientConnectorError as error:
            raise httpx.ConnectError(str(error)) from error
        except aiohttp.ClientError as error:
            raise httpx.ReadError(_cause(error)) from error
        return httpx.Response(response.status, headers=response.raw_headers, stream=_Body(response))

    async def aclose(self) -> None:
        await self._session.close()


class _Body(httpx.AsyncByteStream):
    def __init__(self, response: aiohttp.ClientResponse) -> None:
        self._response = response

    async def __aiter__(self) -> AsyncIterator[bytes]:
        try:
            while chunk := await self._response.content.readany():
                yield chunk
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError) as error:
            raise httpx.ReadError(_cause(error)) from error

    async def aclose(self) -> None:
        self._response.release()


def _cause(error: Exception) -> str:
    # This kind's own text ends with the address, whose query may hold a key.
    return error.message if isinstance(error, aiohttp.ClientResponseError) else str(error)
