"""What every source of executions gives."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from cleargate.files.batch import Batch


@dataclass(frozen=True)
class Source:
    name: str
    batches: Callable[[], Iterable[Batch]]
    """The watch's columns, from the start. Called again only to settle the order of dates."""
    overwrites: bool = False
    """It has only each record's latest execution, so its past weeks shrink."""
    synthetic: bool = False
    skipped: set[str] = field(default_factory=set)
    """Files that were passed over as no tables, known once the batches are read."""
