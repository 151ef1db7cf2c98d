"""Answers whose right judgement is known, and how far a judge agrees with them."""

from collections import Counter
from collections.abc import Sequence
from fractions import Fraction
from pathlib import Path

from cleargate.errors import InputError, short_list
from cleargate.files.cells import key
from cleargate.files.document import plain
from cleargate.files.rows import read_records
from cleargate.model.value import value_class
from cleargate.traces.values import as_text

_COLUMNS = ("answer", "label", "id", "input", "sources", "reference")
_LABELS = dict.fromkeys(("pass", "passed", "yes", "true", "1", "1.0"), True)
_LABELS |= dict.fromkeys(("fail", "failed", "no", "false", "0", "0.0"), False)


@value_class
class LabelledAnswer:
    id: str
    input: str
    answer: str
    sources: str
    passes: bool
    reference: str = ""


@value_class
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
    """Returns how far the two sides of these (label, judgement) pairs agree."""
    if not pairs:
        return Agreement(0, 0, 0, 0, None, None)
    tally, size = Counter(pairs), len(pairs)
    both_pass, both_fail = tally[True, True], tally[False, False]
    false_passes, false_fails = tally[False, True], tally[True, False]
    labelled_pass = Fraction(both_pass + false_fails, size)
    judged_pass = Fraction(both_pass + false_passes, size)
    observed = Fraction(both_pass + both_fail, size)
    by_chance = labelled_pass * judged_pass + (1 - labelled_pass) * (1 - judged_pass)
    kappa = None if by_chance == 1 else float((observed - by_chance) / (1 - by_chance))
    return Agreement(both_pass, both_fail, false_passes, false_fails, float(observed), kappa)


def read_labels(path: Path) -> list[LabelledAnswer]:
    """Returns the labelled answers of a table. It must have both a pass and a failure."""
    records = read_records(path, _COLUMNS)
    for name in ("answer", "label"):
        if name not in map(key, records.columns):
            fix = f"It needs answer and label, and has: {short_list(records.columns, 10)}."
            raise InputError(f"there is no column {name}.", fix, path)
    labelled = []
    for record in records.rows:
        cells = {key(name): as_text(plain(value)) for name, value in record.values.items()}
        cells = dict.fromkeys(_COLUMNS, "") | cells
        passes = _LABELS.get(key(cells["label"]))
        if passes is None:
            cause = f"the label is {cells['label'][:40]!r}."
            raise InputError(cause, "Write pass or fail.", record.where())
        if not cells["answer"].strip():
            fix = "Fill it in, or remove the row."
            raise InputError("the answer is blank.", fix, record.where())
        id = cells["id"].strip() or f"line {record.where().rpartition(':')[2]}"
        input, answer, sources = cells["input"], cells["answer"], cells["sources"]
        labelled.append(LabelledAnswer(id, input, answer, sources, passes, cells["reference"]))
    for passes, word in ((True, "pass"), (False, "fail")):
        if not any(row.passes is passes for row in labelled):
            fix = "Add some: a judge that always says the same would otherwise look perfect."
            raise InputError(f"no answer is labelled {word}.", fix, path)
    return labelled
