"""Which figures of a text have no source."""

import re
import unicodedata
from collections.abc import Iterable
from decimal import Decimal

from cleargate.suite.checks.faults import CannotTell
from cleargate.suite.checks.numerals import EXACT, Numeral, numerals
from cleargate.suite.checks.reading import plain

_LIST_MARK = re.compile(r"^[ \t*#>]*(\d{1,2})(?:[.)](?=[ *]+\S)|\u3001)", re.MULTILINE)
# Raised and circled digits are units, footnotes and bullets: 20 m² has no 2 in it.
_NO_FIGURE = re.compile("[\u00b9\u00b2\u00b3\u2070-\u2089\u2460-\u2473\u2776-\u2793]")
_BOLD = re.compile(r"\*\*+")


def invented(
    text: str, evidence: Iterable[str | int | float], *, rounding: bool = False
) -> list[str]:
    """The figures of the text that are not in the evidence, whichever way they are read.

    Raises CannotTell if all that it can read have a source, but the text has other numerals.
    """
    amounts: set[Decimal] = set()
    names: set[Decimal] = set()
    unread = _unreadable(text)
    for item in evidence:
        if isinstance(item, str):
            unread = [numeral for numeral in unread if numeral not in item]
            for figure in numerals(_cleaned(item)):
                (names if figure.in_name else amounts).update(*figure.readings)
        elif Decimal(str(item)).is_finite():
            amounts.add(Decimal(str(item)))
    amounts |= {number.copy_abs() for number in amounts}  # "5 under" for -5

    def known(number: Decimal, figure: Numeral) -> bool:
        if number in amounts or (figure.in_name and number in names):
            return True
        half = Decimal(5).scaleb(int(number.as_tuple().exponent) - 1, EXACT)
        return rounding and any(EXACT.subtract(one, number).copy_abs() <= half for one in amounts)

    found = [
        figure.text
        for figure in numerals(_without_list_marks(_cleaned(text)))
        if not figure.casual
        and not any(all(known(one, figure) for one in reading) for reading in figure.readings)
    ]
    if unread and not found:
        script = unicodedata.name(unread[0][0]).split()[0].title()
        raise CannotTell(f"no_invented_figures cannot read {script} numerals, such as {unread[0]}")
    return found


def _cleaned(text: str) -> str:
    return plain(_BOLD.sub("", _NO_FIGURE.sub(" ", text)))


def _unreadable(text: str) -> list[str]:
    """The numbers written with signs that are no decimal digits, as Ethiopic ones are."""
    if text.isascii():
        return []
    signs = (char if unicodedata.category(char) == "No" else " " for char in _cleaned(text))
    return "".join(signs).split()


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
