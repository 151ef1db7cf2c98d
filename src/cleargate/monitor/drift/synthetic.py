"""Made-up executions for any suite, to try drift with and to measure it by.

Every id starts with `synthetic-`, and every text says what it is.
"""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from cleargate.errors import InputError, suggest
from cleargate.files.batch import ROWS, Batch
from cleargate.model.value import value_class
from cleargate.monitor.drift import weeks
from cleargate.monitor.drift.settings import DriftSettings
from cleargate.monitor.drift.sources import ExecutionSource
from cleargate.monitor.drift.values import SYNTHETIC_ID

SHARES = (0.30, 0.45, 0.15, 0.10)
"""Of the first path, the second, the third and the fallback, in a quiet week."""

_LEANING = 0.25  # the first segment's first kind takes the first path this much more often
_KINDS = ("synthetic_a", "synthetic_b", "synthetic_c")


@value_class
class WeekPlan:
    """How one week is made."""

    rows: int = 2000
    shift: float = 0.0
    """The share of executions that take the first path in place of the second."""
    new_version: float = 0.0
    """The share of the week, at its end, that runs a new version. Only that part shifts."""
    mix: tuple[float, float, float] = (0.3, 0.4, 0.3)
    """The shares of the first segment's three kinds."""
    shares: tuple[float, float, float, float] = SHARES


STORIES: dict[str, Sequence[WeekPlan]] = {
    "quiet": [WeekPlan()] * 8,
    "model": [*[WeekPlan()] * 7, WeekPlan(shift=0.16)],
    "prompt": [*[WeekPlan()] * 7, WeekPlan(shift=0.30, new_version=0.85)],
    "input-mix": [*[WeekPlan()] * 7, WeekPlan(mix=(0.75, 0.15, 0.1))],
    "slow": [WeekPlan(shift=0.02 * week) for week in range(8)],
}


def story(name: str, settings: DriftSettings) -> Sequence[WeekPlan]:
    if name not in STORIES:
        raise InputError(f"there is no synthetic story {name!r}.", suggest(name, STORIES))
    needs = {"input-mix": "segments", "prompt": "version", "model": "version"}.get(name)
    for setting in ("path", needs):
        if setting and not getattr(settings.spec, setting):
            raise InputError(f"the story {name!r} needs drift.{setting}.", "Add it to the suite.")
    return STORIES[name]


def from_plans(
    settings: DriftSettings, plans: Sequence[WeekPlan], week: str, seed: int = 0
) -> ExecutionSource:
    """Returns a source whose last week is `week`."""

    def batches() -> Iterator[Batch]:
        for table in generate(settings, plans, week, seed):
            columns = dict(zip(table.schema.names, table.columns, strict=True))
            yield Batch(columns, lambda row: f"synthetic row {row + 1}")

    return ExecutionSource("synthetic executions", batches, synthetic=True)


def generate(
    settings: DriftSettings, plans: Sequence[WeekPlan], week: str, seed: int = 0
) -> Iterator[pa.RecordBatch]:
    random = np.random.default_rng(seed)
    made = 0
    for back, plan in enumerate(plans, 1 - len(plans)):
        start = weeks.start(weeks.shift(week, back), settings.zone)
        end = weeks.start(weeks.shift(week, back + 1), settings.zone)
        for first in range(0, plan.rows, ROWS):
            places = np.arange(first, min(first + ROWS, plan.rows))
            elapsed = (places + random.random(len(places))) / plan.rows
            times = start.timestamp() + elapsed * (end.timestamp() - start.timestamp())
            yield _batch(settings, plan, made + places + 1, elapsed, times, random)
        made += plan.rows


def write(batches: Iterator[pa.RecordBatch], path: Path) -> None:
    """Writes a new CSV, JSON Lines or Parquet file, by the path's suffix."""
    import pyarrow.csv
    import pyarrow.parquet

    writers = {".csv": pyarrow.csv.CSVWriter, ".parquet": pyarrow.parquet.ParquetWriter}
    suffix = path.suffix.lower()
    if suffix not in (*writers, ".jsonl"):
        raise InputError("the format is not known.", "End it in .csv, .jsonl or .parquet.", path)
    try:
        with path.open("xb") as file:
            if suffix == ".jsonl":
                rows = (row for batch in batches for row in batch.to_pylist())
                file.writelines(json.dumps(row, default=str).encode() + b"\n" for row in rows)
                return
            first = next(batches)
            with writers[suffix](file, first.schema) as writer:
                writer.write(first)
                for batch in batches:
                    writer.write(batch)
    except OSError as error:
        fix = "Name a new file in a folder that you may write to."
        raise InputError(f"cannot be written: {error.strerror}.", fix, path) from None


def _batch(
    settings: DriftSettings,
    plan: WeekPlan,
    numbers: NDArray[np.int64],
    elapsed: NDArray[np.float64],
    times: NDArray[np.float64],
    random: np.random.Generator,
) -> pa.RecordBatch:
    spec, rows = settings.spec, len(numbers)
    kinds = random.choice(3, rows, p=plan.mix)
    is_new = elapsed >= 1 - plan.new_version
    shift = plan.shift * is_new if plan.new_version else plan.shift
    leaning = min(_LEANING, *plan.shares[:2]) * (1 - kinds)
    luck = random.random(rows)
    bounds = np.cumsum(plan.shares)
    first_or_second = np.where(luck >= bounds[0] + leaning + shift, 1, 0)
    third_or_fallback = np.where(luck >= bounds[2], 3, 2)
    paths = np.where(luck < bounds[1], first_or_second, third_or_fallback)
    threshold = 0.65 if settings.threshold is None else settings.threshold
    spread = random.beta(2, 2, rows)
    above = np.ceil((threshold + (1 - threshold) * spread) * 100) / 100
    below = np.floor(threshold * (1 - spread / 2) * 100) / 100
    confidence = np.where(paths == 3, below, above) * spec.confidence_max

    names = [path for path in settings.paths if path != settings.fallback][:3]
    names += [f"synthetic_path_{place + 1}" for place in range(len(names), 3)]
    serial = pa.array(numbers).cast(pa.string())

    def numbered(before: str, after: str = "") -> pa.Array:
        return pc.binary_join_element_wise(before, serial, after, "")

    columns = {
        spec.id: numbered(SYNTHETIC_ID),
        spec.time: pa.array(times.astype(np.int64), pa.timestamp("s", "UTC")),
        spec.version: pa.array(["synthetic-1", "synthetic-2"]).take(is_new.astype(np.int8)),
        spec.path: pa.array([*names, settings.fallback or "synthetic_path_4"]).take(paths),
        spec.confidence: pa.array(confidence.round(4)),
    }
    for index, segment in enumerate(spec.segments):
        codes = kinds if index == 0 else random.integers(3, size=rows)
        columns[segment] = pa.array(_KINDS).take(codes)
    for column, kept in spec.where.items():
        columns.setdefault(column, pa.repeat(next(iter(kept), ""), rows))
    for column in spec.measures:
        columns.setdefault(column, pa.array(random.lognormal(5, 0.4, rows).round()))
    if spec.output:
        columns.setdefault(spec.output, numbered("Synthetic answer "))
    for column in spec.personal:
        columns.setdefault(column, numbered("synthetic-", "@example.com"))
    for name, column in spec.inputs.items():
        if column not in columns:
            fixed = _fixed_input(settings, name)
            columns[column] = pa.repeat(fixed, rows) if fixed else numbered(f"Synthetic {name} ")
    return pa.record_batch({name: column for name, column in columns.items() if name})


def _fixed_input(settings: DriftSettings, name: str) -> str | None:
    """Returns a value that lets the execution become a fixture, or None for free text."""
    contract = settings.suite.input_contract if settings.suite else None
    if not contract:
        return None
    schema, types = contract.field(name), contract.types(name)
    if schema.get("enum"):
        return str(schema["enum"][0])
    if "string" not in types and types & {"number", "integer"}:
        return str(schema.get("maximum", schema.get("minimum", 1)))
    return "false" if types == {"boolean"} else None
