"""A model behind an HTTP server."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from cleargate.credentials import Environment
from cleargate.errors import InputError
from cleargate.suite.model_spec import ModelSpec
from cleargate.targets.http import Address, Client, Response
from cleargate.targets.http.address import is_loopback
from cleargate.targets.http.auth import load_auth
from cleargate.targets.models.base import ChatModel, Received
from cleargate.targets.models.dialect import Dialect
from cleargate.targets.models.prices import Tariff
from cleargate.targets.models.protocol import Chat

_KEY_HEADERS = {"authorization", "api-key", "x-api-key", "x-goog-api-key"}


@dataclass(frozen=True)
class Hosted:
    """The provider that speaks `dialect` over HTTP."""

    dialect: type[Dialect]

    def check(self, name: str, spec: ModelSpec) -> None:
        dialect = self.dialect(name, spec.params)
        _address(dialect, spec, _url(dialect, spec), None)

    def url(self, name: str, spec: ModelSpec) -> str:
        return _url(self.dialect(name, spec.params), spec)

    def check_schema(self, name: str, spec: ModelSpec, contract: dict[str, Any]) -> None:
        self.dialect(name, spec.params).body(Chat([], contract))

    def tariff(self, name: str, spec: ModelSpec) -> Tariff:
        return Tariff(name, spec.base_url or self.dialect.base_url, spec.price, spec.params)

    def model(
        self,
        name: str,
        spec: ModelSpec,
        environment: Environment,
        folder: Path,
        concurrency: int,
        cache: Path | None,
    ) -> ChatModel:
        dialect = self.dialect(name, spec.params)
        client = keyed_client(dialect, spec, _url(dialect, spec), environment, folder, concurrency)
        return HostedModel(spec, dialect, self.tariff(name, spec), cache, client)


class HostedModel(ChatModel):
    def __init__(
        self, spec: ModelSpec, dialect: Dialect, tariff: Tariff, cache: Path | None, client: Client
    ) -> None:
        super().__init__(spec, dialect, tariff, cache)
        self._client = client
        self._auth = spec.auth

    async def open(self) -> None:
        self._client.open()
        self._tariff.price()  # loading the price list later would stall the calls in flight

    async def aclose(self) -> None:
        await self._client.aclose()

    async def _call(self, body: bytes, timeout: float) -> tuple[Received, float]:
        return await self._client.post(body, self._received, timeout)

    def _received(self, response: Response) -> Received:
        return self._read(response, self._client.address)

    def _identity(self) -> str:
        return self._client.address.identity() + (f"\nauth={self._auth}" if self._auth else "")


def _url(dialect: Dialect, spec: ModelSpec) -> str:
    base = urlsplit(spec.base_url or dialect.base_url)
    return base._replace(path=dialect.path(base.path.rstrip("/"))).geturl()


def keyed_client(
    dialect: Dialect,
    spec: ModelSpec,
    url: str,
    environment: Environment,
    folder: Path,
    concurrency: int,
) -> Client:
    """A client for this address, with the provider's key unless the suite has its own way in."""
    address = _address(dialect, spec, url, None)
    auth = load_auth(spec.auth, folder)
    if not auth and not _KEY_HEADERS & address.headers.keys():
        key = environment.get(dialect.key_name)
        if not key and not is_loopback(address.url):
            raise InputError(
                f"{dialect.key_name} is not set, and {spec.model} at {address} needs a key.",
                "Set it in the environment, or in a .env file beside the suite. "
                "If this server takes no key, set it to `none`.",
            )
        address = _address(dialect, spec, url, key)
    return Client(
        address, concurrency=concurrency, requests_per_minute=spec.requests_per_minute, auth=auth
    )


def _address(dialect: Dialect, spec: ModelSpec, url: str, key: str | None) -> Address:
    return Address(url, dialect.headers(key, url) | spec.headers)
