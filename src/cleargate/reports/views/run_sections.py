"""The sections of a run's report after its cases. To add one, write a function, and list it."""

from collections.abc import Iterator

from cleargate.gate.calibration import Calibration
from cleargate.gate.result import Classification, LabelResult, Score
from cleargate.model.figure import Figure, Tone, moved
from cleargate.model.text import UNKNOWN, decimal, interval, percent, plural
from cleargate.reports import plot, words
from cleargate.reports.plot import Key, Line, Mark, Plot, Rule
from cleargate.reports.report import Diff, Passage, Row, Section, Table
from cleargate.reports.views.answers import written
from cleargate.runs.figures import FEWEST_FOR_INTERVAL, check_name, is_telling
from cleargate.runs.run import Run

_FEW_ROWS = 10  # of a dataset's labels and confusions


def _edit(run: Run) -> Iterator[Section]:
    if run.prompt_text is None:
        return
    before = run.baseline.prompt_text if run.baseline else None
    diff, about = None, ""
    if run.baseline and before is None:
        about = "the baseline's text is no longer available"
    elif before == run.prompt_text:
        about = "the same text as the baseline's"
    elif run.baseline and before is not None:
        diff = Diff(before, run.prompt_text)
        about = moved(run.baseline.prompt_version, run.prompt_version or "now")
    whole = Passage("The whole text", run.prompt_text, is_folded=True)
    is_suspect = bool(run.falls) and run.cause != "MODEL"
    yield Section("Prompt", [diff, whole], about, is_routine=not is_suspect)


def _edited_files(run: Run) -> Iterator[Section]:
    is_suspect = bool(run.falls) and run.cause != "MODEL"
    for file in run.baseline.edited_files if run.baseline else ():
        diff = Diff(file.before, file.now)
        yield Section(file.name, [diff], "changed since the baseline", is_routine=not is_suspect)


def _datasets(run: Run) -> Iterator[Section]:
    for dataset in run.datasets:
        rows = []
        for score in words.telling_scores(run, dataset):
            value = Figure("", score.value, "fine share", score.baseline, interval=score.interval)
            change, role = words.paired_change(score), _role(score.blocks, score.gating)
            cells = [score.name, f"{score.rows:,}", value.text, interval(score.interval), change]
            rows.append(Row([*cells, role], _tone(score.blocks), gauge=value))
        header = ["Check", "Rows", _change(run), "95% interval", "Change, row by row", ""]
        yield Section(
            f"Dataset {dataset.name}", [Table(header, rows)], words.dataset_totals(dataset)
        )
        if dataset.classification:
            yield from _labels(dataset.classification, is_routine=not dataset.reasons)


def _labels(found: Classification, is_routine: bool) -> Iterator[Section]:
    def badness(label: LabelResult) -> tuple[bool, float, float]:
        return not label.collapsed, label.now.f1 - (label.baseline or label.now).f1, label.now.f1

    rows = []
    for label in sorted(found.labels, key=badness):
        both = [scores for scores in (label.baseline, label.now) if scores]
        cells = [
            label.label,
            f"{label.rows:,}",
            " → ".join(percent(scores.precision) for scores in both),
            " → ".join(percent(scores.recall) for scores in both),
            " → ".join(f"{scores.f1:.2f}" for scores in both),
            "collapsed" if label.collapsed else "",
        ]
        rows.append(Row(cells, _tone(label.collapsed)))
    table = Table(["Label", "Rows", "Precision", "Recall", "F1", ""], rows, _FEW_ROWS)
    macro_f1 = moved(found.baseline_macro_f1, found.macro_f1, "ratio")
    yield Section("Labels, worst first", [table], f"macro F1 {macro_f1}", is_routine)
    rows = []
    for pair in found.confusions:
        counts = (count for count in (pair.baseline_rows, pair.rows) if count is not None)
        moved_rows = " → ".join(f"{round(count, 1):,g}" for count in counts)
        rows.append(Row([pair.expected, pair.answered, moved_rows]))
    title = "Commonest confusions" if found.baseline_macro_f1 is None else "Confusions that grew"
    yield Section(title, [Table(["Expected", "Answered", "Rows"], rows, _FEW_ROWS)], "", is_routine)


def _marks(run: Run) -> Iterator[Section]:
    rows = []
    for grade in sorted(run.grades, key=lambda grade: not grade.blocks):
        change = "" if grade.change is None else f"{grade.change:+.3g}"
        if change and grade.margin:
            change += f" ± {grade.margin:.2g}"
        tolerance = f"{grade.tolerance:.3g}" if grade.gating and grade.tolerance is not None else ""
        cells = [grade.title, f"{len(grade.fixtures):,}", moved(grade.baseline, grade.mean, "mark")]
        cells += [change, tolerance, _role(grade.blocks, grade.gating)]
        lost = grade.fell_most if grade.doubtful else ()
        details = [
            f"{id}: {moved(grade.fixtures[id].baseline, grade.fixtures[id].mean, 'mark')}"
            for id in lost
        ]
        rows.append(Row(cells, "warn" if grade.doubtful else _tone(grade.blocks), details))
    header = ["Check", "Cases", _change(run), "Change", "Tolerance", ""]
    yield Section("Mean marks", [Table(header, rows)])


def _preferences(run: Run) -> Iterator[Section]:
    rows = []
    for found in run.preferences:
        name = f"{found.name}, on {found.dataset}" if found.dataset else found.name
        counts = (f"{count:,}" for count in (found.wins, found.losses, found.ties))
        rows.append(Row([name, *counts, _role(found.blocks, found.gating)], _tone(found.blocks)))
    header = ["Judge", "New is better", "Old is better", "Neither", ""]
    yield Section("Against the baseline's answers", [Table(header, rows)])


def _scores(run: Run) -> Iterator[Section]:
    def row(score: Score) -> Row:
        bounds = score.interval if score.fixtures >= FEWEST_FOR_INTERVAL else None
        value = Figure("", score.value, "share", score.baseline, interval=bounds)
        name = check_name(score.name) + (f", tag {score.tag}" if score.tag else "")
        cells = [name, f"{score.fixtures:,}", value.text, interval(bounds)]
        return Row([*cells, _role(score.blocks, score.gating)], _tone(score.blocks), gauge=value)

    telling = (
        score for score in run.scores if is_telling(run, score.name, score.baseline, score.value)
    )
    known = (score for score in telling if score.value is not None)
    shown = [score for score in known if score.tag is None or score.blocks]
    shown.sort(key=lambda score: not score.blocks)
    header = ["Check", "Fixtures", _change(run), "95% interval", ""]
    is_routine = all(score.gating and not score.blocks for score in shown)
    yield Section("Scores", [Table(header, list(map(row, shown)))], is_routine=is_routine)


def _tags(run: Run) -> Iterator[Section]:
    rows = []
    for tag in sorted(run.tags, key=lambda tag: (not tag.blocking, not tag.errors)):
        remarks = [f"{tag.blocking:,} blocking"] if tag.blocking else []
        if tag.errors:
            remarks.append(plural(tag.errors, "error"))
        passing = moved(tag.baseline_passing, tag.passing)
        tone: Tone = "warn" if tag.errors and not tag.blocking else _tone(tag.blocking > 0)
        rows.append(Row([tag.tag, f"{tag.fixtures:,}", passing, ", ".join(remarks)], tone))
    yield Section("By tag", [Table(["Tag", "Fixtures", "Passing", ""], rows)], is_routine=True)


def _paths(run: Run) -> Iterator[Section]:
    rows = []
    for path in run.paths:
        cells = [path.path, moved(path.baseline, path.share, "share"), _role(bool(path.fell), True)]
        rows.append(Row(cells, _tone(bool(path.fell))))
    is_routine = not any(path.fell for path in run.paths)
    yield Section("Mix of paths", [Table(["Path", _change(run), ""], rows)], is_routine=is_routine)


def _numeric_fields(run: Run) -> Iterator[Section]:
    rows = []
    for spread in run.distributions:
        if spread.tag is None:
            values = (f"{value:,g}" for value in (spread.lowest, *spread.quartiles, spread.highest))
            rows.append(Row([spread.field, f"{spread.fixtures:,}", *values]))
    header = ["Field", "Fixtures", "Lowest", "25%", "Median", "75%", "Highest"]
    yield Section("Numeric fields", [Table(header, rows)], is_routine=True)


def _calibration(run: Run) -> Iterator[Section]:
    if run.calibration:
        is_routine = not any(band.off for band in run.calibration.bands)
        yield calibration_section(run.calibration, "Fixtures", is_routine)


def calibration_section(calibration: Calibration, counted: str, is_routine: bool) -> Section:
    """`counted` names what the bands' intervals rest on."""
    rows = []
    for band in calibration.bands:
        if band.answers:
            cells = [band.label, f"{band.answers:,}", f"{band.fixtures:,}", percent(band.accuracy)]
            bounds = band.interval if band.fixtures >= FEWEST_FOR_INTERVAL else None
            rows.append(
                Row([*cells, interval(bounds), band.reading], "warn" if band.off else "plain")
            )
    table = Table(["Confidence", "Answers", counted, "Accuracy", "95% interval", ""], rows)
    parts = [_reliability(calibration), table, *calibration.lines]
    return Section("Calibration", parts, "does stated confidence match accuracy?", is_routine)


def _reliability(calibration: Calibration) -> Plot | None:
    marks = []
    for band in calibration.bands:
        if band.confidence is not None and band.accuracy is not None:
            title = f"{band.label}: {percent(band.accuracy)} right, {band.reading}"
            marks.append(Mark(band.confidence, band.accuracy, title, interval=band.interval))
    if not marks:
        return None
    return Plot(
        "Accuracy against stated confidence. The table has its numbers.",
        plot.confidences("Stated confidence"),
        plot.shares(title="Accuracy"),
        marks,
        lines=[Line([(0, 0), (1, 1)], "guide")],
        rules=[Rule(calibration.threshold, f"threshold {decimal(calibration.threshold)}")],
        keys=[Key("band, with its 95% interval", "circle"), Key("calibrated", "dash", "guide")],
    )


def _about(run: Run) -> Iterator[Section]:
    baseline = run.baseline
    facts = {
        "Started": f"{run.started_at:%F %R %Z}",
        "Tries": str(run.draws),
        "Answered by": ", ".join(run.usage.answered_by),
        "Parameters": written(run.fingerprints.params) if run.fingerprints.params else UNKNOWN,
        "Baseline": f"{baseline.run_id}, of {baseline.recorded_at:%F %R %Z}" if baseline else "",
    }
    shown = [Passage(name, text) for name, text in facts.items() if text not in ("", UNKNOWN)]
    yield Section("About", shown, is_routine=True)


def _change(run: Run) -> str:
    return "Baseline → now" if run.baseline else "Now"


def _role(blocks: bool, is_gating: bool) -> str:
    if blocks:
        return "blocks"
    return "" if is_gating else "reports only"


def _tone(blocks: bool) -> Tone:
    return "bad" if blocks else "plain"


SECTIONS = (
    _edit,
    _edited_files,
    _datasets,
    _marks,
    _preferences,
    _scores,
    _tags,
    _paths,
    _numeric_fields,
    _calibration,
    _about,
)
