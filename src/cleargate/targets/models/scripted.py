"""`scripted/file.py:name`: mock mode, in which a Python function stands in for a model.

The function gets the messages in OpenAI's form, and the names of the tools on offer. It returns the
answer, as text or as a mapping; or a list of `(tool, arguments)` to call.
"""

import asyncio
import json
from pathlib import Path
from time import monotonic
from typing import Any

from cleargate.application.code import describe, load_code, split_reference
from cleargate.application.hosts import call_function
from cleargate.credentials import Environment
from cleargate.errors import InputError
from cleargate.suite.model_spec import ModelSpec, Price
from cleargate.targets.http import NoAnswer, clean
from cleargate.targets.models.base import ChatModel, Received
from cleargate.targets.models.openai import InProcess
from cleargate.targets.models.prices import Tariff


class Scripted:
    def check(self, name: str, spec: ModelSpec) -> None:
        split_reference(name)
        if spec.base_url:
            raise InputError(
                f"{spec.model} is a script, so it cannot have a base address.",
                "Remove the address; or, to call that server, name the model openai/NAME.",
            )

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
        super().__init__(spec, InProcess(name, spec.params), tariff, None)
        self._name = f"scripted/{name}"
        self._script = script

    async def open(self) -> None: ...

    async def aclose(self) -> None: ...

    async def _call(self, body: bytes, timeout: float) -> tuple[Received, float]:
        request, started = json.loads(body), monotonic()
        tools = [one["function"]["name"] for one in request.get("tools", ())]
        position = len(request["messages"])
        try:
            async with asyncio.timeout(timeout) as deadline:
                message = _message(
                    await call_function(self._script, request["messages"], tools), position
                )
        except Exception as error:
            if deadline.expired():
                raise NoAnswer(f"the script gave no answer within {timeout:g} s") from None
            raise NoAnswer(f"the script raised {describe(error)}") from None
        data = clean({"model": self._name, "choices": [{"message": message}]})
        return (self._dialect.read(data), None), monotonic() - started

    def _identity(self) -> str:
        return self._name


def _message(said: Any, position: int) -> dict[str, Any]:
    if not isinstance(said, list):
        text = said if isinstance(said, str | None) else json.dumps(said, ensure_ascii=False)
        return {"role": "assistant", "content": text}
    if not all(isinstance(one, tuple) and len(one) == 2 and one[0] for one in said):
        raise TypeError("a list must hold (tool, arguments) pairs")
    calls = [
        {
            "id": f"call_{position}_{index}",
            "type": "function",
            "function": {"name": str(name), "arguments": json.dumps(arguments)},
        }
        for index, (name, arguments) in enumerate(said)
    ]
    return {"role": "assistant", "content": None, "tool_calls": calls}
