"""`local/…`: a model on this machine's CPU, which answers one call at a time."""

import asyncio
import json
from contextlib import suppress
from pathlib import Path
from time import monotonic

from cleargate.application.hosts import call_function
from cleargate.credentials import Environment
from cleargate.errors import InputError
from cleargate.suite.model_spec import ModelSpec, Price
from cleargate.targets.http import NoAnswer, Response, Retry
from cleargate.targets.models.base import ChatModel, Received
from cleargate.targets.models.openai import InProcess
from cleargate.targets.models.prices import Tariff
from cleargate.traces.values import count, mapping


class Local:
    def check(self, name: str, spec: ModelSpec) -> None:
        InProcess(name, spec.params)
        if spec.base_url:
            raise InputError(
                f"{spec.model} runs inside cleargate, so it cannot have a base address.",
                "Remove the address; or, to call that server, name the model openai/NAME.",
            )

    def tariff(self, name: str, spec: ModelSpec) -> Tariff:
        return Tariff(name, None, spec.price or Price(input=0, output=0))

    def model(
        self,
        name: str,
        spec: ModelSpec,
        environment: Environment,
        folder: Path,
        concurrency: int,
        cache: Path | None,
    ) -> ChatModel:
        return CpuModel(name, spec, folder, self.tariff(name, spec), cache)


class CpuModel(ChatModel):
    def __init__(
        self, name: str, spec: ModelSpec, folder: Path, tariff: Tariff, cache: Path | None
    ) -> None:
        from cleargate.targets.local import LocalModel

        super().__init__(spec, InProcess(name, spec.params), tariff, cache)
        self._weights = LocalModel(name, folder)
        self._loaded = False
        self._turn = asyncio.Lock()

    async def open(self) -> None:
        if not self._loaded:
            await call_function(self._weights.load)
            self._loaded = True

    async def aclose(self) -> None:
        self._turn = asyncio.Lock()  # a lock belongs to one event loop
        self._unload()

    async def _call(self, body: bytes, timeout: float) -> tuple[Received, float]:
        async with self._turn:
            await self.open()
            started = monotonic()
            try:
                async with asyncio.timeout(timeout):
                    data = await call_function(self._weights.complete, json.loads(body))
            except TimeoutError:
                self._unload()  # or the next call would wait for this one
                raise NoAnswer(f"timed out: no whole answer within {timeout:g} s") from None
            latency = monotonic() - started
        status = (count(mapping(data["error"]).get("code")) or 500) if "error" in data else 200
        try:
            response = Response(status, {}, json.dumps(data).encode())
            return self._read(response, "the local model"), latency
        except Retry as fault:
            raise NoAnswer(str(fault)) from None

    def _unload(self) -> None:
        self._loaded = False
        self._weights.close()

    def _identity(self) -> str:
        """With the files' sizes and times, so that retrained weights are asked afresh."""
        name, stamps = self._weights.name, []
        with suppress(OSError, RuntimeError):
            path = self._weights.folder / Path(name).expanduser()
            files = sorted(path.iterdir()) if path.is_dir() else [path]
            stamps = [(file.stat().st_size, file.stat().st_mtime_ns) for file in files]
        return f"local/{name} {stamps}"
