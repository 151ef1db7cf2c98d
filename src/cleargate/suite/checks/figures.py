"""The figures in a text, however they are written, and which of them have no source."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from decimal import MAX_EMAX, MAX_PREC, MIN_EMIN, Context, Decimal

from cleargate.suite.checks.phrases import plain

Reading = tuple[Decimal, ...]
"""One way to read a figure. `1,2,3` and `25.12.2026` are several numbers."""

_EXACT = Context(prec=MAX_PREC, Emax=MAX_EMAX, Emin=MIN_EMIN)
_POWERS = {"k": 3, "m": 6, "bn": 9, "hundred": 2, "thousand": 3, "million": 6, "billion": 9}
_SCALE = r"(?P<scale>(?:[kK]|M|bn| (?i:hundred|thousand|million|billion))\b)?"
_PERCENT = r"(?P<percent> ?%| per ?cent\b)?"
_DIGITS = re.compile(
    r"(?P<sign>(?<![^\s(:=])-[$€£]?)?"
    r"(?P<digits>\d{1,3}(?:[ ']\d{3}(?!\d)){1,6}(?:[.,]\d+)?|\d+(?:[.,]\d+)*|(?<![\w.])\.\d+)"
    r"(?P<exponent>[eE][+-]?\d{1,2}\b)?" + _SCALE + _PERCENT
)
_ONES = "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen"
_ONES += " fifteen sixteen seventeen eighteen nineteen"
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_WORDS = {word: n for n, word in enumerate(_ONES.split())}
_WORDS |= {word: 10 * n for n, word in enumerate(_TENS.split(), 2)}
_SPELLED = re.compile(
    rf"\b(?P<words>(?:{'|'.join(_TENS.split())})[- ](?:{'|'.join(_ONES.split()[1:10])})"
    rf"|{'|'.join(_WORDS)})\b{_SCALE}{_PERCENT}"
    r"(?P<unit>[- ](?:business |working )?"
    r"(?:second|minute|hour|day|week|month|year|dollar|euro|pound|cent)s?\b)?",
    re.IGNORECASE,
)
_LIST_MARK = re.compile(r"^[ \t*#>]*(\d{1,2})[.)](?=[ *]+\S)", re.MULTILINE)
_IN_NAME = re.compile(r"(?:[A-Za-z][-_]?|#)\Z")
_CURRENCY = re.compile(r"(?:USD|EUR|GBP|CHF|JPY|CAD|AUD|INR|Rs|kr)\Z")
_GROUPED = r"(?!0)\d{{1,3}}(?:{0}\d{{2,3}})*{0}\d{{3}}"  # India groups by two


@dataclass(frozen=True, slots=True)
class Figure:
    text: str
    readings: tuple[Reading, ...]
    in_name: bool = False
    """Part of a name such as A100, which is no source for the amount 100."""
    casual: bool = False
    """A small number in words, as in "two ways"."""


def invented(
    text: str, evidence: Iterable[str | int | float], *, rounding: bool = False
) -> list[str]:
    """The figures of the text that are not in the evidence, whichever way they are read."""
    amounts: set[Decimal] = set()
    names: set[Decimal] = set()
    for item in evidence:
        if isinstance(item, str):
            for figure in figures(item):
                (names if figure.in_name else amounts).update(*figure.readings)
        elif Decimal(str(item)).is_finite():
            amounts.add(Decimal(str(item)))
    amounts |= {number.copy_abs() for number in amounts}  # "5 under" for -5

    def known(number: Decimal, figure: Figure) -> bool:
        if number in amounts or (figure.in_name and number in names):
            return True
        half = Decimal(5).scaleb(int(number.as_tuple().exponent) - 1, _EXACT)
        return rounding and any(_EXACT.subtract(one, number).copy_abs() <= half for one in amounts)

    return [
        figure.text
        for figure in figures(_without_list_marks(text))
        if not figure.casual
        and not any(all(known(one, figure) for one in reading) for reading in figure.readings)
    ]


def figures(text: str) -> Iterator[Figure]:
    """Every number in the text: those in digits, then those in English words."""
    text = plain(text.translate(_RAISED))
    for match in _DIGITS.finditer(text):
        before = text[max(0, match.start() - 3) : match.start()]
        in_name = bool(_IN_NAME.search(before)) and not _CURRENCY.search(before)
        power = int((match["exponent"] or "e0")[1:])
        readings = [_scaled(one, match, power) for one in _readings(match["digits"])]
        if match["sign"]:
            readings = [(first.copy_negate(), *rest) for first, *rest in readings]
        yield Figure(match[0], _with_shares(readings, match), in_name)
    for match in _SPELLED.finditer(text):
        number = sum(_WORDS.get(word, 0) for word in re.split("[- ]", match["words"].casefold()))
        casual = number <= 10 and not (match["scale"] or match["percent"] or match["unit"])
        readings = [_scaled((Decimal(number),), match, 0)]
        yield Figure(match[0], _with_shares(readings, match), casual=casual)


_RAISED = str.maketrans(dict.fromkeys("¹²³", " "))  # 20 m² has no 2 in it


def _readings(digits: str) -> list[Reading]:
    """Each number that the digits may mean: `1,234` is 1234 or 1.234, by the writer's country."""
    if " " in digits or "'" in digits:
        joined = (Decimal(re.sub("[ ']", "", digits).replace(",", ".")),)
        apart = tuple(_readings(part)[0][0] for part in re.split("[ ']", digits))
        return [joined, apart] if " " in digits else [joined]
    found: list[Reading] = []
    for group, mark in (",.", ".,"):
        whole, _, fraction = digits.partition(mark)
        grouped = len(whole) < 100 and re.fullmatch(_GROUPED.format(re.escape(group)), whole)
        if (grouped or group not in whole) and (not fraction or fraction.isdecimal()):
            found.append((Decimal(f"{whole.replace(group, '')}.{fraction}"),))
    return found or [tuple(Decimal(part) for part in re.split("[.,]", digits))]


def _scaled(reading: Reading, match: re.Match[str], power: int) -> Reading:
    power += _POWERS.get((match["scale"] or "").strip().casefold(), 0)
    return (*reading[:-1], reading[-1].scaleb(power, _EXACT))


def _with_shares(readings: list[Reading], match: re.Match[str]) -> tuple[Reading, ...]:
    """The readings, and for a percentage its share too: 25% is also 0.25."""
    shares = [(*one[:-1], one[-1].scaleb(-2, _EXACT)) for one in readings if match["percent"]]
    return (*readings, *shares)


def _without_list_marks(text: str) -> str:
    """The text without list numbers. They must count up from 1, so a lone "30. " stays."""
    last = 0

    def drop(match: re.Match[str]) -> str:
        nonlocal last
        if int(match[1]) not in (1, last + 1):
            return match[0]
        last = int(match[1])
        return ""

    return _LIST_MARK.sub(drop, text)
