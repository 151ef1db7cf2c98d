"""What a provider's file supplies, and the rules for answers that all providers share."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import field
from typing import TYPE_CHECKING, Any, ClassVar

from cleargate.credentials import Environment
from cleargate.errors import InputError
from cleargate.model.parts import Part
from cleargate.model.trace import Tokens
from cleargate.model.value import slotted_value_class
from cleargate.suite.model_spec import Price
from cleargate.targets.models.protocol import Chat, Message, ToolRequest, ToolResult
from cleargate.traces.values import text_or_none

if TYPE_CHECKING:
    import httpx

Schema = dict[str, Any]
DEFINITION_KEYS = ("$defs", "definitions")

BAD_OUTPUT = "the provider rejected what the model wrote"
CUT_OFF = "the answer was cut off at the token limit"
FILTERED = "the provider's content filter stopped the answer"
REFUSED = "the model refused"


@slotted_value_class
class Completion:
    """A provider's response, in words that suit them all."""

    text: str | None
    flaw: str | None = None
    message: Message | None = None
    requests: tuple[ToolRequest, ...] = ()
    tokens: Tokens = field(default_factory=Tokens)
    model: str | None = None
    system_fingerprint: str | None = None
    id: str | None = None
    interim_texts: tuple[str, ...] = ()
    pricing: dict[str, str] = field(default_factory=dict)
    """How the provider says that it served the call: see `pricing_of`."""


class Dialect(ABC):
    """One provider's wire format, for one model and its parameters. Only `auth` does I/O."""

    base_url: ClassVar[str]
    """The provider's own server, by which its prices are listed."""
    key_name: ClassVar[str]
    needs_key: ClassVar[bool] = True
    other_credentials: ClassVar[str] = ""
    """What `auth` uses, in words for an error."""
    price: ClassVar[Price | None] = None
    """Of all its models, unless the suite states one."""
    body_headers: ClassVar[tuple[str, ...]] = ()
    """Headers that it would ignore, as it takes them in the body, with `_` for `-`."""

    def __init__(self, name: str, params: dict[str, Any]) -> None:
        """Raises InputError for parameters that cannot work."""
        self.name = name
        self.params = params
        self._formats: dict[int, tuple[Schema, dict[str, Any]]] = {}
        for key, fix in (("model", "Name it in `model`."), ("messages", "Use a prompt file.")):
            if key in params:
                raise InputError(f"`params` cannot set `{key}`.", fix)
        if params.get("stream") not in (None, False):
            raise InputError("`params.stream` is set, but answers are read whole.", "Remove it.")
        if not isinstance(params.get("tools", []), list):
            raise InputError("`params.tools` must be a list.", "Write it as the provider takes it.")
        if params.get("n") not in (None, 1):
            fix = "Remove it, and set `gate.draws` or --draws."
            raise InputError("`params.n` must be 1: each try is a request of its own.", fix)

    def location(self, environment: Environment) -> dict[str, str]:
        """Returns the region or project that it needs, by variable. One not set is blank."""
        return {}

    def server(self, environment: Environment) -> str:
        """Returns the base address for a suite that names none."""
        return self.base_url

    @abstractmethod
    def path(self, base: str) -> str:
        """Returns the route, given the path of the base address without a final slash.

        `${NAME}` in it stands for a value of `location`.
        """

    def auth(self, environment: Environment) -> "httpx.Auth | None":
        """Returns what signs requests if there is no key; None if there are no credentials."""
        return None

    def headers(self, key: str | None, url: str) -> dict[str, str]:
        return {"authorization": f"Bearer {key}"} if key else {}

    @abstractmethod
    def body(self, chat: Chat) -> dict[str, Any]: ...

    def output_format(self, contract: Schema) -> dict[str, Any]:
        """Returns what asks for structured output. Raises InputError if that cannot be sent.

        Its schema may say less than the contract, so answers are still validated against that.
        """
        if id(contract) not in self._formats:  # the contract is kept, so its id is never reused
            self._formats[id(contract)] = contract, self._output_format(contract)
        return self._formats[id(contract)][1]

    @abstractmethod
    def _output_format(self, contract: Schema) -> dict[str, Any]: ...

    @abstractmethod
    def part(self, part: Part) -> dict[str, Any]: ...

    def content(self, content: Any) -> Any:
        """Returns the content in the provider's form. What has that form already is unchanged."""
        if not isinstance(content, list):
            return content
        return [self.part(part) if isinstance(part, Part) else part for part in content]

    def message(self, message: Message) -> Message:
        if not isinstance(message.get("content"), list):
            return message
        return message | {"content": self.content(message["content"])}

    @abstractmethod
    def continues(self, prefill: str, text: str) -> bool:
        """Returns whether the text goes on from the assistant's message that ended the request."""

    @abstractmethod
    def read(self, data: Any) -> Completion:
        """Raises ValueError if this is not the provider's form of an answer."""

    @abstractmethod
    def results(self, results: Sequence[ToolResult]) -> list[Message]: ...


def pricing_of(fields: dict[str, Any]) -> dict[str, str]:
    """Returns the fields of a request or a response that choose among a model's prices."""
    return {key: fields[key] for key in ("service_tier", "speed") if text_or_none(fields.get(key))}


def joined_text(parts: list[Any], kind: str = "text") -> str | None:
    """Returns the text of a list of content parts, without the thinking."""
    if not all(isinstance(part, dict) for part in parts):
        raise ValueError("a part of its content is no object")
    texts = [part.get("text") for part in parts if part.get("type") == kind]
    if not all(isinstance(text, str) for text in texts):
        raise ValueError("a text part holds no text")
    return "".join(texts) if texts else None


def types_of(schema: Schema) -> list[str]:
    written = schema.get("type", [])
    return [written] if isinstance(written, str) else list(written)
