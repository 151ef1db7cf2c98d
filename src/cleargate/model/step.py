"""Something for a person to do next."""

from dataclasses import dataclass

BY_ME = '"$(whoami)"'
"""A shell fills in the name, so that a command can be pasted as it is."""


@dataclass(frozen=True, slots=True)
class Step:
    text: str
    command: str = ""
    """To be pasted as it is."""

    def __str__(self) -> str:
        return f"{self.text} {self.command}".strip()
