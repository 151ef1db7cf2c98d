"""A model behind an HTTP server."""

import re
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from cleargate.credentials import Environment
from cleargate.errors import InputError
from cleargate.model.value import value_class
from cleargate.suite.model_spec import ModelSpec
from cleargate.targets.http import Address, Client, Response
from cleargate.targets.http.address import is_loopback, load_auth
from cleargate.targets.models.base import ChatModel, Received
from cleargate.targets.models.dialect import Dialect
from cleargate.targets.models.prices import Tariff
from cleargate.targets.models.protocol import Chat

_KEY_HEADERS = {"authorization", "api-key", "x-api-key", "x-goog-api-key"}
_PLACE_NAME = re.compile(r"([a-z0-9.-]+:(?=[a-z]))?[a-z0-9-]*")  # as in example.com:my-project


@value_class
class Server:
    """Where a model's requests go, however the suite spells that."""

    url: str
    """Its path has `${NAME}` in the place of each value of `location`."""
    location: dict[str, str]
    """The region or project, by variable. One that is not set is blank."""
    key_name: str

    def full_url(self) -> str:
        """Returns the address with its region and project. Raises InputError if one is not set."""
        url = self.url
        for variable, value in self.location.items():
            if not value:
                fix = "Set it in the environment, or in a .env file beside the suite."
                raise InputError(f"{variable} is not set, so the model has no address.", fix)
            url = url.replace(f"${{{variable}}}", value)
        return url


@value_class
class Hosted:
    """The provider that speaks `dialect` over HTTP."""

    dialect: type[Dialect]

    def check(self, name: str, spec: ModelSpec) -> None:
        dialect = self.dialect(name, spec.params)
        address = _address(dialect, spec, _url(dialect, spec.base_url or dialect.base_url), None)
        for header in dialect.body_headers:
            if header in address.headers:
                cause = f"{spec.model} does not heed the header {header}."
                raise InputError(cause, f"Set `params.{header.replace('-', '_')}` in its place.")

    def server(self, name: str, spec: ModelSpec, environment: Environment) -> Server:
        dialect = self.dialect(name, spec.params)
        location = dialect.location(environment)
        for variable, value in location.items():
            if not _PLACE_NAME.fullmatch(value):  # it becomes part of the address
                fix = "Write the id, in lower-case letters, digits and dashes."
                raise InputError(f"{variable} is not the id of a region or a project.", fix)
        url = _url(dialect, spec.base_url or dialect.server(environment))
        return Server(url, location, dialect.key_name)

    def check_schema(self, name: str, spec: ModelSpec, contract: dict[str, Any]) -> None:
        self.dialect(name, spec.params).body(Chat([], contract))

    def tariff(self, name: str, spec: ModelSpec) -> Tariff:
        url = spec.base_url or self.dialect.base_url
        return Tariff(name, url, spec.price or self.dialect.price, spec.params)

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
        url = self.server(name, spec, environment).full_url()
        client = keyed_client(dialect, spec, url, environment, folder, concurrency)
        return HostedModel(spec, dialect, self.tariff(name, spec), cache, client)


class HostedModel(ChatModel):
    def __init__(
        self, spec: ModelSpec, dialect: Dialect, tariff: Tariff, cache: Path | None, client: Client
    ) -> None:
        super().__init__(spec, dialect, tariff, cache)
        self._client = client
        self._auth = spec.auth
        self._plugin = spec.plugin_release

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
        identity = self._client.address.identity()
        if self._auth:
            identity += f"\nauth={self._auth}"
        if self._plugin:
            identity += f"\nplugin={self._plugin}"
        return identity


def _url(dialect: Dialect, base_url: str) -> str:
    base = urlsplit(base_url)
    return base._replace(path=dialect.path(base.path.rstrip("/"))).geturl()


def keyed_client(
    dialect: Dialect,
    spec: ModelSpec,
    url: str,
    environment: Environment,
    folder: Path,
    concurrency: int,
) -> Client:
    """Returns a client with the provider's key, unless the suite has its own credentials."""
    address = _address(dialect, spec, url, None)
    auth = load_auth(spec.auth, folder)
    if not auth and not _KEY_HEADERS & address.headers.keys():
        key = environment.get(dialect.key_name)
        if not key:
            auth = dialect.auth(environment)
        if dialect.needs_key and not (key or auth or is_loopback(address.url)):
            raise _no_key(dialect, spec, address)
        address = _address(dialect, spec, url, key)
    return Client(
        address, concurrency=concurrency, requests_per_minute=spec.requests_per_minute, auth=auth
    )


def _no_key(dialect: Dialect, spec: ModelSpec, address: Address) -> InputError:
    cause = f"{dialect.key_name} is not set, and {spec.model} at {address} needs a key."
    fix = "Set it in the environment, or in a .env file beside the suite."
    if dialect.other_credentials:
        return InputError(cause, f"{fix} Or use {dialect.other_credentials}.")
    return InputError(cause, f"{fix} If this server takes no key, set it to `none`.")


def _address(dialect: Dialect, spec: ModelSpec, url: str, key: str | None) -> Address:
    return Address(url, dialect.headers(key, url) | spec.headers)
