"""`cleargate validate`."""

from collections import Counter
from typing import Annotated

from typer import Option

from cleargate.cli import options as flags


def validate(
    suite: flags.Suite,
    prompt: flags.Prompt = None,
    model: flags.Model = None,
    show: Annotated[
        str | None, Option(metavar="ID", help="Print what this fixture sends to the target.")
    ] = None,
) -> int:
    """Check the suite, fixtures, prompt and baseline, with no call.

    Example: cleargate validate my-suite --show double-charge
    """
    from cleargate.errors import some
    from cleargate.model.text import plural, visible
    from cleargate.posts.delivery import is_set_up, undelivered
    from cleargate.redaction import redact
    from cleargate.reports.terminal import Terminal, write
    from cleargate.runs.baseline_file import changes
    from cleargate.runs.datasets import dataset_notes
    from cleargate.runs.notes import before_calls, since_baseline
    from cleargate.runs.options import Options
    from cleargate.runs.plan import plan_run
    from cleargate.runs.run import Usage
    from cleargate.suite.fixture import select

    plan = plan_run(suite, Options(prompt=prompt, model=model))
    fixtures, out = plan.suite.fixtures, Terminal()
    if show is not None:
        [fixture] = select(fixtures, ids=[show])
        if fixture.rejected:
            out.line(f"{show} is never sent: it breaks input_contract ({fixture.rejected}).")
        else:
            with fixture.blamed():
                write(visible(redact(str(plan.target.prepare(fixture))), lines=True) + "\n")
        return 0
    names = sorted({check.name for fixture in fixtures for check in fixture.checks})
    subject = " ".join(filter(None, (plan.suite.name, plan.target.setup.version)))
    kinds = Counter("row" if fixture.dataset else "fixture" for fixture in fixtures)
    counts = [plural(count, kind) for kind, count in kinds.items()]
    out.line(f"{subject} is valid: {' and '.join(counts)}; checks: {some(names, 10)}.")
    for dataset, rows in plan.gate.datasets.items():
        labels = len({label for row in rows for label in row.labels})
        size = plural(len(rows), "row") + f" in {plural(labels, 'label')}" * bool(labels)
        out.line(f"Dataset {dataset.name}: {size}. The first is {rows[0].id}.")
    for line in dataset_notes(plan):
        out.line(line)
    if rejected := [fixture.id for fixture in fixtures if fixture.rejected]:
        out.line(f"The input contract sends these to the fallback path: {some(rejected)}.")
    if plan.gate.skipped:
        out.line(f"These need another model: {some(one.id for one in plan.gate.skipped)}.")
    since = since_baseline(plan, changes(plan.baseline, fixtures), Usage())
    for line in (*plan.suite.notes, *(note.text for note in (*before_calls(plan), *since))):
        out.line(line)
    if not is_set_up(plan.suite.environment):
        out.line(undelivered(plan.suite.environment).line, "dim")
    return 0
