"""Where executions come from. A new service is one file, and one line in `SERVICES`."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path

from cleargate.errors import InputError
from cleargate.files.batch import Batch
from cleargate.files.stream import stream_table
from cleargate.monitor.drift import hubspot
from cleargate.monitor.drift.settings import DriftSettings


@dataclass(frozen=True)
class Source:
    name: str
    batches: Callable[[], Iterable[Batch]]
    """Reads the suite's columns from the start. Called again only to settle the order of dates."""
    overwrites: bool = False
    """It has only each record's latest execution, so its past weeks shrink."""
    synthetic: bool = False
    skipped: set[str] = field(default_factory=set)
    """Files that were passed over as no tables, known once the batches are read."""


SERVICES: dict[str, Callable[[DriftSettings, str], Source]] = {
    "hubspot": lambda settings, week: Source(
        "HubSpot", hubspot.reader(settings, week), overwrites=True
    ),
}


def open_source(settings: DriftSettings, executions: str | Path | None, week: str) -> Source:
    """A service by its name, or a path. Without either, the suite's `drift.executions`."""
    named = executions or settings.spec.executions
    if not named:
        raise InputError(
            "no executions are named.",
            "Give --executions PATH, or set drift.executions in the suite. "
            "To try drift without any, give --synthetic model.",
        )
    if isinstance(named, str) and named.lower() in SERVICES:
        return SERVICES[named.lower()](settings, week)
    path = Path(named).expanduser()
    if not executions:
        path = settings.folder / path
    skipped: set[str] = set()
    name = path.resolve().name
    return Source(name, lambda: stream_table(path, settings.columns, skipped.add), skipped=skipped)
