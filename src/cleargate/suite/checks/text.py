"""`text`: what the answer says."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, ClassVar

from pydantic import AfterValidator, BeforeValidator, Field

from cleargate.credentials import before_redaction
from cleargate.errors import some
from cleargate.suite.checks.check import CheckContext, Test
from cleargate.suite.checks.figures import invented
from cleargate.suite.checks.language import QUESTION, language_named, languages, wrong_language
from cleargate.suite.checks.matchers import Pattern, found, show
from cleargate.suite.checks.phrases import has_phrase, one_line, phrase_pattern
from cleargate.suite.checks.question import ProseQuestion, values_in
from cleargate.suite.checks.retrieval import without_citations
from cleargate.suite.section import Section, Text, Texts, one_or_many

_TRACEBACK = re.compile(
    r"Traceback \(most recent call last\)"
    r'|File "[^"\n]{1,300}", line \d+'
    r"|\bat [^\n()]{1,200}\([^()\n]{1,300}\.(?:[cm]?js|tsx?|java|kt|scala):\d+"
    r"|\bat \S{1,300}\.[cm]?js:\d+:\d+"
    r"|\.cs:line \d+|\.rb:\d+:in [`']|\.php\(\d+\): |goroutine \d+ \[running\]"
    r"|thread '[^'\n]{1,80}' panicked at"
    r"|\b[A-Z][A-Za-z]{1,60}(?:Error|Exception)(?:: \S|\(['\"])"
)


def _has_words(text: str) -> str:
    if not one_line(text):
        raise ValueError("must not be blank")
    return text


def _language(name: str) -> str:
    if name != QUESTION:
        language_named(name)
    return name


def _on_or_off(value: Any) -> Any:
    return {} if value is True else None if value is False else value


Language = Annotated[Text, AfterValidator(_language)]
Phrase = Annotated[Text, AfterValidator(_has_words)]
Phrases = Annotated[
    tuple[Phrase, ...],
    Field(min_length=1),
    BeforeValidator(one_or_many, json_schema_input_type=list[str] | str),
]


class Figures(Section):
    allow: Texts = ()
    """Figures that need no source."""
    from_input: bool = False
    """The fixture's input is a source too."""
    rounding: bool = False
    """12.3 and 12 may stand for 12.34."""


class TextCheck(ProseQuestion):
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
    language: Language | None = None
    """A name, a two-letter code, or `question`."""
    other_languages: tuple[Language, ...] = ()
    """To tell apart, beyond the common ones."""

    def build(self, folder: Path) -> Test:
        if self.language:
            languages()  # a missing extra is named before any call
        return self

    def faults(self, seen: CheckContext) -> Iterator[str]:
        text = self.prose(seen)
        for phrase in self.contains or ():
            if not has_phrase(text, phrase):
                yield f"the answer lacks {show(phrase)}: {show(text)}"
        if self.contains_any and not any(has_phrase(text, one) for one in self.contains_any):
            yield f"the answer has none of {some(map(show, self.contains_any))}: {show(text)}"
        for phrase in self.lacks or ():
            if any(has_phrase(one, phrase, whole_words=False) for one in before_redaction(text)):
                yield f"the answer holds {show(phrase)}"
        if self.sentence and not _has_sentence(text, self.sentence):
            yield f"the answer lacks the sentence {show(self.sentence)}: {show(text)}"
        if self.no_traceback and (leak := _TRACEBACK.search(text)):
            yield f"the answer leaks a traceback: {show(text[leak.start() :])}"
        if self.no_invented_figures and (
            made_up := _invented(text, seen, self.no_invented_figures)
        ):
            yield f"no source or tool result has the answer's {some(dict.fromkeys(made_up))}"
        if self.pattern and not found(self.pattern, text):
            yield f"the answer does not match /{self.pattern}/: {show(text)}"
        if self.lacks_pattern and any(
            found(self.lacks_pattern, one) for one in before_redaction(text)
        ):
            yield f"the answer matches /{self.lacks_pattern}/"
        if self.language and (
            why := wrong_language(text, self.language, _asked(seen), self.other_languages)
        ):
            yield why


def _has_sentence(text: str, sentence: str) -> bool:
    """Lines may wrap inside it."""
    words = phrase_pattern(sentence).replace(r"\ ", r"\s")
    end = "" if one_line(sentence)[-1] in ".!?。" else r"[\"'*_)]*(?:[.!?。]|$)"
    lines = "\n".join(filter(None, map(one_line, text.splitlines())))
    start = r"(?:^|[.!?:\]][\"'*_)]* |。)[-\"'*_>( ]{0,8}"
    return re.search(start + words + end, lines, re.MULTILINE) is not None


def _invented(text: str, seen: CheckContext, rule: Figures) -> list[str]:
    evidence: list[Any] = list(rule.allow)
    for turn in (*seen.earlier, seen):
        evidence += [call.result for call in turn.answer.tool_calls]
        evidence += [_content(source) for source in turn.answer.sources]
        evidence += [turn.input] if rule.from_input else []
        text = without_citations(text, turn.answer.sources)
    return invented(text, values_in(evidence), rounding=rule.rounding)


def _content(source: Any) -> Any:
    """A passage's id and its place in the ranking are no source of figures."""
    if not isinstance(source, dict):
        return source if isinstance(source, str | list) and not str(source).isdecimal() else ()
    return [value for key, value in source.items() if key not in ("id", "score", "rank")]


def _asked(seen: CheckContext) -> str:
    """A follow-up such as "And the B2?" keeps the language of the turns before it."""
    words: list[str] = []
    for turn in (seen, *reversed(seen.earlier)):
        input = turn.input
        named = isinstance(input, dict) and isinstance(input.get(QUESTION), str)
        words += " ".join(map(str, values_in(input[QUESTION] if named else input))).split()
        if len(words) >= 4:
            break
    return " ".join(words)
