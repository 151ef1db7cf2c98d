"""Where executions come from. A new service is one file, and one line in `SERVICES`."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import field, replace
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cleargate.errors import InputError, short_list
from cleargate.files.batch import Batch
from cleargate.files.stream import stream_table
from cleargate.files.trace_log import trace_batches
from cleargate.model.value import value_class
from cleargate.monitor.drift import hubspot, values
from cleargate.monitor.drift.settings import DriftSettings
from cleargate.monitor.drift.summary import FULL


@value_class
class ExecutionSource:
    name: str
    batches: Callable[[], Iterable[Batch]]
    """Reads the suite's columns from the start. Called again only to settle the order of dates."""
    overwrites: bool = False
    """It has only each record's latest execution, so its past weeks shrink."""
    synthetic: bool = False
    skipped: set[str] = field(default_factory=set)
    """Files that were passed over as no tables, known once the batches are read."""
    respelled: dict[str, dict[str, str]] = field(default_factory=dict)
    """By column: another name of a value, with the name that the batches use for it."""


def _hubspot(settings: DriftSettings, week: str) -> ExecutionSource:
    respelled: dict[str, dict[str, str]] = {}
    batches = hubspot.reader(settings, week, respelled)
    return ExecutionSource("HubSpot", batches, overwrites=True, respelled=respelled)


SERVICES: dict[str, Callable[[DriftSettings, str], ExecutionSource]] = {"hubspot": _hubspot}


def open_source(
    settings: DriftSettings, executions: str | Path | None, week: str
) -> ExecutionSource:
    """Returns a service by its name, or a path; by default, the suite's `drift.executions`."""
    named = executions or settings.spec.executions
    if not named:
        raise InputError(
            "no executions are named.",
            "Give --executions PATH, or set drift.executions in the suite. "
            "To try drift without any, give --synthetic model.",
        )
    if isinstance(named, str) and named.lower() in SERVICES:
        source = SERVICES[named.lower()](settings, week)
    else:
        path = Path(named).expanduser()
        if not executions:
            path = settings.folder / path
        skipped: set[str] = set()
        batches = partial(_file_batches, settings, path, skipped.add)
        source = ExecutionSource(path.resolve().name, batches, skipped=skipped)
    if not settings.spec.where:
        return source
    return replace(source, batches=partial(_matching, settings, source))


def _file_batches(
    settings: DriftSettings, path: Path, skip: Callable[[str], None]
) -> Iterator[Batch]:
    """Routing's fields are read from the logged answer, if the log has no such columns."""
    spec = settings.spec
    in_answer: dict[str, str] = {}
    if spec.output:
        for name in settings.routed:
            if spec.format or not _has_column(path, name):
                in_answer[name] = f"{spec.output}.{name}"
    columns = {in_answer.get(name, name): setting for name, setting in settings.columns.items()}
    if spec.format:
        batches = trace_batches(path, spec.format, columns, skip)
    else:
        batches = stream_table(path, columns, skip)
    for batch in batches:
        read = {name: batch.columns[in_answer.get(name, name)] for name in settings.columns}
        if spec.path in in_answer and spec.confidence:
            rated = values.confidences(read[spec.confidence], spec.confidence_max)
            low = (rated >= 0) & (rated < round((settings.threshold or 0) * FULL))
            read[spec.path] = pc.if_else(low, settings.fallback, values.as_text(read[spec.path]))
        yield replace(batch, columns=read)


def _has_column(path: Path, name: str) -> bool:
    """Whether the log's first rows have a value in this column."""
    try:
        with closing(stream_table(path, {name: "routing"}, lambda _: None)) as batches:
            columns = (batch.columns[name] for batch in batches)
            first = next((column for column in columns if len(column)), None)
    except InputError:
        return False
    return first is None or any(values.as_text(first).to_pylist())


def _matching(settings: DriftSettings, source: ExecutionSource) -> Iterator[Batch]:
    """Yields only the rows that `drift.where` keeps."""
    where, seen, kept = settings.spec.where, 0, 0
    for batch in source.batches():
        matches = []
        for column, wanted in where.items():
            codes, labels = values.coded(batch.columns[column], values.label_of)
            matches.append(np.isin(labels, list(map(values.label_of, wanted)))[codes])
        rows = np.flatnonzero(np.all(matches, axis=0))
        seen, kept = seen + len(matches[0]), kept + len(rows)
        columns = {name: column.take(pa.array(rows)) for name, column in batch.columns.items()}
        yield replace(batch, columns=columns, place=partial(_place, batch, rows.tolist()))
    if seen and not kept:
        cause = f"none of its {seen:,} rows matches drift.where."
        raise InputError(
            cause, f"Check the values that it gives for {short_list(where)}.", source.name
        )


def _place(batch: Batch, rows: list[int], row: int) -> str:
    return batch.place(rows[row])
