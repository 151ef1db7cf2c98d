"""The sections of a run's report beside its cases. To add one, write a function, and list it."""

from collections.abc import Iterator, Sequence

from cleargate.gate.calibration import Calibration
from cleargate.gate.result import Classification, LabelResult, Score
from cleargate.model.fall import Culprit
from cleargate.model.text import UNKNOWN, Figure, Tone, decimal, interval, moved, percent, plural
from cleargate.reports import plot, words
from cleargate.reports.plot import LegendEntry, Line, Marker, Plot, Rule
from cleargate.reports.report import Diff, Passage, Row, Section, Table
from cleargate.reports.views.attempts import value_text
from cleargate.runs.figures import FEWEST_FOR_INTERVAL, check_name, is_telling
from cleargate.runs.run import Run

_FEW_ROWS = 10  # of a dataset's labels and confusions


def culprit_sections(culprits: Sequence[Culprit]) -> Iterator[Section]:
    for culprit in culprits:
        it = "them" if culprit.only_with else "it"
        verb = "Kept to the old paths in" if culprit.only_moved else "Passed"
        passes = f"{verb} {culprit.passes_with} with {it}, and {culprit.passes_without} without."
        diff = Diff(culprit.before, culprit.after, culprit.line)
        yield Section(culprit.place, [diff, passes])


def _prompt(run: Run) -> Iterator[Section]:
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
    yield Section("Prompt", [diff, whole], about, is_routine=not _is_edit_suspect(run))


def _edited_files(run: Run) -> Iterator[Section]:
    if run.baseline is None:
        return
    is_routine = not _is_edit_suspect(run)
    for file in run.baseline.edited_files:
        diff = Diff(file.before, file.now)
        yield Section(file.name, [diff], "changed since the baseline", is_routine)


def _is_edit_suspect(run: Run) -> bool:
    return bool(run.falls) and run.cause != "MODEL"


def _datasets(run: Run) -> Iterator[Section]:
    for dataset in run.datasets:
        rows = []
        for score in words.telling_scores(run, dataset):
            before = score.comparable_baseline
            value = Figure("", score.value, "fine share", before, interval=score.interval)
            change, role = words.paired_change(score), _role(score.blocks, score.gating)
            cells = [score.name, f"{score.rows:,}", value.text, interval(score.interval), change]
            rows.append(Row([*cells, role], _tone(score.blocks), gauge=value))
        header = ["Check", "Rows", _value_header(run), "95% interval", "Change, row by row", ""]
        yield Section(
            f"Dataset {dataset.name}", [Table(header, rows)], words.dataset_totals(dataset)
        )
        if dataset.classification:
            yield _labels(dataset.classification, is_routine=not dataset.reasons)
            yield _confusions(dataset.classification, is_routine=not dataset.reasons)


def _labels(classification: Classification, is_routine: bool) -> Section:
    def badness(label: LabelResult) -> tuple[bool, float, float]:
        before = label.baseline or label.now
        return not label.collapsed, label.now.f1 - before.f1, label.now.f1

    rows = []
    for label in sorted(classification.labels, key=badness):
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
    macro_f1 = moved(classification.baseline_macro_f1, classification.macro_f1, "ratio")
    return Section("Labels, worst first", [table], f"macro F1 {macro_f1}", is_routine)


def _confusions(classification: Classification, is_routine: bool) -> Section:
    rows = []
    for pair in classification.confusions:
        counts = (count for count in (pair.baseline_rows, pair.rows) if count is not None)
        moved_rows = " → ".join(f"{round(count, 1):,g}" for count in counts)
        rows.append(Row([pair.expected, pair.answered, moved_rows]))
    is_compared = classification.baseline_macro_f1 is not None
    title = "Confusions that grew" if is_compared else "Commonest confusions"
    table = Table(["Expected", "Answered", "Rows"], rows, _FEW_ROWS)
    return Section(title, [table], is_routine=is_routine)


def _marks(run: Run) -> Iterator[Section]:
    rows = []
    for grade in sorted(run.grades, key=lambda grade: not grade.blocks):
        change = "" if grade.change is None else f"{grade.change:+.3g}"
        if change and grade.margin:
            change += f" ± {grade.margin:.2g}"
        tolerance = f"{grade.tolerance:.3g}" if grade.gating and grade.tolerance is not None else ""
        cells = [grade.title, f"{len(grade.fixtures):,}", moved(grade.baseline, grade.mean, "mark")]
        cells += [change, tolerance, _role(grade.blocks, grade.gating)]
        tone, details = _tone(grade.blocks), []
        if grade.doubtful:
            tone = "warn"
            for id in grade.fell_most:
                means = grade.fixtures[id]
                details.append(f"{id}: {moved(means.baseline, means.mean, 'mark')}")
        rows.append(Row(cells, tone, details))
    header = ["Check", "Cases", _value_header(run), "Change", "Tolerance", ""]
    yield Section("Mean marks", [Table(header, rows)])


def _preferences(run: Run) -> Iterator[Section]:
    rows = []
    for preference in run.preferences:
        name = preference.name
        if preference.dataset:
            name += f", on {preference.dataset}"
        counts = (f"{count:,}" for count in (preference.wins, preference.losses, preference.ties))
        role = _role(preference.blocks, preference.gating)
        rows.append(Row([name, *counts, role], _tone(preference.blocks)))
    header = ["Judge", "New is better", "Old is better", "Neither", ""]
    yield Section("Against the baseline's answers", [Table(header, rows)])


def _scores(run: Run) -> Iterator[Section]:
    def row(score: Score) -> Row:
        bounds = score.interval if score.fixtures >= FEWEST_FOR_INTERVAL else None
        value = Figure("", score.value, "share", score.baseline, interval=bounds)
        name = check_name(score.name)
        if score.tag:
            name += f", tag {score.tag}"
        cells = [name, f"{score.fixtures:,}", value.text, interval(bounds)]
        return Row([*cells, _role(score.blocks, score.gating)], _tone(score.blocks), gauge=value)

    def is_shown(score: Score) -> bool:
        if score.value is None or (score.tag is not None and not score.blocks):
            return False
        return is_telling(run, score.name, score.baseline, score.value)

    shown = sorted(filter(is_shown, run.scores), key=lambda score: not score.blocks)
    header = ["Check", "Fixtures", _value_header(run), "95% interval", ""]
    is_routine = all(score.gating and not score.blocks for score in shown)
    yield Section("Scores", [Table(header, list(map(row, shown)))], is_routine=is_routine)


def _tags(run: Run) -> Iterator[Section]:
    rows = []
    for tag in sorted(run.tags, key=lambda tag: (not tag.blocking, not tag.errors)):
        remarks = []
        if tag.blocking:
            remarks.append(f"{tag.blocking:,} blocking")
        if tag.errors:
            remarks.append(plural(tag.errors, "error"))
        passing = moved(tag.baseline_passing, tag.passing)
        tone: Tone = "warn" if tag.errors and not tag.blocking else _tone(tag.blocking > 0)
        rows.append(Row([tag.tag, f"{tag.fixtures:,}", passing, ", ".join(remarks)], tone))
    yield Section("By tag", [Table(["Tag", "Fixtures", "Passing", ""], rows)], is_routine=True)


def _paths(run: Run) -> Iterator[Section]:
    rows = []
    for path in run.paths:
        share, blocks = moved(path.baseline, path.share, "share"), bool(path.fell)
        rows.append(Row([path.path, share, _role(blocks, is_gating=True)], _tone(blocks)))
    is_routine = not any(path.fell for path in run.paths)
    yield Section(
        "Mix of paths", [Table(["Path", _value_header(run), ""], rows)], is_routine=is_routine
    )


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
            tone: Tone = "warn" if band.off else "plain"
            rows.append(Row([*cells, interval(bounds), band.reading], tone))
    table = Table(["Confidence", "Answers", counted, "Accuracy", "95% interval", ""], rows)
    parts = [_reliability(calibration), table, *calibration.lines]
    return Section("Calibration", parts, "does stated confidence match accuracy?", is_routine)


def _reliability(calibration: Calibration) -> Plot | None:
    marks = []
    for band in calibration.bands:
        if band.confidence is not None and band.accuracy is not None:
            title = f"{band.label}: {percent(band.accuracy)} right, {band.reading}"
            marks.append(Marker(band.confidence, band.accuracy, title, interval=band.interval))
    if not marks:
        return None
    return Plot(
        "Accuracy against stated confidence. The table has its numbers.",
        plot.confidence_axis("Stated confidence"),
        plot.share_axis(title="Accuracy"),
        marks,
        lines=[Line([(0, 0), (1, 1)], "guide")],
        rules=[Rule(calibration.threshold, f"threshold {decimal(calibration.threshold)}")],
        keys=[
            LegendEntry("band, with its 95% interval", "circle"),
            LegendEntry("calibrated", "dash", "guide"),
        ],
    )


def _about(run: Run) -> Iterator[Section]:
    facts = {
        "Started": f"{run.started_at:%F %R %Z}",
        "Tries": str(run.draws),
        "Answered by": ", ".join(run.usage.answered_by),
    }
    if run.fingerprints.params:
        facts["Parameters"] = value_text(run.fingerprints.params)
    if run.baseline:
        facts["Baseline"] = f"{run.baseline.run_id}, of {run.baseline.recorded_at:%F %R %Z}"
    shown = [Passage(name, text) for name, text in facts.items() if text not in ("", UNKNOWN)]
    yield Section("About", shown, is_routine=True)


def _value_header(run: Run) -> str:
    return "Baseline → now" if run.baseline else "Now"


def _role(blocks: bool, is_gating: bool) -> str:
    if blocks:
        return "blocks"
    return "" if is_gating else "reports only"


def _tone(blocks: bool) -> Tone:
    return "bad" if blocks else "plain"


SECTIONS = (
    _prompt,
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
