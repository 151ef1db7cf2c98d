"""Executions in a file, a folder or a zip."""

from pathlib import Path

from cleargate.drift.sources.source import Source
from cleargate.drift.watch import Watch
from cleargate.files.stream import stream_table


def from_files(watch: Watch, path: Path) -> Source:
    skipped: set[str] = set()
    name = path.resolve().name
    return Source(name, lambda: stream_table(path, watch.columns, skipped.add), skipped=skipped)
