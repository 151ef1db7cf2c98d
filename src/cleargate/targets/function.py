"""A Python function: `answer(input, **settings) -> dict | str`, sync or async."""

import copy
import json
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python

from cleargate import limits
from cleargate.errors import InputError
from cleargate.model.answer import Answer
from cleargate.redaction import redact
from cleargate.suite.code import describe, keywords_of, load_code, require_signature
from cleargate.suite.fixture import Fixture
from cleargate.suite.load import Suite
from cleargate.targets.conversation import MEMORY, Turns, conversation_id, converse, history
from cleargate.targets.event_loop import call, time_limit
from cleargate.targets.own_report import with_own_report
from cleargate.targets.protocol import TargetSetup
from cleargate.targets.version_files import version_text

_GETS = "It gets the fixture's input, and each of target.settings as a keyword."


class Function:
    def __init__(self, suite: Suite) -> None:
        self._spec = spec = suite.spec.target
        assert spec.python
        with suite.at("target", "python"):
            self._function = load_code(spec.python, suite.folder)
            named = keywords_of(self._function, spec.python)
            self._memory = [one for one in MEMORY if one in named and one not in spec.settings]
            require_signature(self._function, spec.python, [*spec.settings, *self._memory], _GETS)
        self.setup = TargetSetup(spec.prompt, version_text(suite))

    def prepare(self, fixture: Fixture) -> Turns:
        if fixture.follow_ups and not self._memory:
            cause = f"it has turns, but {self._spec.python} could not remember the earlier ones."
            raise InputError(cause, "Give the function a parameter history, or conversation.")
        inputs = fixture.inputs
        preview = "\n\n".join(json.dumps(one, indent=2, ensure_ascii=False) for one in inputs)
        return Turns(inputs, fixture.timeout or self._spec.timeout, preview)

    async def open(self, cache: Path | None) -> None:
        """A function always runs live."""

    async def answer(self, request: Turns, number: int) -> Answer:
        conversation = conversation_id()

        async def ask(earlier: Sequence[Answer]) -> Answer:
            memory = {"history": history(request.inputs, earlier), "conversation": conversation}
            keywords = self._spec.settings | {name: memory[name] for name in self._memory}
            input = request.inputs[len(earlier)]
            answer = await ask_function(self._function, input, keywords, request.timeout)
            return with_own_report(answer, self._spec.response)

        return await converse(len(request.inputs), ask)

    async def aclose(self) -> None: ...


async def ask_function(
    function: Any, input: Any, keywords: dict[str, Any], timeout: float
) -> Answer:
    # Copies, so that a function which changes its arguments cannot change the next draw.
    input, keywords = copy.deepcopy((input, keywords))
    started = time.perf_counter()
    try:
        async with time_limit(timeout) as deadline:
            result = await call(function, input, **keywords)
    except Exception as error:
        if deadline.expired():
            return Answer(error=f"no answer within {timeout:g} s")
        return Answer(error=f"the function raised {describe(error)}")
    return answer_of(result, time.perf_counter() - started)


def answer_of(result: Any, latency: float) -> Answer:
    if result is None:
        return Answer(flaw="the function returned None", latency=latency)
    try:
        text = result
        if not isinstance(result, str):
            text = json.dumps(result, ensure_ascii=False, default=_jsonable)
    except Exception as error:  # the result's own methods run here
        flaw = f"the function's result is not JSON: {redact(str(error))[:200]}"
        return Answer(flaw=flaw, latency=latency)
    if len(text) > limits.ANSWER_BYTES:
        flaw = f"the answer is over {limits.ANSWER_BYTES // limits.MB} MB"
        return Answer(flaw=flaw, latency=latency)
    return Answer(text.encode(errors="replace").decode(), latency=latency)


def _jsonable(value: Any) -> Any:
    if isinstance(value, Iterator):  # reading it here would be outside the timeout and the latency
        raise TypeError("it is a stream; join its parts, or make it a list")
    return value.tolist() if hasattr(value, "tolist") else to_jsonable_python(value)
