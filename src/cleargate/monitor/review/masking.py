"""Takes personal data out of text that is about to enter git."""

import json
import re
import unicodedata
from collections.abc import Iterator, Mapping
from typing import Any

from cleargate.files.cells import key
from cleargate.redaction import redact

EMAIL = "masked@example.com"
"""Still an address, for a contract that wants one."""
PHONE = "[phone]"
NUMBER = "[number]"
"""For a long number that may be a phone's, an account's or a card's."""
CARD = "[card]"
IBAN = "[iban]"
SSN = "[ssn]"

_EMAIL = re.compile(
    r"(?<![\w.%+-])[\w.%+'-]{1,64}(?:@|%40|\uff20)[\w-]+(?:\.[\w-]+)*\.[^\W\d_]{2,}"
)
_DIGITS = re.compile(r"(?<![\d$€£])\(?\+?\(?\d(?:[ \u00a0]?[-–./()]?[ \u00a0]?\(?\d){6,}", re.ASCII)
_NO_PHONE = re.compile(
    r"""(19|20)\d\d([-./])\d\d?\2\d\d?(\ \d\d?)?   # 2026-12-07, and the hour after it
      | \d\d?([-./])\d\d?\4(19|20)\d\d(\ \d\d?)?   # 07.12.2026
      | (19|20)\d\d\ ?[-–/]\ ?(19|20)\d\d          # 2025-2026
      | [1-9]\d{0,2}([.\s]\d{3})*[.\s]000          # 1.250.000
      | [1-9]\d{0,5}000                            # 1250000
      | \d{1,7}\.\d\d? | \d\.\d+                   # 12500.50
      | [1-9]\d*00\ ?[-–]\ ?[1-9]\d*000            # 5000-10000""",
    re.VERBOSE,
)
_IBAN_START = re.compile(r"\b[A-Za-z]{2}[0-9]{2}")
_IBAN_GROUP = re.compile(r"[ \u00a0-]?[A-Za-z0-9]+")
_CARD_SHAPE = re.compile(r"\d{4}([ \u00a0.-])\d{4,6}\1\d{4,5}(\1\d{3,4})?")
_SSN_SHAPE = re.compile(r"\d{3}([ -])\d\d\1\d{4}")
_SSN_WORD = re.compile(r"(\bssn|social security)\D{0,20}$", re.I)
_PHONE_SHAPE = re.compile(r"[+(].*|0.*\D.*|.*\s.*|(1[-.])?\d{3}[-.]\d{3}[-.]\d{4}")
_PHONE_WORD = re.compile(r"phone|\b(tel|call|mobil|cell|fax|ring|text|sms|whatsapp|reach)", re.I)
_OF_A_THING = re.compile(
    r"""\b(order|ord|invoice|inv|ticket|case|tracking|shipment|parcel|booking|receipt|reference|ref
      | po|sku|item|product|part|model|serial|error|build|bestell\w*|rechnung\w*|commande|pedido)s?
      ([\s_.:#-]{0,3}(number|num|no|nr|id|code|is|was))*[\s_.:#"'-]{0,4}(?-i:[A-Z]{0,3})-?$""",
    re.VERBOSE | re.I,
)
_NO_PERSON = re.compile("address|street|city|town|country|company|organi[sz]ation|title")
_SHORT_WORD = re.compile(
    "a[mnst]|b[ey]|d[aeiou]|el|go|he|i[fnst]|l[ae]|m[ersy]|no|o[fnr]|so|to|u[ps]|we"
)
_FEWEST_DIGITS = 5  # a shorter number names nobody, and is met everywhere
_IBAN_LENGTHS = range(15, 35)
_LONGEST_PHONE = 17  # digits, with 00 before the country
_NOTHING = frozenset(("", "n/a", "null", "none", "nan", "unknown", "-", "--"))


def stand_in(column: str, value: str) -> str:
    """Returns what takes the place of a personal column's whole value."""
    return EMAIL if _EMAIL.fullmatch(value.strip()) else f"[{key(column)}]"


def mask(value: Any, personal: Mapping[str, str]) -> Any:
    """Returns the value with no personal column's value, e-mail address, phone number or key."""
    if isinstance(value, dict):
        return {mask(name, personal): mask(inner, personal) for name, inner in value.items()}
    if isinstance(value, list):
        return [mask(inner, personal) for inner in value]
    if isinstance(value, str):
        return _masked_text(value, personal)
    digits = str(value).removesuffix(".0")
    personal_numbers = (re.sub(r"\D", "", cell).lstrip("0") for cell in personal.values())
    if len(digits) >= _FEWEST_DIGITS and digits in personal_numbers:
        return type(value)()
    return value


def _masked_text(text: str, personal: Mapping[str, str]) -> str:
    longest_first = sorted(_patterns(personal), key=lambda pair: -len(pair[0]))
    replacements = [(_EMAIL.pattern, EMAIL), *longest_first]

    def replacement(match: re.Match[str]) -> str:
        group = match.lastindex or 1
        return replacements[group - 1][1]

    # One pass, so that a stand-in is never masked again by a value that is also a word in it.
    anything = "|".join(f"({pattern})" for pattern, _ in replacements)
    text = re.sub(anything, replacement, redact(text), flags=re.I)
    return _DIGITS.sub(_masked_number, _without_ibans(text))


def unmasked_parts(text: str, personal: Mapping[str, str]) -> list[str]:
    """Returns the stretches of the text that masking leaves as they are."""
    masked = mask(text, personal)
    if masked == text:
        return [text]
    parts = re.split(rf"\[[^\[\]]*\]|{re.escape(EMAIL)}", masked)
    return [part for part in parts if part in text]


def _patterns(personal: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """Yields a pattern for each way to write a personal value, with its stand-in."""
    for column, value in personal.items():
        value = unicodedata.normalize("NFC", value.strip())
        if value.lower() in _NOTHING:
            continue
        instead = stand_in(column, value)
        for spelling in {*_forms(value), json.dumps(value)[1:-1]}:
            yield _whole(r"\s+".join(map(re.escape, spelling.split()))), instead
        digits = re.sub(r"\D", "", value)
        if len(digits) >= _FEWEST_DIGITS and not re.search(r"[^\W\d]", value):
            yield r"(?<!\d)\+?" + r"[\s./()-]{0,3}".join(digits) + r"(?!\d)", instead
        elif "name" in key(column):
            yield from ((pattern, instead) for pattern in _name_parts(value, any_case=True))
        elif value.istitle() and len(value.split()) < 5 and not _NO_PERSON.search(key(column)):
            yield from ((pattern, instead) for pattern in _name_parts(value, any_case=False))


def _name_parts(name: str, *, any_case: bool) -> Iterator[str]:
    """Yields a pattern for each part of a name, as people sign with just one.

    A part that is also a short word needs its capital: "Do" is a name, but "do" is not.
    """
    for word in re.findall(r"[^\W\d_]+", name):
        is_initial = len(word) == 1 and word.lower() != word.upper()  # no Chinese character is
        if is_initial:
            continue
        needs_capital = not any_case or _SHORT_WORD.fullmatch(word.lower())
        for form in _forms(word):
            if needs_capital:
                cased = "|".join(map(re.escape, (form.capitalize(), form.upper())))
                yield _whole(f"(?-i:{cased})")
            else:
                yield _whole(re.escape(form))


def _forms(text: str) -> set[str]:
    """Returns the text as it is, and with each accent as a character of its own."""
    return {text, unicodedata.normalize("NFD", text)}


def _whole(pattern: str) -> str:
    """Returns the pattern as a whole word. Only Latin letters bound it: Chinese has no spaces."""
    letter = "[0-9A-Za-zÀ-ɏ]"
    return f"(?<!{letter}){pattern}(?!{letter})"


def _without_ibans(text: str) -> str:
    parts, done = [], 0
    for start in _IBAN_START.finditer(text):
        if start.start() < done:
            continue
        if end := _end_of_iban(text, start.start()):
            parts += [text[done : start.start()], IBAN]
            done = end
    return "".join([*parts, text[done:]])


def _end_of_iban(text: str, start: int) -> int | None:
    """Returns the end of the first groups from `start` that have an IBAN's check digits."""
    compact, end = "", start
    while len(compact) <= _IBAN_LENGTHS[-1]:
        group = _IBAN_GROUP.match(text, end)
        if group is None:
            break
        compact, end = compact + group[0].lstrip(" \u00a0-"), group.end()
        if len(compact) in _IBAN_LENGTHS:
            digits = "".join(str(int(letter, 36)) for letter in compact[4:] + compact[:4])
            if int(digits) % 97 == 1:
                return end
    return None


def _is_card(number: str) -> bool:
    """Returns whether it has a card's length and start, and its check digit or its grouping."""
    digits = re.sub(r"\D", "", number)
    if not (14 <= len(digits) <= 19 and number[0] in "23456"):
        return False
    values = [int(digit) * (1 + place % 2) for place, digit in enumerate(reversed(digits))]
    passes_luhn = sum(value // 10 + value % 10 for value in values) % 10 == 0
    return passes_luhn or bool(_CARD_SHAPE.fullmatch(number))


def _stand_in_for(number: str, before: str) -> str:
    """Returns what a long number most likely is, given the text before it."""
    length = len(re.sub(r"\D", "", number))
    if _SSN_SHAPE.fullmatch(number) or (length == 9 and _SSN_WORD.search(before)):
        return SSN
    if _is_card(number):
        return CARD
    may_be_phone = _PHONE_SHAPE.fullmatch(number) or _PHONE_WORD.search(before)
    return PHONE if may_be_phone and length <= _LONGEST_PHONE else NUMBER


def _masked_number(match: re.Match[str]) -> str:
    """Returns a long number's stand-in. One that is named as an order's, or the like, stays."""
    written = match[0]
    number = written.lstrip("(")
    before = match.string[max(0, match.start() - 40) : match.start()]
    looks_personal = (
        _PHONE_SHAPE.fullmatch(number) or _SSN_SHAPE.fullmatch(number) or _is_card(number)
    )
    if _NO_PHONE.fullmatch(number) or (_OF_A_THING.search(before) and not looks_personal):
        return written
    instead = _stand_in_for(number, before)
    opens_bracket = written.count("(") > written.count(")")
    return f"({instead}" if opens_bracket else instead
