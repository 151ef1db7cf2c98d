"""The figures that a run reports beside its verdict. None of them decides anything."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean, median, quantiles

from cleargate.gate.datasets import Rows, rows_of
from cleargate.gate.draws import Drawn, all_answered
from cleargate.gate.entries import marks_in
from cleargate.gate.grades import NAMED, Graded, exceeds, graded_checks, standard_error
from cleargate.gate.kind import worst_first
from cleargate.gate.labels import classification
from cleargate.gate.paired import change_interval, detectable_fall, mean_rate
from cleargate.gate.result import (
    DatasetResult,
    DatasetScore,
    Distribution,
    FixtureGrade,
    FixtureResult,
    Grade,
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

_MOST_REASONS = 20  # of one dataset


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
    found = []
    for name, tag in sorted(groups, key=lambda group: group[1] or ""):
        checks, subject = groups[name, tag], Subject("score", name, name, tag=tag)
        now = [check.now for check in checks]
        before = [check.baseline for check in checks if check.baseline]
        value = float(mean_rate(now)) if all(count.draws for count in now) else None
        score = Score(
            name,
            tag,
            fixtures=len(checks),
            value=value,
            interval=None if value is None else wilson(value, len(checks)),
            baseline=float(mean_rate(before)) if before else None,
            gating=name in gating or name in gate.spec.scores,
            fell=fell.get(subject),
            under_floor=under_floor.get(subject),
        )
        found.append(score)
    return found


def tag_results(results: Sequence[FixtureResult]) -> list[TagResult]:
    tagged = defaultdict(list)
    for result in results:
        for tag in result.tags:
            tagged[tag].append(result)
    found = []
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
        found.append(of_tag)
    return found


def path_shares(gate: Gate, drawn: Drawn, falls: Sequence[Fall]) -> list[PathShare]:
    if not gate.routing:
        return []
    moved = {fall.subject.name: fall.text for fall in falls if fall.subject.noun == "path"}
    now = _shares(
        Counter(draw.path for draw in drawn[fixture.id] if draw.path is not None)
        for fixture in gate.fixtures
    )
    before = _shares(entry.paths for entry in map(gate.recorded, gate.fixtures) if entry)
    shown = {*now, *before} if now and all_answered(drawn) else set(moved)
    return [
        PathShare(path, now.get(path, 0), before.get(path, 0) if before else None, moved.get(path))
        for path in sorted(shown)
    ]


def _shares(cases: Iterable[Mapping[str, int]]) -> dict[str, float]:
    """Each case weighs the same, however many draws it got."""
    totals: dict[str, float] = defaultdict(float)
    answered = [paths for paths in cases if paths]
    for paths in answered:
        for path, count in paths.items():
            totals[path] += count / sum(paths.values())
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
    found = []
    for name, tag in sorted(groups, key=lambda group: (group[0], group[1] or "")):
        members = groups[name, tag]
        typical = [median(numbers) for numbers in members]
        at_least_two = typical if len(typical) > 1 else typical + typical
        low, middle, high = quantiles(at_least_two, method="inclusive")
        lowest, highest = min(map(min, members)), max(map(max, members))
        quartiles = (low, middle, high)
        found.append(
            Distribution(name, tag, len(members), lowest, quartiles, highest, fmean(typical))
        )
    return found


def grades(gate: Gate, drawn: Drawn, falls: Sequence[Fall]) -> list[Grade]:
    """Returns each check that gave marks."""
    found = (_grade(graded, drawn, falls) for graded in graded_checks(gate))
    return [grade for grade in found if grade]


def _grade(graded: Graded, drawn: Drawn, falls: Sequence[Fall]) -> Grade | None:
    fixtures = {}
    for case in graded.cases:
        if marks := marks_in(drawn[case.id], graded.name):
            before = graded.before.get(case.id)
            fixtures[case.id] = FixtureGrade(fmean(marks), fmean(before) if before else None)
    if not fixtures:
        return None
    by_case, grading = graded.samples(drawn, graded.before), graded.grading
    cases = list(by_case.values())
    mean_fall = fmean(case.fall for case in cases) if cases else 0.0
    has_spread = cases and all(len(case.before) > 1 and len(case.now) > 1 for case in cases)
    blocks = any(
        fall.subject.is_part_of(graded.subject) and fall.cases[0] in fixtures for fall in falls
    )
    return Grade(
        graded.name,
        mean=fmean(grade.mean for grade in fixtures.values()),
        baseline=fmean(fmean(case.before) for case in cases) if cases else None,
        change=0.0 - mean_fall if cases else None,
        margin=Z_95 * standard_error(cases) if has_spread else None,
        tolerance=graded.tolerance,
        scale=grading.scale,
        pass_mark=grading.pass_mark,
        gating=grading.gating,
        blocks=blocks,
        doubtful=grading.gating and not blocks and exceeds(mean_fall, graded.tolerance or 0.0),
        fixtures=fixtures,
        dataset=graded.subject.dataset,
        fell_most=worst_first({id: case.fall for id, case in by_case.items()})[:NAMED],
    )


def dataset_results(
    gate: Gate,
    drawn: Drawn,
    results: Sequence[FixtureResult],
    falls: Sequence[Fall],
    gaps: Sequence[Uncompared],
) -> list[DatasetResult]:
    """`gaps` are those that leave the run without a verdict."""
    statuses = {result.id: result.status for result in results}
    found = []
    for rows in rows_of(gate, drawn):
        name = rows.dataset.name
        own_falls = [fall for fall in falls if fall.subject.dataset == name]
        own_gaps = [gap for gap in gaps if gap.subject.dataset == name]
        found.append(_dataset_result(rows, statuses, own_falls, own_gaps))
    return found


def _dataset_result(
    rows: Rows, statuses: Mapping[str, Status], falls: Sequence[Fall], gaps: Sequence[Uncompared]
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


def _dataset_score(rows: Rows, name: str, blocks: bool) -> DatasetScore:
    counts, pairs = rows.counts[name].values(), list(rows.pairs(name).values())
    answered = [count for count in counts if count.draws]
    gating = name in rows.gating or name in rows.gate.spec.scores
    if 10 * len(answered) < 9 * len(counts):  # one pass beside nine errors is not 100%
        return DatasetScore(name, len(answered), len(pairs), gating, blocks)
    value = float(mean_rate(answered))
    return DatasetScore(
        name,
        len(answered),
        len(pairs),
        gating,
        blocks,
        value,
        interval=wilson(value, len(answered)),
        baseline=float(mean_rate(pair.before for pair in pairs)) if pairs else None,
        change=fmean(pair.change for pair in pairs) if pairs else None,
        change_interval=change_interval(pairs),
        detectable_fall=detectable_fall(pairs, rows.level) if name in rows.gating else None,
    )
