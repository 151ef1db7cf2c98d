"""The keys of a suite's `target`."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, PlainValidator, model_validator

from cleargate import limits
from cleargate.files.document import plain
from cleargate.suite.model import Data, ModelSpec
from cleargate.suite.remote import HttpSpec, McpSpec, Staging
from cleargate.suite.section import Section, Text, Texts, Whole, one_or_many


def _contract(value: object) -> object:
    if isinstance(value, dict | str | None):
        return plain(value)
    raise ValueError("must be a JSON Schema, the path of one, or file.py:Model")


def _one_line(text: str) -> str:
    if not text.isprintable() or len(text) > 100:
        raise ValueError("must be one line of at most 100 characters")
    return text


def _variable(text: str) -> str:
    if not text.isidentifier() or text == "input":
        raise ValueError("must be one word other than input\nLater steps use it as a variable.")
    return text


Name = Annotated[Text, AfterValidator(_one_line)]
ContractSpec = Annotated[
    dict[str, Any] | str | None,
    PlainValidator(_contract, json_schema_input_type=dict[str, Any] | str),
]


class StepSpec(Section):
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
            mend = "Give it prompts: FOLDER, or python: app.py:f."
            raise ValueError(f"must be either a prompt or a function\n{mend}")
        if self.python and self.prompt:
            raise ValueError("has python, so prompt would do nothing\nRemove one of them.")
        return self


class ResponseSpec(Section):
    """Where things are in the JSON that a function or an endpoint returns, as dotted names."""

    answer: Text | None = None
    """The whole of it, unless this is given."""
    tool_calls: Text | None = "tool_calls"
    sources: Text | None = "sources"


class TargetSpec(ModelSpec):
    """What answers."""

    prompts: Text = "prompts"
    """The folder of <version>.md (one user message) or <version>.yaml (a list of messages)."""
    prompt: Name | None = None
    """The version that runs unless --prompt names another."""
    structured_output: bool = False
    """Send the output contract to the model as a schema. Set it only if production does."""
    parse: Literal["strict", "lenient"] = "strict"
    """lenient is for applications that unwrap code fences and thinking text."""
    concurrency: Annotated[Whole, Field(ge=1, le=1024)] = 8
    python: Text | None = None
    """file.py:function, in place of a model."""
    chain: tuple[StepSpec, ...] = ()
    """Steps in order. The last one's output is the answer."""
    http: HttpSpec | None = None
    """An endpoint, in place of a model."""
    tools: Texts = ()
    """file.py:function for each tool that the model may call."""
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
    version_files: Texts = ()
    """Files or patterns whose hash is the version's text."""

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if not self.http and not self.mcp:
            self._unused("no http or mcp", "staging")
        if self.python:
            self._unused("python", *_MODEL_KEYS, *_AGENT_KEYS, "chain", "http")
        elif self.http:
            self._unused("http", *_MODEL_KEYS, *_AGENT_KEYS, "chain")
        elif self.chain:
            self._unused("a chain", *_AGENT_KEYS)
            self._sound_chain()
        elif not self.model:
            mend = "Add model: openai/NAME, python: app.py:f, or http: ADDRESS."
            raise ValueError(f"names nothing to call\n{mend}")
        elif self.tools or self.mcp:
            self._unused("a model", "response")
        elif self.settings:
            raise ValueError("has settings, which only a function takes\nFor a model, use params.")
        else:
            self._unused("a model", "response")
            self._unused("no tools", "max_steps")
        return self

    def _sound_chain(self) -> None:
        names = [step.name for step in self.chain]
        for name in names:
            if names.count(name) > 1 or name in self.settings:
                raise ValueError(f"uses the name {name} twice\nGive the step a name of its own.")
        prompted = [step for step in self.chain if step.prompts]
        if not prompted:
            self._unused("no prompt in its chain", *_MODEL_KEYS)
        elif not self.model:
            raise ValueError("has a prompt in its chain, but no model\nAdd model: openai/NAME.")
        elif all(step.prompt for step in prompted):
            mend = "Remove prompt from the step that changes, and set target.prompt."
            raise ValueError(f"holds every step to a version, so no new one could run\n{mend}")
        if not self.chain[-1].python:
            self._unused("a prompt as its last step", "response")

    def _unused(self, kind: str, *keys: str) -> None:
        for key in keys:
            if key in self.model_fields_set and getattr(self, key):
                mend = "Remove one of them."
                if self.python and key == "params":
                    mend += " A function takes its own options from settings."
                if self.http and key == "headers":
                    mend = "Move them under http."
                raise ValueError(f"has {kind}, so {key} would do nothing\n{mend}")


_MODEL_KEYS = ("model", "base_url", "params", "headers", "structured_output", "price")
_AGENT_KEYS = ("tools", "mcp", "max_steps")
