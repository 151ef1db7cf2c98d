"""`text`: what the answer says."""

import re
import unicodedata
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Annotated, Any, ClassVar

from pydantic import AfterValidator, BeforeValidator, Field

from cleargate.errors import InputError, some
from cleargate.redaction import redact
from cleargate.suite.checks.check import CheckContext, CheckFunction
from cleargate.suite.checks.faults import Fault, NoSuchField, attempt
from cleargate.suite.checks.figures import invented
from cleargate.suite.checks.language import QUESTION, language_named, languages, wrong_language
from cleargate.suite.checks.matchers import Pattern, pattern_found, show
from cleargate.suite.checks.phrases import has_sentence, may_say, says
from cleargate.suite.checks.question import ProseRules, values_in
from cleargate.suite.checks.reading import disguises, plain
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
_FIXES_FORM = re.compile(r"\(\?<?!|(?:(?<!\\)\$|\\[Zz])\Z")
_CURLY_IN_WORD = re.compile(r"(?<=[^\W\d])’(?=[^\W\d])")


def _has_words(text: str) -> str:
    if not text.strip():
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
    language: Language | None = None
    """A name, a two-letter code, or `question`."""
    other_languages: tuple[Language, ...] = ()
    """To tell apart, beyond the common ones."""

    raw: bool = False
    """Read the answer's text as it came, with the keys and quotes of any JSON."""

    def prose(self, context: CheckContext) -> str:
        return (context.answer.text or "") if self.raw else super().prose(context)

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
        if self.contains_any and not any(says(text, one) for one in self.contains_any):
            phrases = some(map(show, self.contains_any))
            yield Fault("contains_any", f"the answer has none of {phrases}: {show(text)}")
        # What must not be said must not be said on the way to the answer either.
        all_said = "\n".join([*context.answer.interim_texts, text])
        for index, phrase in enumerate(self.lacks or ()):
            if may_say(all_said, phrase):
                yield Fault(f"lacks[{index}]", f"the answer holds {show(phrase)}")
        if self.sentence and not has_sentence(text, self.sentence):
            reason = f"the answer lacks the sentence {show(self.sentence)}: {show(text)}"
            yield Fault("sentence", reason)
        leaks = map(_TRACEBACK.search, disguises(all_said) if self.no_traceback else ())
        leak = next(filter(None, leaks), None)
        if leak:
            reason = f"the answer leaks a traceback: {show(leak.string[leak.start() :])}"
            yield Fault("no_traceback", reason)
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
            yield from attempt("language", wrong_language, text, self.language, question, others)

    def _labels(self) -> Iterator[str]:
        """The label of every rule that is given."""
        for key in self.rule_keys():
            given = getattr(self, key)
            if key in ("contains", "lacks"):
                yield from (f"{key}[{index}]" for index in range(len(given or ())))
            elif given:
                yield key


def _why_unmatched(text: str, pattern: str) -> str | None:
    # A pattern that fixes the answer's whole form, or rules something out, means each character.
    texts = {text} if _FIXES_FORM.search(pattern) else {text, plain(text)}
    if _found(pattern, texts):
        return None
    return f"the answer does not match /{pattern}/: {show(text)}"


def _why_matched(texts: tuple[str, ...], pattern: str) -> str | None:
    found = _found(pattern, [view for text in texts for view in disguises(text)])
    return f"the answer matches /{pattern}/" if found else None


def _found(pattern: str, texts: Collection[str]) -> bool:
    patterns = {pattern, _CURLY_IN_WORD.sub("'", unicodedata.normalize("NFC", pattern))}
    return any(pattern_found(one, text) for one in patterns for text in texts)


def _why_invented(text: str, context: CheckContext, rule: Figures) -> str | None:
    figures = _invented(text, context, rule)
    if not figures:
        return None
    # The reason quotes digits cut out of the text, and those of a secret must not be among them.
    hidden = redact(text)
    if hidden != text:
        figures = _invented(hidden, context, rule)
    return f"no source or tool result has the answer's {some(dict.fromkeys(figures)) or 'figure'}"


def _invented(text: str, context: CheckContext, rule: Figures) -> list[str]:
    """The figures of the text that no source, tool result or allowed input has."""
    evidence: list[Any] = list(rule.allow)
    for turn in (*context.earlier, context):
        evidence += [call.result for call in turn.answer.tool_calls]
        evidence += [_content(source) for source in turn.answer.sources]
        evidence += [turn.input] if rule.from_input else []
        text = without_citations(text, turn.answer.sources)
    return invented(text, values_in(evidence), rounding=rule.rounding)


def _content(source: Any) -> Any:
    """What a passage says: its id and its place in the ranking are no source of figures."""
    if not isinstance(source, dict):
        return source if isinstance(source, str | list) and not str(source).isdecimal() else ()
    return [value for key, value in source.items() if key not in ("id", "score", "rank")]


def _question_text(context: CheckContext) -> str:
    """What the user asked. A short follow-up, such as "And the B2?", gets earlier turns added."""
    words: list[str] = []
    for turn in (context, *reversed(context.earlier)):
        input = turn.input
        named = isinstance(input, dict) and isinstance(input.get(QUESTION), str)
        words += " ".join(map(str, values_in(input[QUESTION] if named else input))).split()
        if len(words) >= 4:
            break
    return " ".join(words)
