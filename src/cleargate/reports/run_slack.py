"""A run as a Slack message: the verdict first, then true totals, then what needs a look."""

from collections.abc import Iterator
from dataclasses import replace

from cleargate.errors import some
from cleargate.gate.result import DatasetResult, FixtureResult, Status
from cleargate.reports import words
from cleargate.reports.slack import Delivery, File, Item, Message, carries_files, post
from cleargate.runs.run import Run
from cleargate.suite.load import Suite


def post_run(run: Run, suite: Suite) -> Delivery:
    return post(with_page(run_message(run), run, suite), suite.environment)


def with_page(message: Message, run: Run, suite: Suite) -> Message:
    """With the run's HTML report, where Slack can take a file."""
    if not carries_files(suite.environment):
        return message
    from cleargate.reports.html import run_html

    file = File.html(f"{run.subject} {run.verdict}", run_html(run, suite.store))
    return replace(message, file=file)


def run_message(run: Run) -> Message:
    scores = [
        (one.name, words.moved(words.percent(one.baseline), words.percent(one.value)))
        for one in words.telling_scores(run)
        if one.tag is None
    ]
    grades = [
        (f"{one.title}, mean mark", words.marks(one))
        for one in sorted(run.grades, key=lambda grade: not grade.blocks)
    ]
    of_datasets = [
        (f"{dataset.name}: {one.name}", words.dataset_score(one))
        for dataset in run.datasets
        for one in sorted(dataset.scores, key=lambda score: not score.blocks)[:3]
    ]
    of_datasets += [
        (f"{dataset.name}: macro F1", words.macro_f1(dataset.classification))
        for dataset in run.datasets
        if dataset.classification
    ]
    results = [one for one in words.by_urgency(run) if one.status is not Status.PASS]
    totals = [] if any(run.summary in reason for reason in run.reasons) else [f"{run.summary}."]
    lost = [tag for tag in run.tags if tag.passing < (tag.baseline_passing or 0) and not tag.errors]
    tags = ", ".join(f"{t.tag} {t.baseline_passing} → {t.passing} of {t.fixtures}" for t in lost)
    bands = run.calibration.bands if run.calibration else ()
    off = [f"{band.label} is {band.reading}" for band in bands if band.off]
    return Message(
        header=f"{run.headline}: {run.subject}",
        lead=[*totals, *run.reasons],
        fields=[*of_datasets, *grades[:3], *scores[:6]],
        items=[
            *(_item(one) for one in results if words.stands_alone(one)),
            *(item for dataset in run.datasets for item in _dataset_items(dataset)),
            *(_item(one) for one in results if one.status is Status.LOST),
        ],
        details=[
            *[f"Tags that lost fixtures: {tags}."] * bool(lost),
            *[f"Calibration: {'; '.join(off)}."] * bool(off),
            *run.notes,
            run.sensitivity.text,
            f"{words.context(run)} · run {run.run_id}",
        ],
    )


def _item(result: FixtureResult) -> Item:
    lines = [words.shorten(reason, 240) for reason in result.reasons[:2]] + words.rationale(result)
    return Item(f"{result.id} · {result.status}", "\n".join(lines))


def _dataset_items(dataset: DatasetResult) -> Iterator[Item]:
    """With no row's input, which may be a customer's text."""
    moved = {"Lost": dataset.lost, "Gained": dataset.gained}
    lines = [f"{name}: {some(ids, 3)}." for name, ids in moved.items() if ids]
    yield Item(f"Dataset {dataset.name} · {words.dataset_totals(dataset)}", "\n".join(lines))
    if not (found := dataset.classification):
        return
    lines = [
        f"{one.label}: precision {words.shares(one.baseline.precision, one.now.precision)}, "
        f"recall {words.shares(one.baseline.recall, one.now.recall)}"
        for one in words.worst_labels(found)[:3]
        if one.baseline and one.now.f1 < one.baseline.f1
    ]
    if lines:
        yield Item("Labels that fell most", "\n".join(lines))
    lines = [
        f"{one.expected} taken for {one.answered}: {words.confused_rows(one)} rows"
        for one in found.confusions[:3]
    ]
    if lines:
        yield Item(words.confusions_title(found), "\n".join(lines))
