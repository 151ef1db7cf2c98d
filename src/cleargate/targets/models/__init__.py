"""Chat models by name. A provider is a line in `PROVIDERS`, or another package's plugin."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from cleargate.credentials import Environment
from cleargate.errors import InputError, suggest
from cleargate.suite.entry_points import Plugin
from cleargate.suite.model_spec import ModelSpec, Price
from cleargate.targets.models.anthropic import Anthropic
from cleargate.targets.models.clouds import Bedrock, Vertex
from cleargate.targets.models.compatible import Gemini, Groq, Ollama, OpenRouter
from cleargate.targets.models.dialect import Dialect
from cleargate.targets.models.hosted import Hosted, Server
from cleargate.targets.models.in_process import Local, Scripted
from cleargate.targets.models.openai import OpenAI
from cleargate.targets.models.protocol import Model
from cleargate.targets.models.responses import Responses

__all__ = ["check_model", "needs_max_tokens", "open_model", "price_of", "provider_of", "server_of"]

PROVIDERS: dict[str, Hosted | Local | Scripted] = {
    "openai": Hosted(OpenAI),
    "anthropic": Hosted(Anthropic),
    "gemini": Hosted(Gemini),
    "groq": Hosted(Groq),
    "ollama": Hosted(Ollama),
    "openrouter": Hosted(OpenRouter),
    "bedrock": Hosted(Bedrock),
    "vertex": Hosted(Vertex),
    "local": Local(),
    "scripted": Scripted(),
}
_DIALECTS = {
    name: provider.dialect for name, provider in PROVIDERS.items() if isinstance(provider, Hosted)
}
_OWNERS = {
    urlsplit(dialect.base_url).hostname: name
    for name, dialect in _DIALECTS.items()
    if dialect.needs_key
}
"""The providers' own hosts."""
_FOR_ANY_SERVER = ("openai", "anthropic")
"""These name a wire format too, and their variable then holds the key of the server in use."""


def check_model(spec: ModelSpec, contracts: Iterable[dict[str, Any]] = ()) -> None:
    """Raise InputError for what cannot work whatever the keys. `contracts` go to the model."""
    provider, name = provider_of(spec)
    provider.check(name, spec)
    if isinstance(provider, Hosted):
        for contract in contracts:
            provider.check_schema(name, spec, contract)


def open_model(
    spec: ModelSpec,
    environment: Environment,
    folder: Path,
    *,
    concurrency: int,
    cache: Path | None = None,
) -> Model:
    """Returns a model that is not open yet. `folder` is the suite's, for a local model's path."""
    provider, name = provider_of(spec)
    provider.check(name, spec)
    return provider.model(name, spec, environment, folder, concurrency, cache)


def price_of(spec: ModelSpec) -> Price | None:
    """Returns None if the price is unknown."""
    provider, name = provider_of(spec)
    return provider.tariff(name, spec).price()


def server_of(spec: ModelSpec, environment: Environment) -> Server | None:
    """Returns None for a model in this process."""
    provider, name = provider_of(spec)
    if not isinstance(provider, Hosted):
        return None
    return provider.server(name, spec, environment)


def needs_max_tokens(model: str) -> bool:
    """Returns whether a new suite must give this model a limit."""
    provider, _ = provider_of(ModelSpec.model_construct(model=model))
    if isinstance(provider, Hosted):
        return issubclass(provider.dialect, Anthropic)
    return isinstance(provider, Local)


def provider_of(spec: ModelSpec) -> tuple[Hosted | Local | Scripted, str]:
    """Returns the provider, and its name for the model."""
    forms = "Write PROVIDER/NAME, such as openai/NAME (for any compatible server too)."
    if not spec.model:
        raise InputError("no model is named.", forms)
    prefix, slash, name = spec.model.partition("/")
    if not slash or not name.strip():
        raise InputError(f"the model {spec.model!r} needs a provider and a name.", forms)
    provider = _from_plugin(spec.plugin) if spec.plugin else PROVIDERS.get(prefix)
    if provider is None:
        fix = f"{suggest(prefix, PROVIDERS)} For a compatible server, write openai/NAME and set "
        fix += "`base_url`. For a plugin, install its package."
        raise InputError(f"{prefix!r} is not a provider.", fix)
    if spec.auth and not isinstance(provider, Hosted):
        raise InputError(f"{spec.model} has no server, so auth would do nothing.", "Remove auth.")
    if spec.api and prefix != "openai":
        raise InputError(f"api: {spec.api} is only for an openai/… model.", "Remove api.")
    if isinstance(provider, Hosted) and prefix not in _FOR_ANY_SERVER:
        _require_own_server(prefix, provider.dialect, spec)
    if spec.api == "responses":
        return Hosted(Responses), name
    return provider, name


def _require_own_server(prefix: str, dialect: type[Dialect], spec: ModelSpec) -> None:
    owner = _OWNERS.get(urlsplit(spec.base_url or "").hostname, prefix)
    if owner != prefix:
        cause = f"base_url is the server of {owner}/…, which must not get {dialect.key_name}."
        raise InputError(cause, f"Remove base_url, or name the model {owner}/NAME.")


def _from_plugin(plugin: Plugin) -> Hosted:
    dialect = plugin.value
    if not (isinstance(dialect, type) and issubclass(dialect, OpenAI | Anthropic)):
        fix = "Subclass OpenAI or Anthropic, from cleargate.plugins."
        raise plugin.unusable("is not a provider", fix)
    has_own_key = all(dialect.key_name != other.key_name for other in _DIALECTS.values())
    has_own_server = urlsplit(dialect.base_url).hostname not in _OWNERS
    if not (has_own_key and has_own_server):
        fix = "Give its class a base_url and a key_name of its own."
        raise plugin.unusable("has the server or the key of a built-in provider", fix)
    return Hosted(dialect)
