"""Finds a dataset's check that nearly no row passes. No later version could fall from that."""

from collections import Counter
from collections.abc import Iterator, Sequence

from cleargate.files.cells import key
from cleargate.files.dotted import WHOLE, field_of
from cleargate.gate.rules import FEWEST_TO_BLOCK
from cleargate.model.answer import Draw
from cleargate.model.baseline import Count
from cleargate.model.subject import Subject
from cleargate.runs.driver import Evaluation
from cleargate.suite.checks.parse import as_value
from cleargate.suite.fixture import Fixture

_FEWEST_ROWS = 5
_HOPELESS = 0.05
_LONG_ANSWER = 8  # words
_LOOKED_AT = 200  # rows


def hopeless_scores(evaluation: Evaluation) -> Iterator[tuple[Subject, str]]:
    """Yields each such score, with a sentence that gives its likely cause."""
    for dataset, rows in evaluation.plan.gate.datasets.items():
        for name in dict.fromkeys(name for row in rows for name in row.gating):
            checked = [row for row in rows if name in row.gating]
            counts = (Count.of(d.holds(name) for d in evaluation.drawn[row.id]) for row in checked)
            passing = sum(count.passing for count in counts)
            is_few = passing < FEWEST_TO_BLOCK and passing <= _HOPELESS * len(checked)
            if is_few and len(checked) >= _FEWEST_ROWS:
                misses = [(row, evaluation.drawn[row.id][0]) for row in checked[:_LOOKED_AT]]
                text = (
                    f"Only {passing:,} of the {len(checked):,} rows of the dataset {dataset.name} "
                    f"pass {name}, so no later version could fall. {_likely_cause(name, misses)}"
                )
                yield Subject("score", dataset.name, name, dataset=dataset.name), text


def _likely_cause(check: str, tries: Sequence[tuple[Fixture, Draw]]) -> str:
    misses = [(row, draw) for row, draw in tries if draw.holds(check) is False]
    if not misses:
        return ""
    cause, count = Counter(_cause(check, row, draw) for row, draw in misses).most_common(1)[0]
    example = f"For example: {misses[0][1].outcomes[check].reason.removesuffix('.')}."
    return f"{example} {cause}" if cause and 2 * count >= len(misses) else example


def _cause(check: str, row: Fixture, draw: Draw) -> str:
    if draw.violation:
        return "The answers break the contract: correct it, or set target.parse or target.extract."
    field = WHOLE if check == "answer" else check
    choices = row.choices.get(field, ())
    if not choices:
        return ""
    answered = field_of(as_value(draw.answer.text), field)
    said, wanted = key(str(answered)), [key(str(choice)) for choice in choices]
    if isinstance(as_value(choices[0]), list) and not isinstance(answered, list):
        return "The column holds lists: write {column: NAME, as: one_of}, or as: set."
    if said in wanted:
        return "They differ only in spelling: write {column: NAME, loose: true}."
    if len(str(choices[0]).split()) >= _LONG_ANSWER:
        return "A long answer never matches exactly: name its column as `reference`, for a judge."
    if wanted[0].isdecimal() and not any(map(str.isdecimal, said)):
        return "The column holds codes, and the answers words: write {column: NAME, names: […]}."
    if any(f"_{choice}_" in f"_{said.replace('.', '_')}_" for choice in wanted):
        return "The answers say more than is expected: take it out with target.extract."
    return ""
