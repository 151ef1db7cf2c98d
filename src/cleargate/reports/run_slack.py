"""A run as a Slack message: the verdict, what to do next, true totals, and what needs a look."""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace

from cleargate.errors import CleargateError, some
from cleargate.gate.result import DatasetResult, FixtureResult, Status, Verdict
from cleargate.monitor.production import Production, production
from cleargate.release.approvals import awaiting_approval
from cleargate.reports import words
from cleargate.reports.briefing import briefed, report_page
from cleargate.reports.slack import (
    Delivery,
    File,
    Item,
    Message,
    Step,
    carries_files,
    is_set_up,
    post,
)
from cleargate.runs.run import Run
from cleargate.suite.load import Suite


def post_run(
    run: Run, suite: Suite, flow_run: str | None = None, steps: Sequence[Step] = ()
) -> Delivery:
    """`steps` take the place of the run's own, where the caller knows more."""
    if not is_set_up(suite.environment):
        return post(Message(""), suite.environment)  # which says what is missing
    try:
        message = run_post(run, suite, flow_run, steps=steps)
    except CleargateError as error:  # the verdict stands, and is still worth a post
        message = replace(run_message(run), state=f"Production's state is unknown: {error.cause}")
    return post(message, suite.environment)


def run_post(
    run: Run,
    suite: Suite,
    flow_run: str | None = None,
    announced: str | None = None,
    steps: Sequence[Step] = (),
) -> Message:
    """The whole post. `announced` is the version that an event named, if one started the run."""
    now, message = production(suite.store), run_message(run)
    failing = bool(now.failing and now.failing.run_id == run.run_id)
    steps = steps or next_steps(run, suite, now)
    unchecked = bool(announced and announced == now.version and run.verdict is Verdict.INCOMPLETE)
    if failing:
        lead = [f"The run is {run.headline}.", *message.lead]
        message = replace(message, header=f"LIVE AND FAILING: {run.subject}", lead=lead)
    elif unchecked:
        message = replace(message, state="It could not be checked.")
        steps = [Step("Fix the cause below, then press Retry in Prefect, or send the event again.")]
    elif announced and announced != now.version:
        steps = [Step(f"Nothing to do: {announced} has been replaced since.")]
    if all(one.status is Status.ERROR for one in run.fixtures):  # its reasons say all there is
        message = replace(message, fields=(), items=(), details=message.details[-1:])
    if carries_files(suite.environment):
        from cleargate.reports.html import run_html

        file = File.html(f"{run.subject} {run.verdict}", run_html(run, suite.store))
        message = replace(message, file=file)
    pages = [report_page(run.run_id)]
    if run.verdict is Verdict.CLEAR and awaiting_approval(suite.store, run):
        pages.append(("Approvals", "/review/approvals"))
    # Whoever has just rolled back knows that something is wrong.
    urgent = failing or (unchecked and not (now.deployment and now.deployment.rollback))
    return briefed(message, suite, now, steps=steps, pages=pages, flow_run=flow_run, urgent=urgent)


def next_steps(run: Run, suite: Suite, now: Production) -> list[Step]:
    """The run's own next step, unless the state of production or an approval has changed it."""
    version = run.prompt_version if suite.spec.target.prompt else None
    if suite.prompt_path and "prompt" not in suite.changed:
        version = None  # after an edit, the file has another hash
    which = suite.argument + (f" --prompt {shlex.quote(version)}" if version else "")
    own = [Step(run.next_step.text, run.next_step.command)] if run.next_step else []
    if now.failing and now.failing.run_id == run.run_id:  # every post starts with the way back
        blocking = [one for one in run.fixtures if one.status.blocks]
        all_new = all(one.status is Status.REGRESSION and not one.baseline for one in blocking)
        return own if blocking and all_new else []
    if run.verdict is Verdict.INCOMPLETE:
        step = "Fix the cause below. Then repeat the command with --resume, as in:"
        return [Step(step, f"cleargate run {which} --resume")]
    if run.verdict is Verdict.BLOCKED or run.baseline is None:
        return own or [Step("Fix what is listed below, then run:", f"cleargate run {which}")]
    if run.cannot_ship:
        step = f"This run decides nothing, as {run.cannot_ship[0].removesuffix('.')}. A full run:"
        return [Step(step, f"cleargate run {which}")]
    if now.is_live(run):
        return [Step("Nothing to do: the live version passes.")]
    if not own:
        return [Step("To see whether it may ship:", f"cleargate deploy {which} --dry-run")]
    needed = any(one.needs_approval for one in run.fixtures)
    if needed and not awaiting_approval(suite.store, run):
        return [Step("To ship it:", f"cleargate release {which}")]
    return own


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
