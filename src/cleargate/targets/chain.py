"""A chain: prompts and functions in order, each of which sees the outputs before it."""

import asyncio
import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from jinja2 import UndefinedError

from cleargate.application.code import describe
from cleargate.errors import InputError, suggest
from cleargate.model.answer import Answer
from cleargate.model.value import value_class
from cleargate.suite.checks.differences import show
from cleargate.suite.checks.parse import Violation, as_value, parse_json, parse_text
from cleargate.suite.contract import Contract, load_contract
from cleargate.suite.fixture import Fixture
from cleargate.suite.load import Suite
from cleargate.suite.prompt import Prompt
from cleargate.suite.target import StepSpec
from cleargate.targets.application_answer import with_own_report
from cleargate.targets.conversation import (
    MEMORY,
    Turns,
    blamed_on,
    conversation_id,
    converse,
    failed,
    memory_of,
    total,
)
from cleargate.targets.function import UserFunction
from cleargate.targets.models.protocol import Chat, Model
from cleargate.targets.prompted import (
    model_of,
    output_schema,
    require_model_sees_files,
    setup_of,
    transcript,
    with_files_read,
)
from cleargate.targets.protocol import TargetSetup
from cleargate.targets.version_files import version_text

_PARAMETERS_FIX = (
    "It gets the input, then by name any earlier step's output and any of target.settings."
)


@value_class
class ChainStep:
    spec: StepSpec
    contract: Contract | None
    prompt: Prompt | None = None
    function: UserFunction | None = None
    keywords: tuple[str, ...] = ()
    """The earlier steps, the settings and the memory that the function takes."""

    @property
    def remembers(self) -> bool:
        if not self.prompt:
            return any(name in MEMORY for name in self.keywords)
        return "history" in self.prompt.names


@value_class
class ChainTurn:
    input: Any
    memory: dict[str, Any]
    timeout: float


class Chain:
    _model: Model | None = None

    def __init__(self, suite: Suite) -> None:
        self._suite = suite
        self._spec = spec = suite.spec.target
        self._steps = [_load_step(suite, index) for index in range(len(spec.chain))]
        taken = {name for step in self._steps for name in step.keywords}
        for name in spec.settings.keys() - taken:
            with suite.at("target", "settings", name):
                fix = f"Add it as a parameter of a step's function. {suggest(name, taken)}"
                raise InputError(f"no step takes the setting {name!r}.", fix)
        last = self._steps[-1]
        sends_output_contract = last.prompt and not last.contract
        self._schema = output_schema(suite) if sends_output_contract else None
        self.setup = _setup(suite, self._steps, self._schema)

    def prepare(self, fixture: Fixture) -> Turns:
        if fixture.follow_ups and not any(step.remembers for step in self._steps):
            fix = "Use history in a step's prompt, or as a parameter of a step's function."
            raise InputError("it has turns, but no step could remember the earlier ones.", fix)
        require_model_sees_files(self._suite, fixture)
        inputs = fixture.inputs
        previews = [
            self._preview(input, is_follow_up=turn > 0) for turn, input in enumerate(inputs)
        ]
        return Turns(inputs, fixture.timeout or self._spec.timeout, "\n\n".join(previews))

    def _preview(self, input: Any, *, is_follow_up: bool) -> str:
        memory = _memory_for_prompt(input, {"history": [], "conversation": "<conversation>"})
        pending = []
        if is_follow_up and "history" in memory:
            pending.append("history")
        shown: dict[str, str] = {}
        for step in self._steps:
            name = step.spec.name
            if step.prompt:
                shown[name] = transcript(rehearse(step.prompt, input, [*pending, *shown], memory))
            else:
                arguments = [json.dumps(input, ensure_ascii=False), *step.keywords]
                shown[name] = f"{step.spec.python}({', '.join(arguments)})"
        for name in list(shown)[:-1]:
            if isinstance(input, dict) and name in input:
                cause = f"its input has {name}, which the step of that name would hide."
                raise InputError(cause, "Rename the step.")
        return "\n\n".join(f"== {name} ==\n{text}" for name, text in shown.items())

    async def open(self, cache: Path | None) -> None:
        if self._spec.model:
            with self._suite.at("target", "model"):
                self._model = model_of(self._suite, cache)
                await self._model.open()

    async def answer(self, request: Turns, number: int) -> Answer:
        conversation = conversation_id()

        async def ask(earlier: Sequence[Answer]) -> Answer:
            memory = memory_of(request.inputs, earlier, conversation)
            turn = ChainTurn(request.inputs[len(earlier)], memory, request.timeout)
            return await self._turn(turn, number)

        async with self._suite.host.one_try():
            return await converse(len(request.inputs), ask)

    async def _turn(self, turn: ChainTurn, number: int) -> Answer:
        outputs: dict[str, Any] = {}
        parts: dict[str, Answer] = {}
        for step in self._steps:
            name = step.spec.name
            part = await self._ask(step, turn, outputs, number)
            if not failed(part):
                part, outputs[name] = self._held_to_contract(step, part)
            parts[name] = blamed_on(part, f"step {name}")
            if failed(part):
                break
        earlier = {name: part.text or "" for name, part in list(parts.items())[:-1]}
        answer = replace(total(list(parts.values())), steps=earlier)
        if self._spec.model and answer.model_calls is None:  # it ended before its first prompt
            return replace(answer, cost=0.0, model_calls=0)
        return answer

    async def aclose(self) -> None:
        if self._model:
            await self._model.aclose()
        await asyncio.to_thread(self._suite.host.close)

    async def _ask(
        self, step: ChainStep, turn: ChainTurn, outputs: dict[str, Any], number: int
    ) -> Answer:
        is_last = step is self._steps[-1]
        if step.function:
            known = turn.memory | self._spec.settings | outputs
            keywords = {name: known[name] for name in step.keywords}
            answer = await step.function.ask(turn.input, keywords, turn.timeout)
            return with_own_report(answer, self._spec) if is_last else answer
        assert self._model
        assert step.prompt
        try:
            variables = _memory_for_prompt(turn.input, turn.memory) | outputs
            messages = step.prompt.to_send(turn.input, variables)
        except InputError as error:
            why = error.__context__ or error.cause
            flaw = f"its prompt cannot be filled from the earlier steps: {why}"
            return Answer(flaw=flaw, cost=0, model_calls=0)
        try:
            messages = with_files_read(messages)
        except InputError as error:
            return Answer(error=error.cause.removesuffix("."))
        schema = self._schema if is_last else None
        if self._spec.structured_output and step.contract:
            schema = step.contract.schema
        reply = await self._model.ask(Chat(messages, schema, timeout=turn.timeout), number)
        return reply.answer

    def _held_to_contract(self, step: ChainStep, answer: Answer) -> tuple[Answer, Any]:
        """Returns the step's answer, and its output as later steps see it."""
        try:
            output = _output(step, answer.text or "", lenient=self._spec.parse == "lenient")
            if step.contract and (breach := step.contract.breach(output)):
                raise Violation(breach)
            if step.spec.sources:
                answer = replace(answer, sources=_passages(output))
        except Violation as violation:
            return replace(answer, flaw=str(violation)), None
        except Exception as fault:  # a user's pydantic validator
            return replace(answer, error=f"its contract raised {describe(fault)}"), None
        return answer, output


def _memory_for_prompt(input: Any, memory: dict[str, Any]) -> dict[str, Any]:
    """Returns the memory without the input's keys: an input's own `history` keeps its name."""
    if not isinstance(input, dict):
        return memory
    return {name: value for name, value in memory.items() if name not in input}


def _output(step: ChainStep, text: str, *, lenient: bool) -> Any:
    if step.contract and step.contract.schema.get("type") == "string":
        return parse_text(text, lenient=lenient) if step.prompt else text
    if step.contract or step.spec.sources:
        return parse_json(text, lenient=lenient)
    return parse_text(text, lenient=lenient) if step.prompt else as_value(text)


def _passages(output: Any) -> tuple[Any, ...]:
    if not isinstance(output, list):
        raise Violation(f"its output is {show(output)}, not a list of passages")
    for passage in output:
        has_id = isinstance(passage, dict) and "id" in passage
        if not has_id or not isinstance(passage.get("text"), str):
            raise Violation(f"the passage {show(passage)} needs an id and a text")
    return tuple(output)


def _load_step(suite: Suite, index: int) -> ChainStep:
    target = suite.spec.target
    spec = target.chain[index]
    with suite.at("target", "chain", index, "contract"):
        contract = None
        if spec.contract is not None:
            contract = load_contract(spec.contract, suite.folder, suite.host)
    with suite.at("target", "chain", index):
        if not spec.python:
            return ChainStep(spec, contract, suite.prompt(spec.prompts, spec.prompt))
        function = UserFunction(suite, spec.python)
        parameters = function.keywords
        offered = [*(earlier.name for earlier in target.chain[:index]), *target.settings]
        keywords = tuple(name for name in offered if name in parameters or "**" in parameters)
        keywords += tuple(name for name in MEMORY if name in parameters and name not in offered)
        function.require_keywords(keywords, _PARAMETERS_FIX)
    return ChainStep(spec, contract, None, function, keywords)


def _setup(suite: Suite, steps: Sequence[ChainStep], schema: Any) -> TargetSetup:
    prompts = {step.spec.name: step.prompt for step in steps if step.prompt}
    if len(prompts) == 1:
        texts = [prompt.whole for prompt in prompts.values()]
    else:
        texts = [f"== {name} ==\n{prompt.whole}" for name, prompt in prompts.items()]
    text = "\n".join(filter(None, [*texts, version_text(suite)])) or None
    step_schemas = []
    if suite.spec.target.structured_output:
        step_schemas = [step.contract.schema for step in steps if step.prompt and step.contract]
    return setup_of(suite, text, tuple(prompts.values()), schema, step_schemas)


class _Pending(str):
    """Stands for an output that is not known yet: it has every field, and one item."""

    __slots__ = ()

    def __getattr__(self, name: str) -> "_Pending":
        if name.startswith("_"):
            raise AttributeError(name)
        return self[name]

    def __getitem__(self, key: Any) -> "_Pending":
        if isinstance(key, slice):
            return self
        return _Pending(f"{str(self)[:-1]}.{key}>")  # <step> becomes <step.key>

    def __iter__(self) -> Iterator["_Pending"]:
        yield self[0]


def rehearse(
    prompt: Prompt, input: Any, earlier: Iterable[str], known: dict[str, Any]
) -> list[dict[str, Any]]:
    """Returns the messages, with `<step>` for each earlier output.

    Raises InputError for a missing name.
    """
    try:
        return prompt.render(input, known | {name: _Pending(f"<{name}>") for name in earlier})
    except InputError as error:
        fault = error.__context__
        lacks_a_name = " is undefined" in str(fault) or str(fault).startswith("'dict object'")
        if not earlier or (isinstance(fault, UndefinedError) and lacks_a_name):
            raise
    # The template computes with an earlier output, so only the real one can tell.
    return [{"role": "template", "content": prompt.text}]
