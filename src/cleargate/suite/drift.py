"""The `drift` section of a suite file."""

from typing import Annotated, Literal, Self
from zoneinfo import ZoneInfo, available_timezones

from pydantic import Field, field_validator, model_validator

from cleargate.errors import suggest
from cleargate.files.labels import key
from cleargate.suite.section import Number, Section, Share, Text, Texts, Whole


class DriftSpec(Section):
    """Which columns of production's executions mean what, and when to raise an alarm."""

    id: Text
    """The column that names an execution. Within a week, an id counts once."""
    time: Text
    version: Text | None = None
    """The column with the prompt's version."""
    path: Text | None = None
    """The column with the path taken; by default, routing's."""
    confidence: Text | None = None
    """The column with the confidence; by default, routing's."""
    segments: Texts = ()
    """Columns that sort the inputs into kinds."""
    inputs: dict[str, Text] = Field(default_factory=dict)
    """Fixture input -> column. These are copied for reviews and new fixtures."""
    personal: Texts = ()
    """Columns that never reach Slack or a fixture."""
    timezone: Text = "UTC"
    """The zone in which weeks start, and of times that have no offset."""
    executions: Text | None = None
    """Where to read without --executions: a file, folder or zip, or `hubspot`."""
    date_order: Literal["day_first", "month_first"] | None = None
    """How to read 03/04/2026, where the executions never settle it."""
    confidence_max: Annotated[Number, Field(gt=0)] = 1
    """The top of the confidence column's scale, such as 100."""
    warning: Share = 0.10
    """A real move past this is a WARNING: 0.10 is 10 points."""
    critical: Share = 0.20
    """A real move past this is CRITICAL."""
    sample: Annotated[Number, Field(ge=0.05, le=0.10)] = 0.05
    """The share of a week's executions that is sampled for review."""
    sample_cap: Annotated[Whole, Field(ge=1)] | None = None
    """The most executions in a week's sample."""

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, name: str) -> str:
        try:
            ZoneInfo(name)
        except (KeyError, ValueError, OSError):
            mend = suggest(name, available_timezones())
            mend = mend if mend.startswith("Did") else "Write one such as Europe/Berlin or UTC."
            raise ValueError(f"{name!r} is no time zone\n{mend}") from None
        return name

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.warning > self.critical:
            raise ValueError("warning must not be above critical")
        personal = {key(column) for column in self.personal}
        for column in (self.version, self.path, self.confidence, *self.segments):
            if column and key(column) in personal:
                raise ValueError(f"{column!r} is personal, so reports cannot be broken down by it")
        if len({key(column) for column in self.segments}) < len(self.segments):
            raise ValueError("segments names a column twice")
        return self
