"""A part of an edit that was shown to break some cases."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from cleargate.errors import some
from cleargate.model.baseline import Count
from cleargate.model.text import shared_start, shorten

_MOST_NAMED = 5
_SHORT = 100  # characters
_WORDS_AROUND = 1


@dataclass(frozen=True)
class Culprit:
    file: str
    line: int
    """In the candidate's file. For a removal, the line that follows it; for a flag, 0."""
    before: str
    after: str
    cases: tuple[str, ...]
    """Those that pass again without it."""
    passes_with: Count
    """Of the fallen cases' tries."""
    passes_without: Count
    only_with: tuple[str, ...] = ()
    """The places of the other parts that it needs in order to do harm."""

    @property
    def place(self) -> str:
        return f"{self.file}:{self.line}" if self.line else self.file

    @property
    def sentence(self) -> str:
        beside = f", together with {some(self.only_with)}," if self.only_with else ""
        before, after = _in_brief(self.before, self.after)
        change = f'"{before}" became "{after}"'
        if not (before and after):
            change = f'it adds "{after}"' if after else f'it removes "{before}"'
        if before == after:
            change = "its spacing changed"
        return f"{self.place}{beside} broke {some(self.cases, 6)}: {change}."


def _in_brief(before: str, after: str) -> list[str]:
    """Returns both on one line. Long ones lose the words that they share at either end."""
    sides = [before.split(), after.split()]
    start = end = 0
    if max(len(before), len(after)) > _SHORT:
        start = max(0, shared_start(*sides) - _WORDS_AROUND)
        end = max(0, shared_start(*(words[start:][::-1] for words in sides)) - _WORDS_AROUND)
    texts = []
    for words in sides:
        kept = words[start : len(words) - end]
        texts.append(shorten(" ".join(["…"] * bool(start) + kept + ["…"] * bool(end)), 160))
    return texts


def culprit_sentences(culprits: Sequence[Culprit]) -> Iterator[str]:
    yield from (culprit.sentence for culprit in culprits[:_MOST_NAMED])
    if len(culprits) > _MOST_NAMED:
        yield f"The report has {len(culprits) - _MOST_NAMED} more."
