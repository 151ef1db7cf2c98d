"""Finds phrases in prose, and tells whether the prose states or denies them."""

import re
import unicodedata
from collections.abc import Iterator
from enum import Enum

_PLAIN = str.maketrans(
    dict.fromkeys("\u2018\u2019\u02bc", "'")
    | dict.fromkeys("\u201c\u201d\u201e", '"')
    | dict.fromkeys("\u2010\u2011\u2212", "-")
    | dict.fromkeys("\u00ad\u200b\u2060\ufeff")
)
# Thai, Chinese and Japanese put no spaces between words, so every letter is an edge.
_LETTER = r"[^\W_\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]"
_EMPHASIS = re.compile(r"(?<![^\W_])[*_`]+|[*_`]+(?![^\W_])")
_CLAUSE_END = re.compile(
    r"(?<=\?)|[.!;:,](?!\d)|[\n()\u2013\u2014]| - "
    r"|\b(?:but|however|although|though|because|so|aber|sondern|mais|pero|maar)\b"
    r"|\b(?:and|yet)\b(?= (?:i|we|you|your|it|the|they|is|are|was|has|have|does|will)\b)",
    re.IGNORECASE,
)
_IDIOM = re.compile(
    r"\b(?:no (?:problems?|worries|trouble|doubt)|(?:don't|do not|not to) worry|not only"
    r"|not a problem"
    r"|without (?:any |a )?(?:problems?|issues?|errors?)|kein problem|pas de problème)\b",
    re.IGNORECASE,
)
_DENIAL = re.compile(
    r"n't\b|\b(?:not|no|never|nothing|none|neither|nor|cannot|unable|without|fail(?:s|ed)? to"
    r"|nicht|nichts|kein\w*|pas|jamais|rien|aucune?|nunca|nada|ning[uú]n\w*|non|não|niet|geen)\b",
    re.IGNORECASE,
)
_CONDITION = re.compile(
    r"\b(?:if|whether|unless|once|until|when|wenn|sobald|ob|si|cuando|quand)\b", re.IGNORECASE
)


class Mood(Enum):
    STATED = "stated"
    DENIED = "denied"
    SUPPOSED = "supposed"
    """In a question or a condition."""


def plain(text: str) -> str:
    """The text with plain quotes and hyphens, and no invisible characters. Line breaks stay."""
    return unicodedata.normalize("NFKC", text).translate(_PLAIN)


def one_line(text: str) -> str:
    return " ".join(plain(text).split())


def phrase_pattern(phrase: str, *, whole_words: bool = True) -> str:
    """A regular expression for the phrase. A number is always whole: 8 is not in 28 or 8.5."""
    phrase = one_line(phrase)
    before = after = ""
    if phrase[:1].isdigit():
        before = r"(?<!\d)(?<!\d[.,])"
    elif whole_words and re.match(_LETTER, phrase):
        before = f"(?<!{_LETTER})"
    if phrase[-1:].isdigit():
        after = r"(?![.,]?\d)"
    elif whole_words and re.match(_LETTER, phrase[-1:]):
        after = f"(?!{_LETTER})"
    return before + re.escape(phrase) + after


def has_phrase(text: str, phrase: str, *, whole_words: bool = True) -> bool:
    """Whether the text has the phrase, ignoring case, spacing and Markdown emphasis."""
    pattern = phrase_pattern(phrase.casefold(), whole_words=whole_words)
    line = one_line(text).casefold()
    if re.search(pattern, line):
        return True
    marked = "*" in line or "_" in line or "`" in line
    return marked and re.search(pattern, _EMPHASIS.sub("", line)) is not None


def mentions(text: str, pattern: re.Pattern[str]) -> Iterator[tuple[re.Match[str], Mood]]:
    """Each match of the pattern, and whether its clause states, denies or only supposes it.

    A match's `string` is its clause. A denial counts when it stands before the match.
    """
    for part in _CLAUSE_END.split(plain(text).replace("*", "")):
        clause = _IDIOM.sub("", " ".join(part.split()))
        for match in pattern.finditer(clause):
            before = clause[max(0, match.start() - 200) : match.start()]
            if clause.endswith("?") or _CONDITION.search(before):
                yield match, Mood.SUPPOSED
            else:
                yield match, Mood.DENIED if _DENIAL.search(before) else Mood.STATED
