"""What every source of executions gives, and the source that reads files."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path

from cleargate.files.batch import Batch
from cleargate.files.stream import stream_table
from cleargate.monitor.drift.watch import Watch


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


def from_files(watch: Watch, path: Path) -> Source:
    skipped: set[str] = set()
    name = path.resolve().name
    return Source(name, lambda: stream_table(path, watch.columns, skipped.add), skipped=skipped)
