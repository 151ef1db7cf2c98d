"""Finds out which of a log's columns hold what, from their names and its first rows."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from cleargate.errors import InputError, short_list, suggest
from cleargate.files.batch import FieldReader, opened
from cleargate.files.cells import key, parse_number
from cleargate.files.stream import stream_records
from cleargate.files.trace_log import log_format, read_traces
from cleargate.model.value import value_class
from cleargate.monitor.drift.values import label_of
from cleargate.starter.from_log.personal import is_personal
from cleargate.traces.values import objects

_FIRST_ROWS = 200
_DEPTH = 3
_MOSTLY = 0.9

# The likeliest name comes first.
_INPUTS = (
    *("input", "question", "query", "user_message", "user_input", "user_prompt", "messages"),
    *("prompt", "message", "text", "input_text", "request", "inquiry", "utterance"),
)
_OUTPUTS = (
    *("output", "answer", "response", "completion", "reply", "assistant_message", "assistant"),
    *("prediction", "result", "output_text", "label", "category", "intent"),
)
_TIMES = ("time", "timestamp", "created_at", "created", "start_time", "datetime", "date", "ts")
_IDS = ("id", "request_id", "execution_id", "call_id", "trace_id", "run_id", "uuid")
_SYSTEM_PROMPTS = ("system_prompt", "system_message", "system", "instructions")
_NO_INPUT = ("error", "status", "system")
_TEXTS = ("text", "content")
_MEASURE = re.compile(r"(latency|duration|cost)(_\w+)?|(\w+_)?tokens")


@value_class
class LogColumns:
    input: str
    output: str
    id: str = "id"
    time: str = "time"
    format: str | None = None
    """That of a log of traces."""
    error: str | None = None
    status: str | None = None
    tool_calls: str | None = None
    model: str | None = None
    system_prompt: str | None = None
    messages: str | None = None
    """The column with all that was sent, which may start with the system prompt."""
    measures: tuple[str, ...] = ()
    personal: tuple[str, ...] = ()


class _FirstRows:
    """The start of a log. A field inside an object is a column too, with a dotted name."""

    def __init__(self, records: Iterable[object], log: Path) -> None:
        self.log = log
        self._records = objects(list(islice(records, _FIRST_ROWS)))
        if not self._records:
            cause = "it has no execution that can be read."
            raise InputError(cause, "Name a log with a row or a trace for each call.", log)
        names = dict.fromkeys(name for record in self._records for name in _dotted_names(record))
        self.columns = sorted(names, key=lambda name: name.count("."))

    def cells(self, column: str) -> list[str]:
        fields = FieldReader({column: "the log"})
        return [fields.cells(record)[0] for record in self._records]

    def values(self, column: str) -> list[Any]:
        """Returns the cells that are not blank, with any JSON in them opened."""
        return [opened(cell) for cell in self.cells(column) if label_of(cell)]

    def named(self, names: Sequence[str], ending: str = "") -> list[str]:
        """Returns the columns with one of these names, and then those with a name that ends so."""
        columns = [column for name in names for column in self.columns if _is_named(column, name)]
        columns.sort(key=lambda column: column.count("."))
        if ending:
            columns += [
                column for column in self.columns if re.search(f"_({ending})$", key(column))
            ]
        return list(dict.fromkeys(columns))

    def first_filled(self, columns: Iterable[str]) -> str | None:
        return next((column for column in columns if self.values(column)), None)

    def spelling(self, column: str, flag: str) -> str:
        """Returns the log's own spelling of a column that the user named."""
        for known in self.columns:
            if key(known) == key(column):
                return known
        if self.values(column):
            return column
        cause = f"there is no column {column!r} ({flag})."
        raise InputError(cause, suggest(column, self.columns), self.log)

    def cannot_tell(self, what: str, fix: str) -> InputError:
        cause = f"no column is named like one that holds {what}."
        return InputError(cause, f"{fix} It has: {short_list(self.columns, 20)}.", self.log)


def find_columns(log: Path, input: str | None, output: str | None) -> LogColumns:
    """Returns the columns to read. `input` and `output` are those that the user named, if any."""
    if format := log_format(log):
        return _of_traces(log, format, input, output)
    rows = _FirstRows((record for _, record in stream_records(log, _ignore)), log)
    if input:
        input = rows.spelling(input, "--input")
    if output:
        output = rows.spelling(output, "--expect")
    output = output or _output_column(rows, input)
    input = input or _input_column(rows, output)
    messages = _messages_column(rows, input)
    if messages:
        input = _last_question(rows, messages)
    time = _time_column(rows)
    id = _id_column(rows, time, input)
    outside = [column for column in rows.columns if not _is_within(column, output)]
    return LogColumns(
        input,
        output,
        id,
        time,
        error=_first_among(outside, rows.named(["error", "error_message", "exception"])),
        status=_first_among(outside, rows.named(["status", "status_code"])),
        tool_calls=rows.first_filled(rows.named(["tool_calls"])),
        model=rows.first_filled(rows.named(["model", "model_name"])),
        system_prompt=rows.first_filled(rows.named(_SYSTEM_PROMPTS)),
        messages=messages,
        measures=_measure_columns(rows, outside),
        personal=_personal_columns(rows, [column for column in outside if column != input]),
    )


def _of_traces(log: Path, format: str, input: str | None, output: str | None) -> LogColumns:
    traces = read_traces(log, format, _ignore, _ignore)
    rows = _FirstRows((logged.row() for logged in traces), log)
    # Here, `name` is a span's. The other two hold the answer, which is masked by its own fields.
    recorded = [
        column
        for column in rows.columns
        if column != "name" and not column.startswith(("output.", "response."))
    ]
    return LogColumns(
        rows.spelling(input or "input", "--input"),
        rows.spelling(output or "output", "--expect"),
        format=format,
        error="error",
        tool_calls="tool_calls",
        model="model",
        system_prompt="system_prompt",
        personal=_personal_columns(rows, recorded),
    )


def _output_column(rows: _FirstRows, input: str | None) -> str:
    named = rows.named(_OUTPUTS, "output|answer|response|reply")
    column = rows.first_filled(column for column in named if column != input)
    if column is None:
        raise rows.cannot_tell("the answers", "Name it with --expect COLUMN.")
    if key(column) == "response":  # a wrapper, such as {text: …, tokens: …}
        return rows.first_filled(f"{column}.{name}" for name in _TEXTS) or column
    return column


def _input_column(rows: _FirstRows, output: str) -> str:
    named = rows.named(_INPUTS, "input|question|query|message|text")
    column = rows.first_filled(
        column
        for column in named
        if not _is_within(column, output) and not key(column).startswith(_NO_INPUT)
    )
    if column is None:
        raise rows.cannot_tell("the inputs", "Name it with --input COLUMN.")
    if key(column) == "request":  # a wrapper, such as {question: …, model: …}
        return rows.first_filled(f"{column}.{name}" for name in _INPUTS) or column
    return column


def _messages_column(rows: _FirstRows, input: str) -> str | None:
    """Returns the column with the chat's messages, if the input is one or lies in one."""
    for column in (input.removesuffix(".-1.content"), f"{input}.messages"):
        if any("role" in message for value in rows.values(column) for message in objects(value)):
            return column
    return None


def _last_question(rows: _FirstRows, messages: str) -> str:
    """Returns the column of the user's last message. Some logs add the reply after it."""
    if set(rows.cells(f"{messages}.-1.role")) - {""} == {"assistant"}:
        return f"{messages}.-2.content"
    return f"{messages}.-1.content"


def _time_column(rows: _FirstRows) -> str:
    column = rows.first_filled(rows.named(_TIMES, "at|timestamp|date"))
    if column is None:
        raise rows.cannot_tell("the time, which drift needs", "Name that column `time` in the log.")
    return column


def _id_column(rows: _FirstRows, time: str, input: str) -> str:
    """Returns a column that tells the executions apart. Failing an id, an exact time does."""
    for column in (*rows.named(_IDS, "id"), time):
        ids = rows.cells(column)
        executions = set(zip(ids, rows.cells(time), rows.cells(input), strict=True))
        if len(set(ids) - {""}) >= _MOSTLY * len(executions):
            return column
    fix = "Add a column `id` to the log, with another value in each row."
    raise InputError("no column tells its rows apart, which drift needs.", fix, rows.log)


def _measure_columns(rows: _FirstRows, columns: Iterable[str]) -> tuple[str, ...]:
    measures = []
    for column in columns:
        name = key(column).rpartition(".")[2]
        if not _MEASURE.fullmatch(name) or name.startswith("max_"):
            continue
        if any(parse_number(cell, ".") is not None for cell in rows.cells(column)):
            measures.append(column)
    return tuple(measures)


def _personal_columns(rows: _FirstRows, columns: Iterable[str]) -> tuple[str, ...]:
    """Returns the columns that name a person. A trace may have one value under several names."""
    by_cells: dict[tuple[str, ...], str] = {}
    for column in filter(is_personal, columns):
        if any(isinstance(value, str) for value in rows.values(column)):
            by_cells.setdefault(tuple(rows.cells(column)), column)
    return tuple(by_cells.values())


def _dotted_names(record: dict[str, Any], depth: int = 1) -> Iterator[str]:
    for name, value in record.items():
        if not name:
            continue
        yield name
        inner = opened(value)
        if isinstance(inner, dict) and depth < _DEPTH:
            yield from (f"{name}.{field}" for field in _dotted_names(inner, depth + 1))


def _is_named(column: str, name: str) -> bool:
    """Returns whether the column's last part is that name, also as `createdAt` or `@timestamp`."""
    last_part = key(column).rpartition(".")[2]
    return re.sub("[_@]", "", last_part) == name.replace("_", "")


def _is_within(column: str, holder: str) -> bool:
    return f"{column}.".startswith(f"{holder}.")


def _first_among(allowed: Sequence[str], columns: Iterable[str]) -> str | None:
    return next((column for column in columns if column in allowed), None)


def _ignore(what: str) -> None:
    """Takes a file or record that is passed over. `drift` reports those."""
