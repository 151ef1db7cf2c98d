"""Two versions of a prompt, line by line, with the changed words marked."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher

CONTEXT = 3
_MOST_WORDS = 1000  # matching is quadratic

Pieces = Sequence[tuple[str, bool]]


@dataclass(frozen=True)
class DiffLine:
    sign: str
    """Plus, minus, or blank."""
    number: int
    pieces: Pieces
    """Its text, and whether each piece changed."""


def hunks(before: str, now: str) -> list[list[DiffLine]]:
    old, new = before.split("\n"), now.split("\n")
    found = []
    for group in SequenceMatcher(None, old, new).get_grouped_opcodes(CONTEXT):
        lines: list[DiffLine] = []
        for change, start, end, new_start, new_end in group:
            gone: list[Pieces] = [[(line, False)] for line in old[start:end]]
            come: list[Pieces] = [[(line, False)] for line in new[new_start:new_end]]
            if change == "replace" and len(gone) == len(come):
                for n in range(len(gone)):
                    gone[n], come[n] = _marked(old[start + n], new[new_start + n])
            if change != "equal":
                lines += [DiffLine("−", n, one) for n, one in enumerate(gone, start + 1)]
            sign = "" if change == "equal" else "+"
            lines += [DiffLine(sign, n, one) for n, one in enumerate(come, new_start + 1)]
        found.append(lines)
    return found


def _marked(before: str, now: str) -> tuple[Pieces, Pieces]:
    old, new = re.findall(r"\w+|\W", before), re.findall(r"\w+|\W", now)
    if max(len(old), len(new)) > _MOST_WORDS:
        return [(before, False)], [(now, False)]
    steps = SequenceMatcher(None, old, new, autojunk=False).get_opcodes()
    return (
        [("".join(old[a:b]), step != "equal") for step, a, b, _, _ in steps if a < b],
        [("".join(new[a:b]), step != "equal") for step, _, _, a, b in steps if a < b],
    )
