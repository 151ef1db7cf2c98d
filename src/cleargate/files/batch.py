"""Some rows of a table that may be too large to read whole."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import pyarrow as pa

from cleargate.errors import InputError, some, suggest
from cleargate.files.cells import key
from cleargate.files.layout import require_distinct

ROWS = 65_536

Columns = Mapping[str, str]
"""Each column to read, and the setting that names it."""


@dataclass(frozen=True)
class Batch:
    columns: Mapping[str, pa.Array]
    """By the names that were asked for: text, or the types of a format that has them."""
    place: Callable[[int], str]
    """Where a row is. This may be slow."""
    broken: Sequence[str] = ()
    """The place and the fault of each row that could not be split into cells."""
    damaged: Mapping[str, int] = field(default_factory=dict)
    """By dotted name: the rows in which it is blank, as it leads into JSON that cannot be read."""


def of_rows(
    columns: Columns, rows: Sequence[Sequence[str]], places: Sequence[str], broken: Sequence[str]
) -> Batch:
    """A batch made from rows that have a cell for each column, in order."""
    arrays = {
        name: pa.array([row[index] for row in rows], pa.string())
        for index, name in enumerate(columns)
    }
    return Batch(arrays, places.__getitem__, broken)


def locate(header: Sequence[str], columns: Columns, where: str) -> list[int]:
    """The index of each column in a header, whatever its case and spacing."""
    require_distinct(header, where, only={key(name) for name in columns})
    indexes = {key(name): index for index, name in enumerate(header) if name}
    if absent := [name for name in columns if key(name) not in indexes]:
        named = some(f"{name!r} ({columns[name]})" for name in absent)
        spare = indexes.keys() - {key(name) for name in columns}
        near = (suggest(key(name), spare) for name in absent)
        fix = [hint for hint in near if hint.startswith("Did")]
        fix = fix or [f"It has: {some((name[:60] for name in header if name), 20) or 'none'}."]
        raise InputError(
            f"there is no column {named}.",
            f"{' '.join(fix)} Correct the suite, or add the column to the export.",
            where,
        )
    return [indexes[key(name)] for name in columns]
