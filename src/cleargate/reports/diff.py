"""Two versions of a text, with the changed words marked.

Secrets are redacted first, since marking would cut them up.
"""

import re
from collections.abc import Sequence
from difflib import SequenceMatcher
from functools import lru_cache

from cleargate.model.text import shared_start, shorten
from cleargate.model.value import value_class
from cleargate.redaction import redact

_MOST_WORDS = 1000  # matching is quadratic
_FEW_WORDS = 100
_MOST_CHANGES = 5
_WORD = re.compile(r"\d+(?:\.\d+)?\s*|\w+\s*|\W\s*")

Pieces = Sequence[tuple[str, bool]]
"""A text in parts, with whether each one changed."""


@value_class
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
    head = shared_start(old, new)
    tail = shared_start(old[head:][::-1], new[head:][::-1])
    removed, added = old[head : len(old) - tail], new[head : len(new) - tail]
    middle = [(removed, added)]
    if max(len(removed), len(added)) <= most_words:
        steps = SequenceMatcher(None, removed, added, autojunk=False).get_opcodes()
        middle = [(removed[a:b], added[c:d]) for _, a, b, c, d in steps]
    same_start, same_end = old[:head], old[len(old) - tail :]
    pairs = [(same_start, same_start), *middle, (same_end, same_end)]
    return [("".join(first), "".join(second)) for first, second in pairs]


def marked(before: str, now: str, *, finely: bool = True) -> tuple[Pieces, Pieces]:
    """Returns both texts whole. If not `finely`, one mark runs over changes that are far apart."""
    most_words = _MOST_WORDS if finely else _FEW_WORDS
    stretches = _stretches(before, now, most_words)
    return (
        [(old, old != new) for old, new in stretches if old],
        [(new, old != new) for old, new in stretches if new],
    )


def changed_words(before: str, now: str) -> str:
    """Returns such as "fast → slow; 0.9 → 0.7", or nothing if most of the text changed."""
    changes = [(old, new) for old, new in _stretches(before, now, _MOST_WORDS) if old != new]
    if len(changes) > _MOST_CHANGES or 2 * sum(len(new) for _, new in changes) > len(now):
        return ""
    return "; ".join(f"{_excerpt(old)} → {_excerpt(new)}" for old, new in changes)


def _excerpt(text: str) -> str:
    return shorten(text.strip(), 60) or "(nothing)"


def hunks(before: str, now: str, context: int = 3) -> list[list[DiffLine]]:
    """Returns each group of changed lines, with `context` lines around it."""
    old = redact(before).split("\n") if before else []
    new = redact(now).split("\n") if now else []
    groups = []
    for group in SequenceMatcher(None, old, new).get_grouped_opcodes(context):
        lines: list[DiffLine] = []
        for change, start, end, new_start, new_end in group:
            removed, added = marked("\n".join(old[start:end]), "\n".join(new[new_start:new_end]))
            if change in ("replace", "delete"):
                lines += _lines("-", start + 1, removed)
            if change in ("replace", "insert"):
                lines += _lines("+", new_start + 1, added)
            if change == "equal":
                lines += _lines(" ", new_start + 1, added)
        groups.append(lines)
    return groups


def _lines(sign: str, first: int, pieces: Pieces) -> list[DiffLine]:
    lines: list[list[tuple[str, bool]]] = [[]]
    for text, is_changed in pieces:
        same_line, *next_lines = text.split("\n")
        lines[-1].append((same_line, is_changed))
        lines += [[(part, is_changed)] for part in next_lines]
    return [DiffLine(sign, number, line) for number, line in enumerate(lines, first)]
