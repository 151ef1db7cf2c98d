"""The layout of `--help`. typer's own shows Python's types, and cuts descriptions short."""

from typing import Any, ClassVar

from typer.core import TyperArgument, TyperCommand, TyperGroup


class Command(TyperCommand):
    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return [*(name for name, _ in self._arguments()), "[OPTIONS]"]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        flags = [one for one in self.get_params(ctx) if not isinstance(one, TyperArgument)]
        options = [record for one in flags if (record := one.get_help_record(ctx))]
        for title, rows in (("Arguments", self._arguments()), ("Options", options)):
            if rows:
                with formatter.section(title):
                    formatter.write_dl(rows)

    def _arguments(self) -> list[tuple[str, str]]:
        taken = [one for one in self.params if isinstance(one, TyperArgument)]
        return [(one.metavar or "", one.help or "") for one in taken]


class Group(TyperGroup):
    sections: ClassVar[dict[str, tuple[str, ...]]] = {}
    """Headings, each with its commands in the order of work."""

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        for title, names in (self.sections or {"Commands": tuple(self.commands)}).items():
            with formatter.section(title):
                formatter.write_dl([(name, self._summary(name)) for name in names])

    def _summary(self, name: str) -> str:
        return (self.commands[name].help or "").partition("\n\n")[0]
