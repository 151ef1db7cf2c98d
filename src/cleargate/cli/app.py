"""The commands. Each returns its exit code, and imports the engine only when it runs."""

from collections.abc import Sequence
from typing import Annotated

import typer

from cleargate.cli import (
    approve,
    baseline,
    compare,
    deploy,
    drift,
    drill,
    init,
    judge,
    review,
    run,
    serve,
    status,
    validate,
    view,
    wobble,
)

app = typer.Typer(
    help="A release gate for prompts in production: may this version ship, and has production "
    "drifted?\n\n"
    "Exit codes: 0 CLEAR, 1 BLOCKED, 2 bad input or a refusal, 3 no verdict.",
    epilog="Example: cleargate init my-suite && cleargate run my-suite",
    rich_markup_mode=None,
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)

app.command()(init.init)
app.command()(validate.validate)
app.command()(run.run)
app.command()(baseline.baseline)
app.command()(compare.compare)
app.command()(approve.approve)
app.command()(deploy.deploy)
app.command()(wobble.wobble)
app.command()(drill.drill)
app.command()(judge.judge)
app.command()(drift.drift)
app.command()(serve.serve)
app.add_typer(review.review, name="review")
app.command()(status.status)
app.command()(view.view)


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
