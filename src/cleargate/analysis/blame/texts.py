"""Splits the difference between two texts into changes, of which any selection can be made."""

import ast
import re
import warnings
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import cached_property
from itertools import zip_longest
from pathlib import PurePath

_LONG_LINE = 100  # characters; the sentences of a longer one change by themselves
_ALIKE = 0.5
_MOST_PAIRS = 10_000  # of lines in one hunk, that are compared to find which became which
_SENTENCE_END = re.compile(r"(?<=[.!?])(?=\s+\S)|(?<=[\u3002\uff01\uff1f])(?=.)")
_NEW_MESSAGE = re.compile(r"\s*-\s+(role|content|messages):")
_CODE = (".py", ".js", ".mjs", ".ts", ".sh", ".sql")

Pair = tuple[str, str]
"""A stretch of text as it was, and as it is."""


@dataclass(frozen=True)
class Change:
    line: int
    """In the new text. For a removal, the line that follows it."""
    before: str
    after: str


class TextEdit:
    def __init__(self, name: str, before: str, after: str) -> None:
        """The file's name tells whether it is code, which changes by hunks, or prose."""
        self._ends_bare = not after.endswith("\n")
        old, new = _lines(before), _lines(after)
        suffix = PurePath(name).suffix.lower()
        prose = _lines_in_strings(after) if suffix == ".py" else set()
        pairs: list[Pair] = []
        for how, start, end, new_start, new_end in _steps(old, new):
            gone, come = old[start:end], new[new_start:new_end]
            is_prose = prose.issuperset(range(new_start + 1, max(new_end, new_start + 1) + 1))
            if how == "equal" or (suffix in _CODE and not is_prose):
                pairs.append(("".join(gone), "".join(come)))
            elif suffix in (".yaml", ".yml") and not (gone and come):
                pairs += zip_longest(_messages(gone), _messages(come), fillvalue="")
            else:
                pairs += (piece for pair in _aligned(gone, come) for piece in _by_sentence(*pair))
        self._pairs = _with_spacing_joined(pairs)

    @cached_property
    def changes(self) -> list[Change]:
        changes, line = [], 1
        for before, after in self._pairs:
            if before != after:
                blank_lines = after[: len(after) - len(after.lstrip())].count("\n")
                start = line + blank_lines if after.strip() else line
                changes.append(Change(start, _trimmed(before), _trimmed(after)))
            line += after.count("\n")
        return changes

    def with_only(self, kept: Collection[int]) -> str:
        """Returns the old text with the changes of these numbers made."""
        pieces, number = [], 0
        for before, after in self._pairs:
            pieces.append(after if number in kept else before)
            number += before != after
        text = "".join(pieces)
        return text.removesuffix("\n") if self._ends_bare else text


def _lines(text: str) -> list[str]:
    text = text.replace("\r\n", "\n")
    return [f"{line}\n" for line in text.removesuffix("\n").split("\n")] if text else []


def _trimmed(text: str) -> str:
    """Keeps the indentation of several lines."""
    return text.strip("\n").rstrip() if "\n" in text.strip() else text.strip()


def _steps(old: Sequence[str], new: Sequence[str]) -> Sequence[tuple[str, int, int, int, int]]:
    return SequenceMatcher(None, old, new, autojunk=len(new) > 2000).get_opcodes()


def _lines_in_strings(source: str) -> set[int]:
    """Returns the inner lines of Python's long strings, where a prompt is often kept."""
    try:
        with warnings.catch_warnings(action="ignore"):
            nodes = ast.walk(ast.parse(source))
    except (SyntaxError, ValueError):
        return set()
    strings = (node for node in nodes if isinstance(node, ast.Constant | ast.JoinedStr))
    spans = ((node.lineno, node.end_lineno or 0) for node in strings)
    return {line for first, last in spans if last > first for line in range(first, last + 1)}


def _messages(lines: Sequence[str]) -> list[str]:
    """Returns lines that came or went: a message's together, and any others each by itself."""
    groups: list[str] = []
    is_in_message = False
    for line in lines:
        if _NEW_MESSAGE.match(line) or not is_in_message:
            is_in_message = bool(_NEW_MESSAGE.match(line))
            groups.append(line)
        else:
            groups[-1] += line
    return groups


def _aligned(old: Sequence[str], new: Sequence[str]) -> Iterator[Pair]:
    """Yields each old line or sentence with the new one that it became, or with nothing."""
    likeness, at, new_at = 0.0, 0, 0
    if len(old) * len(new) <= _MOST_PAIRS:
        old_words, new_words = ([set(text.split()) for text in side] for side in (old, new))
        for place, words in enumerate(old_words):
            for new_place, others in enumerate(new_words):
                shared = 2 * len(words & others) / max(1, len(words) + len(others))
                if shared > likeness:
                    likeness, at, new_at = shared, place, new_place
    if likeness >= _ALIKE:
        yield from _aligned(old[:at], new[:new_at])
        yield old[at], new[new_at]
        yield from _aligned(old[at + 1 :], new[new_at + 1 :])
    elif len(old) == len(new):
        yield from zip(old, new, strict=True)
    else:
        yield from ((text, "") for text in old)
        yield from (("", text) for text in new)


def _by_sentence(before: str, after: str) -> Iterator[Pair]:
    if max(len(before), len(after)) <= _LONG_LINE:
        yield before, after
        return
    old, new = (_sentences(line) for line in (before, after))
    bare = ([sentence.strip() for sentence in side] for side in (old, new))
    for how, start, end, new_start, new_end in _steps(*bare):
        gone, come = old[start:end], new[new_start:new_end]
        yield from zip(gone, come, strict=True) if how == "equal" else _aligned(gone, come)
    # A line that came or went keeps its end, so that any one sentence can stand alone.
    if before and after:
        yield "\n", "\n"
    else:
        yield before[-1:], after[-1:]


def _sentences(line: str) -> list[str]:
    """Each starts with the space before it."""
    return [sentence for sentence in _SENTENCE_END.split(line.removesuffix("\n")) if sentence]


def _with_spacing_joined(pairs: Sequence[Pair]) -> list[Pair]:
    """A blank line or a space goes with the change beside it."""
    joined: list[Pair] = []
    for before, after in pairs:
        old, new = joined[-1] if joined else ("", "")
        has_spacing = before.strip() == after.strip() or old.strip() == new.strip()
        if before != after and old != new and has_spacing:
            joined[-1] = (old + before, new + after)
        else:
            joined.append((before, after))
    return joined
