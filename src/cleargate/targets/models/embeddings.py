"""Embedding models by name: on any server that speaks OpenAI's API, or `local/…` for ONNX."""

import asyncio
import json
from collections.abc import Sequence
from functools import partial
from math import hypot, isfinite
from pathlib import Path
from time import monotonic
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from cleargate.application.hosts import call_function
from cleargate.credentials import Environment
from cleargate.errors import InputError
from cleargate.model.answer import Answer
from cleargate.model.embedding import Vector, unit
from cleargate.model.trace import Tokens
from cleargate.suite.model_spec import ModelSpec
from cleargate.targets.http import NoAnswer, Response, Retry
from cleargate.targets.local.onnx import OnnxModel, require_libraries
from cleargate.targets.models import check_model, provider_of
from cleargate.targets.models.faults import explain, holds_error
from cleargate.targets.models.hosted import Hosted, keyed_client
from cleargate.targets.models.in_process import Local
from cleargate.targets.models.openai import OpenAI
from cleargate.traces.values import count, mapping, text_or_none


class Embedded(NamedTuple):
    vectors: Sequence[Vector]
    """One of length 1 for each text; none if the call failed."""
    answer: Answer
    """The call's cost, or its error."""


def check_embedder(spec: ModelSpec) -> None:
    """Raise InputError for what cannot work whatever the keys."""
    if spec.api:
        raise InputError("an embedding model has no choice of `api`.", "Remove it.")
    provider, _ = provider_of(spec)
    is_compatible = isinstance(provider, Hosted) and issubclass(provider.dialect, OpenAI)
    if not (is_compatible or isinstance(provider, Local)):
        fix = "Write local/NAME, or use a provider with OpenAI's API, such as openai/NAME."
        raise InputError(f"{spec.model} is not an embedding model.", fix)
    check_model(spec)
    if isinstance(provider, Local):
        if spec.params:
            raise InputError(f"{spec.model} takes no `params`.", "Remove them.")
        require_libraries()
    for key in spec.params.keys() & {"input", "encoding_format"}:
        raise InputError(f"`params` cannot set `{key}`.", "Remove it.")


def open_embedder(
    spec: ModelSpec, environment: Environment, folder: Path, *, concurrency: int
) -> "Embedder":
    """Does no I/O. `folder` is the suite's, for a local model's path."""
    provider, name = provider_of(spec)
    if isinstance(provider, Hosted):
        return HostedEmbedder(provider, name, spec, environment, folder, concurrency)
    return LocalEmbedder(name, folder)


class HostedEmbedder:
    """POST /embeddings, as OpenAI, Azure and compatible servers speak it."""

    def __init__(
        self,
        provider: Hosted,
        name: str,
        spec: ModelSpec,
        environment: Environment,
        folder: Path,
        concurrency: int,
    ) -> None:
        self._spec = spec
        self._dialect = provider.dialect(name, spec.params)
        chat = urlsplit(provider.server(name, spec, environment).full_url())
        base = chat.path.removesuffix("/chat/completions").removesuffix("/embeddings")
        url = chat._replace(path=f"{base}/embeddings").geturl()
        self._client = keyed_client(self._dialect, spec, url, environment, folder, concurrency)
        self._tariff = provider.tariff(name, spec)

    async def open(self) -> None:
        self._client.open()
        self._tariff.price()  # loading the price list later would stall the calls in flight

    async def aclose(self) -> None:
        await self._client.aclose()

    async def embed(self, texts: Sequence[str]) -> Embedded:
        """A fault that cannot recover raises Outage."""
        body = json.dumps({"model": self._dialect.name, "input": texts, **self._spec.params})
        read = partial(self._read, len(texts))
        try:
            (vectors, data), latency = await self._client.post(
                body.encode(), read, self._spec.timeout
            )
        except NoAnswer as fault:
            return Embedded((), Answer(error=str(fault)))
        usage = mapping(data.get("usage"))
        tokens = count(usage.get("prompt_tokens", usage.get("total_tokens")))
        cost = self._tariff.cost(Tokens(tokens, 0))
        model = text_or_none(data.get("model"))
        return Embedded(
            vectors,
            Answer(latency=latency, input_tokens=tokens, cost=cost, model=model, model_calls=1),
        )

    def _read(self, text_count: int, response: Response) -> tuple[list[Vector], dict[str, Any]]:
        data = response.json()
        if not response.is_success or holds_error(data):
            filtered = explain(response, data, self._dialect, str(self._client.address))
            raise NoAnswer(filtered.flaw)
        listed = mapping(data).get("data")
        rows = list(map(mapping, listed)) if isinstance(listed, list) else []
        rows.sort(key=lambda row: count(row.get("index")) or 0)
        vectors: list[Any] = [row.get("embedding") for row in rows]
        if len(vectors) != text_count or not all(
            _is_vector(vector, vectors[0]) for vector in vectors
        ):
            raise Retry(f"the response lacks an embedding for each text: {response.excerpt()}")
        return list(map(unit, vectors)), data


def _is_vector(value: Any, first: Any) -> bool:
    if not (isinstance(value, list) and len(value) == len(first)):
        return False
    if not all(type(number) in (int, float) and abs(number) < 1e100 for number in value):
        return False
    length = hypot(*value)
    return isfinite(length) and length > 0


class LocalEmbedder:
    """An ONNX model on this machine's CPU, which answers one call at a time."""

    def __init__(self, name: str, folder: Path) -> None:
        self._name = name
        self._folder = folder
        self._model: OnnxModel | None = None
        self._lock = asyncio.Lock()

    async def open(self) -> None:
        self._model = await call_function(OnnxModel, self._name, self._folder)

    async def aclose(self) -> None:
        self._model = None

    async def embed(self, texts: Sequence[str]) -> Embedded:
        assert self._model
        async with self._lock:
            started = monotonic()
            vectors = [unit(await call_function(self._model.embed, text)) for text in texts]
        return Embedded(vectors, Answer(latency=monotonic() - started, cost=0.0, model=self._name))


Embedder = HostedEmbedder | LocalEmbedder
