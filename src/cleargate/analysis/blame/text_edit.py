"""The difference between two texts, by lines, sentences or hunks of code."""

import ast
import re
import warnings
from collections.abc import Collection, Iterator, Sequence
from difflib import SequenceMatcher
from functools import cached_property
from itertools import zip_longest
from pathlib import PurePath

from cleargate.model.value import value_class

_LONG_LINE = 100  # characters; the sentences of a longer one change by themselves
_ALIKE = 0.5
_MOST_PAIRS = 10_000  # of lines in one hunk, that are compared to find which became which
_SENTENCE_END = re.compile(r"(?<=[.!?])(?=\s+\S)|(?<=[\u3002\uff01\uff1f])(?=.)")
_NEW_MESSAGE = re.compile(r"\s*-\s+(role|content|messages):")
_CODE = (".py", ".js", ".mjs", ".ts", ".sh", ".sql")

_Stretch = tuple[str, str]
"""A stretch of text as it was, and as it is."""


@value_class
class TextChange:
    line: int
    """In the new text. For a removal, the line that follows it."""
    before: str
    after: str


class TextEdit:
    """The difference between two texts, as changes of which any selection can be made."""

    def __init__(self, name: str, before: str, after: str) -> None:
        """The file's name tells whether it is code, which changes by hunks, or prose."""
        self._ends_bare = not after.endswith("\n")
        old, new = _lines(before), _lines(after)
        suffix = PurePath(name).suffix.lower()
        prose = _lines_in_strings(after) if suffix == ".py" else set()
        pairs: list[_Stretch] = []
        for operation, start, end, new_start, new_end in _diff(old, new):
            gone, come = old[start:end], new[new_start:new_end]
            first_line = new_start + 1
            is_prose = prose.issuperset(range(first_line, max(new_end, first_line) + 1))
            if operation == "equal" or (suffix in _CODE and not is_prose):
                pairs.append(("".join(gone), "".join(come)))
            elif suffix in (".yaml", ".yml") and not (gone and come):
                pairs += zip_longest(_messages(gone), _messages(come), fillvalue="")
            else:
                for old_line, new_line in _aligned(gone, come):
                    pairs += _by_sentence(old_line, new_line)
        self._pairs = _with_spacing_joined(pairs)

    @cached_property
    def changes(self) -> list[TextChange]:
        changes, line = [], 1
        for before, after in self._pairs:
            if before != after:
                start = line
                if after.strip():
                    leading_space = after.removesuffix(after.lstrip())
                    start += leading_space.count("\n")
                changes.append(TextChange(start, _trimmed(before), _trimmed(after)))
            line += after.count("\n")
        return changes

    def with_only(self, kept: Collection[int]) -> str:
        """Returns the old text with the changes of these numbers made."""
        pieces, number = [], 0
        for before, after in self._pairs:
            pieces.append(after if number in kept else before)
            if before != after:
                number += 1
        text = "".join(pieces)
        return text.removesuffix("\n") if self._ends_bare else text


def _lines(text: str) -> list[str]:
    if not text:
        return []
    text = text.replace("\r\n", "\n").removesuffix("\n")
    return [f"{line}\n" for line in text.split("\n")]


def _trimmed(text: str) -> str:
    """Returns the text with no space around it, except the indentation of several lines."""
    if "\n" in text.strip():
        return text.strip("\n").rstrip()
    return text.strip()


def _diff(old: Sequence[str], new: Sequence[str]) -> Sequence[tuple[str, int, int, int, int]]:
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


def _aligned(old: Sequence[str], new: Sequence[str]) -> Iterator[_Stretch]:
    """Yields each old line or sentence with the new one that it became, or with nothing."""
    likeness, at, new_at = 0.0, 0, 0  # of the two that share the most words
    if len(old) * len(new) <= _MOST_PAIRS:
        old_words = [set(text.split()) for text in old]
        new_words = [set(text.split()) for text in new]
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


def _by_sentence(before: str, after: str) -> Iterator[_Stretch]:
    if max(len(before), len(after)) <= _LONG_LINE:
        yield before, after
        return
    old, new = _sentences(before), _sentences(after)
    bare_old, bare_new = list(map(str.strip, old)), list(map(str.strip, new))
    for operation, start, end, new_start, new_end in _diff(bare_old, bare_new):
        gone, come = old[start:end], new[new_start:new_end]
        if operation == "equal":
            yield from zip(gone, come, strict=True)
        else:
            yield from _aligned(gone, come)
    # A line that came or went keeps its end, so that any one sentence can stand alone.
    if before and after:
        yield "\n", "\n"
    else:
        yield before[-1:], after[-1:]


def _sentences(line: str) -> list[str]:
    """Returns the line's sentences, each with the space before it."""
    return [sentence for sentence in _SENTENCE_END.split(line.removesuffix("\n")) if sentence]


def _with_spacing_joined(pairs: Sequence[_Stretch]) -> list[_Stretch]:
    """Returns the pairs, with each change of mere spacing joined to the change beside it."""
    joined: list[_Stretch] = []
    for before, after in pairs:
        old, new = joined[-1] if joined else ("", "")
        has_spacing = before.strip() == after.strip() or old.strip() == new.strip()
        if before != after and old != new and has_spacing:
            joined[-1] = (old + before, new + after)
        else:
            joined.append((before, after))
    return joined
