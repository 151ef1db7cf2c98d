"""What answers a fixture."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol, TypeVar

from cleargate.model.answer import Answer
from cleargate.suite.fixture import Fixture
from cleargate.suite.model_spec import ModelSpec
from cleargate.suite.prompt import Prompt

Request = TypeVar("Request")


@dataclass(frozen=True)
class TargetSetup:
    """All that decides a target's answers, as far as cleargate can know it."""

    version: str | None = None
    text: str | None = None
    """The version's text: its prompt, or what stands for its version files."""
    prompts: tuple[Prompt, ...] = ()
    """The prompt files that a drill may break."""
    model: ModelSpec | None = None
    params: dict[str, Any] = field(default_factory=dict)
    rest: Any = None
    """Anything else, as JSON values. Only its hash is kept."""
    scripted: bool = False
    """A stand-in answers, so the run says nothing about a real model."""


class Target(Protocol[Request]):
    """Making one reads the suite's files, but needs no key and calls nothing."""

    identity: TargetSetup

    def prepare(self, fixture: Fixture) -> Request:
        """What will be sent; its `str` is shown to users. Raises InputError, before any call."""

    async def open(self, cache: Path | None) -> None:
        """Called once before the first answer. `cache` is a folder of replayable model calls."""

    async def answer(self, request: Request, number: int) -> Answer:
        """Draw `number`, from 0. A fault that cannot recover raises Outage."""

    async def aclose(self) -> None: ...
