"""A Python function: `answer(input, **settings) -> dict | str`, sync or async."""

import asyncio
import copy
import inspect
import json
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python

from cleargate import limits
from cleargate.answer import Answer
from cleargate.credentials import redact
from cleargate.errors import InputError
from cleargate.suite.code import code_file, describe, load_code
from cleargate.suite.fixture import Fixture
from cleargate.suite.load import Suite
from cleargate.targets.protocol import Identity
from cleargate.targets.threads import call
from cleargate.targets.version_files import file_hash, version_text


@dataclass(frozen=True, slots=True)
class Argument:
    input: Any
    timeout: float

    def __str__(self) -> str:
        return json.dumps(self.input, indent=2, ensure_ascii=False)


class Function:
    def __init__(self, suite: Suite) -> None:
        self._spec = spec = suite.spec.target
        assert spec.python
        with suite.at("target", "python"):
            self._function = load_code(spec.python, suite.folder)
            _require_signature(self._function, spec.python, spec.settings)
        rest = [spec.python, file_hash(code_file(spec.python, suite.folder))]
        self.identity = Identity(spec.prompt, version_text(suite), params=spec.settings, rest=rest)

    def prepare(self, fixture: Fixture) -> Argument:
        return Argument(fixture.input, fixture.timeout or self._spec.timeout)

    async def open(self, cache: Path | None) -> None:
        """A function always runs live."""

    async def answer(self, request: Argument, number: int) -> Answer:
        # Copies, so that a function which changes its arguments cannot change the next draw.
        input, settings = copy.deepcopy((request.input, self._spec.settings))
        started = time.perf_counter()
        try:
            async with asyncio.timeout(request.timeout) as deadline:
                result = await call(self._function, input, **settings)
        except Exception as error:
            if deadline.expired():
                return Answer(error=f"no answer within {request.timeout:g} s")
            return Answer(error=f"the function raised {describe(error)}")
        return answer_of(result, time.perf_counter() - started)

    async def aclose(self) -> None: ...


def answer_of(result: Any, latency: float) -> Answer:
    if result is None:
        return Answer(flaw="the function returned None", latency=latency)
    try:
        text = result
        if not isinstance(result, str):
            text = json.dumps(result, ensure_ascii=False, default=_jsonable)
    except (TypeError, ValueError, RecursionError) as error:
        return Answer(flaw=f"the function's result is not JSON: {error}", latency=latency)
    if len(text) > limits.ANSWER_BYTES:
        flaw = f"the answer is over {limits.ANSWER_BYTES // limits.MB} MB"
        return Answer(flaw=flaw, latency=latency)
    return Answer(redact(text.encode(errors="replace").decode()), latency=latency)


def _jsonable(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else to_jsonable_python(value)


def _require_signature(function: Any, name: str, settings: dict[str, Any]) -> None:
    try:
        inspect.signature(function).bind(None, **settings)
    except (TypeError, ValueError) as error:
        mend = "It gets the fixture's input, and each of target.settings as a keyword."
        raise InputError(f"{name} cannot be called: {error}.", mend) from None
