"""The keys that name a model and say how to call it, for a target or for a judge."""

from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, field_validator

from cleargate.files.document import plain
from cleargate.suite.entry_points import PROVIDER_GROUP, Plugin, as_invalid_value, find_plugin
from cleargate.suite.section import Number, Settings, Text

BUILT_IN_PROVIDERS = (
    *("openai", "anthropic", "gemini", "groq", "ollama", "openrouter", "bedrock", "vertex"),
    *("local", "scripted"),
)


def _address(text: str) -> str:
    parts = urlsplit(text)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError("must be an address that starts with http:// or https://")
    return text


def _plugin_of(model: str | None) -> Plugin | None:
    provider, slash, _ = (model or "").partition("/")
    if not slash or provider in BUILT_IN_PROVIDERS:
        return None
    return find_plugin(PROVIDER_GROUP, provider)


Address = Annotated[Text, AfterValidator(_address)]
Data = Annotated[dict[str, Any], AfterValidator(plain)]
Positive = Annotated[Number, Field(gt=0)]


class Price(Settings):
    """US dollars for a million tokens."""

    input: Annotated[Number, Field(ge=0)]
    output: Annotated[Number, Field(ge=0)]


class ModelSpec(Settings):
    model: Text | None = None
    """PROVIDER/NAME, such as openai/NAME (any compatible server), bedrock/NAME or local/NAME."""
    base_url: Address | None = None
    """The server, if it is not the provider's own. A loopback server needs no key."""
    api: Literal["chat", "responses"] | None = None
    """For an openai/ model: Chat Completions, which is the default, or the Responses API."""
    auth: Text | None = None
    """file.py:name of an httpx.Auth, which signs each request in place of a key."""
    params: Data = Field(default_factory=dict)
    """Sent as written. Nothing that is not written is sent."""
    headers: dict[str, Text] = Field(default_factory=dict)
    """Extra request headers. Take secrets from the environment: ${NAME}."""
    timeout: Positive = 60
    """Seconds for a whole call."""
    requests_per_minute: Positive | None = None
    price: Price | None = None
    """For a model whose price is not public."""

    @field_validator("model")
    @classmethod
    def _plugin_loads(cls, model: str | None) -> str | None:
        with as_invalid_value():
            _plugin_of(model)
        return model

    @property
    def script(self) -> str | None:
        """`file.py:name`, if a function stands in for the model."""
        provider, _, name = (self.model or "").partition("/")
        return name if provider == "scripted" else None

    @property
    def plugin(self) -> Plugin | None:
        """The provider, if another package adds it."""
        return _plugin_of(self.model)

    @property
    def plugin_release(self) -> str | None:
        plugin = self.plugin
        return plugin.release if plugin else None
