"""The keys of what a target reaches outside this process: an HTTP endpoint, an MCP server."""

import shlex
from typing import Annotated, Any, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from cleargate.files.document import plain
from cleargate.suite.model import Address
from cleargate.suite.section import Section, Text, Texts

STDIO = "stdio:"


def _staging(text: str) -> str:
    if text.startswith(STDIO):
        return STDIO + shlex.join(shlex.split(text.removeprefix(STDIO)))
    parts = urlsplit(text)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError(f"must start with http://, https:// or {STDIO}")
    if "*" in text:
        raise ValueError("cannot hold a wildcard\nList each host. One covers the paths under it.")
    return text


def _words(value: object) -> object:
    return shlex.split(value) if isinstance(value, str) else value


Staging = Annotated[Text, AfterValidator(_staging)]


class HttpSpec(Section):
    """An endpoint that answers a POST of JSON, such as an n8n webhook."""

    url: Address
    """It may hold {{ version }}."""
    body: Annotated[Any, AfterValidator(plain)] = "{{ input }}"
    """JSON whose texts are templates. A text that is one {{ value }} keeps that value's type."""
    headers: dict[str, Text] = Field(default_factory=dict)
    """They may hold {{ version }}. Take secrets from the environment: ${NAME}."""
    read_only: bool = False
    """A request changes nothing, so it may go to any address, and may be sent again."""

    @classmethod
    def expand(cls, value: Any) -> Any:
        return {"url": value} if isinstance(value, str) else value


class McpSpec(Section):
    """A live MCP server, whose tools the agent may call."""

    url: Address | None = None
    """A server that speaks Streamable HTTP."""
    headers: dict[str, Text] = Field(default_factory=dict)
    command: Annotated[
        tuple[Text, ...], BeforeValidator(_words, json_schema_input_type=list[str] | str)
    ] = ()
    """A server to start in the suite's folder. `python` is the one that runs cleargate."""
    env: dict[str, Text] = Field(default_factory=dict)
    """Variables for the command. It inherits only PATH, HOME and the like."""
    tools: Texts = ()
    """The tools that the model is offered; all, unless some are named."""
    read_only: bool = False
    """None of its tools changes anything."""
    read_only_tools: Texts = ()
    """These tools change nothing."""

    @property
    def address(self) -> str:
        """As `staging` would list it."""
        return self.url or STDIO + shlex.join(self.command)

    @classmethod
    def expand(cls, value: Any) -> Any:
        return {"url": value} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if bool(self.url) == bool(self.command):
            raise ValueError("must have either a url or a command\nGive it one of them.")
        for key, other in (("url", "env"), ("command", "headers")):
            if getattr(self, key) and getattr(self, other):
                raise ValueError(f"has {key}, so {other} would do nothing\nRemove one of them.")
        return self
