"""Days and clock times, as exports in any country spell them."""

import re
import unicodedata
from datetime import date
from typing import Literal

Order = Literal["day_first", "month_first"]

_MONTHS = "january february march april may june july august september october november december"
_WEEKDAY = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? *")
_YEAR_FIRST = re.compile(r"(\d{4})([-/.]?)(\d\d?)\2(\d\d?)", re.ASCII)
_YEAR_LAST = re.compile(r"(\d\d?)([-/.]) ?(\d\d?)\2 ?(\d{4}|\d\d)", re.ASCII)
_CLOCK = re.compile(
    r"(\d\d?):(\d\d) *(?:([ap])\.?m\.?)? *([a-z]{1,5})? *(?:([-+])(\d\d?):?(\d\d)?)?"
    r"(?: *[(\[].*)?",
    re.ASCII,
)


def readings(text: str) -> dict[Order | None, date]:
    """The days that the text may mean: under None if the spelling has only one order.

    `03/04/2026` has two readings. `13/04/2026` has one, and so shows the order of its file.
    """
    text = _WEEKDAY.sub("", _simple(text)).removesuffix(" at")
    options: dict[Order | None, tuple[str | int, ...]] = {}
    if (found := _YEAR_FIRST.fullmatch(text)) and (found[2] or len(text) == 8):
        options = {None: (found[1], found[3], found[4])}
    elif found := _YEAR_LAST.fullmatch(text):
        first, mark, second, year = found.groups()
        # No country puts the month first with dots.
        options = {None if mark == "." else "day_first": (year, second, first)}
        options |= {} if mark == "." else {"month_first": (year, first, second)}
    elif len(parts := re.findall(r"[a-z]+|[0-9]+", re.sub(r"(?<=\d)(st|nd|rd|th)", "", text))) == 3:
        months = [
            number
            for number, name in enumerate(_MONTHS.split(), 1)
            if any(len(part) >= 3 and name.startswith(part) for part in parts)
        ]
        if len(numbers := [part for part in parts if part.isdigit()]) == 2 and months:
            day, year = numbers[::-1] if len(numbers[0]) == 4 else numbers
            options = {None: (year, months[0], day)}
    days = {order: _day(*numbers) for order, numbers in options.items()}
    return {order: day for order, day in days.items() if day}


def parse_clock(text: str, local_zones: frozenset[str]) -> tuple[int, int | None] | None:
    """Seconds since midnight, and the offset from UTC in seconds if the text gives one.

    An abbreviation such as CST names several zones, so only those in `local_zones` are read.
    """
    if not text:
        return 0, None
    if not (found := _CLOCK.fullmatch(_simple(text).replace("−", "-"))):
        return None
    hour, minute = int(found[1]), int(found[2])
    half, zone, sign = found[3], found[4], found[5]
    if minute > 59 or hour > (12 if half else 23):
        return None
    if half:
        hour = hour % 12 + 12 * (half == "p")
    seconds = hour * 3600 + minute * 60
    if sign:
        offset = int(found[6]) * 3600 + int(found[7] or 0) * 60
        return seconds, -offset if sign == "-" else offset
    if zone in ("z", "utc", "gmt"):
        return seconds, 0
    return (seconds, None) if not zone or zone in local_zones else None


def _simple(text: str) -> str:
    return unicodedata.normalize("NFKC", text[:100]).strip().lower()


def _day(year: str | int, month: str | int, day: str | int) -> date | None:
    try:
        return date(int(year) + 2000 * (len(str(year)) == 2), int(month), int(day))
    except (ValueError, OverflowError):
        return None
