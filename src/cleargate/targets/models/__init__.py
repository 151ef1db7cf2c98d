"""Chat models by name. A provider is one file, and one line in `PROVIDERS`."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from cleargate.credentials import Environment
from cleargate.errors import InputError, suggest
from cleargate.suite.model_spec import ModelSpec, Price
from cleargate.targets.models.anthropic import Anthropic
from cleargate.targets.models.hosted import Hosted
from cleargate.targets.models.local import Local
from cleargate.targets.models.openai import OpenAI
from cleargate.targets.models.protocol import Model
from cleargate.targets.models.responses import Responses
from cleargate.targets.models.scripted import Scripted

__all__ = ["check_model", "open_model", "price_of", "url_of"]

PROVIDERS: dict[str, Hosted | Local | Scripted] = {
    "openai": Hosted(OpenAI),
    "anthropic": Hosted(Anthropic),
    "local": Local(),
    "scripted": Scripted(),
}


def check_model(spec: ModelSpec, contracts: Iterable[dict[str, Any]] = ()) -> None:
    """Raise InputError for what cannot work whatever the keys. `contracts` go to the model."""
    provider, name = _provider(spec)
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
    """Does no I/O, and needs no event loop. `folder` is the suite's, for a local model's path."""
    provider, name = _provider(spec)
    provider.check(name, spec)
    return provider.model(name, spec, environment, folder, concurrency, cache)


def price_of(spec: ModelSpec) -> Price | None:
    """None when it is unknown."""
    provider, name = _provider(spec)
    return provider.tariff(name, spec).price()


def url_of(spec: ModelSpec) -> str | None:
    """Where its requests go, however the suite spells that. None for a model in this process."""
    provider, name = _provider(spec)
    return provider.url(name, spec) if isinstance(provider, Hosted) else None


def _provider(spec: ModelSpec) -> tuple[Hosted | Local | Scripted, str]:
    forms = "Write openai/NAME (for any compatible server too), anthropic/NAME or local/NAME."
    if not spec.model:
        raise InputError("no model is named.", forms)
    prefix, slash, name = spec.model.partition("/")
    if not slash or not name.strip():
        raise InputError(f"the model {spec.model!r} needs a provider and a name.", forms)
    if prefix not in PROVIDERS:
        fix = f"{suggest(prefix, PROVIDERS)} For a compatible server, write openai/NAME"
        raise InputError(f"{prefix!r} is not a provider.", f"{fix} and set `base_url`.")
    if spec.auth and not isinstance(PROVIDERS[prefix], Hosted):
        raise InputError(f"{spec.model} has no server, so auth would do nothing.", "Remove auth.")
    if spec.api and prefix != "openai":
        raise InputError(f"api: {spec.api} is only for an openai/… model.", "Remove api.")
    return Hosted(Responses) if spec.api == "responses" else PROVIDERS[prefix], name
