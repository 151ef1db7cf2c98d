"""A prompt on a model."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

from cleargate.application.code import load_code
from cleargate.errors import InputError
from cleargate.model.answer import Answer
from cleargate.model.parts import TextPart
from cleargate.model.value import slotted_value_class
from cleargate.suite.attachments import Attachment, attachments_in, with_attachments_as
from cleargate.suite.fixture import Fixture
from cleargate.suite.load import Suite
from cleargate.suite.prompt import Prompt
from cleargate.targets.conversation import conversation_id, converse
from cleargate.targets.http.address import load_auth
from cleargate.targets.models import check_model, open_model
from cleargate.targets.models.protocol import Chat, Message, Model
from cleargate.targets.protocol import TargetSetup
from cleargate.targets.version_files import version_text


@slotted_value_class
class Rendered:
    messages: list[Message]
    timeout: float | None
    follow_ups: tuple[list[Message], ...] = ()
    """The messages that open each later turn."""
    has_files: bool = False

    def __str__(self) -> str:
        return transcript([*self.messages, *chain.from_iterable(self.follow_ups)])


@dataclass
class DrawContext:
    """What all the calls of one draw share."""

    number: int
    timeout: float | None

    @cached_property
    def conversation(self) -> str:
        return conversation_id()


class PromptedModel:
    _model: Model | None = None

    def __init__(self, suite: Suite) -> None:
        self._suite = suite
        self._prompt = prompt = suite.prompt()
        self._schema = output_schema(suite)
        text = "\n".join(filter(None, [prompt.whole, version_text(suite)]))
        self.setup = setup_of(suite, text, (prompt,), self._schema)

    def prepare(self, fixture: Fixture) -> Rendered:
        has_files = bool(attachments_in(fixture.inputs))
        if has_files:
            require_model_sees_files(self._suite, fixture)
        later = tuple([self._follow_up(fixture.input, input) for input in fixture.follow_ups])
        return Rendered(self._prompt.to_send(fixture.input), fixture.timeout, later, has_files)

    async def open(self, cache: Path | None) -> None:
        with self._suite.at("target", "model"):
            self._model = model_of(self._suite, cache)
            await self._model.open()

    async def answer(self, request: Rendered, number: int) -> Answer:
        messages: list[Message] = list(request.messages)
        draw = DrawContext(number, request.timeout)
        if not (request.follow_ups or request.has_files):
            return await self._turn(messages, draw)

        async def ask(earlier: Sequence[Answer]) -> Answer:
            if earlier and earlier[-1].ends_in_call:
                name = earlier[-1].tool_calls[-1].name
                return Answer(flaw=f"the turn before called {name}, which has no result", cost=0)
            if earlier:
                messages.append({"role": "assistant", "content": earlier[-1].text})
                messages.extend(request.follow_ups[len(earlier) - 1])
            try:
                messages[:] = with_files_read(messages)
            except InputError as error:
                return Answer(error=error.cause.removesuffix("."))
            return await self._turn(messages, draw)

        return await converse(1 + len(request.follow_ups), ask)

    async def aclose(self) -> None:
        if self._model:
            await self._model.aclose()

    async def _turn(self, messages: list[Message], draw: DrawContext) -> Answer:
        assert self._model
        chat = Chat(messages, self._schema, timeout=draw.timeout)
        reply = await self._model.ask(chat, draw.number)
        return reply.answer

    def _follow_up(self, first: Any, input: Any) -> list[Message]:
        if isinstance(input, str) and not isinstance(first, str):
            return [{"role": "user", "content": input}]
        messages = self._prompt.follow_up(input)
        if not messages or messages[-1]["role"] != "user":
            cause = "it has turns, but the prompt's last message is not the user's."
            raise InputError(cause, "End the prompt with the user's message.")
        return messages


def transcript(messages: Sequence[Message]) -> str:
    return "\n\n".join(map(_show_message, messages))


def _show_message(message: Message) -> str:
    content = message.get("content") or ""
    parts = list(content) if isinstance(content, list) else [content]
    other_fields = {key: value for key, value in message.items() if key not in ("role", "content")}
    if other_fields:
        parts.append(other_fields)
    return f"[{message['role']}]\n" + "\n".join(map(_show_part, parts)).rstrip()


def _show_part(part: Any) -> str:
    if isinstance(part, Attachment):
        return part.label()
    if isinstance(part, TextPart):
        return part.text
    return part if isinstance(part, str) else json.dumps(part, ensure_ascii=False)


def with_files_read(messages: list[Message]) -> list[Message]:
    """Files are read only as they are sent, so that a dataset of images need not fit in memory."""
    return list(with_attachments_as(messages, Attachment.part))


def require_model_sees_files(suite: Suite, fixture: Fixture) -> None:
    if str(suite.spec.target.model).startswith("local/") and attachments_in(fixture.inputs):
        cause = "its input has a file, but a local model reads only text."
        raise InputError(cause, "Use a hosted model, or skip the fixture with `models`.")


def model_of(suite: Suite, cache: Path | None) -> Model:
    spec = suite.spec.target
    return open_model(
        spec, suite.environment, suite.home, concurrency=spec.concurrency, cache=cache
    )


def setup_of(
    suite: Suite,
    text: str | None,
    prompts: tuple[Prompt, ...],
    schema: dict[str, Any] | None,
    step_schemas: Sequence[dict[str, Any]] = (),
) -> TargetSetup:
    """Returns the setup of a target that may ask a model. Refuses a model that cannot work."""
    spec = suite.spec.target
    if spec.model:
        with suite.at("target", "model"):
            check_model(spec)
            if spec.script:
                load_code(spec.script, suite.home)
        with suite.at("target", "structured_output"):
            check_model(spec, filter(None, [schema, *step_schemas]))
        if spec.auth:
            with suite.at("target", "auth"):
                load_auth(spec.auth, suite.home)
    names: frozenset[str] | None = None
    if not any(step.python for step in spec.chain):
        names = frozenset().union(*(prompt.names for prompt in prompts))
    model = spec if spec.model else None
    return TargetSetup(spec.prompt, text, prompts, model, schema, variables=names)


def output_schema(suite: Suite) -> dict[str, Any] | None:
    """Returns the schema that goes to the model, if production sends one."""
    if not suite.spec.target.structured_output:
        return None
    if not suite.output_contract:
        with suite.at("target", "structured_output"):
            raise InputError("there is no output_contract to send.", "Add one, or remove this key.")
    return suite.output_contract.schema
