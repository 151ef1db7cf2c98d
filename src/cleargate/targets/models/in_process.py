"""The providers whose models run inside cleargate, with no server to call."""

import asyncio
import json
from contextlib import suppress
from pathlib import Path
from time import monotonic
from typing import Any

from cleargate.application.code import describe, load_code, split_reference
from cleargate.application.hosts import call_function
from cleargate.credentials import Environment
from cleargate.errors import InputError
from cleargate.suite.model_spec import ModelSpec, Price
from cleargate.targets.http import NoAnswer, Response, Retry, clean
from cleargate.targets.models.base import ChatModel, Received
from cleargate.targets.models.openai import LocalDialect
from cleargate.targets.models.prices import Tariff
from cleargate.traces.values import count, mapping

_BASE_URL_FIX = "Remove the address; or, to call that server, name the model openai/NAME."


class Local:
    """`local/…`: a model on this machine's CPU, which answers one call at a time."""

    def check(self, name: str, spec: ModelSpec) -> None:
        LocalDialect(name, spec.params)
        if spec.base_url:
            cause = f"{spec.model} runs inside cleargate, so it cannot have a base address."
            raise InputError(cause, _BASE_URL_FIX)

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

        super().__init__(spec, LocalDialect(name, spec.params), tariff, cache)
        self._model = LocalModel(name, folder)
        self._loaded = False
        self._lock = asyncio.Lock()

    async def open(self) -> None:
        if not self._loaded:
            await call_function(self._model.load)
            self._loaded = True

    async def aclose(self) -> None:
        self._lock = asyncio.Lock()  # a lock belongs to one event loop
        self._unload()

    async def _call(self, body: bytes, timeout: float) -> tuple[Received, float]:
        async with self._lock:
            await self.open()
            started = monotonic()
            try:
                async with asyncio.timeout(timeout):
                    data = await call_function(self._model.complete, json.loads(body))
            except TimeoutError:
                self._unload()  # or the next call would wait for this one
                raise NoAnswer(f"timed out: no whole answer within {timeout:g} s") from None
            latency = monotonic() - started
        status = 200
        if "error" in data:
            status = count(mapping(data["error"]).get("code")) or 500
        try:
            response = Response(status, {}, json.dumps(data).encode())
            return self._read(response, "the local model"), latency
        except Retry as fault:
            raise NoAnswer(str(fault)) from None

    def _unload(self) -> None:
        self._loaded = False
        self._model.close()

    def _identity(self) -> str:
        """Returns the name with its files' sizes and times, so new weights are asked afresh."""
        name, stamps = self._model.name, []
        with suppress(OSError, RuntimeError):
            path = self._model.folder / Path(name).expanduser()
            files = sorted(path.iterdir()) if path.is_dir() else [path]
            stamps = [(file.stat().st_size, file.stat().st_mtime_ns) for file in files]
        return f"local/{name} {stamps}"


class Scripted:
    """`scripted/file.py:name`: mock mode, in which a Python function stands in for a model.

    The function gets the messages in OpenAI's form, and the names of the tools on offer. It returns
    the answer, as text or as a mapping; or a list of `(tool, arguments)` to call.
    """

    def check(self, name: str, spec: ModelSpec) -> None:
        split_reference(name)
        if spec.base_url:
            cause = f"{spec.model} is a script, so it cannot have a base address."
            raise InputError(cause, _BASE_URL_FIX)

    def tariff(self, name: str, spec: ModelSpec) -> Tariff:
        return Tariff(name, None, Price(input=0, output=0))

    def model(
        self,
        name: str,
        spec: ModelSpec,
        environment: Environment,
        folder: Path,
        concurrency: int,
        cache: Path | None,
    ) -> ChatModel:
        return ScriptedModel(name, spec, load_code(name, folder), self.tariff(name, spec))


class ScriptedModel(ChatModel):
    """Never cached: a script costs nothing, and an edit to it must show at once."""

    def __init__(self, name: str, spec: ModelSpec, script: Any, tariff: Tariff) -> None:
        super().__init__(spec, LocalDialect(name, spec.params), tariff, None)
        self._name = f"scripted/{name}"
        self._script = script

    async def open(self) -> None: ...

    async def aclose(self) -> None: ...

    async def _call(self, body: bytes, timeout: float) -> tuple[Received, float]:
        request, started = json.loads(body), monotonic()
        tools = [tool["function"]["name"] for tool in request.get("tools", ())]
        position = len(request["messages"])
        try:
            async with asyncio.timeout(timeout) as deadline:
                returned = await call_function(self._script, request["messages"], tools)
                message = _message(returned, position)
        except Exception as error:
            if deadline.expired():
                raise NoAnswer(f"the script gave no answer within {timeout:g} s") from None
            raise NoAnswer(f"the script raised {describe(error)}") from None
        data = clean({"model": self._name, "choices": [{"message": message}]})
        return (self._dialect.read(data), None), monotonic() - started

    def _identity(self) -> str:
        return self._name


def _message(returned: Any, position: int) -> dict[str, Any]:
    if not isinstance(returned, list):
        text = (
            returned
            if isinstance(returned, str | None)
            else json.dumps(returned, ensure_ascii=False)
        )
        return {"role": "assistant", "content": text}
    if not all(isinstance(call, tuple) and len(call) == 2 and call[0] for call in returned):
        raise TypeError("a list must hold (tool, arguments) pairs")
    calls = [
        {
            "id": f"call_{position}_{index}",
            "type": "function",
            "function": {"name": str(name), "arguments": json.dumps(arguments)},
        }
        for index, (name, arguments) in enumerate(returned)
    ]
    return {"role": "assistant", "content": None, "tool_calls": calls}
