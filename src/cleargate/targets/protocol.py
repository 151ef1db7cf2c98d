"""What answers a fixture."""

from pathlib import Path
from typing import Any, Protocol, TypeVar

from cleargate.model.answer import Answer
from cleargate.model.value import value_class
from cleargate.suite.fixture import Fixture
from cleargate.suite.model_spec import ModelSpec
from cleargate.suite.prompt import Prompt

Request = TypeVar("Request")


@value_class
class TargetSetup:
    """What a target loaded for the version that runs."""

    version: str | None = None
    text: str | None = None
    """The version's text: its prompt, or what stands for its version files."""
    prompts: tuple[Prompt, ...] = ()
    model: ModelSpec | None = None
    schema: dict[str, Any] | None = None
    """The output contract, if it is sent to the model."""
    sends_version: bool = False
    """The version's name is part of each request."""
    variables: frozenset[str] | None = None
    """The names that its templates read; None if code gets the whole input."""

    @property
    def scripted(self) -> bool:
        """A stand-in answers, so the run says nothing about a real model."""
        return bool(self.model and self.model.script)


class Target(Protocol[Request]):
    """Making one reads the suite's files, but needs no key and calls nothing."""

    @property
    def setup(self) -> TargetSetup: ...

    def prepare(self, fixture: Fixture) -> Request:
        """Returns what will be sent, whose `str` users see. Raises InputError, before any call."""

    async def open(self, cache: Path | None) -> None:
        """Called once before the first answer. `cache` is a folder of replayable model calls."""

    async def answer(self, request: Request, number: int) -> Answer:
        """Returns draw `number`, from 0. A fault that cannot recover raises Outage."""

    async def aclose(self) -> None: ...
