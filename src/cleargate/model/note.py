"""Something that a reader should know beside a verdict."""

from dataclasses import dataclass
from typing import Literal

NoteKind = Literal["cause", "change", "warning", "obstacle", "advice", "method"]
"""The kind decides where a note is shown.

- `cause` says why something fell, and `change` what differs from the baseline.
- `warning` qualifies the verdict.
- `obstacle` is in the way of a release. It is left out where the ledger has listed all of those.
- `advice` says what else could be done, and `method` how the result was reached. No post has them.
"""


@dataclass(frozen=True, slots=True)
class Note:
    kind: NoteKind
    text: str
