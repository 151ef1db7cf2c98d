"""The `drill` section of a suite: breaks that the gate must notice."""

from typing import Any, Self

from pydantic import Field, model_validator

from cleargate.suite.model import Address, Data, ModelSpec
from cleargate.suite.section import Section, Text, Texts


class Break(Section):
    """A change to the target that must be blocked."""

    prompt: Text | None = None
    """Another version."""
    model: Text | None = None
    base_url: Address | None = None
    params: Data = Field(default_factory=dict)
    """Merged into the model's parameters."""
    settings: Data = Field(default_factory=dict)
    """Merged into the function's settings."""

    @property
    def changes(self) -> dict[str, Any]:
        """Keywords for `load_suite`."""
        return {key: value for key, value in self if value}

    @model_validator(mode="after")
    def _changes_something(self) -> Self:
        if not self.changes:
            raise ValueError("changes nothing\nAdd prompt, model, params or settings.")
        return self


class DrillSpec(Section):
    breaks: dict[Text, Break] = Field(default_factory=dict)
    """By name. The drill fails if one of them gets through."""
    rephrase: Texts = ()
    """The input fields that `drill --rephrase` changes; by default, any text of several words."""
    paraphraser: ModelSpec | None = None
    """The model that rewords inputs for `drill --rephrase`."""
