"""A classifier's figures: precision and recall by label, macro F1, and what it confuses."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from statistics import fmean

from cleargate.gate.draws import Drawn
from cleargate.gate.result import Classification, Confusion, LabelResult, LabelScores
from cleargate.gate.rules import Gate
from cleargate.suite.fixture import Dataset, Fixture

_Matrix = Mapping[tuple[str, str], float]
"""Rows by their expected and their answered label. A row is shared out among its draws."""


def classification(
    gate: Gate, drawn: Drawn, rows: Sequence[Fixture], field: str, collapsed: Collection[str]
) -> Classification | None:
    """None if no row was answered."""
    answers = {row.id: Counter(d.label for d in drawn[row.id] if d.label) for row in rows}
    answered = [row for row in rows if answers[row.id]]
    if not answered:
        return None
    known = [row for row in answered if (entry := gate.entries.get(row.id)) and entry.labels]
    before = _matrix((row, gate.entries[row.id].labels) for row in known)
    now = _matrix((row, answers[row.id]) for row in answered)
    dataset = answered[0].dataset
    assert dataset
    scores, baseline = _scores(now, dataset), _scores(before, dataset)
    sizes = Counter(label for row in answered for label in row.labels)
    if not scores:
        return None
    return Classification(
        field,
        fmean(one.f1 for one in scores.values()),
        fmean(one.f1 for one in baseline.values()) if baseline else None,
        tuple(
            LabelResult(label, sizes[label], one, baseline.get(label), label in collapsed)
            for label, one in sorted(scores.items())
        ),
        _confusions(_matrix((row, answers[row.id]) for row in known) if known else now, before),
    )


def _matrix(rows: Iterable[tuple[Fixture, Mapping[str, int]]]) -> _Matrix:
    matrix: dict[tuple[str, str], float] = defaultdict(float)
    for row, answers in rows:
        for label, count in answers.items():
            matrix[str(row.label), label] += count / sum(answers.values())
    return dict(matrix)


def _scores(matrix: _Matrix, dataset: Dataset) -> dict[str, LabelScores]:
    """For each label that a row expects. One that was never answered has a precision of 0."""
    expected: dict[str, float] = defaultdict(float)
    answered: dict[str, float] = defaultdict(float)
    both: dict[str, float] = defaultdict(float)
    for pair, rows in matrix.items():
        wanted, got = map(dataset.labels_in, pair)
        for label in wanted:
            expected[label] += rows
            both[label] += rows if label in got else 0
        for label in got:
            answered[label] += rows
    scores = {}
    for label, rows in expected.items():
        right, given = both[label], answered[label]
        scores[label] = LabelScores(right / (given or 1), right / rows, 2 * right / (rows + given))
    return scores


def _confusions(now: _Matrix, before: _Matrix) -> tuple[Confusion, ...]:
    """Those that grew by a row or more, most growth first. With no baseline, the commonest."""
    growth = {
        (wanted, got): round(rows - before.get((wanted, got), 0.0), 6)
        for (wanted, got), rows in now.items()
        if wanted != got
    }
    grown = sorted((key for key in growth if growth[key] >= 1), key=lambda k: (-growth[k], k))
    return tuple(
        Confusion(*key, now[key], before.get(key, 0.0) if before else None) for key in grown
    )
