"""A Python function: `answer(input, **settings) -> dict | str`, sync or async."""

import asyncio
import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from cleargate.application.adapters import FunctionCall, load_function, require_fit, signature_from
from cleargate.application.code import keywords_of, require_keywords
from cleargate.application.jobs import Result
from cleargate.application.model_calls import Calls
from cleargate.errors import InputError
from cleargate.model.answer import Answer
from cleargate.redaction import redact
from cleargate.suite.attachments import with_attachments_as
from cleargate.suite.fixture import Fixture
from cleargate.suite.load import Suite
from cleargate.targets.application_answer import calls_in, with_own_report, with_trace
from cleargate.targets.conversation import MEMORY, Turns, conversation_id, converse, memory_of
from cleargate.targets.event_loop import time_limit
from cleargate.targets.protocol import TargetSetup
from cleargate.targets.version_files import version_text
from cleargate.traces.spans import tool_calls_in
from cleargate.traces.values import parsed

_PARAMETERS_FIX = (
    "It gets the fixture's input, and each of target.settings as a keyword. To give it each key "
    "of the input as a keyword, set target.arguments: keywords."
)


class UserFunction:
    """A target's function or a chain's step, wherever it runs. Making one imports it."""

    def __init__(self, suite: Suite, reference: str) -> None:
        self._host = suite.host
        self._spec = suite.spec.target
        self._reference = reference
        parameters = self._host.load(load_function, reference, self._spec.arguments)
        self._signature = signature_from(parameters)
        self.keywords = keywords_of(self._signature)

    def require_keywords(self, keywords: Sequence[str], fix: str) -> None:
        require_keywords(self._signature, self._reference, keywords, fix)

    def require_fit(self, input: Any, keywords: dict[str, Any]) -> None:
        self._host.run(require_fit, self._call(input, keywords))

    async def ask(self, input: Any, keywords: dict[str, Any], timeout: float) -> Answer:
        """Returns its answer, with the calls to models and tools that it was seen to make."""
        seen = Calls()
        try:
            async with time_limit(timeout):
                result = await self._host.call(self._call(input, keywords), seen)
        except TimeoutError:
            result = Result(error=f"no answer within {timeout:g} s")
        except InputError as error:
            result = Result(error=error.cause.removesuffix("."))
        seen.is_open = False
        calls = calls_in(seen.take(), self._spec.price)
        strays = calls_in(self._host.project.strays.take(unfinished=False), self._spec.price)
        tool_calls = tool_calls_in(calls, parsed(result.text))
        answer = with_trace(_answer_of(result), calls, tool_calls, strays)
        if any(call.reply for call in calls):
            return answer
        return replace(answer, tools_unseen=True)

    def _call(self, input: Any, keywords: dict[str, Any]) -> FunctionCall:
        input, keywords = with_attachments_as([input, keywords], lambda file: file.path)
        return FunctionCall(self._reference, self._spec.arguments, input, keywords)


def _answer_of(result: Result) -> Answer:
    if result.error:
        return Answer(error=result.error)
    if result.exception:
        return Answer(error=f"the function raised {redact(result.exception)}")
    if result.text is None:
        return Answer(flaw=result.flaw or "the function returned None", latency=result.seconds)
    return Answer(result.text, latency=result.seconds)


class Function:
    def __init__(self, suite: Suite) -> None:
        self._spec = spec = suite.spec.target
        self._host = suite.host
        assert spec.python
        with suite.at("target", "python"):
            self._function = UserFunction(suite, spec.python)
            unset = [name for name in MEMORY if name not in spec.settings]
            self._memory = [name for name in unset if name in self._function.keywords]
            if spec.arguments != "keywords":
                self._function.require_keywords([*spec.settings, *self._memory], _PARAMETERS_FIX)
        self.setup = TargetSetup(spec.prompt, version_text(suite))

    def prepare(self, fixture: Fixture) -> Turns:
        if fixture.follow_ups and not self._memory:
            cause = f"it has turns, but {self._spec.python} could not remember the earlier ones."
            raise InputError(cause, "Give the function a parameter history, or conversation.")
        inputs = fixture.inputs
        if self._spec.arguments:
            for input in inputs:
                self._function.require_fit(input, dict.fromkeys(self._memory) | self._spec.settings)
        preview = "\n\n".join(json.dumps(input, indent=2, ensure_ascii=False) for input in inputs)
        return Turns(inputs, fixture.timeout or self._spec.timeout, preview)

    async def open(self, cache: Path | None) -> None:
        """A function always runs live."""

    async def answer(self, request: Turns, number: int) -> Answer:
        conversation = conversation_id()

        async def ask(earlier: Sequence[Answer]) -> Answer:
            memory = memory_of(request.inputs, earlier, conversation)
            keywords = self._spec.settings | {name: memory[name] for name in self._memory}
            input = request.inputs[len(earlier)]
            answer = await self._function.ask(input, keywords, request.timeout)
            return with_own_report(answer, self._spec)

        async with self._host.one_try():
            return await converse(len(request.inputs), ask)

    async def aclose(self) -> None:
        await asyncio.to_thread(self._host.close)
