"""Which figures of a text have no source."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from decimal import Decimal
from itertools import chain

from cleargate.suite.checks.faults import CannotTell
from cleargate.suite.checks.numerals import EXACT, Numeral, currency_named, numerals
from cleargate.suite.checks.reading import plain

_LIST_MARK = re.compile(r"^[ \t*#>]*(\d{1,2})(?:[.)](?=[ *]+\S)|\u3001)", re.MULTILINE)
# Raised and circled digits are units, footnotes and bullets: 20 m² has no 2 in it.
_NO_FIGURE = re.compile("[\u00b9\u00b2\u00b3\u2070-\u2089\u2460-\u2473\u2776-\u2793]")
_BOLD = re.compile(r"\*\*+")
_DOLLARS = dict.fromkeys(("cad", "aud", "r$"), "$")  # each is also written with a bare $


def invented(
    text: str, evidence: Iterable[str | int | float], *, rounding: bool = False
) -> list[str]:
    """The figures of the text that are not in the evidence, whichever way they are read.

    Raises CannotTell if all that it can read have a source, but the text has other numerals.
    """
    amounts: dict[Decimal, set[str]] = defaultdict(set)  # with the units that each is given in
    currencies: set[str] = set()  # named by themselves, as in {"total": 49, "currency": "USD"}
    names: set[Decimal] = set()
    unread = _unreadable(text)
    for item in evidence:
        if isinstance(item, str):
            unread = [numeral for numeral in unread if numeral not in item]
            for figure in numerals(_cleaned(item)):
                for number in chain(*figure.readings):
                    if figure.in_name:
                        names.add(number)
                    else:
                        amounts[number].add(_DOLLARS.get(figure.unit, figure.unit))
            if sign := currency_named(item):
                currencies.add(_DOLLARS.get(sign, sign))
        elif Decimal(str(item)).is_finite():
            amounts[Decimal(str(item))].add("")
    for number, units in list(amounts.items()):
        amounts[number.copy_abs()] |= units  # "5 under" for -5
    text = _without_list_marks(_cleaned(text))

    def fits(figure: Numeral, units: set[str]) -> bool:
        """A number with no unit may be in any, unless the evidence names other currencies."""
        unit = _DOLLARS.get(figure.unit, figure.unit)
        if not unit or unit in units:
            return bool(units)
        may_be_weight = "pound" in text[slice(*figure.span)].casefold()
        return "" in units and (not currencies or unit in {"%", *currencies} or may_be_weight)

    def known(number: Decimal, figure: Numeral) -> bool:
        if fits(figure, amounts.get(number, set())) or (figure.in_name and number in names):
            return True
        half = Decimal(5).scaleb(int(number.as_tuple().exponent) - 1, EXACT)
        return rounding and any(
            EXACT.subtract(one, number).copy_abs() <= half and fits(figure, units)
            for one, units in amounts.items()
        )

    found = [
        # Where only its unit is wrong, the number alone would puzzle the reader.
        text[slice(*figure.span)]
        if figure.readings[0][0] in amounts and figure.unit
        else figure.text
        for figure in numerals(text)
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
