"""The rows of a Parquet file, as plain values."""

import json
from collections.abc import Iterator
from datetime import date, time
from decimal import Decimal
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq

from cleargate.files.packed import damaged
from cleargate.traces.values import mapping, parsed

_ROWS = 1024


def parquet_rows(file: IO[bytes], where: str) -> Iterator[dict[str, Any]]:
    try:
        for part in pq.ParquetFile(file).iter_batches(_ROWS, use_threads=False):
            yield from part.to_pylist(maps_as_pydicts="lossy")
    except (pa.ArrowException, OSError):
        raise damaged(where) from None


def published_rows(file: IO[bytes], where: str) -> Iterator[dict[str, Any]]:
    """Yields the rows as JSON and bytes. Hugging Face's labels have their names, not codes."""
    try:
        metadata = pq.read_schema(file).metadata or {}
    except (pa.ArrowException, OSError):
        raise damaged(where) from None
    about = mapping(parsed(metadata.get(b"huggingface", b"").decode(errors="replace")))
    features = mapping(about.get("info")).get("features")
    for row in parquet_rows(file, where):
        yield _as_published(row, features)


def _as_published(value: Any, feature: Any) -> Any:
    if isinstance(feature, list):
        feature = {"feature": feature[0]} if feature else {}
    feature = mapping(feature)
    if isinstance(value, list):
        return [_as_published(item, feature.get("feature", feature)) for item in value]
    if isinstance(value, dict):
        fields = mapping(feature.get("feature")) or feature
        return {str(name): _as_published(item, fields.get(name)) for name, item in value.items()}
    names = feature.get("names")
    if type(value) is int and isinstance(names, list):
        return names[value] if 0 <= value < len(names) else None  # -1 is a hidden label
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, float | Decimal):
        return json.loads(json.dumps(float(value)), parse_constant=lambda name: None)
    return value if isinstance(value, str | bytes | int | None) else str(value)
