"""The keys of `suite.yaml`."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, PlainValidator, model_validator

from cleargate import limits
from cleargate.suite.checks import CheckSpec
from cleargate.suite.drift import DriftSpec
from cleargate.suite.drill import DrillSpec
from cleargate.suite.section import Number, Section, Share, Text, Texts, one_or_many
from cleargate.suite.target import ContractSpec, TargetSpec
from cleargate.suite.target import Name as Name

Draws = int | Literal["auto"]


def read_draws(value: object) -> Draws:
    if value == "auto":
        return "auto"
    if str(value).isdecimal() and 1 <= int(str(value)) <= limits.DRAWS:
        return int(str(value))
    raise ValueError(f"must be auto, or a whole number from 1 to {limits.DRAWS}")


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
    relative_dates: bool = True
    """False: +6 weeks and <today> in fixtures and checks are plain text."""
    baseline: Text = "baseline.json"
    checks: dict[str, CheckSpec] = Field(default_factory=dict)
    """Named checks for every fixture."""
    gate: GateSpec = Field(default_factory=GateSpec)
    drift: DriftSpec | None = None
    drill: DrillSpec = Field(default_factory=DrillSpec)
