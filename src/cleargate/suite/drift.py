"""The `drift` section of a suite file."""

from pydantic import Field

from cleargate.suite.section import Section, Text, Texts


class DriftSpec(Section):
    """Which columns of production's executions mean what."""

    id: Text
    time: Text
    version: Text | None = None
    path: Text | None = None
    confidence: Text | None = None
    segments: Texts = ()
    inputs: dict[str, Text] = Field(default_factory=dict)
    personal: Texts = ()
    timezone: Text = "UTC"
