"""What a reader is told beside a verdict: things to know, and steps to take."""

from typing import Literal

from cleargate.model.value import value_class

NoteKind = Literal["cause", "change", "warning", "obstacle", "advice", "method"]
"""The kind decides where a note is shown.

- `cause` says why something fell, and `change` what differs from the baseline.
- `warning` qualifies the verdict.
- `obstacle` is in the way of a release. It is left out where the ledger has listed all of those.
- `advice` says what else could be done, and `method` how the result was reached. No post has them.
"""


@value_class
class Note:
    kind: NoteKind
    text: str


BY_ME = '"$(whoami)"'
"""A shell fills in the name, so that a command can be pasted as it is."""


@value_class
class Step:
    """Something for a person to do next."""

    text: str
    command: str = ""
    """To be pasted as it is."""

    def __str__(self) -> str:
        return f"{self.text} {self.command}".strip()
