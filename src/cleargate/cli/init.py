"""`cleargate init`."""

import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from cleargate.errors import InputError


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
    if prefect:
        lines = _prefect_file(folder, prefect, git, branch, store)
    elif dataset:
        lines = _dataset_starter(folder, model, base_url, dataset, input, expect)
    elif log:
        lines = _log_starter(folder, model, base_url, log, input, expect)
    else:
        lines = _starter(folder, model, base_url)
    for line in lines:
        Terminal().line(line)
    return 0


def _starter(folder: Path, model: str | None, base_url: str | None) -> list[str]:
    from cleargate.starter import write_starter

    about = "It is an example: put in your own prompt, contracts and fixtures."
    return _next_steps(folder, model, write_starter(folder, model, base_url), about)


def _dataset_starter(
    folder: Path,
    model: str | None,
    base_url: str | None,
    dataset: Path,
    input: str | None,
    expect: str | None,
) -> list[str]:
    from cleargate.starter.from_dataset import write_dataset_starter

    starter = write_dataset_starter(folder, model, base_url, dataset, input, expect)
    wrote, *steps = _next_steps(folder, model, starter.written, starter.notes[-1])
    return [wrote, *starter.notes[:-1], *steps]


def _log_starter(
    folder: Path,
    model: str | None,
    base_url: str | None,
    log: Path,
    input: str | None,
    expect: str | None,
) -> list[str]:
    from cleargate.starter.from_log import write_log_starter

    starter = write_log_starter(folder, model, base_url, log, input, expect)
    about = "Read fixtures.yaml before you commit it: masking misses most names and addresses."
    wrote, *steps = _next_steps(folder, model, starter.written, about)
    drift = f"cleargate drift {shlex.quote(str(folder))} --week {starter.week}"
    return [wrote, *starter.notes, *steps, f"  3. Check a week of the log: {drift}"]


def _next_steps(folder: Path, model: str | None, written: list[Path], about: str) -> list[str]:
    name = shlex.quote(str(folder))
    edit, flag = "app.py", ""
    if model:
        suffix = next((path.suffix for path in written if path.stem == "v1"), ".md")
        edit, flag = f"a copy of v1{suffix}, as v2{suffix}", " --prompt v2"
    return [
        f"Wrote in {name}: {', '.join(str(path.relative_to(folder)) for path in written)}.",
        f"{about} Then:",
        f"  1. Record today's behaviour: cleargate baseline {name}",
        f"  2. Edit {edit}, and gate it: cleargate run {name}{flag}",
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
