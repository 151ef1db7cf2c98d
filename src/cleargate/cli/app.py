"""The commands. Each returns its exit code, and imports the engine only when it runs."""

from collections.abc import Sequence
from typing import Annotated, ClassVar

import typer

from cleargate.cli import (
    analysis,
    approve,
    blame,
    drift,
    importing,
    init,
    records,
    release,
    review,
    run,
    serving,
    shadow,
    validate,
)
from cleargate.cli.help import Command, Group


class _InOrderOfWork(Group):
    sections: ClassVar = {
        "Gate a version": (
            "init",
            "import",
            "validate",
            "baseline",
            "run",
            "blame",
            "approve",
            "deploy",
        ),
        "Ship it": ("release", "rollback", "history"),
        "Watch production": (
            "drift",
            "replay",
            "shadow",
            "review",
            "status",
            "view",
            "serve",
            "alerts",
        ),
        "Erase data": ("forget", "prune"),
        "Measure the suite": ("wobble", "drill", "compare", "judge"),
    }


app = typer.Typer(
    cls=_InOrderOfWork,
    help="A release gate for prompts in production: may this version ship, and has production "
    "drifted?\n\n"
    "Exit codes: 0 CLEAR, 1 BLOCKED, 2 bad input or a refusal, 3 no verdict.",
    epilog="Example: cleargate init my-suite && cleargate baseline my-suite",
    rich_markup_mode=None,
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)

app.command(cls=Command)(init.init)
app.command("import", cls=Command)(importing.import_tests)
app.command(cls=Command)(validate.validate)
app.command(cls=Command)(run.run)
app.command(cls=Command)(blame.blame)
app.command(cls=Command)(release.baseline)
app.command(cls=Command)(analysis.compare)
app.command(cls=Command)(approve.approve)
app.command(cls=Command)(release.deploy)
app.command(cls=Command)(release.release)
app.command(cls=Command)(release.rollback)
app.command(cls=Command)(records.history)
app.command(cls=Command)(records.forget)
app.command(cls=Command)(records.prune)
app.command(cls=Command)(drift.replay)
app.command(cls=Command)(analysis.wobble)
app.command(cls=Command)(analysis.drill)
app.command(cls=Command)(analysis.judge)
app.command(cls=Command)(drift.drift)
app.command(cls=Command)(shadow.shadow)
app.command(cls=Command)(serving.serve)
app.command(cls=Command)(serving.alerts)
app.add_typer(review.review, name="review")
app.command(cls=Command)(serving.status)
app.command(cls=Command)(serving.view)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"cleargate {version('cleargate')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version.")
    ] = False,
) -> None: ...


def dispatch(arguments: Sequence[str]) -> int:
    """Without typer's own `main`, which exits with 1 on Ctrl-C or a closed pipe."""
    command = typer.main.get_command(app)
    try:
        with command.make_context("cleargate", list(arguments)) as context:
            return int(command.invoke(context) or 0)
    except typer.Exit as exit:
        return exit.exit_code
    except Exception as error:
        if not hasattr(error, "format_message"):  # typer does not export its usage errors' class
            raise
        error.show()  # type: ignore[attr-defined]
        return 2
