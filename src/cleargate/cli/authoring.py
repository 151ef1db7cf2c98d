"""The commands for writing a suite: `init`, `import` and `validate`."""

import shlex
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from cleargate.cli import options as flags
from cleargate.errors import InputError, short_list

if TYPE_CHECKING:
    from cleargate.starter import StarterOptions


def init(
    folder: Annotated[Path, Argument(metavar="[FOLDER]", help="By default, this folder.")] = Path(),
    model: Annotated[
        str | None,
        Option(metavar="PROVIDER/NAME", help="Use this model, not an example function."),
    ] = None,
    base_url: Annotated[
        str | None, Option(metavar="URL", help="The model's server, if not the provider's own.")
    ] = None,
    dataset: Annotated[
        Path | None, Option(metavar="FILE", help="Start from this file of labelled rows.")
    ] = None,
    log: Annotated[
        Path | None, Option(metavar="FILE", help="Start from this log of production.")
    ] = None,
    input: Annotated[
        str | None,
        Option(metavar="COLUMN", help="With --dataset or --log: the inputs. By default, a guess."),
    ] = None,
    expect: Annotated[
        str | None, Option(metavar="COLUMN", help="With --dataset or --log: the answers.")
    ] = None,
    prefect: Annotated[
        list[Path] | None,
        Option(metavar="SUITE", help="Write only prefect.yaml, for this suite. Repeatable."),
    ] = None,
    git: Annotated[
        str | None, Option(metavar="URL", help="With --prefect: workers pull this for each run.")
    ] = None,
    branch: Annotated[str, Option(metavar="NAME", help="The branch of --git.")] = "main",
    store: Annotated[
        str | None, Option(metavar="FOLDER|URL", help="With --prefect: the workers' store.")
    ] = None,
) -> int:
    """Write a small working suite to start from, or prefect.yaml for your own suites.

    Example: cleargate init my-suite --model openai/NAME
    """
    from cleargate.reports.terminal import Terminal
    from cleargate.starter import StarterOptions

    if log and (dataset or prefect):
        raise InputError("--log cannot be used with --dataset or --prefect.", "Leave one out.")
    if prefect and (model or base_url or dataset):
        cause = "--prefect writes no suite, so it takes no model and no dataset."
        raise InputError(cause, "Leave one out.")
    if not (dataset or log) and (input or expect):
        cause = "--input and --expect name the columns of a dataset or a log."
        raise InputError(cause, "Add --dataset FILE, or --log FILE.")
    if not prefect and (git or store):
        raise InputError("--git and --store are for prefect.yaml.", "Add --prefect SUITE.")
    options = StarterOptions(folder, model, base_url, input, expect)
    if prefect:
        lines = _prefect_file(folder, prefect, git, branch, store)
    elif dataset:
        lines = _dataset_starter(dataset, options)
    elif log:
        lines = _log_starter(log, options)
    else:
        lines = _starter(options)
    for line in lines:
        Terminal().line(line)
    return 0


def _starter(options: "StarterOptions") -> list[str]:
    from cleargate.starter import write_starter

    notes = ["It is an example: put in your own prompt, contracts and fixtures."]
    return _summary(options, write_starter(options), notes)


def _dataset_starter(dataset: Path, options: "StarterOptions") -> list[str]:
    from cleargate.starter.from_dataset import write_dataset_starter

    starter = write_dataset_starter(dataset, options)
    return _summary(options, starter.written, starter.notes)


def _log_starter(log: Path, options: "StarterOptions") -> list[str]:
    from cleargate.starter.from_log import write_log_starter

    starter = write_log_starter(log, options)
    warning = "Read fixtures.yaml before you commit it: masking misses most names and addresses."
    lines = _summary(options, starter.written, [*starter.notes, warning])
    drift = f"cleargate drift {shlex.quote(str(options.folder))} --week {starter.week}"
    return [*lines, f"  3. Check a week of the log: {drift}"]


def _summary(options: "StarterOptions", written: list[Path], notes: list[str]) -> list[str]:
    """Returns the lines that list the new files, give the notes and name the next steps."""
    name = shlex.quote(str(options.folder))
    files = [str(path.relative_to(options.folder)) for path in written]
    edit, flag = "app.py", ""
    if options.model:
        suffix = next((path.suffix for path in written if path.stem == "v1"), ".md")
        edit, flag = f"a copy of v1{suffix}, as v2{suffix}", " --prompt v2"
    return [
        f"Wrote in {name}: {', '.join(files)}.",
        *notes[:-1],
        f"{notes[-1]} Then:",
        f"  1. Record today's behaviour: cleargate baseline {name}",
        f"  2. Record it as live, so that you can roll back to it: cleargate release {name}",
        f"  3. Edit {edit}, and gate it: cleargate run {name}{flag}",
    ]


def _prefect_file(
    folder: Path, paths: list[Path], git: str | None, branch: str, store: str | None
) -> list[str]:
    from cleargate.starter import prefect_file

    suites = prefect_file.load_suites(paths)
    checkout = prefect_file.Checkout(git, branch) if git else None
    file = prefect_file.write_prefect_file(folder, suites, checkout, store)
    return [
        f"Wrote {file}, with cleargate's deployments.",
        *prefect_file.unscheduled(suites),
        "With PREFECT_API_URL set, in that folder:",
        f"  prefect work-pool create {prefect_file.POOL} --type process",
        "  prefect deploy --all",
        "  cleargate alerts",
        f"  prefect worker start --pool {prefect_file.POOL}",
    ]


def import_tests(
    file: Annotated[Path, Argument(metavar="FILE", help="The other tool's file of tests.")],
    folder: Annotated[
        Path, Argument(metavar="[FOLDER]", help="For the suite. By default, this folder.")
    ] = Path(),
    model: flags.Model = None,
    base_url: flags.BaseUrl = None,
    judge: Annotated[
        str | None, Option(metavar="PROVIDER/NAME", help="The model that judges rubrics.")
    ] = None,
    match: Annotated[
        str | None,
        Option(metavar="exact|start|end|includes", help="How a sample's answer is compared."),
    ] = None,
) -> int:
    """Turn tests of promptfoo, OpenAI evals, Inspect, deepeval or pydantic-evals into a suite.

    It lists all that it could not carry over, and then exits with 1.

    Example: cleargate import promptfooconfig.yaml my-suite
    """
    from cleargate.model.text import plural
    from cleargate.reports.terminal import Terminal
    from cleargate.starter import imports
    from cleargate.starter.imports.imported_suite import ImportSettings

    settings = ImportSettings(model, base_url, judge, match)
    suite, written = imports.import_tests(file, folder, settings)
    out, name = Terminal(), shlex.quote(str(folder))
    checks = sum(len(fixture["checks"]) for fixture in suite.fixtures)
    counts = f"{plural(len(suite.fixtures), 'fixture')} with {plural(checks, 'check')}"
    out.line(f"Imported {counts} from {suite.source}.")
    files = [str(path.relative_to(folder)) for path in written]
    out.line(f"Wrote in {name}: {short_list(files, 12)}.")
    for note in suite.notes:
        out.line(note)
    if suite.left_out:
        out.line()
        out.banner("NOT CARRIED OVER", "bad", "The suite does not check these. Add them by hand.")
        for line in suite.left_out:
            out.line(line, indent=2)
        out.line()
    out.line(f"Next, record today's behaviour: cleargate baseline {name}")
    return 1 if suite.left_out else 0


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
    from cleargate.model.text import plural, visible
    from cleargate.posts.delivery import is_set_up, undelivered
    from cleargate.redaction import redact
    from cleargate.reports.terminal import Terminal, write
    from cleargate.runs.baseline_file import changes
    from cleargate.runs.notes import before_calls, dataset_notes, since_baseline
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
    out.line(f"{subject} is valid: {' and '.join(counts)}; checks: {short_list(names, 10)}.")
    for dataset, rows in plan.gate.datasets.items():
        labels = len({label for row in rows for label in row.labels})
        size = plural(len(rows), "row")
        if labels:
            size += f" in {plural(labels, 'label')}"
        out.line(f"Dataset {dataset.name}: {size}. The first is {rows[0].id}.")
    for line in dataset_notes(plan):
        out.line(line)
    if rejected := [fixture.id for fixture in fixtures if fixture.rejected]:
        out.line(f"The input contract sends these to the fallback path: {short_list(rejected)}.")
    if skipped := [fixture.id for fixture in plan.gate.skipped]:
        out.line(f"These need another model: {short_list(skipped)}.")
    since = since_baseline(plan, changes(plan.baseline, fixtures), Usage())
    notes = [note.text for note in (*before_calls(plan), *since)]
    for line in (*plan.suite.notes, *notes):
        out.line(line)
    if not is_set_up(plan.suite.environment):
        out.line(undelivered(plan.suite.environment).line, "dim")
    return 0
