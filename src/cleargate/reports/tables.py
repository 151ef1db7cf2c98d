"""A run's tables as plain text cells, for the terminal and for Markdown."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from cleargate.gate.grades import Grade
from cleargate.gate.result import (
    Classification,
    DatasetResult,
    FixtureResult,
    LabelResult,
    Score,
    Status,
)
from cleargate.reports import words
from cleargate.runs.run import Run

Tone = Literal["bad", "warn", "good", "plain"]
MOST_ROWS = 30
_FEW_ROWS = 10  # of a dataset's labels, confusions and rows

TONES: dict[str, Tone] = {
    **dict.fromkeys(("BLOCKED", "CONTRACT_VIOLATION", "CRITICAL_FAILURE", "REGRESSION"), "bad"),
    **dict.fromkeys(("CLEAR", "PASS", "FIXED", "GAINED", "OK"), "good"),
    "CRITICAL": "bad",
}


def tone_of(word: str) -> Tone:
    """Of a verdict, a status or a level of drift."""
    return TONES.get(word, "warn")


@dataclass(frozen=True)
class Row:
    cells: Sequence[str]
    tone: Tone = "plain"
    details: Sequence[str] = ()


@dataclass(frozen=True)
class Table:
    title: str
    header: Sequence[str]
    rows: Sequence[Row]
    footer: Sequence[str] = ()


def run_tables(run: Run) -> list[Table]:
    of_datasets = [
        table
        for dataset in run.datasets
        for table in (*dataset_tables(run, dataset, _FEW_ROWS), _moved_rows(run, dataset))
    ]
    tables = (_fixtures(run), *of_datasets, *suite_tables(run))
    return [table for table in tables if table.rows or table.footer]


def suite_tables(run: Run) -> list[Table]:
    """Those that list neither fixtures nor the figures of a dataset."""
    tables = (
        _grades(run),
        _scores(run),
        _tags(run),
        _paths(run),
        _calibration(run),
    )
    return [table for table in tables if table and (table.rows or table.footer)]


def _fixtures(run: Run) -> Table:
    shown = every = [result for result in words.by_urgency(run) if words.stands_alone(result)]
    if len(shown) > MOST_ROWS:
        shown = [result for result in shown if result.status is not Status.PASS][:MOST_ROWS]
    footer = []
    if left := len(every) - len(shown):
        all_pass = left == sum(result.status is Status.PASS for result in every)
        footer = [f"{left:,} {'passed' if all_pass else 'more'}; --json and --html list them all."]
    path = [_change(run)] if run.paths else []
    header = ["Fixture", "Status", "Expected", *path, "Passes"]
    title = "Fixtures, and rows that need a look" if run.datasets else run.summary
    return Table(title, header, [_fixture(one, bool(path)) for one in shown], footer)


def _fixture(result: FixtureResult, with_path: bool) -> Row:
    path = [words.path_taken(result)] if with_path else []
    expected = words.shorten(result.expected, 36)
    cells = [result.id, result.status, expected, *path, words.passes(result)]
    return Row(cells, tone_of(result.status), [*result.reasons, *words.rationale(result)])


def dataset_tables(run: Run, dataset: DatasetResult, most: int | None = None) -> list[Table]:
    """Its scores; and if it has labels, the first `most` of them and of their confusions."""
    rows = [
        Row(
            [
                score.name,
                f"{score.rows:,}",
                words.shares(score.baseline, score.value),
                words.interval(score.interval),
                words.paired_change(score),
                "blocks" if score.blocks else "" if score.gating else "reports only",
            ],
            "bad" if score.blocks else "plain",
        )
        for score in dataset.scores
    ]
    header = ["Check", "Rows", _change(run), "95% interval", "Change, row by row", ""]
    scores = Table(f"Dataset {dataset.name}: {words.dataset_totals(dataset)}", header, rows)
    found = dataset.classification
    return [scores, _labels(found, most), _confusions(found, most)] if found else [scores]


def _labels(found: Classification, most: int | None) -> Table:
    def row(one: LabelResult) -> Row:
        both = [scores for scores in (one.baseline, one.now) if scores]
        cells = [
            one.label,
            f"{one.rows:,}",
            " → ".join(words.percent(scores.precision) for scores in both),
            " → ".join(words.percent(scores.recall) for scores in both),
            " → ".join(f"{scores.f1:.2f}" for scores in both),
            "collapsed" if one.collapsed else "",
        ]
        return Row(cells, "bad" if one.collapsed else "plain")

    title = f"Labels, worst first: macro F1 {words.macro_f1(found)}"
    header = ["Label", "Rows", "Precision", "Recall", "F1", ""]
    rows = [row(one) for one in words.worst_labels(found)]
    return _first(Table(title, header, rows), most)


def _confusions(found: Classification, most: int | None) -> Table:
    title = words.confusions_title(found)
    rows = [Row([one.expected, one.answered, words.confused_rows(one)]) for one in found.confusions]
    return _first(Table(title, ["Expected", "Answered", "Rows"], rows), most)


def _moved_rows(run: Run, dataset: DatasetResult) -> Table:
    results = {result.id: result for result in run.fixtures}
    shown = [results[id] for id in (*dataset.lost[:_FEW_ROWS], *dataset.gained[: _FEW_ROWS // 2])]
    rows = [
        Row(
            [one.id, one.status, words.shorten(one.excerpt, 60), words.passes(one)],
            tone_of(one.status),
            one.reasons[:1] if one.status is Status.LOST else (),
        )
        for one in shown
    ]
    title = "Rows lost and gained, which block nothing by themselves"
    left = len(dataset.lost) + len(dataset.gained) - len(rows)
    return Table(title, ["Row", "Status", "Input", "Passes"], rows, _more(left))


def _first(table: Table, most: int | None) -> Table:
    rows = table.rows[:most]
    return replace(table, rows=rows, footer=_more(len(table.rows) - len(rows)))


def _more(left: int) -> list[str]:
    return [f"{left:,} more; --json and --html list them all."] * bool(left)


def _grades(run: Run) -> Table:
    def row(grade: Grade) -> Row:
        change = "" if grade.change is None else f"{grade.change:+.3g}"
        if change and grade.margin:
            change += f" ± {grade.margin:.2g}"
        tolerance = f"{grade.tolerance:.3g}" if grade.gating and grade.tolerance is not None else ""
        note = "blocks" if grade.blocks else "" if grade.gating else "reports only"
        cells = [
            grade.title,
            f"{len(grade.fixtures):,}",
            words.marks(grade),
            change,
            tolerance,
            note,
        ]
        if not (grade.blocks or grade.doubtful):
            return Row(cells)
        lost = [f"{id}: {words.marks(grade.fixtures[id])}" for id in grade.fell_most]
        return Row(cells, "bad" if grade.blocks else "warn", lost)

    header = ["Check", "Fixtures", _change(run), "Change", "Tolerance", ""]
    shown = sorted(run.grades, key=lambda grade: not grade.blocks)
    return _capped("Mean marks", header, [row(grade) for grade in shown])


def _scores(run: Run) -> Table:
    def row(score: Score) -> Row:
        name = words.score_name(score)
        change = words.moved(words.percent(score.baseline), words.percent(score.value))
        note = "blocks" if score.blocks else "" if score.gating else "reports only"
        cells = [name, f"{score.fixtures:,}", change, words.interval(score.interval), note]
        return Row(cells, "bad" if score.blocks else "plain")

    shown = [score for score in words.telling_scores(run) if score.tag is None or score.blocks]
    header = ["Check", "Fixtures", _change(run), "95% interval", ""]
    return _capped("Scores", header, [row(score) for score in shown])


def _tags(run: Run) -> Table:
    rows = []
    for tag in sorted(run.tags, key=lambda tag: (not tag.blocking, not tag.errors)):
        before = None if tag.baseline_passing is None else f"{tag.baseline_passing:,}"
        notes = [f"{tag.blocking:,} blocking"] * bool(tag.blocking)
        notes += [words.plural(tag.errors, "error")] * bool(tag.errors)
        cells = [tag.tag, f"{tag.fixtures:,}", words.moved(before, f"{tag.passing:,}")]
        tone: Tone = "bad" if tag.blocking else "warn" if tag.errors else "plain"
        rows.append(Row([*cells, ", ".join(notes)], tone))
    return _capped("By tag", ["Tag", "Fixtures", "Passing", ""], rows)


def _paths(run: Run) -> Table:
    rows = [
        Row(
            [
                one.path,
                words.moved(words.percent(one.baseline), words.percent(one.share)),
                "blocks" if one.fell else "",
            ],
            "bad" if one.fell else "plain",
        )
        for one in run.paths
    ]
    return _capped("Mix of paths", ["Path", _change(run), ""], rows)


def _calibration(run: Run) -> Table | None:
    if not run.calibration:
        return None
    rows = [
        Row(
            [
                band.label,
                f"{band.answers:,}",
                f"{band.fixtures:,}",
                words.percent(band.accuracy),
                words.interval(band.interval),
                band.reading,
            ],
            "warn" if band.off else "plain",
        )
        for band in run.calibration.bands
        if band.answers
    ]
    header = ["Confidence", "Answers", "Fixtures", "Accuracy", "95% interval", ""]
    return Table("Calibration", header, rows, run.calibration.lines)


def _change(run: Run) -> str:
    return "Baseline → now" if run.baseline else "Now"


def _capped(title: str, header: Sequence[str], rows: Sequence[Row]) -> Table:
    more = [f"{len(rows) - MOST_ROWS:,} more; --json lists them all."] * (len(rows) > MOST_ROWS)
    return Table(title, header, rows[:MOST_ROWS], more)
