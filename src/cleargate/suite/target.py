"""The keys of a suite's `target`."""

import re
import shlex
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeGuard
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, PlainValidator, model_validator

from cleargate import limits
from cleargate.application.imports import module_files
from cleargate.files.document import plain
from cleargate.suite.checks.matchers import Pattern
from cleargate.suite.model_spec import Address, Data, ModelSpec
from cleargate.suite.section import Number, Settings, Text, Texts, Whole, one_or_many
from cleargate.suite.template import Syntax

STDIO = "stdio:"
_CODE = (".py", ".js", ".mjs", ".cjs", ".ts", ".sh", ".rb")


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


class HttpSpec(Settings):
    """An endpoint that answers a POST of JSON, such as an n8n webhook."""

    url: Address
    """It may hold {{ version }}."""
    body: Annotated[Any, AfterValidator(plain)] = "{{ input }}"
    """JSON whose texts are templates. A text that is one {{ value }} keeps that value's type."""
    headers: dict[str, Text] = Field(default_factory=dict)
    """They may hold {{ version }}. Take secrets from the environment: ${NAME}."""
    auth: Text | None = None
    """file.py:name of an httpx.Auth, which signs each request."""
    stream: Literal[False] | Text | None = None
    """For an answer in pieces: the field of each to join, or $ for all of it. false: no stream."""
    read_only: bool = False
    """A request changes nothing, so it may go to any address, and may be sent again."""

    @classmethod
    def expand(cls, value: Any) -> Any:
        return {"url": value} if isinstance(value, str) else value


class TracesSpec(Settings):
    """An OTLP/HTTP receiver, which listens while a run lasts."""

    host: Text = "127.0.0.1"
    """0.0.0.0 also hears containers and other machines."""
    port: Annotated[Whole, Field(ge=1, le=65535)] = 4318
    wait: Annotated[Number, Field(gt=0, le=300)] = 10
    """The most seconds to wait for an answer's spans."""

    @classmethod
    def expand(cls, value: Any) -> Any:
        """Reads true, a port, HOST:PORT or the address that the application sends to."""
        if value is True:
            return {}
        if isinstance(value, int) or (isinstance(value, str) and value.isdecimal()):
            return {"port": int(value)}
        if not isinstance(value, str):
            return value
        address = urlsplit(value if "//" in value else f"//{value}")
        if address.scheme not in ("", "http"):
            raise ValueError("must be a port or a plain http:// address\nThe receiver has no TLS.")
        written = {"host": address.hostname, "port": address.port}
        return {key: part for key, part in written.items() if part is not None}


class McpSpec(Settings):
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
    instructions: bool | None = None
    """Whether production adds the server's instructions to the system message."""
    read_only: bool = False
    """None of its tools changes anything."""
    read_only_tools: Texts = ()
    """These tools change nothing."""

    def programs(self, folder: Path) -> Iterator[tuple[Path, Path]]:
        """Yields each file of code that the command names, with the folder that it imports from.
        Other files are left out: a database changes with each run."""
        for before, word in pairwise(("", *self.command)):
            if before == "-m":
                yield from ((file, folder) for file in module_files(f"{word}.__main__", folder))
            elif word.endswith(_CODE) and (folder / word).is_file():
                yield folder / word, (folder / word).parent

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


def _contract(value: object) -> object:
    if isinstance(value, dict | str | None):
        return plain(value)
    raise ValueError("must be a JSON Schema, the path of one, or a pydantic model as module:Model")


def _one_line(text: str) -> str:
    if not text.isprintable() or len(text) > 100:
        raise ValueError("must be one line of at most 100 characters")
    return text


def _variable(text: str) -> str:
    if not text.isidentifier() or text == "input":
        raise ValueError("must be one word other than input\nLater steps use it as a variable.")
    return text


def _tool(value: object) -> object:
    if value and isinstance(value, dict | str):
        return plain(value)
    raise ValueError("must be file.py:function, a tool's schema, or a JSON or YAML file of schemas")


def is_tool_function(entry: str | dict[str, Any]) -> TypeGuard[str]:
    """Whether an entry of `tools` names code to run, and not a schema or a file of them."""
    return isinstance(entry, str) and not entry.lower().endswith((".json", ".yaml", ".yml"))


ToolSpec = Annotated[
    str | dict[str, Any], PlainValidator(_tool, json_schema_input_type=str | dict[str, Any])
]
Name = Annotated[Text, AfterValidator(_one_line)]
ContractSpec = Annotated[
    dict[str, Any] | str | None,
    PlainValidator(_contract, json_schema_input_type=dict[str, Any] | str),
]


class StepSpec(Settings):
    """One step of a chain: a prompt on the target's model, or a function."""

    name: Annotated[Text, AfterValidator(_variable)]
    """Later steps see its output under this name."""
    prompts: Text | None = None
    """Its folder of versioned prompt files."""
    prompt: Name | None = None
    """Holds this step to one version, whichever version runs."""
    python: Text | None = None
    """file.py:function. It gets the input, and the steps and settings that it names."""
    contract: ContractSpec = None
    sources: bool = False
    """Its output is the list of retrieved passages, best first."""

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if bool(self.prompts) == bool(self.python):
            fix = "Give it prompts: FOLDER, or python: app.py:f."
            raise ValueError(f"must be either a prompt or a function\n{fix}")
        if self.python and self.prompt:
            raise ValueError("has python, so prompt would do nothing\nRemove one of them.")
        return self


class ResponseSpec(Settings):
    """Where things are in the JSON that a function or an endpoint returns, as dotted names."""

    answer: Text | None = None
    """The whole of it, unless this is given."""
    tool_calls: Text | None = "tool_calls"
    sources: Text | None = "sources"
    version: Text | None = None
    """Says which version answered. Any other than the one that was asked for gives no verdict."""


class ExtractSpec(Settings):
    """Where production finds the answer in a longer text. The last such place counts."""

    tag: Annotated[Text, Field(pattern=r"^[\w:.-]+$")] | None = None
    """The answer is between <tag> and </tag>."""
    pattern: Pattern | None = None
    """The answer is the first group of this regular expression."""

    @property
    def expression(self) -> str:
        if self.tag is None:
            return str(self.pattern)
        name = re.escape(self.tag)
        return rf"(?s)<{name}(?:\s[^<>]*)?>((?:(?!<{name}[\s>]).)*?)</{name}\s*>"

    def __str__(self) -> str:
        return f"<{self.tag}>" if self.tag else f"/{self.pattern}/"

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if bool(self.tag) == bool(self.pattern):
            raise ValueError("must have either a tag or a pattern\nGive it one of them.")
        return self


class TargetSpec(ModelSpec):
    """What answers."""

    prompts: Text = "prompts"
    """The folder of <version>.md (one user message) or <version>.yaml (a list of messages)."""
    prompt: Name | None = None
    """The version that runs unless --prompt names another."""
    prompt_file: Text | None = None
    """One file that is edited in place, in place of prompts. Its version is its hash."""
    template: Syntax = "jinja"
    """How the prompt is filled: format is str.format, replace is {name} alone, dollar is $name."""
    user: Text | None = None
    """The user's message, such as "{{ text }}". The prompt is then the system's."""
    front_matter: Literal["send", "skip"] | None = None
    """What production does with a block of settings between --- lines, at the top of a prompt."""
    structured_output: bool = False
    """Send the output contract to the model as a schema. Set it only if production does."""
    parse: Literal["strict", "lenient"] = "strict"
    """lenient is for applications that unwrap code fences and thinking text."""
    extract: ExtractSpec | None = None
    """Takes the answer out of a tag or a pattern, before it is checked."""
    concurrency: Annotated[Whole, Field(ge=1, le=1024)] = 8
    python: Text | None = None
    """file.py:function or package.module:function, in place of a model."""
    arguments: Literal["keywords", "model"] | None = None
    """Give the function each key of the input as a keyword, or the input as its pydantic model."""
    interpreter: Text | None = None
    """The Python that runs the functions and tools. It needs nothing of cleargate's installed."""
    chain: tuple[StepSpec, ...] = ()
    """Steps in order. The last one's output is the answer."""
    http: HttpSpec | None = None
    """An endpoint, in place of a model."""
    traces: TracesSpec | None = None
    """Where to receive the endpoint's OpenTelemetry spans, for its model calls and tool calls."""
    tools: Annotated[
        tuple[ToolSpec, ...],
        BeforeValidator(one_or_many, json_schema_input_type=list[str | dict[str, Any]] | str),
    ] = ()
    """The tools that the model may call: file.py:function, a schema, or a file of schemas."""
    mcp: Annotated[
        tuple[McpSpec, ...],
        BeforeValidator(one_or_many, json_schema_input_type=list[McpSpec] | McpSpec),
    ] = ()
    """One MCP server or several, whose tools the model may call."""
    max_steps: Annotated[Whole, Field(ge=2, le=limits.AGENT_STEPS)] = 10
    """The most model calls that an agent may take for one answer."""
    staging: Annotated[
        tuple[Staging, ...], BeforeValidator(one_or_many, json_schema_input_type=list[str] | str)
    ] = ()
    """The only addresses at which an endpoint or an MCP tool that may write is called."""
    settings: Data = Field(default_factory=dict)
    """Keyword arguments for the target's Python functions, or values for its request."""
    response: ResponseSpec = Field(default_factory=ResponseSpec)
    validates_input: bool = False
    """The application has its own branch for input that breaks input_contract, so send that too."""
    version_files: Texts = ()
    """Files or patterns whose hash is the version's text."""

    @property
    def is_application(self) -> bool:
        """Whether the user's own code gets the input first, and so can check it."""
        return bool(self.http or self.python or (self.chain and self.chain[0].python))

    @property
    def has_python(self) -> bool:
        """Whether functions of the user's own take part in an answer."""
        has_steps = any(step.python for step in self.chain)
        return bool(self.python or has_steps or any(map(is_tool_function, self.tools)))

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if not self.has_python:
            self._forbid("no Python function or tool", "interpreter")
        if not self.http:
            self._forbid("no http", "traces")
        elif not self.traces:
            self._forbid("http without traces", "price")
        if not self.http and not self.mcp:
            self._forbid("no http or mcp", "staging")
        if not self.python:
            self._forbid("no python", "arguments")
        if self.prompt_file:
            self._forbid("a prompt_file", "prompts", "chain")
        if not self.is_application:
            self._forbid("no function or endpoint that gets the input", "validates_input")
        if self.python:
            self._forbid("python", *_MODEL_KEYS, *_AGENT_KEYS, "chain", "http")
        elif self.http:
            self._forbid("http", *_MODEL_KEYS, *_AGENT_KEYS, "chain")
        elif self.chain:
            self._forbid("a chain", *_AGENT_KEYS, "user")
            self._require_sound_chain()
        elif not self.model:
            fix = "Add model: openai/NAME, python: app.py:f, or http: ADDRESS."
            raise ValueError(f"names nothing to call\n{fix}")
        elif self.tools or self.mcp:
            self._forbid("a model", "response")
        elif self.settings:
            raise ValueError("has settings, which only a function takes\nFor a model, use params.")
        else:
            self._forbid("a model", "response")
            self._forbid("no tools", "max_steps")
        return self

    def _require_sound_chain(self) -> None:
        names = [step.name for step in self.chain]
        for name in names:
            if names.count(name) > 1 or name in self.settings:
                raise ValueError(f"uses the name {name} twice\nGive the step a name of its own.")
        prompted = [step for step in self.chain if step.prompts]
        if not prompted:
            self._forbid("no prompt in its chain", *_MODEL_KEYS)
        elif not self.model:
            raise ValueError("has a prompt in its chain, but no model\nAdd model: openai/NAME.")
        elif all(step.prompt for step in prompted):
            fix = "Remove prompt from the step that changes, and set target.prompt."
            raise ValueError(f"holds every step to a version, so no new one could run\n{fix}")
        if not self.chain[-1].python:
            self._forbid("a prompt as its last step", "response")

    def _forbid(self, kind: str, *keys: str) -> None:
        """Refuses keys that would do nothing in a target that has `kind`."""
        for key in keys:
            if key in self.model_fields_set and getattr(self, key):
                fix = "Remove one of them."
                if self.python and key == "params":
                    fix += " A function takes its own options from settings."
                if self.http and key in ("headers", "auth"):
                    fix = "Move them under http." if key == "headers" else "Move it under http."
                raise ValueError(f"has {kind}, so {key} would do nothing\n{fix}")


_MODEL_KEYS = (
    "model",
    "base_url",
    "api",
    "auth",
    "params",
    "headers",
    "structured_output",
    "template",
    "user",
    "front_matter",
)
_AGENT_KEYS = ("tools", "mcp", "max_steps")
