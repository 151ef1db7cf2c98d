"""Chooses the library that carries the requests to one address."""

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING

from cleargate.targets.http.address import Address
from cleargate.targets.http.over_pyqwest import PyqwestTransport, Unsent
from cleargate.targets.http.response import Response, Retry

if TYPE_CHECKING:
    import httpx

    from cleargate.targets.http.over_httpx import HttpxTransport

CONNECT_SECONDS = 4.0
_FIRST_PROCESS = os.getpid()


class Connections:
    """Connections to one address, kept open between requests.

    Plain requests go over pyqwest, which needs a small part of httpx's CPU time. httpx accepts
    older TLS and odder responses, and can tell why a connection fails. So it takes over for good
    at pyqwest's first fault, and carries from the start what may not be sent twice.
    """

    def __init__(
        self, address: Address, concurrency: int, auth: "httpx.Auth | None", *, repeatable: bool
    ) -> None:
        self._address = address
        self._auth = auth
        self._pyqwest: PyqwestTransport | None = None
        self._httpx: HttpxTransport | None = None
        if repeatable and auth is None and is_plain(address):
            self._pyqwest = PyqwestTransport.to(address, concurrency, CONNECT_SECONDS)
        if self._pyqwest is None:
            self._switch_to_httpx()

    async def post(self, body: bytes, further_headers: Mapping[str, str]) -> Response:
        """Returns the response, whatever its status. Raises NotConnected, Retry or Outage."""
        if self._httpx:
            return await self._httpx.post(body, further_headers)
        assert self._pyqwest
        try:
            return await self._pyqwest.post(body, further_headers)
        except Retry:
            self._switch_to_httpx()
            raise
        except Unsent:
            self._switch_to_httpx()
        return await self.post(body, further_headers)

    async def aclose(self) -> None:
        if self._pyqwest:
            await self._pyqwest.aclose()
        if self._httpx:
            await self._httpx.aclose()

    def _switch_to_httpx(self) -> None:
        from cleargate.targets.http.over_httpx import HttpxTransport

        if self._httpx is None:
            self._httpx = HttpxTransport(self._address, self._auth, CONNECT_SECONDS)


def is_plain(address: Address) -> bool:
    """Returns whether pyqwest can reach this address just as httpx would."""
    if os.getpid() != _FIRST_PROCESS:
        return False  # a forked child has none of pyqwest's threads
    trusts_a_folder = os.environ.get("SSL_CERT_DIR") and not os.environ.get("SSL_CERT_FILE")
    if address.uses_tls and trusts_a_folder:
        return False
    return address.proxy() is None
