"""A run's draws in the store: one row of Parquet each."""

import io
from collections.abc import Mapping, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any

from pydantic import TypeAdapter
from pydantic_core import from_json, to_json

from cleargate.errors import InputError
from cleargate.model.answer import Answer, Draw, Outcome
from cleargate.model.record import FORMAT, require_format
from cleargate.store.records import Store
from cleargate.suite.fixture import Fixture

if TYPE_CHECKING:
    import pyarrow as pa

KIND = "draws"
_OF_DRAW = {
    "fixture": "string",
    "number": "int32",
    "passed": "bool",
    "error": "string",
    "violation": "string",
    "path": "string",
    "stated_path": "string",
    "confidence": "double",
}
_OF_ANSWER = {
    "text": "string",
    "asked": "bool",
    "cached": "bool",
    "latency": "double",
    "input_tokens": "int64",
    "output_tokens": "int64",
    "cost": "double",
    "model": "string",
    "system_fingerprint": "string",
}
_AS_JSON = ("input", "checks", "values", "details")


@cache
def _answer() -> TypeAdapter[Answer]:
    return TypeAdapter(Answer)


def save_draws(
    store: Store, run_id: str, fixtures: Mapping[str, Fixture], drawn: Mapping[str, Sequence[Draw]]
) -> None:
    # Through Arrow's JSON reader, because making arrays from Python values imports pandas.
    import pyarrow as pa
    import pyarrow.json
    import pyarrow.parquet

    lines, longest = io.BytesIO(), 0
    for id, draws in drawn.items():
        input = to_json(inputs_of(fixtures[id])).decode()
        for draw in draws:
            longest = max(longest, lines.write(to_json(_row(draw, input)) + b"\n"))
    types = _OF_DRAW | _OF_ANSWER | dict.fromkeys(_AS_JSON, "string")
    table = pyarrow.json.read_json(
        pa.BufferReader(lines.getbuffer()),
        pyarrow.json.ReadOptions(use_threads=False, block_size=max(1 << 22, 2 * longest)),
        pyarrow.json.ParseOptions(explicit_schema=pa.schema(types)),
    )
    file = io.BytesIO()
    table = table.replace_schema_metadata({"format": str(FORMAT)})
    pyarrow.parquet.write_table(table, file, compression="zstd")
    store.put_bytes(KIND, f"{run_id}.parquet", file.getvalue())


def inputs_of(fixture: Fixture) -> Any:
    return list(fixture.inputs) if fixture.follow_ups else fixture.input


def _row(draw: Draw, input: str) -> dict[str, Any]:
    answer = draw.answer
    row = {name: getattr(draw, name) for name in _OF_DRAW}
    row |= {name: getattr(answer, name) for name in _OF_ANSWER}
    details = _answer().dump_json(answer, exclude=set(_OF_ANSWER), exclude_defaults=True)
    checks, values = to_json(draw.outcomes).decode(), to_json(draw.values).decode()
    return row | {"input": input, "checks": checks, "values": values, "details": details.decode()}


def draws_table(store: Store, run_id: str) -> "pa.Table":
    import pyarrow as pa
    import pyarrow.parquet

    where = f"{store.blobs}: the draws of run {run_id}"
    data = store.get_bytes(KIND, f"{run_id}.parquet")
    try:
        table = pyarrow.parquet.ParquetFile(pa.BufferReader(data or b"")).read()
    except (pa.ArrowException, OSError):
        cause = "they are missing." if data is None else "the file is damaged."
        raise InputError(cause, "Restore them from a backup, or run again.", where) from None
    require_format(int((table.schema.metadata or {}).get(b"format", FORMAT)), where)
    return table


def load_draws(store: Store, run_id: str) -> tuple[dict[str, list[Draw]], dict[str, Any]]:
    """Each fixture's draws in order, and its input."""
    drawn: dict[str, list[Draw]] = {}
    inputs = {}
    for row in draws_table(store, run_id).to_pylist():
        fields = from_json(row["details"]) | {name: row[name] for name in _OF_ANSWER}
        draw = Draw(
            **{name: row[name] for name in _OF_DRAW},
            answer=_answer().validate_python(fields),
            outcomes={name: Outcome(**one) for name, one in from_json(row["checks"]).items()},
            values=from_json(row["values"]),
        )
        drawn.setdefault(draw.fixture, []).append(draw)
        if draw.fixture not in inputs:
            inputs[draw.fixture] = from_json(row["input"])
    return drawn, inputs


def stored_answers(
    store: Store, run_id: str, fixtures: Mapping[str, Fixture]
) -> dict[tuple[str, int], Answer]:
    """The answers to those fixtures whose input is still the same."""
    drawn, inputs = load_draws(store, run_id)
    return {
        (id, draw.number): draw.answer
        for id, draws in drawn.items()
        if id in fixtures and inputs[id] == inputs_of(fixtures[id])
        for draw in draws
        if draw.answer.asked
    }
