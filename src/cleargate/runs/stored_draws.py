"""A run's draws in the store: one row of Parquet each.

arro3 writes them, because pyarrow takes as long to import as a quarter of a small run.
pyarrow reads them, because arro3 can abort the process on a damaged file.
"""

import io
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from operator import attrgetter
from typing import TYPE_CHECKING, Any

from arro3.core import Array, DataType, Field, RecordBatch, RecordBatchReader, Schema
from arro3.io import write_parquet
from pydantic import TypeAdapter
from pydantic_core import from_json, to_json

from cleargate import limits
from cleargate.errors import InputError
from cleargate.gate.draws import Side
from cleargate.model.answer import Answer, Draw, Outcome
from cleargate.model.fingerprint import fingerprint
from cleargate.model.record import FORMAT, require_format
from cleargate.redaction import ERASED, MARK, has_hidden_part, redact_json, seal_json, unseal_json
from cleargate.store.records import Store
from cleargate.suite.attachments import attachments_in
from cleargate.suite.fixture import Fixture

if TYPE_CHECKING:
    import pyarrow as pa

KIND = "draws"
ATTACHMENTS = "attachments"
_OF_DRAW = {
    "fixture": "string",
    "number": "int32",
    "passed": "bool",
    "error": "string",
    "violation": "string",
    "path": "string",
    "stated_path": "string",
    "confidence": "float64",
    "label": "string",
}
_OF_ANSWER = {
    "text": "string",
    "asked": "bool",
    "cached": "bool",
    "latency": "float64",
    "input_tokens": "int64",
    "output_tokens": "int64",
    "cost": "float64",
    "model": "string",
    "system_fingerprint": "string",
}
AS_JSON = ("input", "checks", "values", "details", "sealed")
_COLUMNS = _OF_DRAW | _OF_ANSWER | dict.fromkeys(AS_JSON, "string")
_cells_of_draw = attrgetter(*_OF_DRAW)
_cells_of_answer = attrgetter(*_OF_ANSWER)
_IN_COLUMNS = set(_OF_ANSWER)
_BATCH_BYTES = 4 * limits.MB

_Cells = tuple[Any, ...]
"""One row, in the order of the columns."""


@cache
def _answer() -> TypeAdapter[Answer]:
    return TypeAdapter(Answer)


@cache
def _outcomes() -> TypeAdapter[dict[str, Outcome]]:
    return TypeAdapter(dict[str, Outcome])


def draws_name(run_id: str, side: Side) -> str:
    """Returns the name under which one side's draws are stored, as if they were a run's."""
    return run_id if side == "candidate" else f"{run_id}-{side}"


def has_draws(store: Store, run_id: str) -> bool:
    return store.get_bytes(KIND, f"{run_id}.parquet") is not None


def save_draws(
    store: Store, run_id: str, fixtures: Mapping[str, Fixture], drawn: Mapping[str, Sequence[Draw]]
) -> None:
    fields = [Field(name, getattr(DataType, kind)()) for name, kind in _COLUMNS.items()]
    metadata = {"format": str(FORMAT)}
    schema = Schema(fields, metadata=metadata)
    batches = [_record_batch(rows, schema) for rows in _batches(fixtures, drawn)]
    file = io.BytesIO()
    reader = RecordBatchReader.from_batches(schema, batches)
    write_parquet(reader, file, compression="zstd(1)", key_value_metadata=metadata)
    store.put_bytes(KIND, f"{run_id}.parquet", file.getvalue())
    _save_attachments(store, [fixtures[id].inputs for id in drawn])


def _save_attachments(store: Store, inputs: list[Any]) -> None:
    """Each file is stored once, under its hash, whatever the number of draws and runs."""
    files = {file.sha256: file for file in attachments_in(inputs)}
    if not files:
        return
    for name in files.keys() - store.files(ATTACHMENTS):
        with suppress(InputError):  # it was edited or removed since it was sent
            store.put_bytes(ATTACHMENTS, name, files[name].read())


def _record_batch(rows: list[_Cells], schema: Schema) -> RecordBatch:
    columns = list(map(Array, zip(*rows, strict=True), schema.types))
    return RecordBatch.from_arrays(columns, schema=schema)


def _batches(
    fixtures: Mapping[str, Fixture], drawn: Mapping[str, Sequence[Draw]]
) -> Iterator[list[_Cells]]:
    """Yields the redacted rows, a few MB at a time. Only a fixture's first row has its input."""
    rows: list[_Cells] = []
    answers: list[Answer] = []
    size = 0
    for id, draws in drawn.items():
        input: str | None = redact_json(to_json(inputs_of(fixtures[id])).decode())
        for draw in draws:
            answer = draw.answer
            checks = _outcomes().dump_json(draw.outcomes, exclude_defaults=True).decode()
            values = to_json(draw.values).decode()
            details = _details(answer)
            sealed = None  # only `_redacted_row` gives it a value
            as_json = (input, checks, values, details, sealed)
            rows.append(_cells_of_draw(draw) + _cells_of_answer(answer) + as_json)
            answers.append(answer)
            size += len(input or "") + len(answer.text or "") + len(checks) + len(details)
            input = None
            if size > _BATCH_BYTES:
                yield _redacted(rows, answers)
                rows, answers, size = [], [], 0
    if rows:
        yield _redacted(rows, answers)


def _details(answer: Answer) -> str:
    """Returns the JSON of what has no column of its own."""
    return _answer().dump_json(answer, exclude=_IN_COLUMNS, exclude_defaults=True).decode()


def _redacted(rows: list[_Cells], answers: list[Answer]) -> list[_Cells]:
    if not _hides_anything(rows):
        return rows
    return list(map(_redacted_row, rows, answers))


def _hides_anything(value: Any) -> bool:
    text = to_json(value).decode()
    return MARK in text or redact_json(text) != text


def _redacted_row(row: _Cells, answer: Answer) -> _Cells:
    """If a part of the draw is hidden, `sealed` gets the answer to judge again. The input
    is redacted already."""
    cells = dict(zip(_COLUMNS, row, strict=True))
    input = cells.pop("input")
    if not _hides_anything(list(cells.values())):
        return row
    cells |= {name: redact_json(cells[name]) for name in ("checks", "details")}
    cells["sealed"] = seal_json(_answer().dump_json(answer).decode())
    redacted = from_json(redact_json(to_json(cells).decode(), keep=("fixture", *AS_JSON)))
    redacted["input"] = input
    return tuple(redacted[name] for name in _COLUMNS)


def inputs_of(fixture: Fixture) -> Any:
    return list(fixture.inputs) if fixture.follow_ups else fixture.input


def draws_table(store: Store, run_id: str) -> "pa.Table":
    import pyarrow as pa
    import pyarrow.parquet

    where = f"{store.blobs}: the answers of run {run_id}"
    data = store.get_bytes(KIND, f"{run_id}.parquet")
    try:
        table = pyarrow.parquet.ParquetFile(pa.BufferReader(data or b"")).read()
    except (pa.ArrowException, OSError):
        cause = "they were pruned, or are missing." if data is None else "the file is damaged."
        raise InputError(cause, "Restore them from a backup, or run again.", where) from None
    require_format(int((table.schema.metadata or {}).get(b"format", FORMAT)), where)
    return table


def _rows(store: Store, run_id: str) -> Iterator[dict[str, Any]]:
    for batch in draws_table(store, run_id).to_batches(max_chunksize=1000):
        yield from batch.to_pylist()


def _shown_answer(row: dict[str, Any]) -> Answer:
    fields = from_json(row["details"]) | {name: row[name] for name in _OF_ANSWER}
    return _answer().validate_python(fields)


def load_draws(
    store: Store, run_id: str, ids: Container[str] | None = None
) -> tuple[dict[str, list[Draw]], dict[str, Any]]:
    """Returns each fixture's draws in order, and its input, for display. `ids` selects some."""
    drawn: dict[str, list[Draw]] = {}
    inputs = {}
    outcomes_in = cache(_outcomes().validate_json)  # most draws of a large run share theirs
    for row in _rows(store, run_id):
        if ids is not None and row["fixture"] not in ids:
            continue
        draw = Draw(
            **{name: row[name] for name in _OF_DRAW if name in row},
            answer=_shown_answer(row),
            outcomes=outcomes_in(row["checks"]),
            values=from_json(row["values"]),
        )
        drawn.setdefault(draw.fixture, []).append(draw)
        if draw.fixture not in inputs:
            inputs[draw.fixture] = from_json(row["input"])
    return drawn, inputs


@dataclass
class StoredAnswers:
    """One fixture's answers as the target gave them, to be judged again."""

    input: Any
    answers: dict[int, Answer] = field(default_factory=dict)
    """By the draw's number. One whose secret cannot be restored is an error."""
    failures: set[tuple[str, str]] = field(default_factory=set)
    """Each check that an answer failed at the time, with the reason."""

    @property
    def input_key(self) -> str:
        """The same as `input_key` gives for a fixture with this input."""
        return fingerprint(self.input)

    @property
    def is_erased(self) -> bool:
        """Whether part of the input was erased, so that it can match no fixture."""
        return ERASED in str(self.input)

    def is_for(self, fixture: Fixture) -> bool:
        return bool(self.input == _as_stored(fixture))


def _as_stored(fixture: Fixture) -> Any:
    return from_json(redact_json(to_json(inputs_of(fixture)).decode()))


def input_key(fixture: Fixture) -> str:
    """Returns a name for the fixture's input, by which stored answers to it are found."""
    return fingerprint(_as_stored(fixture))


def load_answers(store: Store, run_id: str) -> dict[str, StoredAnswers]:
    by_fixture: dict[str, StoredAnswers] = {}
    for row in _rows(store, run_id):
        if row["fixture"] not in by_fixture:
            by_fixture[row["fixture"]] = StoredAnswers(from_json(row["input"]))
        stored = by_fixture[row["fixture"]]
        stored.answers[row["number"]] = _whole_answer(row)
        if row["passed"] is False:
            stored.failures |= failures_in(_outcomes().validate_json(row["checks"]))
    return by_fixture


def _whole_answer(row: dict[str, Any]) -> Answer:
    """Returns the answer as the target gave it, or an error if a part cannot be restored."""
    sealed = row.get("sealed") or ""
    text = unseal_json(sealed) or _answer().dump_json(_shown_answer(row)).decode()
    answer = _answer().validate_json(text)
    if has_hidden_part(text) and (not sealed or "[secret:" in text):
        return Answer(error="a secret was taken out of the stored answer")
    if ERASED in text:
        return Answer(error="part of the stored answer was erased")
    return answer


def failures_in(outcomes: Mapping[str, Outcome]) -> set[tuple[str, str]]:
    """Returns each check that failed, with the reason."""
    return {(name, outcome.reason) for name, outcome in outcomes.items() if outcome.passed is False}


def stored_answers(
    store: Store, run_id: str, fixtures: Mapping[str, Fixture]
) -> dict[tuple[str, int], Answer]:
    """Returns the answers to those fixtures whose input is still the same."""
    return {
        (id, number): answer
        for id, stored in load_answers(store, run_id).items()
        if id in fixtures and stored.is_for(fixtures[id])
        for number, answer in stored.answers.items()
        if answer.asked
    }


def answers_by_input(
    store: Store, names: Iterable[str], cases: Sequence[Fixture]
) -> dict[str, StoredAnswers]:
    """Returns each case's answers, from the first of these stored draws that has its input.

    Its id and its expectations may have changed since. A case with a relative date gets none, as
    its answers were for another day.
    """
    missing = defaultdict(list)
    for case in cases:
        if not case.dated:
            missing[input_key(case)].append(case.id)
    by_case: dict[str, StoredAnswers] = {}
    for name in names:
        if not missing:
            break
        with suppress(InputError):  # a store that lacks them, as in CI, is no fault
            for stored in load_answers(store, name).values():
                answers = stored.answers.values()
                if all(answer.asked and answer.error is None for answer in answers):
                    by_case |= dict.fromkeys(missing.pop(stored.input_key, ()), stored)
    return by_case
