"""Sends plain requests over pyqwest, whose own threads do the work on the sockets."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

import pyqwest

from cleargate import limits
from cleargate.targets.http.address import Address
from cleargate.targets.http.response import NotConnected, Response, broken, decompressed

_KEEPALIVE_SECONDS = 5  # httpx's own value, so that both treat a server alike
_BREAKS = (pyqwest.ReadError, pyqwest.WriteError, pyqwest.RemoteProtocolError, RuntimeError)
_UP_TO_ADDRESS = re.compile(r".* for url \(\S*\):?")  # its query may hold a key


class Unsent(Exception):
    """pyqwest made no connection, so the server has seen nothing of the request."""


class PyqwestTransport:
    def __init__(self, address: Address, concurrency: int, connect_seconds: float) -> None:
        self._address = address
        self._headers = pyqwest.Headers(address.headers.items())
        authorities = os.environ.get("SSL_CERT_FILE") if address.uses_tls else None
        # pyqwest follows HTTP_PROXY unless it is given a proxy, so it gets one that never applies.
        unused_proxy = pyqwest.Proxy(
            "http://proxy.invalid", scheme="http" if address.uses_tls else "https"
        )
        self._transport = pyqwest.HTTPTransport(
            tls_ca_cert=Path(authorities).read_bytes() if authorities else None,
            tls_include_system_certs=address.uses_tls and not authorities,
            proxy=unused_proxy,
            http_version=pyqwest.HTTPVersion.HTTP1,
            connect_timeout=connect_seconds,
            pool_idle_timeout=_KEEPALIVE_SECONDS,
            pool_max_idle_per_host=concurrency,
            max_connections_per_address=concurrency,
            enable_gzip=False,
            enable_brotli=False,
            enable_zstd=False,
            use_system_dns=True,
            follow_redirects=False,
            enable_otel=False,
        )

    @classmethod
    def to(
        cls, address: Address, concurrency: int, connect_seconds: float
    ) -> "PyqwestTransport | None":
        """Returns None if pyqwest cannot send to the address as it is written.

        A signed query breaks if one character of it is spelled in another way.
        """
        try:
            if pyqwest.Request("POST", address.url).url != address.url:
                return None
            return cls(address, concurrency, connect_seconds)
        except (ValueError, RuntimeError, OSError):  # an invalid address, or no certificates
            return None

    async def post(self, body: bytes, further_headers: Mapping[str, str]) -> Response:
        """Returns the response, whatever its status. Raises Unsent, NotConnected or Retry."""
        headers = self._headers
        if further_headers:
            merged = {**self._address.headers, **further_headers}
            headers = pyqwest.Headers(merged.items())
        request = pyqwest.Request("POST", self._address.url, headers, body)
        try:
            return await _read(await self._transport.execute(request))
        except pyqwest.ConnectTimeout:
            raise NotConnected.after_timeout() from None
        except ConnectionError:
            raise Unsent from None
        except _BREAKS as error:
            raise broken(_UP_TO_ADDRESS.sub("", str(error))) from None

    async def aclose(self) -> None:
        await self._transport.aclose()


async def _read(response: pyqwest.Response) -> Response:
    headers = dict(response.headers.items())
    length = None if "transfer-encoding" in headers else headers.get("content-length")
    content = bytearray()
    async for chunk in response.content:
        content += chunk
        if len(content) > limits.ANSWER_BYTES:
            await response.aclose()
            break
        if str(len(content)) == length:
            break  # to wait for the end of the stream would cost another turn of the loop
    return decompressed(response.status, headers, bytes(content))
