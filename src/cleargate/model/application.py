"""What a run saw of an application, beside its identity. A baseline keeps it, to compare with."""

from dataclasses import dataclass, field
from typing import Annotated

from cleargate.model.record import IF_NOT_NONE, IF_SET


@dataclass(frozen=True)
class MeanTry:
    """The model calls of one try, as a mean over the cases."""

    calls: float
    characters: int
    """Of the messages that it sent."""
    cost: Annotated[float | None, IF_NOT_NONE] = None
    models: tuple[str, ...] = ()


@dataclass(frozen=True)
class Application:
    mean_try: Annotated[MeanTry | None, IF_NOT_NONE] = None
    """None if it was not seen to call a model."""
    libraries: Annotated[dict[str, str], IF_SET] = field(default_factory=dict)
    """The versions of Python and of the libraries that it uses."""
    other_files: Annotated[dict[str, str], IF_SET] = field(default_factory=dict)
    """The hashes of what running it again needs beside the identity's files, such as the suite."""


@dataclass(frozen=True)
class EditedFile:
    name: str
    before: str
    now: str
