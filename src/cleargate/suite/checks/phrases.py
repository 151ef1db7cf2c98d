"""Finds a phrase or a sentence in prose.

A phrase that must be said is found only where it surely stands. One that must not be said is
found wherever a reader could take the text for it.
"""

import re
from collections.abc import Callable, Iterator
from decimal import Decimal
from functools import lru_cache
from itertools import chain, product

from cleargate.suite.checks.numerals import Numeral, Reading, numerals
from cleargate.suite.checks.reading import (
    SENTENCE_ENDS,
    UNSPACED,
    compiled,
    disguises,
    ends_word,
    evenly_cased,
    is_unspaced,
    shown,
    starts_word,
)

Span = tuple[int, int]

_NUMBER = "\0"  # stands for any number; a plain text has no control characters
_MARKUP = re.compile(r"[*_`<>\[\]\\&]")
_SIGNS = rf"[^\w\s,;:%$€£+{SENTENCE_ENDS}]{{0,8}}"  # quotes, brackets, bullets and emoji
_SENTENCE_START = (
    rf"(?:(?:\A|\n)(?:\d\d?\))?|[{SENTENCE_ENDS}:\]]{_SIGNS} "
    rf"|\u3002|[{UNSPACED}][!?:]|[\u0e00-\u0eff] ){_SIGNS} ?{_SIGNS}\Z"
)
_AFTER_SENTENCE = rf"[!?]*{_SIGNS}(?:\s|\Z|[\[{UNSPACED}])"
_SENTENCE_END = (
    rf" ?{_SIGNS}(?:\n|\Z|\u3002|(?<=[{UNSPACED}])[!?]|[{SENTENCE_ENDS}]{_AFTER_SENTENCE})"
)


def says(text: str, phrase: str) -> bool:
    """Whether the text has the phrase as whole words and whole numbers, in any case."""
    if _names_hidden_signs(phrase):
        return phrase in text
    wanted = evenly_cased(shown(phrase, markup=True))
    if any(whole_phrases(evenly_cased(shown(text, markup=False)), wanted)):
        return True
    # A phrase that is itself markup, such as **Total**, must be there with its signs.
    is_markup = _MARKUP.search(phrase) is not None
    return is_markup and any(whole_phrases(evenly_cased(shown(text, markup=True)), wanted))


def whole_phrases(text: str, phrase: str) -> Iterator[Span]:
    """Yields where a text has the phrase, whole. Both are `shown` and `evenly_cased`."""
    lower = _lower(text)
    spans = _places(lower, _lower(phrase))
    ungrouped = lower.replace(",", "").replace(" ", "").replace("'", "")
    if all(digits in ungrouped for digits in re.findall(r"\d+", phrase)):  # for speed
        spans = chain(spans, _places_by_value(text, phrase, _same_whole_number, units=False))
    for start, end in spans:
        whole_words = starts_word(lower, start) and ends_word(lower, end)
        if whole_words and not (numerals(phrase) and _cuts_a_number(text, start, end)):
            yield start, end


def may_say(text: str, phrase: str) -> bool:
    """Whether the text has the phrase in any disguise, even inside a longer word."""
    if _names_hidden_signs(phrase):
        return phrase in text
    wanted = evenly_cased(shown(phrase, markup=True))
    views = _views(text)
    for view, hyphens in product(views, (True, False)):
        spans = _places(_lower(view, hyphens=hyphens), _lower(wanted, hyphens=hyphens))
        if not all(_inside_digits(view, *span) for span in spans):
            return True
    if any(any(_places_by_value(view, wanted, _may_be_equal, units=True)) for view in views):
        return True
    if re.fullmatch(r"\d(?:[ -]?\d){6,}", wanted):  # a card or a phone, however it is grouped
        digits = "[ .-]?".join(filter(str.isdecimal, wanted))
        return any(re.search(rf"(?<!\d){digits}(?!\d)", view) for view in views)
    # `plain` turns some signs into others, and the phrase may be about the sign itself.
    return not phrase.isascii() and not any(map(str.isalnum, phrase)) and phrase in text


def has_sentence(text: str, sentence: str) -> bool:
    """Whether the text has it as a sentence of its own, even if lines wrap inside it."""
    markup = _MARKUP.search(sentence) is not None
    text, sentence = shown(text, markup=markup), shown(sentence, markup=markup)
    closed = re.search(rf"[{SENTENCE_ENDS}]\W{{0,2}}\Z", sentence)
    # Chinese and Japanese put no space after a sentence, and Thai ends one with a space alone.
    runs_on = closed and compiled(rf"\u3002|[{UNSPACED}][!?]").search(sentence[-4:])
    if closed:
        ending = _AFTER_SENTENCE
    elif "\u0e00" <= sentence[-1:] <= "\u0eff":
        ending = r"\s|\Z"
    else:
        ending = _SENTENCE_END
    for start, end in _places(text.replace("\n", " "), sentence.replace("\n", " ")):
        if not _starts_sentence(text, start) or _cuts_a_number(text, start, end):
            continue
        if runs_on or compiled(ending).match(text, end):
            return True
    return False


@lru_cache(maxsize=32)
def _views(text: str) -> frozenset[str]:
    return frozenset(evenly_cased(shown(view, markup=True)) for view in disguises(text))


def _names_hidden_signs(phrase: str) -> bool:
    """Whether it names what reading leaves out, such as a terminal's escape code."""
    return "\x1b" in phrase or not shown(phrase, markup=True)


def _starts_sentence(text: str, at: int) -> bool:
    # The x keeps a cut text from seeming to start here.
    lead = text[:at] if at <= 30 else f"x{text[at - 30 : at]}"
    if is_unspaced(text[at]) and re.search(rf"[!?:]{_SIGNS}\Z", lead):
        return True
    return compiled(_SENTENCE_START).search(lead) is not None


@lru_cache(maxsize=256)
def _lower(text: str, *, hyphens: bool = True) -> str:
    """Returns the text as one line in lower case, with every character where it was."""
    text = text.casefold().replace("\n", " ")
    return text if hyphens else re.sub(r"[-_](?<=\w.)(?=\w)", " ", text)


def _places(text: str, part: str) -> Iterator[Span]:
    at = text.find(part) if part else -1
    while at >= 0:
        yield at, at + len(part)
        at = text.find(part, at + 1)


def _inside_digits(text: str, start: int, end: int) -> bool:
    """Whether the span starts or ends amid digits: 8 is not in 28 or 8.5.

    An address or a version has several points, and 192.168 is in 192.168.1.15.
    """
    before, after = text[max(0, start - 40) : start], text[end : end + 40]
    around = re.split(r"[^\d.]", before)[-1] + text[start:end] + re.split(r"[^\d.]", after)[0]
    if "." in text[start:end] and re.search(r"\d\.\d+\.\d", around):
        return before[-1:].isdecimal() or after[:1].isdecimal()
    if text[start].isdecimal() and re.search(r"\d[.,]?\Z", before[-2:]):
        return True
    return text[end - 1].isdecimal() and re.match(r"[.,]?\d", after) is not None


def _cuts_a_number(text: str, start: int, end: int) -> bool:
    """Whether the span has a part of a number, which is another number: 5 is not -5 or 5k."""
    offset = max(0, start - 80)
    near, start, end = text[offset : end + 80], start - offset, end - offset
    for number in numerals(near):
        (first, last), (left, right) = number.amount, number.digits
        if right <= start or left >= end or (number.casual and not number.text.isascii()):
            continue
        before, after = near[:first], near[last:]
        if before.endswith("+") and re.match(r"[ -]\d", after):
            continue  # a phone number, whose spaces separate no thousands
        if start > first or end < last:
            return True
        if near[start:first] == "-":  # it asks for -5, and this is the hyphen of 3-5
            return True
        if number.in_name and start == first and before[-1].isalpha():
            return True
        if number.in_name and start < first and end == last and re.match("[A-Za-z]", after):
            return True
        # Half of a fraction or of a time, as in 1/2 or 10:30. A date has three parts.
        second_half = re.search(r"(?<![\d/])\d+[/:]\Z", before) and not after.startswith("/")
        first_half = end == last and re.match(r"[/:]\d+(?![\d/])", after)
        halved = first_half or second_half
        if halved and start == first and number.text.isdecimal() and len(number.text) <= 2:
            return True
    return False


def _places_by_value(
    text: str, phrase: str, equal: Callable[[Numeral, Numeral], bool], *, units: bool
) -> Iterator[Span]:
    """Yields where the text has the phrase with its numbers written in another way."""
    outline, wanted, _ = _outline(phrase, units)
    # Reading all of a text's numbers is slow, and needless if it lacks the words around them.
    lower = _lower(text, hyphens=not units)
    if not wanted or not all(words in lower for words in outline.split(_NUMBER)):
        return
    line, numbers, places = _outline(text, units)
    for start, end in _places(line, outline):
        written = [numbers[at] for at in range(start, end) if at in numbers]
        pairs = list(zip(wanted.values(), written, strict=True))
        # Alone, "one" is more often a word than the number 1.
        alone = outline == _NUMBER and any(number.casual for number in pairs[0])
        if not alone and all(equal(*pair) for pair in pairs):
            yield places[start], places[end]


@lru_cache(maxsize=256)
def _outline(text: str, units: bool) -> tuple[str, dict[int, Numeral], list[int]]:
    """Returns the text with one mark for each number, the numbers by the index of their marks,
    and where in the text each character of the outline was."""
    lower = _lower(text, hyphens=not units)
    pieces: list[str] = []
    numbers: dict[int, Numeral] = {}
    places: list[int] = []
    at = 0
    for number in numerals(text):
        start, end = number.span if units else number.amount
        start = max(start, at)
        if units and lower.startswith(" ", end):  # 5mg is 5 mg
            end += 1
        pieces += [lower[at:start], _NUMBER]
        places += range(at, start + 1)
        numbers[len(places) - 1] = number
        at = end
    return "".join([*pieces, lower[at:]]), numbers, [*places, *range(at, len(text) + 1)]


def _same_whole_number(wanted: Numeral, found: Numeral) -> bool:
    """1500 is also 1,500 and 1500.00. A number with separators of its own asks for those."""
    asked, written = (re.match(r"[^%]*\d|", number.text) for number in (wanted, found))
    if not asked or not written or not asked[0]:
        return wanted.text.casefold() == found.text.casefold()
    if wanted.text[asked.end() :].casefold() != found.text[written.end() :].casefold():
        return False
    whole = re.sub(r"[.,]00?\Z", "", written[0])
    if asked[0] in (written[0], whole):
        return True
    is_grouped = re.fullmatch(r"-?[1-9]\d{0,2}(?:[, ']\d{3})+", whole) is not None
    return is_grouped and asked[0] == re.sub("[, ']", "", whole)


def _may_be_equal(wanted: Numeral, found: Numeral) -> bool:
    ignores_sign = wanted.readings[0][0] >= 0

    def values(number: Numeral) -> set[Reading]:
        readings = number.readings
        if number.unit == "%":  # without its readings as a share, as 100% is no mention of 1
            readings = readings[: len(readings) // 2]
        if ignores_sign:
            return {tuple(map(Decimal.copy_abs, reading)) for reading in readings}
        return set(readings)

    return wanted.unit in ("", found.unit) and not values(wanted).isdisjoint(values(found))
