"""Names and numbers, which people and spreadsheets in any country spell in many ways."""

import math
import re
import unicodedata
from collections.abc import Iterable
from decimal import Decimal
from functools import lru_cache
from typing import Self

from cleargate.errors import InputError

_DASH = re.compile(r"[\u2010-\u2015\u2212]")
# A dash that joins no two words is a sign: -1, tier -1, --force, A-.
_SIGN_OR_GAP = re.compile(
    r"(?P<sign>\A-+(?=[^\s_-])|\A-(?= ?\d)|(?<=[\s_(<>=])-(?=\.?\d)|(?<=[^\s_-])-+\Z)"
    r"|(?:[\s_]|-(?<![\s_]-)|-(?!\.?\d))+"
)
_AROUND_DOTS = re.compile(r"_?\._?")

_PLAIN = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,3})?", re.ASCII)
_AMBIGUOUS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}", re.ASCII)
_GROUPED = re.compile(
    r"([-+]?[1-9]\d{0,2}([., '’])\d{3}(?:\2\d{3})*)(?:(?!\2)[.,](\d+))?", re.ASCII
)
_FRACTION = re.compile(r"[-+]?\d+(?:[., '’]\d{3})*([.,])\d+", re.ASCII)
EXACT_UP_TO = 2**53
"""A float holds every whole number under this one."""


class WrittenNumber(float):
    """A number that remembers its spelling, in case it turns out to be text, as `1.10` may."""

    text: str

    def __new__(cls, text: str) -> Self:
        number = super().__new__(cls, text)
        number.text = str(text)
        return number

    def __repr__(self) -> str:
        return self.text


@lru_cache(1024)
def key(label: str) -> str:
    """Returns the form in which names are compared: `Input.Record ID` is `input.record_id`.

    Only case, spacing and Unicode form are dropped. Signs stay: `<50` is not `>50`, `-1` is not
    `1`, and `A-` is not `A`.
    """
    text = unicodedata.normalize("NFKC", label).casefold()
    if not text.isprintable():
        text = "".join(char for char in text if char.isprintable() or char.isspace())
    text = _DASH.sub("-", text).strip()
    joined = _SIGN_OR_GAP.sub(lambda match: match["sign"] or "_", text)
    return _AROUND_DOTS.sub(".", joined).strip("_").rstrip(".") or text


def is_ambiguous_number(text: str) -> bool:
    """Whether the text is a number whose meaning depends on the decimal mark, as `1.200` is."""
    return _AMBIGUOUS.fullmatch(text.strip(" %")) is not None


def decimal_mark(cells: Iterable[str]) -> str | None:
    """Returns `.` or `,`, if the cells that can be read in only one way all use it."""
    marks = set(map(mark_shown, cells)) - {None}
    return marks.pop() if len(marks) == 1 else None


def mark_shown(cell: str) -> str | None:
    """Returns the decimal mark of a cell, if it is a number that can be read in only one way."""
    digits = cell.strip(" %").replace("\u00a0", " ").replace("\u202f", " ")
    fraction = _FRACTION.fullmatch(digits)
    if not fraction or _AMBIGUOUS.fullmatch(digits):
        return None
    mark = fraction[1]
    return mark if digits.count(mark) == 1 else None


def parse_number(text: str, mark: str | None = None, where: str = "") -> float | None:
    """Returns the finite number that the text spells, or None. `65%` is 0.65.

    `mark` is the file's decimal mark. Only `1,234` and `1.234` depend on it. A number too long
    for a float is `WrittenNumber`, so that its digits are not lost.
    """
    digits = unicodedata.normalize("NFKC", text).strip().replace("−", "-")
    percent = digits.endswith("%")
    digits = digits.removesuffix("%").rstrip()
    if _AMBIGUOUS.fullmatch(digits):
        if mark is None and "," in digits:
            raise InputError(
                f"{text.strip()!r} may have a decimal comma or a thousands separator, "
                "and no other number in the file settles it.",
                f"Write {digits.replace(',', '.')} or {digits.replace(',', '')}.",
                where,
            )
        thousands_separator = "." if mark == "," else ","
        digits = digits.replace(thousands_separator, "")
    elif grouped := _GROUPED.fullmatch(digits):
        digits = f"{grouped[1].replace(grouped[2], '')}.{grouped[3] or 0}"
    digits = digits.replace(",", ".")
    if not _PLAIN.fullmatch(digits):
        return None
    number = float(Decimal(digits).scaleb(-2)) if percent else float(digits)
    if not math.isfinite(number):
        return None
    return WrittenNumber(digits) if abs(number) >= EXACT_UP_TO and not percent else number
