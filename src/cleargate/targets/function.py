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
from cleargate.suite.attachments import with_attachments_as
from cleargate.suite.code import describe, keywords_of, load_code, require_signature
from cleargate.suite.fixture import Fixture
from cleargate.suite.load import Suite
from cleargate.suite.loaded_files import answering
from cleargate.targets.arguments import Arguments
from cleargate.targets.conversation import MEMORY, Turns, conversation_id, converse, history
from cleargate.targets.event_loop import call, time_limit
from cleargate.targets.own_report import with_own_report
from cleargate.targets.protocol import TargetSetup
from cleargate.targets.version_files import version_text

_GETS = (
    "It gets the fixture's input, and each of target.settings as a keyword. To give it each key "
    "of the input as a keyword, set target.arguments: keywords."
)


class Function:
    def __init__(self, suite: Suite) -> None:
        self._spec = spec = suite.spec.target
        assert spec.python
        with suite.at("target", "python"):
            self._function = load_code(spec.python, suite.folder)
            named = keywords_of(self._function, spec.python)
            self._arguments = spec.arguments and Arguments(
                self._function, spec.python, spec.arguments
            )
            self._memory = [one for one in MEMORY if one in named and one not in spec.settings]
            if spec.arguments != "keywords":
                given = [*spec.settings, *self._memory]
                require_signature(self._function, spec.python, given, _GETS)
        self._project = suite.project
        self.setup = TargetSetup(spec.prompt, version_text(suite))

    def prepare(self, fixture: Fixture) -> Turns:
        if fixture.follow_ups and not self._memory:
            cause = f"it has turns, but {self._spec.python} could not remember the earlier ones."
            raise InputError(cause, "Give the function a parameter history, or conversation.")
        inputs = fixture.inputs
        if self._arguments:
            with self._project.running(), answering():  # a model's validators run here
                for input in inputs:
                    self._arguments.of(input, dict.fromkeys(self._memory) | self._spec.settings)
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
            answer = await ask_function(
                self._function, input, keywords, request.timeout, self._arguments
            )
            return with_own_report(answer, self._spec)

        return await converse(len(request.inputs), ask)

    async def aclose(self) -> None: ...


async def ask_function(
    function: Any,
    input: Any,
    keywords: dict[str, Any],
    timeout: float,
    arguments: Arguments | None = None,
) -> Answer:
    # Copies, so that a function which changes its arguments cannot change the next draw.
    input, keywords = copy.deepcopy((input, keywords))
    started = time.perf_counter()
    try:
        async with time_limit(timeout) as deadline:
            if arguments:
                with answering():
                    given, keywords = arguments.of(input, keywords)
            else:
                given = [with_attachments_as(input, lambda file: file.path)]
            result = await call(function, *given, **keywords)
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
