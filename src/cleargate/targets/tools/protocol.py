"""Where an agent's tools come from."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

from cleargate.model.parts import ImagePart
from cleargate.model.trace import ModelCall
from cleargate.targets.models.protocol import Tool


class Returned(NamedTuple):
    text: str
    """What the model reads."""
    value: Any
    """What checks read."""
    failed: bool = False
    images: tuple[ImagePart, ...] = ()
    calls: Sequence[ModelCall] = ()
    """The tool's own calls to models."""
    strays: Sequence[ModelCall] = ()


def refused(why: str) -> Returned:
    return Returned(why, why, failed=True)


class Toolbox(Protocol):
    """Making one calls nothing."""

    async def open(self) -> list[Tool]: ...

    async def call(self, name: str, arguments: dict[str, Any], conversation: str) -> Returned:
        """A tool's refusal is a result. Raises NoAnswer, Outage, or the sandbox guard's Refusal."""

    async def aclose(self) -> None: ...
