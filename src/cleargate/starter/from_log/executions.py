"""A random part of a log, masked, and without its errors, blanks, refusals and repeats."""

import json
from collections import Counter
from collections.abc import Mapping
from dataclasses import field
from pathlib import Path
from typing import Any

from cleargate.credentials import Environment
from cleargate.errors import InputError
from cleargate.files.traces import answer_text
from cleargate.model.trace import ModelCall, ToolCall
from cleargate.model.value import value_class
from cleargate.monitor.drift.reading import WEEK, RandomRows, read_any_week
from cleargate.monitor.drift.settings import DriftSettings
from cleargate.monitor.drift.sources import open_source
from cleargate.monitor.drift.values import label_of
from cleargate.monitor.review.masking import mask
from cleargate.starter.from_log.columns import LogColumns
from cleargate.starter.from_log.personal import personal_values
from cleargate.store import Store
from cleargate.store.blobs import Folder
from cleargate.suite.checks.parse import Violation, as_value, parse_json
from cleargate.suite.checks.rules import reported_call
from cleargate.suite.spec import DriftSpec
from cleargate.traces.messages import sent_messages
from cleargate.traces.values import mapping

DRAWN = 2000
REFUSALS = tuple(
    f"{cannot} {verb}"
    for verb in ("help", "assist")
    for cannot in ("I can't", "I cannot", "unable to")
)

_NO_ERROR = ("", "0", "false", "no", "none", "{}", "[]")
_FAILED = ("error", "failed", "failure", "timeout")


@value_class
class Execution:
    """One logged question with its answer. Its texts are masked."""

    input: str
    answer: str
    data: dict[str, Any] | list[Any] | None
    """The JSON that the answer holds."""
    is_wrapped: bool
    """That JSON is in a code fence, or comes after thinking text."""
    is_in_response: bool
    """The log's cell holds a whole API response around the answer."""
    tool_calls: tuple[ToolCall, ...]

    @property
    def tools(self) -> list[str]:
        """The names of the tools that it called, in order, and each once."""
        return list(dict.fromkeys(call.name for call in self.tool_calls))


@value_class
class LoggedPrompt:
    """The system prompt that the log's latest week sent most often."""

    text: str
    is_masked: bool
    share: float
    """Of that week's executions."""


@value_class
class LogSample:
    """The usable executions among those that were drawn, and what they show of the log."""

    executions: list[Execution] = field(repr=False)
    """In random order, which is the same for the same log."""
    in_log: int
    unreadable: int
    left_out: Counter[str]
    """How many were unusable, by the noun for them, such as "refusal"."""
    weeks: list[str]
    model: str
    prompt: LoggedPrompt | None

    @property
    def count(self) -> int:
        """How many executions were looked at."""
        return len(self.executions) + self.left_out.total()


def draw_executions(log: Path, columns: LogColumns, folder: Path) -> LogSample:
    """Returns the usable ones among `DRAWN` executions. Raises InputError if there is none.

    `folder` is the suite's, where a `.env` may name secrets to mask.
    """
    rows, drawn = _draw_rows(log, columns, folder)
    by_input: dict[str, Execution] = {}
    left_out: Counter[str] = Counter()
    usable_rows = []
    for row in rows:
        if fault := _fault(row):
            left_out[fault] += 1
            continue
        usable_rows.append(row)
        execution = _execution(row, columns)
        words = " ".join(execution.input.casefold().split())
        if by_input.setdefault(words, execution) is not execution:
            left_out["repeat"] += 1
    if not by_input:
        raise _nothing_usable(log, columns)
    weeks = sorted({row["week"] for row in usable_rows})
    latest = [row for row in usable_rows if row["week"] == weeks[-1]]
    model = Counter(row["model"] for row in latest).most_common(1)[0][0]
    prompt = _logged_prompt(latest, columns)
    return LogSample(
        executions=list(by_input.values()),
        in_log=drawn.in_source,
        unreadable=drawn.unreadable,
        left_out=left_out,
        weeks=weeks,
        model=mask(model, {}),
        prompt=prompt,
    )


def _draw_rows(
    log: Path, columns: LogColumns, folder: Path
) -> tuple[list[dict[str, str]], RandomRows]:
    """Returns random rows with their cells by role or personal column, and the draw itself."""
    roles = {
        "input": columns.input,
        "output": columns.output,
        "error": columns.error,
        "status": columns.status,
        "tool_calls": columns.tool_calls,
        "model": columns.model,
        "system_prompt": columns.system_prompt,
        "messages": columns.messages,
    }
    filled_roles = {role: column for role, column in roles.items() if column}
    named = {"format": columns.format, "id": columns.id, "time": columns.time}
    spec = DriftSpec.model_validate(
        {**named, "inputs": filled_roles, "personal": columns.personal, "measures": ()}
    )
    unused_store = Store(Folder(folder), log.name, folder)
    settings = DriftSettings(log.name, spec, folder, Environment(folder), unused_store)
    try:
        source = open_source(settings, log, "")
        drawn = read_any_week(settings, source, DRAWN)
    except InputError as error:
        if columns.format:
            raise
        fix = (
            f"{error.fix}\nThere is no suite to edit yet, so correct the log. Its ids were read "
            f"from {columns.id}, and its times from {columns.time}: ISO 8601 is always understood."
        )
        raise InputError(error.cause, fix, error.where) from None
    rows = []
    for cells in drawn.table.to_pylist():
        row = dict.fromkeys(roles, "")
        row |= {role: cells[column] for role, column in filled_roles.items()}
        row |= {f"personal.{column}": cells[column] for column in columns.personal}
        rows.append(row | {"week": cells[WEEK]})
    return rows, drawn


def _fault(row: Mapping[str, str]) -> str | None:
    """Returns "error", "blank" or "refusal" for a row that makes no test."""
    status = label_of(row["status"])
    is_http_error = status.isdecimal() and int(status) >= 400
    if label_of(row["error"]) not in _NO_ERROR or status in _FAILED or is_http_error:
        return "error"
    answer = answer_text(row["output"])
    if mapping(as_value(answer)).keys() == {"error"}:
        return "error"
    if not label_of(row["input"]) or label_of(answer) in ("", "{}"):
        return "blank"
    words = answer.replace("’", "'").casefold()
    if any(phrase.casefold() in words for phrase in REFUSALS):
        return "refusal"
    return None


def _execution(row: Mapping[str, str], columns: LogColumns) -> Execution:
    answer = answer_text(row["output"])
    data = _json_in(answer)
    is_wrapped = data is not None and isinstance(as_value(answer), str)
    is_in_response = answer != row["output"]
    personal = _values_to_mask(row, columns)
    data = mask(data, personal)
    if data is None:
        answer = mask(answer.strip(), personal)
    else:
        answer = json.dumps(data, ensure_ascii=False)
    calls = tuple(ToolCall(call.name, mask(call.arguments, personal)) for call in _calls(row))
    return Execution(_masked_input(row, personal), answer, data, is_wrapped, is_in_response, calls)


def _masked_input(row: Mapping[str, str], personal: Mapping[str, str]) -> str:
    """Returns the masked input. JSON is masked by its values, as its text may hold escapes."""
    value = as_value(row["input"])
    masked = mask(value, personal)
    if masked == value:
        return row["input"]
    if isinstance(masked, str):
        return masked
    return json.dumps(masked, ensure_ascii=False)


def _values_to_mask(row: Mapping[str, str], columns: LogColumns) -> dict[str, str]:
    cells = {column: row[f"personal.{column}"] for column in columns.personal}
    answer = _json_in(answer_text(row["output"]))
    arguments = [call.arguments for call in _calls(row)]
    return personal_values(cells, as_value(row["input"]), answer, arguments)


def _json_in(answer: str) -> Any:
    """Returns the answer's object or list, or None. Prose with a sample of JSON is prose."""
    if not answer.lstrip().startswith(("{", "[", "```", "<")):
        return None
    try:
        value = parse_json(answer, lenient=True)
    except Violation:
        return None
    return value if isinstance(value, dict | list) else None


def _calls(row: Mapping[str, str]) -> list[ToolCall]:
    listed = as_value(row["tool_calls"])
    if not isinstance(listed, list):
        return []
    return [call for call in map(reported_call, listed) if call and call.name.strip()]


def _logged_prompt(rows: list[dict[str, str]], columns: LogColumns) -> LoggedPrompt | None:
    texts = [_system_prompt(row) for row in rows]
    counts = Counter(text for text in texts if text.strip())
    if not counts:
        return None
    text, count = counts.most_common(1)[0]
    masked = mask(text, _values_to_mask(rows[texts.index(text)], columns))
    return LoggedPrompt(masked, masked != text, count / len(rows))


def _system_prompt(row: Mapping[str, str]) -> str:
    return row["system_prompt"] or ModelCall(messages=sent_messages(row["messages"])).instructions


def _nothing_usable(log: Path, columns: LogColumns) -> InputError:
    cause = "no execution has a time, an input and an answer that is no error or refusal."
    if columns.format:
        return InputError(cause, "Turn on the capture of message content, and export again.", log)
    fix = f"It read {columns.input} and {columns.output}. Name others with --input and --expect."
    return InputError(cause, fix, log)
