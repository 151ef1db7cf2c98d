"""Builds the command line. A command returns its exit code, and imports the engine as it runs."""

from collections.abc import Iterable, Sequence
from pkgutil import resolve_name
from typing import Annotated, Any, ClassVar

import typer
from typer.core import TyperArgument, TyperCommand, TyperGroup

COMMANDS = {
    "Gate a version": {
        "init": "authoring:init",
        "baseline": "release:baseline",
        "run": "run:run",
        "blame": "analysis:blame",
        "release": "release:release",
    },
    "Around a release": {
        "approve": "release:approve",
        "deploy": "release:deploy",
        "rollback": "release:rollback",
        "status": "serving:status",
        "history": "records:history",
        "view": "serving:view",
    },
    "Watch production": {
        "drift": "production:drift",
        "replay": "production:replay",
        "shadow": "production:shadow",
        "review": "review:review",
        "serve": "serving:serve",
        "alerts": "serving:alerts",
    },
    "Build and measure a suite": {
        "import": "authoring:import_tests",
        "validate": "authoring:validate",
        "wobble": "analysis:wobble",
        "drill": "analysis:drill",
        "compare": "analysis:compare",
        "judge": "analysis:judge",
    },
    "Erase data": {"forget": "records:forget", "prune": "records:prune"},
}
"""By heading of `--help`, each command with its `module:function` in this package."""
_PLACES = {name: place for group in COMMANDS.values() for name, place in group.items()}


class Command(TyperCommand):
    """The layout of `--help`. typer's own shows Python's types, and cuts descriptions short."""

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return [*(name for name, _ in self._arguments()), "[OPTIONS]"]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        flags = [param for param in self.get_params(ctx) if not isinstance(param, TyperArgument)]
        records = [flag.get_help_record(ctx) for flag in flags]
        options = [record for record in records if record]
        for title, rows in (("Arguments", self._arguments()), ("Options", options)):
            if rows:
                with formatter.section(title):
                    formatter.write_dl(rows)

    def _arguments(self) -> list[tuple[str, str]]:
        arguments = [param for param in self.params if isinstance(param, TyperArgument)]
        return [(argument.metavar or "", argument.help or "") for argument in arguments]


class CommandGroup(TyperGroup):
    sections: ClassVar[dict[str, tuple[str, ...]]] = {}
    """Headings, each with its commands in the order of work."""

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        sections = self.sections or {"Commands": tuple(self.commands)}
        for title, names in sections.items():
            with formatter.section(title):
                formatter.write_dl([(name, self._summary(name)) for name in names])

    def _summary(self, name: str) -> str:
        return (self.commands[name].help or "").partition("\n\n")[0]


class _InOrderOfWork(CommandGroup):
    sections: ClassVar = {heading: tuple(group) for heading, group in COMMANDS.items()}


def make_app(names: Iterable[str] = _PLACES) -> typer.Typer:
    """Returns the command line with these commands. Only their modules are imported."""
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
    app.callback()(_options)
    for name in names:
        command = resolve_name(f"cleargate.cli.{_PLACES[name]}")
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name)
        else:
            app.command(name, cls=Command)(command)
    return app


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"cleargate {version('cleargate')}")
        raise typer.Exit


def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version.")
    ] = False,
) -> None: ...


def dispatch(arguments: Sequence[str]) -> int:
    """Returns a command's exit code. typer's own `main` would give 1 on Ctrl-C or a closed pipe."""
    names_a_command = bool(arguments) and arguments[0] in _PLACES
    needed = arguments[:1] if names_a_command else _PLACES
    command = typer.main.get_command(make_app(needed))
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
