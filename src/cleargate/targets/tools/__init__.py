"""An agent's tools: Python functions and MCP servers. They always run live."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

from cleargate.model.parts import ImagePart
from cleargate.model.trace import ModelCall
from cleargate.targets.models.protocol import Tool


class ToolOutput(NamedTuple):
    text: str
    """What the model reads."""
    value: Any
    """What checks read."""
    failed: bool = False
    images: tuple[ImagePart, ...] = ()
    calls: Sequence[ModelCall] = ()
    """The tool's own calls to models."""
    strays: Sequence[ModelCall] = ()


def refused(why: str) -> ToolOutput:
    return ToolOutput(why, why, failed=True)


class Toolbox(Protocol):
    """A source of tools. Making one calls nothing."""

    async def open(self) -> list[Tool]: ...

    async def call(self, name: str, arguments: dict[str, Any], conversation: str) -> ToolOutput:
        """A tool's refusal is a result. Raises NoAnswer, Outage, or the sandbox guard's Refusal."""

    async def aclose(self) -> None: ...
