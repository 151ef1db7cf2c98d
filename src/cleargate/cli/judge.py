"""`cleargate judge`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from cleargate.cli import options as flags
from cleargate.errors import InputError


def judge(
    suite: flags.Suite,
    labels: Annotated[
        Path, Option(metavar="FILE", help="A table with the columns answer and label.")
    ],
    check: Annotated[
        str | None, Option(metavar="NAME", help="The judged check, if there are several.")
    ] = None,
    min_kappa: Annotated[
        float | None, Option(metavar="K", help="Exit with 1 if kappa is under this.")
    ] = None,
    json: flags.Json = None,
) -> int:
    """Measure a judge against labelled answers: agreement and kappa.

    Example: cleargate judge my-suite --labels labels.csv --min-kappa 0.6
    """
    from cleargate.cli.progress import showing_progress
    from cleargate.judge_trial import try_judge
    from cleargate.reports.judge import print_trial
    from cleargate.reports.terminal import Terminal
    from cleargate.suite.load import load_suite

    if min_kappa is not None and not -1 <= min_kappa <= 1:
        raise InputError(f"min-kappa is {min_kappa}.", "Give a number from -1 to 1, such as 0.6.")
    flags.require_writable(json)
    with showing_progress():
        trial = try_judge(load_suite(suite), labels, check)
    print_trial(trial)
    flags.write_json(json, trial)
    if trial.errors or (kappa := trial.agreement.kappa) is None:
        return 3
    if min_kappa is not None and kappa < min_kappa:
        Terminal().line()
        Terminal().line(f"Kappa is {kappa:.3f}, under the minimum of {min_kappa:g}.", "red")
        return 1
    return 0
