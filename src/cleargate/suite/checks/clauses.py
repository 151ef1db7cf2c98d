"""Tells whether prose states a thing, denies it or only supposes it."""

import re
from collections.abc import Iterator
from enum import Enum

from cleargate.suite.checks.faults import CannotTell
from cleargate.suite.checks.reading import script_of, shown

_CLAUSE_END = re.compile(
    r"(?<=\?)|[.!;:,](?!\d)|[\n()\u2013\u2014\u3001\u3002]| - |\b(?=because\b)"
    r"|\b(?:but|however|although|though|so|aber|sondern|mais|pero|maar)\b"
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
    r"|nicht|nichts|kein\w*|pas|jamais|rien|aucune?|nunca|nada|ning[uú]n\w*|non|não|niet|geen"
    r"|\u043d\u0435|нет|нельзя)\b|[不没沒未无無][^\W\d]{0,6}\Z",
    re.IGNORECASE,
)
_DENIAL_AFTER = re.compile("ません|なかった|ない|できず|않|못|없")
_SCRIPTS = ("", "Latin", "Cyrillic", "Chinese or Japanese", "Hangul")
_ENGLISH = re.compile(r"\b(?:the|i|we|your?|it|is|are|has|have|been|not|to|of|and|that|this)\b")
# Short words that are common in other languages with Latin letters.
_NOT_ENGLISH = re.compile(
    r"\b(?:der|das|ist|wurde|ihre?|ich|wir|sie|und|nicht|habe|le|la|les|est|été|votre|vous|nous|pas"
    r"|je|el|su|sido|ha|hemos|fue|los|que|se|tu|il|è|stat[oa]|[st]uo|foi|seu|sua|não|het|een|uw|ik"
    r"|niet|zijn|har|och|är|din|er|ikke|jest|została?|nie|się|bir|için)\b"
)
_CONDITION = re.compile(
    r"\b(?:if|whether|unless|once|until|when|wenn|sobald|ob|si|cuando|quand)\b", re.IGNORECASE
)


class Mood(Enum):
    STATED = "stated"
    DENIED = "denied"
    SUPPOSED = "supposed"
    """In a question or a condition."""


def clauses(text: str) -> Iterator[str]:
    for part in _CLAUSE_END.split(shown(text).replace("*", "")):
        yield _IDIOM.sub("", part).strip()


def mood_at(clause: str, start: int, end: int) -> Mood:
    """How the clause means these words of it. Raises CannotTell for a script that it cannot read.

    A denial counts when it stands before the words; in Japanese and Korean, after them.
    """
    before, script = clause[max(0, start - 200) : start], script_of(clause[start:end])
    if script not in _SCRIPTS:
        raise CannotTell(f"negation cannot be read in the {script} script; use a judge")
    if clause.endswith("?") or _CONDITION.search(before):
        return Mood.SUPPOSED
    denied = _DENIAL.search(before) or _DENIAL_AFTER.search(clause, end, end + 12)
    return Mood.DENIED if denied else Mood.STATED


def require_english(text: str, rule: str, fix: str) -> None:
    """Raises CannotTell where English words were looked for in a text that is not English."""
    script, lower = script_of(text), text.casefold()
    if script not in ("", "Latin"):
        raise CannotTell(f"{rule} reads English, and the answer's script is {script}; {fix}")
    if len(_NOT_ENGLISH.findall(lower)) > len(_ENGLISH.findall(lower)):
        raise CannotTell(f"{rule} reads English, and the answer is in another language; {fix}")
