"""A run as a Slack message: the verdict first, then true totals, then what needs a look."""

from dataclasses import replace

from cleargate.gate.result import FixtureResult, Status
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
        for one in sorted(run.scores, key=lambda score: not score.blocks)
        if one.tag is None
    ]
    grades = [
        (f"{one.name}, mean mark", words.marks(one))
        for one in sorted(run.grades, key=lambda grade: not grade.blocks)
    ]
    totals = [] if any(run.summary in reason for reason in run.reasons) else [f"{run.summary}."]
    lost = [tag for tag in run.tags if tag.passing < (tag.baseline_passing or 0) and not tag.errors]
    tags = ", ".join(f"{t.tag} {t.baseline_passing} → {t.passing} of {t.fixtures}" for t in lost)
    bands = run.calibration.bands if run.calibration else ()
    off = [f"{band.label} is {band.reading}" for band in bands if band.off]
    return Message(
        header=f"{run.headline}: {run.subject}",
        lead=[*totals, *run.reasons],
        fields=[*grades[:3], *scores[:6]],
        items=[_item(one) for one in words.by_urgency(run) if one.status is not Status.PASS],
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
