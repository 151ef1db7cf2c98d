"""Chooses the library that carries the requests to one address."""

import os
import urllib.request
from collections.abc import Mapping
from typing import TYPE_CHECKING

from cleargate.targets.http.address import Address
from cleargate.targets.http.over_pyqwest import PyqwestTransport, Unsent
from cleargate.targets.http.response import Response

if TYPE_CHECKING:
    import httpx

    from cleargate.targets.http.over_httpx import HttpxTransport

CONNECT_SECONDS = 4.0
_FIRST_PROCESS = os.getpid()


class Connections:
    """Connections to one address, kept open between requests.

    Plain requests go over pyqwest, which needs a small part of httpx's CPU time. httpx takes the
    rest: an auth, a proxy, a team's own certificates, and a server that pyqwest cannot connect to.
    It accepts older TLS than pyqwest does, and can tell why a connection fails.
    """

    def __init__(self, address: Address, concurrency: int, auth: "httpx.Auth | None") -> None:
        self._address = address
        self._auth = auth
        self._pyqwest: PyqwestTransport | None = None
        self._httpx: HttpxTransport | None = None
        if auth is None and is_plain(address):
            self._pyqwest = PyqwestTransport.to(address, concurrency, CONNECT_SECONDS)
        if self._pyqwest is None:
            self._over_httpx()

    async def post(self, body: bytes, further_headers: Mapping[str, str]) -> Response:
        """Returns the response, whatever its status. Raises NotConnected, Retry or Outage."""
        if self._pyqwest and not self._httpx:
            try:
                return await self._pyqwest.post(body, further_headers)
            except Unsent:
                pass
        return await self._over_httpx().post(body, further_headers)

    async def aclose(self) -> None:
        if self._pyqwest:
            await self._pyqwest.aclose()
        if self._httpx:
            await self._httpx.aclose()

    def _over_httpx(self) -> "HttpxTransport":
        """Returns httpx's transport, which carries every request from now on."""
        if self._httpx is None:
            from cleargate.targets.http.over_httpx import HttpxTransport

            self._httpx = HttpxTransport(self._address, self._auth, CONNECT_SECONDS)
        return self._httpx


def is_plain(address: Address) -> bool:
    """Returns whether pyqwest would reach this address just as httpx would."""
    if os.getpid() != _FIRST_PROCESS:
        return False  # a forked child has none of pyqwest's threads
    if urllib.request.getproxies():
        return False
    names_certificates = os.environ.get("SSL_CERT_FILE") or os.environ.get("SSL_CERT_DIR")
    return not (address.uses_tls and names_certificates)
