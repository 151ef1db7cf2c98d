"""The figures that a run reports beside its verdict. None of them decides anything."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from statistics import fmean, median, quantiles

from cleargate.gate.datasets import DatasetRows, rows_of
from cleargate.gate.draws import Drawn, all_answered, path_counts
from cleargate.gate.entries import marks_in
from cleargate.gate.grades import MOST_NAMED, Graded, exceeds, graded_checks, standard_error
from cleargate.gate.kind import worst_first
from cleargate.gate.paired import change_interval, detectable_fall, mean_rate
from cleargate.gate.result import (
    Classification,
    Confusion,
    DatasetResult,
    DatasetScore,
    Distribution,
    FixtureGrade,
    FixtureResult,
    Grade,
    LabelResult,
    LabelScores,
    PathShare,
    Score,
    Status,
    TagResult,
    Verdict,
)
from cleargate.gate.rules import Gate
from cleargate.gate.stats import Z_95, wilson
from cleargate.model.baseline import Count
from cleargate.model.fall import Fall, Uncompared
from cleargate.model.subject import Subject
from cleargate.suite.fixture import Dataset, Fixture

_MOST_REASONS = 20  # of one dataset

_Matrix = Mapping[tuple[str, str], float]
"""Rows by their expected and their answered label. A row is shared out among its draws."""


def scores(gate: Gate, results: Sequence[FixtureResult], falls: Sequence[Fall]) -> list[Score]:
    """Returns each check's score over the fixtures, and then over each tag."""
    gating = {name for fixture in gate.fixtures for name in fixture.gating}
    fell = {fall.subject: fall.text for fall in falls if fall.compares}
    under_floor = {fall.subject: fall.text for fall in falls if fall.basis == "floor"}
    groups = defaultdict(list)
    for result in results:
        for name, check in result.checks.items():
            for tag in (None, *result.tags):
                groups[name, tag].append(check)
    all_scores = []
    for name, tag in sorted(groups, key=lambda group: group[1] or ""):
        checks, subject = groups[name, tag], Subject("score", name, name, tag=tag)
        now = [check.now for check in checks]
        before = [check.baseline for check in checks if check.baseline]
        value = interval = None
        if all(count.draws for count in now):
            value = float(mean_rate(now))
            interval = wilson(value, len(checks))
        score = Score(
            name,
            tag,
            fixtures=len(checks),
            value=value,
            interval=interval,
            baseline=float(mean_rate(before)) if before else None,
            gating=name in gating or name in gate.spec.scores,
            fell=fell.get(subject),
            under_floor=under_floor.get(subject),
        )
        all_scores.append(score)
    return all_scores


def tag_results(results: Sequence[FixtureResult]) -> list[TagResult]:
    tagged = defaultdict(list)
    for result in results:
        for tag in result.tags:
            tagged[tag].append(result)
    tags = []
    for tag, members in sorted(tagged.items()):
        before = [result.baseline.passing for result in members if result.baseline]
        of_tag = TagResult(
            tag,
            fixtures=len(members),
            passing=sum(Count(result.passes, result.draws).passing for result in members),
            baseline_passing=sum(before) if before else None,
            blocking=sum(result.status.blocks for result in members),
            errors=sum(result.status is Status.ERROR for result in members),
        )
        tags.append(of_tag)
    return tags


def path_shares(gate: Gate, drawn: Drawn, falls: Sequence[Fall]) -> list[PathShare]:
    if not gate.routing:
        return []
    moved = {fall.subject.name: fall.text for fall in falls if fall.subject.noun == "path"}
    now = _shares(path_counts(drawn[fixture.id]) for fixture in gate.fixtures)
    before = _shares(entry.paths for entry in map(gate.recorded, gate.fixtures) if entry)
    shown = {*now, *before} if now and all_answered(drawn) else set(moved)
    shares = []
    for path in sorted(shown):
        baseline = before.get(path, 0) if before else None
        shares.append(PathShare(path, now.get(path, 0), baseline, moved.get(path)))
    return shares


def _shares(cases: Iterable[Mapping[str, int]]) -> dict[str, float]:
    """Returns each path's share. Each case weighs the same, however many draws it got."""
    totals: dict[str, float] = defaultdict(float)
    answered = [paths for paths in cases if paths]
    for paths in answered:
        draws = sum(paths.values())
        for path, count in paths.items():
            totals[path] += count / draws
    return {path: total / len(answered) for path, total in totals.items()}


def distributions(gate: Gate, drawn: Drawn) -> list[Distribution]:
    """Returns the spread of each numeric field, over the suite and over each tag."""
    groups: dict[tuple[str, str | None], list[list[float]]] = defaultdict(list)
    for fixture in gate.fixtures:
        fields: dict[str, list[float]] = defaultdict(list)
        for draw in drawn[fixture.id]:
            values = draw.values
            if gate.routing and draw.confidence is not None:
                values = {gate.routing.confidence: draw.confidence, **values}
            for name, value in values.items():
                fields[name].append(value)
        for name, numbers in fields.items():
            for tag in (None, *fixture.tags):
                groups[name, tag].append(numbers)
    spreads = []
    for name, tag in sorted(groups, key=lambda group: (group[0], group[1] or "")):
        members = groups[name, tag]
        typical = [median(numbers) for numbers in members]
        at_least_two = typical if len(typical) > 1 else typical + typical
        low, middle, high = quantiles(at_least_two, method="inclusive")
        lowest, highest = min(map(min, members)), max(map(max, members))
        quartiles = (low, middle, high)
        spreads.append(
            Distribution(name, tag, len(members), lowest, quartiles, highest, fmean(typical))
        )
    return spreads


def grades(gate: Gate, drawn: Drawn, falls: Sequence[Fall]) -> list[Grade]:
    """Returns each check that gave marks."""
    all_grades = (_grade(graded, drawn, falls) for graded in graded_checks(gate))
    return [grade for grade in all_grades if grade]


def _grade(graded: Graded, drawn: Drawn, falls: Sequence[Fall]) -> Grade | None:
    fixtures = {}
    for case in graded.cases:
        if marks := marks_in(drawn[case.id], graded.name):
            before = fmean(graded.before[case.id]) if case.id in graded.before else None
            fixtures[case.id] = FixtureGrade(fmean(marks), before)
    if not fixtures:
        return None
    by_case, grading = graded.samples(drawn, graded.before), graded.grading
    cases = list(by_case.values())
    mean_fall = 0.0
    baseline = change = margin = None
    if cases:
        mean_fall = fmean(case.fall for case in cases)
        baseline = fmean(fmean(case.before) for case in cases)
        change = 0.0 - mean_fall  # never -0.0
        if all(len(case.before) > 1 and len(case.now) > 1 for case in cases):
            margin = Z_95 * standard_error(cases)
    blocks = any(
        fall.subject.is_part_of(graded.subject) and fall.cases[0] in fixtures for fall in falls
    )
    return Grade(
        graded.name,
        mean=fmean(grade.mean for grade in fixtures.values()),
        baseline=baseline,
        change=change,
        margin=margin,
        tolerance=graded.tolerance,
        scale=grading.scale,
        pass_mark=grading.pass_mark,
        gating=grading.gating,
        blocks=blocks,
        doubtful=grading.gating and not blocks and exceeds(mean_fall, graded.tolerance or 0.0),
        fixtures=fixtures,
        dataset=graded.subject.dataset,
        fell_most=worst_first({id: case.fall for id, case in by_case.items()})[:MOST_NAMED],
    )


def dataset_results(
    gate: Gate,
    drawn: Drawn,
    results: Sequence[FixtureResult],
    falls: Sequence[Fall],
    gaps: Sequence[Uncompared],
) -> list[DatasetResult]:
    """Returns each dataset's result. `gaps` are those that leave the run without a verdict."""
    statuses = {result.id: result.status for result in results}
    datasets = []
    for rows in rows_of(gate, drawn):
        name = rows.dataset.name
        its_falls = [fall for fall in falls if fall.subject.dataset == name]
        its_gaps = [gap for gap in gaps if gap.subject.dataset == name]
        datasets.append(_dataset_result(rows, statuses, its_falls, its_gaps))
    return datasets


def _dataset_result(
    rows: DatasetRows,
    statuses: Mapping[str, Status],
    falls: Sequence[Fall],
    gaps: Sequence[Uncompared],
) -> DatasetResult:
    def with_status(status: Status) -> tuple[str, ...]:
        return tuple(row.id for row in rows.rows if statuses[row.id] is status)

    dataset, errors = rows.dataset, len(with_status(Status.ERROR))
    fell = {fall.subject.check for fall in falls if fall.subject.noun == "score"}
    collapsed = [fall.subject.label for fall in falls if fall.subject.label is not None]
    classes = None
    if dataset.label_field:
        classes = classification(rows.gate, rows.drawn, rows.rows, dataset.label_field, collapsed)
    reasons = [*(fall.sentence for fall in falls), *(gap.sentence for gap in gaps)]
    return DatasetResult(
        dataset.name,
        len(rows.rows),
        tuple(_dataset_score(rows, name, name in fell) for name in rows.counts),
        lost=with_status(Status.LOST),
        gained=with_status(Status.GAINED),
        errors=errors,
        classification=classes,
        verdict=Verdict.of(blocks=bool(falls), is_complete=not (errors or gaps)),
        reasons=tuple(reasons[-_MOST_REASONS:]),
    )


def _dataset_score(rows: DatasetRows, name: str, blocks: bool) -> DatasetScore:
    counts, pairs = rows.counts[name].values(), list(rows.pairs(name).values())
    answered = [count for count in counts if count.draws]
    gating = name in rows.gating or name in rows.gate.spec.scores
    if 10 * len(answered) < 9 * len(counts):  # one pass beside nine errors is not 100%
        return DatasetScore(name, len(answered), len(pairs), gating, blocks)
    value = float(mean_rate(answered))
    baseline = change = detectable = None
    if pairs:
        baseline = float(mean_rate(pair.before for pair in pairs))
        change = fmean(pair.change for pair in pairs)
    if name in rows.gating:
        detectable = detectable_fall(pairs, rows.alpha_by_rows)
    return DatasetScore(
        name,
        len(answered),
        len(pairs),
        gating,
        blocks,
        value,
        interval=wilson(value, len(answered)),
        baseline=baseline,
        change=change,
        change_interval=change_interval(pairs),
        detectable_fall=detectable,
    )


def classification(
    gate: Gate, drawn: Drawn, rows: Sequence[Fixture], field: str, collapsed: Collection[str]
) -> Classification | None:
    """Returns a classifier's figures by label, and what it confuses. None if it has no answer."""
    answers = {row.id: Counter(draw.label for draw in drawn[row.id] if draw.label) for row in rows}
    answered = [row for row in rows if answers[row.id]]
    if not answered:
        return None
    known = [row for row in answered if row.id in gate.entries and gate.entries[row.id].labels]
    before = _confusion_matrix((row, gate.entries[row.id].labels) for row in known)
    now = _confusion_matrix((row, answers[row.id]) for row in answered)
    dataset = answered[0].dataset
    assert dataset
    by_label, baseline = _label_scores(now, dataset), _label_scores(before, dataset)
    if not by_label:
        return None
    if known:  # growth is measured on the rows that both sides have
        now = _confusion_matrix((row, answers[row.id]) for row in known)
    sizes = Counter(label for row in answered for label in row.labels)
    labels = tuple(
        LabelResult(label, sizes[label], by_label[label], baseline.get(label), label in collapsed)
        for label in sorted(by_label)
    )
    baseline_f1 = _macro_f1(baseline) if baseline else None
    return Classification(field, _macro_f1(by_label), baseline_f1, labels, _confusions(now, before))


def _macro_f1(by_label: Mapping[str, LabelScores]) -> float:
    return fmean(label.f1 for label in by_label.values())


def _confusion_matrix(rows: Iterable[tuple[Fixture, Mapping[str, int]]]) -> _Matrix:
    matrix: dict[tuple[str, str], float] = defaultdict(float)
    for row, answers in rows:
        for label, count in answers.items():
            matrix[str(row.label), label] += count / sum(answers.values())
    return dict(matrix)


def _label_scores(matrix: _Matrix, dataset: Dataset) -> dict[str, LabelScores]:
    """Returns the scores of each expected label. One that was never given has a precision of 0."""
    expected: dict[str, float] = defaultdict(float)
    answered: dict[str, float] = defaultdict(float)
    both: dict[str, float] = defaultdict(float)
    for pair, rows in matrix.items():
        wanted, got = map(dataset.labels_in, pair)
        for label in wanted:
            expected[label] += rows
            if label in got:
                both[label] += rows
        for label in got:
            answered[label] += rows
    by_label = {}
    for label, rows in expected.items():
        right, given = both[label], answered[label]
        by_label[label] = LabelScores(
            precision=right / (given or 1), recall=right / rows, f1=2 * right / (rows + given)
        )
    return by_label


def _confusions(now: _Matrix, before: _Matrix) -> tuple[Confusion, ...]:
    """Returns those that grew by a row or more, most first. With no baseline, the commonest."""
    growth = {
        (wanted, got): round(rows - before.get((wanted, got), 0.0), 6)
        for (wanted, got), rows in now.items()
        if wanted != got
    }
    grown = [pair for pair in growth if growth[pair] >= 1]
    confusions = []
    for pair in sorted(grown, key=lambda pair: (-growth[pair], pair)):
        baseline_rows = before.get(pair, 0.0) if before else None
        confusions.append(Confusion(*pair, now[pair], baseline_rows))
    return tuple(confusions)
