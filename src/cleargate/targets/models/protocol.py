"""One question to a chat model and its reply, in words that suit every provider."""

from collections.abc import Sequence
from dataclasses import field
from itertools import takewhile
from typing import Any, Protocol

from cleargate.model.answer import Answer
from cleargate.model.parts import ImagePart, Part, TextPart
from cleargate.model.value import slotted_value_class, value_class

Message = dict[str, Any]


def opening_instructions(messages: Sequence[Message]) -> list[Message]:
    """Returns the system's and the developer's messages that come before any other."""
    return list(takewhile(lambda message: message["role"] in ("system", "developer"), messages))


@value_class
class Tool:
    name: str
    description: str
    parameters: dict[str, Any]
    """JSON Schema."""
    options: dict[str, Any] = field(default_factory=dict)
    """The provider's own keys, such as `strict`."""

    def described(self, schema_key: str) -> dict[str, Any]:
        """Returns the tool as a request lists it. Providers differ in the key of its schema."""
        named = {"name": self.name, "description": self.description}
        return {**named, schema_key: self.parameters, **self.options}


@value_class
class ToolRequest:
    id: str
    name: str
    arguments: Any
    """A mapping; or the text as the model wrote it, if that is no JSON object."""


@value_class
class ToolResult:
    request: ToolRequest
    text: str
    failed: bool = False
    images: tuple[ImagePart, ...] = ()

    @property
    def content(self) -> str | list[Part]:
        return [TextPart(self.text), *self.images] if self.images else self.text


@slotted_value_class
class Chat:
    messages: Sequence[Message]
    """`{role, content}`, whose content is text or a list of `Part`s; or a provider's own, from
    `Reply.message` and `Model.results`."""
    schema: dict[str, Any] | None = None
    """Ask for structured output that follows this contract."""
    tools: Sequence[Tool] = ()
    timeout: float | None = None
    """In place of the suite's."""


@slotted_value_class
class Reply:
    answer: Answer
    message: Message | None = None
    """The assistant's message as the provider sent it, to send back unchanged."""
    requests: tuple[ToolRequest, ...] = ()


class Model(Protocol):
    async def open(self) -> None:
        """Do the slow start-up, such as loading a local model. Call it before the first `ask`."""

    async def ask(self, chat: Chat, number: int) -> Reply:
        """Ask, with retries. `number` counts a fixture's draws from 0, and keys the cache.

        A call that brought nothing has `answer.error`. A fault that cannot recover raises Outage.
        """

    def results(self, results: Sequence[ToolResult]) -> list[Message]:
        """Returns the messages that hand the results of tools back to this model."""

    async def aclose(self) -> None: ...
