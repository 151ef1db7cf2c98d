"""Detects the language of a text, with the lingua library."""

import re
from collections.abc import Iterable
from functools import cache
from typing import TYPE_CHECKING

from cleargate.errors import MissingExtra, suggest
from cleargate.suite.checks.faults import CannotTell
from cleargate.suite.checks.matchers import show

if TYPE_CHECKING:
    from lingua import Language, LanguageDetector

QUESTION = "question"
# All 75 of lingua's languages take 900 MB, and blur short texts.
COMMON: tuple[str, ...] = ("en", "de", "fr", "es", "it", "pt", "nl", "pl", "sv", "tr")
COMMON += ("ru", "uk", "el", "ar", "he", "hi", "th", "zh", "ja", "ko")
LEAD = 2.0
"""How many times likelier one language must be than another, to tell them apart."""
_FEW_WORDS = 3
_SAMPLE_LENGTH = 2000
_NO_PROSE = re.compile(r"```.*?```|`[^`\n]*`|\[[^\]\n]{0,80}\]", re.DOTALL)
_NO_WORD = re.compile(r"[!-~]*(?:[0-9_@]|://)[!-~]*")


def language_named(name: str) -> "Language":
    """The language with this English name or ISO 639-1 code. Raises ValueError."""
    known = languages()
    if name.casefold() not in known:
        raise ValueError(f"names no language\n{suggest(name.casefold(), known)}")
    return known[name.casefold()]


def wrong_language(answer: str, wanted: str, question: str, others: Iterable[str]) -> str | None:
    """Why the answer is not in the wanted language, or None if it is. Raises CannotTell.

    `wanted` is the name of a language, or QUESTION for the one that the question is in.
    """
    among = frozenset(map(language_named, {*COMMON, *others, wanted} - {QUESTION}))
    right = _likely(question, among) if wanted == QUESTION else [language_named(wanted)]
    found = _likely(answer, among)
    if found and right and not set(found) & set(right):
        return f"the answer is in {found[0].name.title()}, not {right[0].name.title()}"
    if found and right and found[0] == right[0]:
        return None
    which, text = ("question", question) if len(found) == 1 else ("answer", answer)
    raise CannotTell(f"the {which} is too short or mixed to tell its language: {show(text, 40)}")


def _likely(text: str, among: frozenset["Language"]) -> list["Language"]:
    """The likeliest language, then those that it does not clearly lead."""
    words = _NO_WORD.sub(" ", _NO_PROSE.sub(" ", text[: 10 * _SAMPLE_LENGTH])[:_SAMPLE_LENGTH])
    values = _detector(among).compute_language_confidence_values(words)
    if len(re.findall(r"[^\W\d]+", words)) < _FEW_WORDS and values[0].value <= 0.5:
        return []
    return [one.language for one in values if one.value * LEAD > values[0].value]


@cache
def languages() -> dict[str, "Language"]:
    """Every language that can be detected, by its name and by its code, in lower case."""
    try:
        from lingua import Language
    except ImportError:
        raise MissingExtra("A check of the language", "language") from None
    names = ((name, one) for one in Language.all() for name in (one.name, one.iso_code_639_1.name))
    return {name.casefold(): one for name, one in names}


@cache
def _detector(among: frozenset["Language"]) -> "LanguageDetector":
    from lingua import LanguageDetectorBuilder

    return LanguageDetectorBuilder.from_languages(*among).build()
