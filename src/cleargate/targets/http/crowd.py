"""Requests over aiohttp, which takes a third of httpx's time for each when there are many."""

import aiohttp
import yarl

from cleargate import limits
from cleargate.errors import InputError
from cleargate.targets.http import wire
from cleargate.targets.http.address import Address
from cleargate.targets.http.response import Response


class Crowd:
    def __init__(self, address: Address) -> None:
        try:
            # A signed query must go out as it was written.
            as_written = address.url.isascii() and " " not in address.url
            self._url = yarl.URL(address.url, encoded=as_written)
        except ValueError:
            raise InputError(f"{address} is not a valid address.", "Correct it.") from None
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(
                limit=0, ssl=wire.tls_for(address.url), keepalive_timeout=5
            ),
            headers=address.headers,
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(sock_connect=wire.CONNECT_SECONDS),
            auto_decompress=False,
        )

    async def post(self, body: bytes) -> Response:
        content = bytearray()
        try:
            async with self._session.post(self._url, data=body, allow_redirects=False) as response:
                while len(content) <= limits.ANSWER_BYTES and not response.content.at_eof():
                    content += await response.content.readany()
        except aiohttp.ConnectionTimeoutError as error:
            raise wire.TooSlowToConnect from error
        except aiohttp.ClientConnectorError as error:
            raise wire.Unconnected(str(error)) from error
        except aiohttp.ClientResponseError as error:
            # This kind's own text ends with the address, whose query may hold a key.
            raise wire.Broken(error.message) from error
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError) as error:
            raise wire.Broken(str(error)) from error
        headers = {name.lower(): value for name, value in response.headers.items()}
        return wire.unpacked(response.status, headers, bytes(content))

    async def aclose(self) -> None:
        await self._session.close()
