"""Two versions of a text, with the changed words marked. Secrets go first: marking cuts them up."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import lru_cache

from cleargate.model.text import shared_start, shorten
from cleargate.redaction import redact

_MOST_WORDS = 1000  # matching is quadratic
_FEW_WORDS = 100
_MOST_CHANGES = 5
_WORD = re.compile(r"\d+(?:\.\d+)?\s*|\w+\s*|\W\s*")

Pieces = Sequence[tuple[str, bool]]
"""A text in parts, with whether each one changed."""


@dataclass(frozen=True)
class DiffLine:
    sign: str
    """Plus, minus, or a space."""
    number: int
    pieces: Pieces

    def __str__(self) -> str:
        return f"{self.sign} {''.join(text for text, _ in self.pieces)}"


@lru_cache(maxsize=8)  # a page asks once for each side
def _stretches(before: str, now: str, most_words: int) -> list[tuple[str, str]]:
    """Returns both texts in pairs of stretches, each either the same or changed."""
    old, new = _WORD.findall(redact(before)), _WORD.findall(redact(now))
    start = shared_start(old, new)
    end = shared_start(old[start:][::-1], new[start:][::-1])
    gone, come = old[start : len(old) - end], new[start : len(new) - end]
    middle = [(gone, come)]
    if max(len(gone), len(come)) <= most_words:
        steps = SequenceMatcher(None, gone, come, autojunk=False).get_opcodes()
        middle = [(gone[a:b], come[c:d]) for _, a, b, c, d in steps]
    pairs = [(old[:start], old[:start]), *middle, (old[len(old) - end :], old[len(old) - end :])]
    return [("".join(first), "".join(second)) for first, second in pairs]


def marked(before: str, now: str, *, finely: bool = True) -> tuple[Pieces, Pieces]:
    """Returns both texts whole. If not `finely`, one mark runs over changes that are far apart."""
    stretches = _stretches(before, now, _MOST_WORDS if finely else _FEW_WORDS)
    return (
        [(old, old != new) for old, new in stretches if old],
        [(new, old != new) for old, new in stretches if new],
    )


def changed_words(before: str, now: str) -> str:
    """Returns such as "fast → slow; 0.9 → 0.7", or nothing if most of the text changed."""
    changes = [pair for pair in _stretches(before, now, _MOST_WORDS) if pair[0] != pair[1]]
    if len(changes) > _MOST_CHANGES or 2 * sum(len(new) for _, new in changes) > len(now):
        return ""
    sides = ((shorten(text.strip(), 60) or "(nothing)" for text in pair) for pair in changes)
    return "; ".join(" → ".join(pair) for pair in sides)


def hunks(before: str, now: str, context: int = 3) -> list[list[DiffLine]]:
    """Returns each group of changed lines, with `context` lines around it."""
    old, new = (redact(text).split("\n") if text else [] for text in (before, now))
    found = []
    for group in SequenceMatcher(None, old, new).get_grouped_opcodes(context):
        lines: list[DiffLine] = []
        for change, start, end, new_start, new_end in group:
            gone, come = marked("\n".join(old[start:end]), "\n".join(new[new_start:new_end]))
            if change in ("replace", "delete"):
                lines += _lines("-", start + 1, gone)
            if change != "delete":
                lines += _lines(" " if change == "equal" else "+", new_start + 1, come)
        found.append(lines)
    return found


def _lines(sign: str, first: int, pieces: Pieces) -> list[DiffLine]:
    lines: list[list[tuple[str, bool]]] = [[]]
    for text, is_changed in pieces:
        for number, part in enumerate(text.split("\n")):
            if number:
                lines.append([])
            lines[-1].append((part, is_changed))
    return [DiffLine(sign, number, line) for number, line in enumerate(lines, first)]
