"""The command line's own description of itself."""

import typer

from cleargate.cli.app import make_app


def commands(command=None, name=""):
    """Each command by its words, such as "review agree"; groups too."""
    command = command or typer.main.get_command(make_app())
    found = {name: command}
    for word, inner in getattr(command, "commands", {}).items():
        found |= commands(inner, f"{name} {word}".strip())
    return found


def flags(command):
    return {word for param in command.params for word in param.opts if word.startswith("--")}
