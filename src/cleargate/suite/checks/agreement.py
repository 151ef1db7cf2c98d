"""Answers whose right judgement is known, and how far a judge agrees with them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

from cleargate.errors import InputError, some
from cleargate.files.cells import key
from cleargate.files.document import plain
from cleargate.files.rows import read_records
from cleargate.traces.values import as_text

_COLUMNS = ("answer", "label", "id", "input", "sources", "reference")
_LABELS = dict.fromkeys(("pass", "passed", "yes", "true", "1", "1.0"), True)
_LABELS |= dict.fromkeys(("fail", "failed", "no", "false", "0", "0.0"), False)


@dataclass(frozen=True)
class Labelled:
    id: str
    input: str
    answer: str
    sources: str
    passes: bool
    reference: str = ""


@dataclass(frozen=True)
class Agreement:
    both_pass: int
    both_fail: int
    false_passes: int
    """The judge passed what is labelled a failure."""
    false_fails: int
    share: float | None
    kappa: float | None
    """Cohen's. None where chance alone would agree every time."""

    @property
    def judged(self) -> int:
        return self.both_pass + self.both_fail + self.false_passes + self.false_fails


def agreement(pairs: Sequence[tuple[bool, bool]]) -> Agreement:
    """How far the two sides of these (label, judgement) pairs agree."""
    tally, size = Counter(pairs), len(pairs)
    cells = tally[True, True], tally[False, False], tally[False, True], tally[True, False]
    if not pairs:
        return Agreement(*cells, None, None)
    labels, judgements = (Fraction(sum(side), size) for side in zip(*pairs, strict=True))
    observed = Fraction(cells[0] + cells[1], size)
    chance = labels * judgements + (1 - labels) * (1 - judgements)
    kappa = None if chance == 1 else float((observed - chance) / (1 - chance))
    return Agreement(*cells, float(observed), kappa)


def read_labels(path: Path) -> list[Labelled]:
    """The labelled answers of a table. It must have both a pass and a failure."""
    records = read_records(path, _COLUMNS)
    for name in _COLUMNS[:2]:
        if name not in map(key, records.columns):
            fix = f"It needs answer and label, and has: {some(records.columns, 10)}."
            raise InputError(f"there is no column {name}.", fix, path)
    labelled = []
    for record in records.rows:
        cells = {key(name): as_text(plain(value)) for name, value in record.values.items()}
        cells = dict.fromkeys(_COLUMNS, "") | cells
        passes = _LABELS.get(key(cells["label"]))
        if passes is None:
            raise InputError(
                f"the label is {cells['label'][:40]!r}.", "Write pass or fail.", record.where()
            )
        if not cells["answer"].strip():
            raise InputError(
                "the answer is blank.", "Fill it in, or remove the row.", record.where()
            )
        id = cells["id"].strip() or f"line {record.where().rpartition(':')[2]}"
        input, answer, sources = cells["input"], cells["answer"], cells["sources"]
        labelled.append(Labelled(id, input, answer, sources, passes, cells["reference"]))
    for passes, word in ((True, "pass"), (False, "fail")):
        if not any(one.passes is passes for one in labelled):
            fix = "Add some: a judge that always says the same would otherwise look perfect."
            raise InputError(f"no answer is labelled {word}.", fix, path)
    return labelled
