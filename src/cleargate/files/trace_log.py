"""A log of any size as traces: one for each question that production answered."""

import pickle
import sqlite3
from collections import Counter, OrderedDict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import asdict
from datetime import UTC, datetime
from itertools import groupby, islice
from pathlib import Path
from typing import Any

from cleargate.errors import InputError, Outage
from cleargate.files.batch import Batch, Columns, FieldReader, of_rows
from cleargate.files.stream import stream_records
from cleargate.model.trace import TYPED_ANSWER, ModelCall, Trace, known_sum
from cleargate.model.value import value_class
from cleargate.traces.formats import FORMATS, LogFormat, Logged, format_of
from cleargate.traces.spans import Span, model_calls_in, trace_of
from cleargate.traces.values import as_text

_ROWS = 1024  # a row holds a whole trace
_LONGEST_TOOL = 3600  # seconds between a model's request for a tool and its next call
_MOST_WAITING = 10_000
_UNREADABLE = (AttributeError, KeyError, TypeError, ValueError, OverflowError, RecursionError)

Link = tuple[str, tuple[str, ...]]
"""A question, with the ids of one reply's requests for tools."""


@value_class
class LoggedTrace:
    id: str
    spans: Sequence[Span]

    @property
    def trace(self) -> Trace:
        return trace_of(self.spans)

    def row(self) -> dict[str, Any]:
        """Returns its own columns, and behind them whatever its spans recorded."""
        trace = self.trace
        start = min(span.start for span in self.spans)
        chats = [call for call in trace.calls if not call.is_embedding]
        # The last call is the one that gave the answer.
        recorded: dict[str, Any] = {"system_prompt": chats[-1].instructions if chats else ""}
        for span in sorted(self.spans, key=lambda span: span.start, reverse=True):
            recorded |= {
                name: value for name, value in span.fields.items() if value not in ("", None)
            }
        return recorded | {
            "id": self.id,
            "time": datetime.fromtimestamp(start, UTC).isoformat(),
            "input": trace.input,
            "output": trace.answer,
            "error": trace.error,
            "tool_calls": as_text(list(map(asdict, trace.tool_calls))),
            "model": chats[-1].model if chats else None,
            "model_calls": len(trace.calls),
            "latency": round(max(span.end for span in self.spans) - start, 6),
            "input_tokens": known_sum(call.tokens.input for call in trace.calls),
            "output_tokens": known_sum(call.tokens.output for call in trace.calls),
            "cost": known_sum(call.cost for call in trace.calls),
        }


def log_format(path: Path) -> str | None:
    """Returns the format of a log of traces, by its first records; None for any other table."""
    records = (record for _, record in islice(stream_records(path, lambda name: None), 200))
    names = (format_of(record) for record in records if isinstance(record, dict))
    return next(filter(None, names), None)


def trace_batches(
    path: Path, format: str, columns: Columns, skip: Callable[[str], None]
) -> Iterator[Batch]:
    """Yields the named columns, with a row for each trace."""
    fields = FieldReader(columns)
    broken: list[str] = []
    traces = read_traces(path, format, skip, broken.append)
    while part := list(islice(traces, _ROWS)):
        rows = [fields.cells(logged.row()) for logged in part]
        places = [f"{path.name}, trace {logged.id}" for logged in part]
        yield of_rows(columns, rows, places, broken.copy())
        broken.clear()
    if broken:
        yield of_rows(columns, [], [], broken)
    fields.require_all(path.name)


def read_traces(
    path: Path, format: str, skip: Callable[[str], None], lose: Callable[[str], None]
) -> Iterator[LoggedTrace]:
    """Yields each trace that asked a model. `lose` is told of each record that cannot be read.

    A trace's parts may lie anywhere in any file, so they wait in a temporary database.
    """
    try:
        with closing(sqlite3.connect("", check_same_thread=False)) as database:
            database.execute("create table parts (trace text, format text, part blob)")
            parts = _parts(path, format, skip, lose)
            database.executemany("insert into parts values (?, ?, ?)", parts)
            database.execute("create table traces (start real, id text, spans blob)")
            by_trace = database.execute("select * from parts order by trace, rowid")
            database.executemany(
                "insert into traces values (?, ?, ?)", _traces_of_parts(by_trace, lose)
            )
            by_time = database.execute("select id, spans from traces order by start, id")
            yield from _join_tool_loops(
                LoggedTrace(id, pickle.loads(spans)) for id, spans in by_time
            )
    except sqlite3.OperationalError as error:
        cause = f"a temporary file cannot be written: {error}."
        raise Outage(cause, "Free some space, or set TMPDIR to a folder that has some.") from None


def _parts(
    path: Path, format: str, skip: Callable[[str], None], lose: Callable[[str], None]
) -> Iterator[tuple[str, str, bytes]]:
    # Langfuse's SDK writes OTLP, and its server a form of its own.
    taken = (format, "otlp") if format == "langfuse" else (format,)
    seen: Counter[str | None] = Counter()
    for place, record in stream_records(path, skip):
        if not isinstance(record, dict):
            lose(f"{place}: not one whole record")
            continue
        name = format_of(record)
        seen[name] += 1
        if name is None or name not in taken:  # such as the scores in Langfuse's export
            continue
        try:
            for id, part in FORMATS[name].parts(record):
                yield id, name, pickle.dumps(part)
        except _UNREADABLE:
            lose(f"{place}: not a record of {format}")
    if seen and seen.keys().isdisjoint(taken):
        other = next(filter(None, seen), None)
        fix = "Remove drift.format, and name its columns."
        if other:
            fix = f"Set drift.format: {other}"
        raise InputError(f"none of its records is in the format {format}.", fix, path)


def _traces_of_parts(
    parts: Iterable[tuple[str, str, bytes]], lose: Callable[[str], None]
) -> Iterator[tuple[float, str, bytes]]:
    for (id, format), rows in groupby(parts, key=lambda row: row[:2]):
        spans = _spans(FORMATS[format], [pickle.loads(row[2]) for row in rows])
        if spans is None:
            lose(f"trace {id}: its times or fields cannot be read")
        elif any(span.call and not span.call.is_embedding for span in spans):
            yield min(span.start for span in spans), id, pickle.dumps(spans)


def _spans(format: LogFormat, parts: Sequence[Logged]) -> list[Span] | None:
    try:
        spans = format.spans(parts)
        for span in spans:
            datetime.fromtimestamp(span.start, UTC)  # raises if it is no time
    except (*_UNREADABLE, OSError):
        return None
    return spans if all(span.start > 0 for span in spans) else None


def _join_tool_loops(traces: Iterable[LoggedTrace]) -> Iterator[LoggedTrace]:
    """Yields the traces, with the calls of a tool loop as one. Where nothing around the loop is
    traced, each of its calls is logged by itself. The traces come in the order of time."""
    waiting: OrderedDict[Link, list[LoggedTrace]] = OrderedDict()
    for logged in traces:
        calls = [call for call in model_calls_in(logged.spans) if not call.is_embedding]
        now = min(span.start for span in logged.spans)
        link = _answered_link(calls[0]) if calls else None
        if link and link in waiting:
            earlier = waiting[link].pop(0)
            if not waiting[link]:
                del waiting[link]
            logged = LoggedTrace(earlier.id, [*earlier.spans, *logged.spans])
        open_link = _open_link(calls[-1]) if calls else None
        if open_link:
            waiting.setdefault(open_link, []).append(logged)
        else:
            yield logged
        while waiting and (len(waiting) > _MOST_WAITING or _is_stale(waiting, now)):
            yield from waiting.popitem(last=False)[1]
    for unanswered in waiting.values():
        yield from unanswered


def _is_stale(waiting: OrderedDict[Link, list[LoggedTrace]], now: float) -> bool:
    oldest = next(iter(waiting.values()))[-1]
    return max(span.end for span in oldest.spans) < now - _LONGEST_TOOL


def _open_link(call: ModelCall) -> Link | None:
    """Returns what the next call will have in its messages, if this one asked for tools."""
    uses = call.reply.tool_uses if call.reply else ()
    if not uses or any(use.name.startswith(TYPED_ANSWER) for use in uses):
        return None
    return call.question, tuple(sorted(use.id for use in uses))


def _answered_link(call: ModelCall) -> Link | None:
    """Returns the requests whose results end this call's messages."""
    if not call.messages or call.messages[-1].role != "tool":
        return None
    ids = []
    for message in reversed(call.messages):
        if message.role != "tool":
            break
        ids.append(message.result_of)
    return call.question, tuple(sorted(ids))
