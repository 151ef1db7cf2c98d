"""`text`: what the answer says, from its phrases to its figures and its language."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from decimal import Decimal
from functools import cache
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar

from pydantic import AfterValidator, BeforeValidator, Field

from cleargate.errors import InputError, MissingExtra, short_list, suggest
from cleargate.redaction import redact
from cleargate.suite.checks.check import CheckContext, CheckFunction
from cleargate.suite.checks.differences import show
from cleargate.suite.checks.matchers import Pattern, pattern_found
from cleargate.suite.checks.numerals import EXACT, Numeral, currency_named, numerals
from cleargate.suite.checks.phrases import has_sentence, may_say, says
from cleargate.suite.checks.reading import disguises, plain
from cleargate.suite.checks.retrieval import without_citations
from cleargate.suite.checks.rules import (
    CannotTell,
    Fault,
    NoSuchField,
    ProseRules,
    attempt,
    values_in,
)
from cleargate.suite.section import Settings, Text, Texts, one_or_many

if TYPE_CHECKING:
    from lingua import Language, LanguageDetector

_TRACEBACK = re.compile(
    r"Traceback \(most recent call last\)"
    r'|File "[^"\n]{1,300}", line \d+'
    r"|\bat [^\n()]{1,200}\([^()\n]{1,300}\.(?:[cm]?js|tsx?|java|kt|scala):\d+"
    r"|\bat \S{1,300}\.[cm]?js:\d+:\d+"
    r"|\.cs:line \d+|\.rb:\d+:in [`']|\.php\(\d+\): |goroutine \d+ \[running\]"
    r"|thread '[^'\n]{1,80}' panicked at"
    r"|\b[A-Z][A-Za-z]{1,60}(?:Error|Exception)(?:: \S|\(['\"])"
)
_FIXES_FORM = re.compile(r"\(\?<?!|(?:(?<!\\)\$|\\[Zz])\Z")
_CURLY_IN_WORD = re.compile(r"(?<=[^\W\d])’(?=[^\W\d])")

_LIST_MARK = re.compile(r"^[ \t*#>]*(\d{1,2})(?:[.)](?=[ *]+\S)|\u3001)", re.MULTILINE)
# Raised and circled digits are units, footnotes and bullets: 20 m² has no 2 in it.
_NO_FIGURE = re.compile("[\u00b9\u00b2\u00b3\u2070-\u2089\u2460-\u2473\u2776-\u2793]")
_BOLD = re.compile(r"\*\*+")
_DOLLARS = dict.fromkeys(("cad", "aud", "r$"), "$")  # each is also written with a bare $

QUESTION = "question"
# All 75 of lingua's languages take 900 MB, and blur short texts.
_COMMON_LANGUAGES: tuple[str, ...] = ("en", "de", "fr", "es", "it", "pt", "nl", "pl", "sv", "tr")
_COMMON_LANGUAGES += ("ru", "uk", "el", "ar", "he", "hi", "th", "zh", "ja", "ko")
_CLEAR_LEAD = 2.0
"""How many times likelier one language must be than another, to tell them apart."""
_FEW_WORDS = 3
_SAMPLE_LENGTH = 2000
_NO_PROSE = re.compile(r"```.*?```|`[^`\n]*`|\[[^\]\n]{0,80}\]", re.DOTALL)
_NO_WORD = re.compile(r"[!-~]*(?:[0-9_@]|://)[!-~]*")


def _has_words(text: str) -> str:
    if not text.strip():
        raise ValueError("must not be blank")
    return text


def _known_language(name: str) -> str:
    if name != QUESTION:
        _language_named(name)
    return name


def _on_or_off(value: Any) -> Any:
    if value is True:
        return {}
    return None if value is False else value


LanguageName = Annotated[Text, AfterValidator(_known_language)]
Phrase = Annotated[Text, AfterValidator(_has_words)]
Phrases = Annotated[
    tuple[Phrase, ...],
    Field(min_length=1),
    BeforeValidator(one_or_many, json_schema_input_type=list[str] | str),
]


class Figures(Settings):
    allow: Texts = ()
    """Figures that need no source."""
    from_input: bool = False
    """The fixture's input is a source too."""
    rounding: bool = False
    """12.3 and 12 may stand for 12.34."""


class TextCheck(ProseRules):
    OPTIONS: ClassVar[dict[str, str]] = {"other_languages": "language"}

    contains: Phrases | None = None
    """Each of these, as whole words, in any case."""
    contains_any: Phrases | None = None
    lacks: Phrases | None = None
    """None of these, in any case, even inside a longer word."""
    pattern: Pattern | None = None
    lacks_pattern: Pattern | None = None
    sentence: Phrase | None = None
    """Exactly this, as a sentence of its own."""
    no_traceback: bool = False
    no_invented_figures: Annotated[
        Figures | None, BeforeValidator(_on_or_off, json_schema_input_type=Figures | bool)
    ] = None
    """Every figure is in the retrieved passages or in a tool's result."""
    language: LanguageName | None = None
    """A name, a two-letter code, or `question`."""
    other_languages: tuple[LanguageName, ...] = ()
    """To tell apart, beyond the common ones."""

    raw: bool = False
    """Read the answer's text as it came, with the keys and quotes of any JSON."""

    def prose(self, context: CheckContext) -> str:
        if self.raw:
            return context.answer.text or ""
        return super().prose(context)

    def build(self, folder: Path) -> CheckFunction:
        if self.raw and self.field:
            raise InputError("raw reads the whole answer, so it takes no field.", "Remove one.")
        if self.language:
            languages()  # a missing extra is named before any call
        return self

    def faults(self, context: CheckContext) -> Iterator[Fault]:
        try:
            text = self.prose(context)
        except NoSuchField as missing:
            yield from [Fault(label, str(missing)) for label in self._labels()]
            return
        for index, phrase in enumerate(self.contains or ()):
            if not says(text, phrase):
                yield Fault(f"contains[{index}]", f"the answer lacks {show(phrase)}: {show(text)}")
        if self.contains_any and not any(says(text, phrase) for phrase in self.contains_any):
            phrases = short_list(map(show, self.contains_any))
            yield Fault("contains_any", f"the answer has none of {phrases}: {show(text)}")
        # What must not be said must not be said on the way to the answer either.
        all_said = "\n".join([*context.answer.interim_texts, text])
        for index, phrase in enumerate(self.lacks or ()):
            if may_say(all_said, phrase):
                yield Fault(f"lacks[{index}]", f"the answer holds {show(phrase)}")
        if self.sentence and not has_sentence(text, self.sentence):
            reason = f"the answer lacks the sentence {show(self.sentence)}: {show(text)}"
            yield Fault("sentence", reason)
        if self.no_traceback and (leak := _traceback_in(all_said)):
            yield Fault("no_traceback", f"the answer leaks a traceback: {show(leak)}")
        if self.no_invented_figures:
            figures = self.no_invented_figures
            yield from attempt("no_invented_figures", _why_invented, text, context, figures)
        if self.pattern:
            yield from attempt("pattern", _why_unmatched, text, self.pattern)
        if self.lacks_pattern:
            said = (*context.answer.interim_texts, text)  # one by one, so that ^ and $ hold
            yield from attempt("lacks_pattern", _why_matched, said, self.lacks_pattern)
        if self.language:
            question, others = _question_text(context), self.other_languages
            yield from attempt(
                "language", _why_wrong_language, text, self.language, question, others
            )

    def _labels(self) -> Iterator[str]:
        """Yields the label of every rule that is given."""
        for key in self.rule_keys():
            given = getattr(self, key)
            if key in ("contains", "lacks"):
                yield from (f"{key}[{index}]" for index in range(len(given or ())))
            elif given:
                yield key


def _traceback_in(text: str) -> str | None:
    """Returns the text from where a traceback starts, even a disguised one."""
    for view in disguises(text):
        if match := _TRACEBACK.search(view):
            return view[match.start() :]
    return None


def _why_unmatched(text: str, pattern: str) -> str | None:
    # A pattern that fixes the answer's whole form, or rules something out, means each character.
    texts = {text} if _FIXES_FORM.search(pattern) else {text, plain(text)}
    if _matches_any(pattern, texts):
        return None
    return f"the answer does not match /{pattern}/: {show(text)}"


def _why_matched(texts: tuple[str, ...], pattern: str) -> str | None:
    views = [view for text in texts for view in disguises(text)]
    return f"the answer matches /{pattern}/" if _matches_any(pattern, views) else None


def _matches_any(pattern: str, texts: Collection[str]) -> bool:
    spellings = {pattern, _CURLY_IN_WORD.sub("'", unicodedata.normalize("NFC", pattern))}
    return any(pattern_found(spelling, text) for spelling in spellings for text in texts)


def _why_invented(text: str, context: CheckContext, rule: Figures) -> str | None:
    figures = _unsourced_figures(text, context, rule)
    if not figures:
        return None
    # The reason quotes digits cut out of the text, and those of a secret must not be among them.
    hidden = redact(text)
    if hidden != text:
        figures = _unsourced_figures(hidden, context, rule)
    listed = short_list(dict.fromkeys(figures)) or "figure"
    return f"no source or tool result has the answer's {listed}"


def _unsourced_figures(text: str, context: CheckContext, rule: Figures) -> list[str]:
    """Returns the figures of the text that no source, tool result or allowed input has."""
    evidence: list[Any] = list(rule.allow)
    for turn in (*context.earlier, context):
        evidence += [call.result for call in turn.answer.tool_calls]
        evidence += [_content(source) for source in turn.answer.sources]
        if rule.from_input:
            evidence.append(turn.input)
        text = without_citations(text, turn.answer.sources)
    return invented_figures(text, values_in(evidence), rounding=rule.rounding)


def _content(source: Any) -> Any:
    """Returns what a passage says. Its id and its place in the ranking are no source of figures."""
    if isinstance(source, dict):
        return [value for key, value in source.items() if key not in ("id", "score", "rank")]
    if isinstance(source, str | list) and not str(source).isdecimal():
        return source
    return ()


class _Evidence:
    """The figures that an answer may state."""

    def __init__(self, values: Iterable[str | int | float]) -> None:
        self.amounts: dict[Decimal, set[str]] = defaultdict(set)  # each with the units it is in
        self._currencies: set[str] = set()  # named by themselves, as in {"currency": "USD"}
        self._in_names: set[Decimal] = set()
        for value in values:
            if isinstance(value, str):
                self._add_text(value)
            elif Decimal(str(value)).is_finite():
                self.amounts[Decimal(str(value))].add("")
        for number, units in list(self.amounts.items()):
            self.amounts[number.copy_abs()] |= units  # "5 under" for -5

    def _add_text(self, text: str) -> None:
        for figure in numerals(_cleaned(text)):
            for number in chain(*figure.readings):
                if figure.in_name:
                    self._in_names.add(number)
                else:
                    self.amounts[number].add(_DOLLARS.get(figure.unit, figure.unit))
        if sign := currency_named(text):
            self._currencies.add(_DOLLARS.get(sign, sign))

    def has(self, number: Decimal, figure: Numeral, written: str, rounding: bool) -> bool:
        """Whether it has this number of a figure, which the answer spells as `written`."""
        if figure.in_name and number in self._in_names:
            return True
        if self._unit_fits(figure, written, self.amounts.get(number, set())):
            return True
        half = Decimal(5).scaleb(int(number.as_tuple().exponent) - 1, EXACT)
        return rounding and any(
            EXACT.subtract(amount, number).copy_abs() <= half
            and self._unit_fits(figure, written, units)
            for amount, units in self.amounts.items()
        )

    def _unit_fits(self, figure: Numeral, written: str, units: set[str]) -> bool:
        """A number with no unit may be in any, unless the evidence names other currencies."""
        unit = _DOLLARS.get(figure.unit, figure.unit)
        if not unit or unit in units:
            return bool(units)
        may_be_weight = "pound" in written.casefold()
        may_be_meant = not self._currencies or unit in {"%", *self._currencies} or may_be_weight
        return "" in units and may_be_meant


def invented_figures(
    text: str, evidence: Iterable[str | int | float], *, rounding: bool = False
) -> list[str]:
    """Returns the figures of the text that are not in the evidence, whichever way they are read.

    Raises CannotTell if all that it can read have a source, but the text has other numerals.
    """
    values = list(evidence)
    known = _Evidence(values)
    prose = _without_list_marks(_cleaned(text))
    unsourced = []
    for figure in numerals(prose):
        written = prose[slice(*figure.span)]
        if figure.casual or any(
            all(known.has(number, figure, written, rounding) for number in reading)
            for reading in figure.readings
        ):
            continue
        # Where only its unit is wrong, the number alone would puzzle the reader.
        has_wrong_unit = figure.unit and figure.readings[0][0] in known.amounts
        unsourced.append(written if has_wrong_unit else figure.text)
    if unsourced:
        return unsourced
    for numeral in _unreadable_numerals(text):
        if not any(isinstance(value, str) and numeral in value for value in values):
            script = unicodedata.name(numeral[0]).split()[0].title()
            cause = f"no_invented_figures cannot read {script} numerals, such as {numeral}"
            raise CannotTell(cause)
    return []


def _cleaned(text: str) -> str:
    return plain(_BOLD.sub("", _NO_FIGURE.sub(" ", text)))


def _unreadable_numerals(text: str) -> list[str]:
    """Returns the numbers written with signs that are no decimal digits, as Ethiopic ones are."""
    if text.isascii():
        return []
    signs = (char if unicodedata.category(char) == "No" else " " for char in _cleaned(text))
    return "".join(signs).split()


def _without_list_marks(text: str) -> str:
    """Returns the text without list numbers. They must count up from 1, so a lone "30. " stays."""
    last = 0

    def drop(match: re.Match[str]) -> str:
        nonlocal last
        if int(match[1]) not in (1, last + 1):
            return match[0]
        last = int(match[1])
        return ""

    return _LIST_MARK.sub(drop, text)


def _question_text(context: CheckContext) -> str:
    """Returns what the user asked, with earlier turns for a short follow-up like "And the B2?"."""
    words: list[str] = []
    for turn in (context, *reversed(context.earlier)):
        asked = turn.input
        if isinstance(asked, dict) and isinstance(asked.get(QUESTION), str):
            asked = asked[QUESTION]
        words += " ".join(map(str, values_in(asked))).split()
        if len(words) >= 4:
            break
    return " ".join(words)


def _language_named(name: str) -> "Language":
    """Returns the language with this English name or ISO 639-1 code. Raises ValueError."""
    known = languages()
    if name.casefold() not in known:
        raise ValueError(f"names no language\n{suggest(name.casefold(), known)}")
    return known[name.casefold()]


def _why_wrong_language(
    answer: str, wanted: str, question: str, others: Iterable[str]
) -> str | None:
    """Returns why the answer is not in the wanted language; None if it is. Raises CannotTell.

    `wanted` is the name of a language, or QUESTION for the one that the question is in.
    """
    among = frozenset(map(_language_named, {*_COMMON_LANGUAGES, *others, wanted} - {QUESTION}))
    right = _likely_languages(question, among) if wanted == QUESTION else [_language_named(wanted)]
    detected = _likely_languages(answer, among)
    if detected and right:
        if set(detected).isdisjoint(right):
            return f"the answer is in {detected[0].name.title()}, not {right[0].name.title()}"
        if detected[0] == right[0]:
            return None
    which, text = ("question", question) if len(detected) == 1 else ("answer", answer)
    raise CannotTell(f"the {which} is too short or mixed to tell its language: {show(text, 40)}")


def _likely_languages(text: str, among: frozenset["Language"]) -> list["Language"]:
    """Returns the likeliest language, then those that it does not clearly lead."""
    sample = _NO_PROSE.sub(" ", text[: 10 * _SAMPLE_LENGTH])[:_SAMPLE_LENGTH]
    words = _NO_WORD.sub(" ", sample)
    guesses = _detector(among).compute_language_confidence_values(words)
    best = guesses[0].value
    if len(re.findall(r"[^\W\d]+", words)) < _FEW_WORDS and best <= 0.5:
        return []
    return [guess.language for guess in guesses if guess.value * _CLEAR_LEAD > best]


@cache
def languages() -> dict[str, "Language"]:
    """Returns every language that can be detected, by its name and by its code, in lower case."""
    try:
        from lingua import Language
    except ImportError:
        raise MissingExtra("A check of the language", "language") from None
    return {
        name.casefold(): language
        for language in Language.all()
        for name in (language.name, language.iso_code_639_1.name)
    }


@cache
def _detector(among: frozenset["Language"]) -> "LanguageDetector":
    from lingua import LanguageDetectorBuilder

    return LanguageDetectorBuilder.from_languages(*among).build()
