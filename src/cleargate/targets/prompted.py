"""A prompt on a model."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cleargate.errors import InputError
from cleargate.model.answer import Answer
from cleargate.model.parts import Part, TextPart
from cleargate.suite.code import load_code
from cleargate.suite.fixture import Fixture
from cleargate.suite.load import Suite
from cleargate.suite.prompt import Prompt
from cleargate.targets.conversation import conversation_id, converse
from cleargate.targets.http.auth import load_auth
from cleargate.targets.models import check_model, open_model
from cleargate.targets.models.protocol import Chat, Message, Model
from cleargate.targets.protocol import TargetSetup
from cleargate.targets.version_files import version_text


@dataclass(frozen=True, slots=True)
class Rendered:
    messages: list[Message]
    timeout: float | None
    follow_ups: tuple[dict[str, str], ...] = ()
    """The message that opens each later turn."""

    def __str__(self) -> str:
        return transcript([*self.messages, *self.follow_ups])


@dataclass(frozen=True, slots=True)
class Asking:
    """What all the calls of one draw share."""

    number: int
    timeout: float | None
    conversation: str


class PromptedModel:
    _model: Model | None = None

    def __init__(self, suite: Suite) -> None:
        self._suite = suite
        self._prompt = prompt = suite.prompt()
        self._schema = output_schema(suite)
        text = "\n".join(filter(None, [prompt.text, version_text(suite)]))
        self.setup = setup_of(suite, text, (prompt,), self._schema)

    def prepare(self, fixture: Fixture) -> Rendered:
        later = tuple(self._follow_up(fixture.input, input) for input in fixture.follow_ups)
        return Rendered(self._prompt.to_send(fixture.input), fixture.timeout, later)

    async def open(self, cache: Path | None) -> None:
        with self._suite.at("target", "model"):
            self._model = model_of(self._suite, cache)
            await self._model.open()

    async def answer(self, request: Rendered, number: int) -> Answer:
        messages: list[Message] = list(request.messages)
        draw = Asking(number, request.timeout, conversation_id())

        async def ask(earlier: Sequence[Answer]) -> Answer:
            if earlier and earlier[-1].ends_in_call:
                name = earlier[-1].tool_calls[-1].name
                return Answer(flaw=f"the turn before called {name}, which has no result", cost=0)
            if earlier:
                messages.append({"role": "assistant", "content": earlier[-1].text})
                messages.append(request.follow_ups[len(earlier) - 1])
            return await self._turn(messages, draw)

        return await converse(1 + len(request.follow_ups), ask)

    async def aclose(self) -> None:
        if self._model:
            await self._model.aclose()

    async def _turn(self, messages: list[Message], draw: Asking) -> Answer:
        assert self._model
        chat = Chat(messages, self._schema, timeout=draw.timeout)
        return (await self._model.ask(chat, draw.number)).answer

    def _follow_up(self, first: Any, input: Any) -> dict[str, str]:
        if isinstance(input, str) and not isinstance(first, str):
            return {"role": "user", "content": input}
        message = self._prompt.follow_up(input)
        if message["role"] != "user":
            cause = "it has turns, but the prompt's last message is not the user's."
            raise InputError(cause, "End the prompt with the user's message.")
        return message


def transcript(messages: Sequence[Message]) -> str:
    return "\n\n".join(f"[{one['role']}]\n{_shown(one['content']).rstrip()}" for one in messages)


def _shown(content: str | list[Part]) -> str:
    if isinstance(content, str):
        return content
    return "\n".join(
        one.text if isinstance(one, TextPart) else f"<{one.media_type}, {len(one.data):,} bytes>"
        for one in content
    )


def model_of(suite: Suite, cache: Path | None) -> Model:
    spec = suite.spec.target
    return open_model(
        spec, suite.environment, suite.folder, concurrency=spec.concurrency, cache=cache
    )


def setup_of(
    suite: Suite,
    text: str | None,
    prompts: tuple[Prompt, ...],
    schema: dict[str, Any] | None,
    step_schemas: Sequence[dict[str, Any]] = (),
) -> TargetSetup:
    """Of a target that may ask the suite's model. Refuses a model that cannot work."""
    spec = suite.spec.target
    if spec.model:
        with suite.at("target", "model"):
            check_model(spec)
            if spec.script:
                load_code(spec.script, suite.folder)
        with suite.at("target", "structured_output"):
            check_model(spec, filter(None, [schema, *step_schemas]))
        if spec.auth:
            with suite.at("target", "auth"):
                load_auth(spec.auth, suite.folder)
    return TargetSetup(spec.prompt, text, prompts, spec if spec.model else None, schema)


def output_schema(suite: Suite) -> dict[str, Any] | None:
    """The schema that goes to the model, if production sends one."""
    if not suite.spec.target.structured_output:
        return None
    if not suite.output_contract:
        with suite.at("target", "structured_output"):
            raise InputError("there is no output_contract to send.", "Add one, or remove this key.")
    return suite.output_contract.schema
