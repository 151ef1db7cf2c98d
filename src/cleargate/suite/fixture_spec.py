"""The keys of a fixture."""

from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from cleargate.checks.matchers import WHOLE, Matcher
from cleargate.files.document import as_written
from cleargate.suite.checks import CheckSpec
from cleargate.suite.model import Positive
from cleargate.suite.section import Section, Texts
from cleargate.suite.spec import Name


def _by_field(value: Any) -> Any:
    return value if isinstance(value, dict) else {WHOLE: value}


class TurnSpec(Section):
    input: Any = None
    expect: Annotated[
        dict[str, Matcher], BeforeValidator(_by_field, json_schema_input_type=Any)
    ] = Field(default_factory=dict)
    """Output field (dotted for nested; $ for the whole answer) -> a value, or a matcher."""
    checks: dict[str, CheckSpec] = Field(default_factory=dict)

    @model_validator(mode="before")
    @classmethod
    def _nothing_slipped_under_input(cls, value: Any) -> Any:
        if isinstance(value, dict) and isinstance(input := value.get("input"), dict):
            for key in ("expect", "checks"):
                if isinstance(input.get(key), dict) and key not in value:
                    raise ValueError(f"has {key} under input\nIndent {key} as far as input.")
        return value


class FixtureSpec(TurnSpec):
    id: Name
    turns: tuple[TurnSpec, ...] = ()
    """A conversation, in place of input. The fixture's own checks look at the last answer."""
    pin: bool = False
    """Either path is acceptable, but leaving the baseline's choice is a regression."""
    critical: bool = False
    """It must pass in every draw, whatever the baseline says."""
    tags: Texts = ()
    rationale: Annotated[str, BeforeValidator(as_written)] = ""
    timeout: Positive | None = None
    models: Texts = ()
    """It is skipped unless the model matches one of these, such as openai/*."""

    @model_validator(mode="after")
    def _has_input(self) -> Self:
        if self.turns and self.input is not None:
            raise ValueError("has both input and turns\nMake the input the first turn.")
        if any(turn.input is None for turn in self.turns or [self]):
            raise ValueError("has no input\nAdd input, or `input: {}` for an empty one.")
        return self
