"""Where executions come from. A new service is one file here, and one line in `SERVICES`."""

from collections.abc import Callable
from pathlib import Path

from cleargate.errors import InputError
from cleargate.monitor.drift.sources.hubspot import from_hubspot
from cleargate.monitor.drift.sources.source import Source, from_files
from cleargate.monitor.drift.watch import Watch

__all__ = ["SERVICES", "Source", "open_source"]

SERVICES: dict[str, Callable[[Watch, str], Source]] = {
    "hubspot": from_hubspot,
}


def open_source(watch: Watch, executions: str | Path | None, week: str) -> Source:
    """A service by its name, or a path. Without either, the suite's `drift.executions`."""
    named = executions or watch.spec.executions
    if not named:
        raise InputError(
            "no executions are named.",
            "Give --executions PATH, or set drift.executions in the suite. "
            "To try drift without any, give --synthetic model.",
        )
    if isinstance(named, str) and named.lower() in SERVICES:
        return SERVICES[named.lower()](watch, week)
    path = Path(named).expanduser()
    return from_files(watch, path if executions else watch.folder / path)
