"""The keys of `suite.yaml`."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, PlainValidator, model_validator

from cleargate import limits
from cleargate.files.document import plain
from cleargate.suite.checks import CheckSpec
from cleargate.suite.drift import DriftSpec
from cleargate.suite.model import Data, ModelSpec
from cleargate.suite.section import Number, Section, Share, Text, Texts, Whole, one_or_many

Draws = int | Literal["auto"]


def read_draws(value: object) -> Draws:
    if value == "auto":
        return "auto"
    if str(value).isdecimal() and 1 <= int(str(value)) <= limits.DRAWS:
        return int(str(value))
    raise ValueError(f"must be auto, or a whole number from 1 to {limits.DRAWS}")


def _contract(value: object) -> object:
    if isinstance(value, dict | str | None):
        return plain(value)
    raise ValueError("must be a JSON Schema, the path of one, or file.py:Model")


def _one_line(text: str) -> str:
    if not text.isprintable() or len(text) > 100:
        raise ValueError("must be one line of at most 100 characters")
    return text


Name = Annotated[Text, AfterValidator(_one_line)]
ContractSpec = Annotated[
    dict[str, Any] | str | None,
    PlainValidator(_contract, json_schema_input_type=dict[str, Any] | str),
]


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
    settings: Data = Field(default_factory=dict)
    """Keyword arguments for the function."""
    version_files: Texts = ()
    """Files or patterns whose hash is the version's text."""

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if not self.model and not self.python:
            raise ValueError("names nothing to call\nAdd model: openai/NAME, or python: app.py:f.")
        if self.python:
            for key in ("model", "base_url", "params", "headers", "structured_output", "price"):
                if getattr(self, key):
                    mend = "Remove one of them. A function takes its own options from settings."
                    raise ValueError(f"has python, so {key} would do nothing\n{mend}")
        elif self.settings:
            raise ValueError("has settings, which only a function takes\nFor a model, use params.")
        return self


class Routing(Section):
    """Production's validation gate: confidence under the threshold takes the fallback path."""

    path: Text
    confidence: Text
    threshold: Share
    fallback: Text


class ScoreRule(Section):
    allowance: Share | None = None
    """The score may fall this far under the baseline's. It replaces the statistical tests."""
    floor: Share | None = None

    @model_validator(mode="after")
    def _says_something(self) -> Self:
        if self.allowance is None and self.floor is None:
            raise ValueError("has no rule\nAdd allowance or floor.")
        return self


class FieldRule(Section):
    """Bounds on a numeric output field, in every draw of a tag's fixtures."""

    field: Text
    tag: Text | None = None
    floor: Number | None = None
    """On the lowest value."""
    ceiling: Number | None = None
    """On the highest value."""

    @model_validator(mode="after")
    def _says_something(self) -> Self:
        if self.floor is None and self.ceiling is None:
            raise ValueError("has no rule\nAdd floor or ceiling.")
        return self


class Watch(Section):
    """A numeric output field whose distribution must not shift."""

    field: Text
    tolerance: Annotated[Number, Field(ge=0)] = 0
    """A shift of the mean, or of the spread, that is too small to matter."""

    @classmethod
    def expand(cls, value: Any) -> Any:
        return {"field": value} if isinstance(value, str) else value


class GateSpec(Section):
    draws: Annotated[Draws, PlainValidator(read_draws, json_schema_input_type=Draws)] = "auto"
    false_block_rate: Annotated[Number, Field(gt=0, le=0.5)] = 0.01
    """How often all statistical tests together may block an unchanged version."""
    contract_allowance: Share = 0
    """The share of all draws that may break the output contract."""
    scores: dict[str, ScoreRule] = Field(default_factory=dict)
    """By the name of a check."""
    bounds: tuple[FieldRule, ...] = ()
    watch: tuple[Watch, ...] = ()
    required_tags: Texts = ()
    target_accuracy: Share = 0.9
    """What the advice on the routing threshold aims for."""


class SuiteSpec(Section):
    """A cleargate suite. Paths are relative to this file."""

    format: Literal[1] = 1
    name: Name
    target: TargetSpec
    input_contract: ContractSpec = None
    output_contract: ContractSpec = None
    routing: Routing | None = None
    fixtures: Annotated[
        tuple[Any, ...],
        BeforeValidator(one_or_many, json_schema_input_type=list[str | dict[str, Any]] | str),
    ] = ("fixtures.yaml",)
    """A file, or a list of files and of fixtures: YAML, JSON, JSON Lines, CSV, TSV or XLSX."""
    baseline: Text = "baseline.json"
    checks: dict[str, CheckSpec] = Field(default_factory=dict)
    """Named checks for every fixture."""
    gate: GateSpec = Field(default_factory=GateSpec)
    drift: DriftSpec | None = None
