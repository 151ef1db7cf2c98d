"""A column of times, whatever its type and spelling, as seconds on one zone's wall clock."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from datetime import date, datetime
from functools import lru_cache
from typing import Any, Literal
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from cleargate.errors import InputError

UNREADABLE = -(2**40)

_DAY = 86_400
_EARLIEST, _LATEST = 946_684_800, 4_102_444_800  # 2000 to 2100; beyond lie only stand-ins for blank
_EXCEL_1970 = 25_569
_PARTS = (
    r"(?s)^(?P<day>.*?)(?:(?:[Tt_]|[\s,]+)(?P<clock>\d{1,2}:\d\d)"
    r"(?::(?P<second>[0-5]\d|60)(?:[.,]\d+)?)?(?P<rest>.*))?$"
)

Seconds = NDArray[np.int64]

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


class Times:
    """Parses one source's time column.

    `rescan` reads the whole column again, to find a date that settles whether `03/04/2026` has the
    day or the month first.
    """

    def __init__(
        self,
        zone: ZoneInfo,
        order: Order | None,
        setting: str,
        rescan: Callable[[], Iterable[pa.Array]],
    ) -> None:
        self._zone = zone
        self._order = order
        self._why_order = f"{setting} is {order}"
        self._setting = setting
        self._rescan = rescan
        seasons = (datetime(2025, month, 1, tzinfo=zone) for month in (1, 7))
        self._zone_names = frozenset(str(moment.tzname()).lower() for moment in seasons)

    def read(self, column: pa.Array, place: Callable[[int], str]) -> Seconds:
        """Returns seconds since 1970 on the wall clock, or UNREADABLE."""
        if pa.types.is_dictionary(column.type):
            column = column.dictionary_decode()
        if pa.types.is_date(column.type):
            column = column.cast(pa.timestamp("s"))
        if pa.types.is_timestamp(column.type):
            seconds = self._from_timestamps(column)
        elif pa.types.is_floating(column.type) or _is_unix(column):
            numbers = column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
            seconds = self._from_numbers(np.nan_to_num(numbers).clip(0, 9e18))
        else:
            text = column.cast(pa.string())
            stamps = _as_iso_timestamps(text)
            seconds = (
                self._from_text(text, place) if stamps is None else self._from_timestamps(stamps)
            )
        return np.where((seconds >= _EARLIEST) & (seconds < _LATEST), seconds, UNREADABLE)

    def _from_timestamps(self, stamps: pa.Array) -> Seconds:
        per_second = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}[stamps.type.unit]
        seconds: Seconds = stamps.view(pa.int64()).fill_null(0).to_numpy() // per_second
        return self._local(seconds) if stamps.type.tz else seconds

    def _local(self, utc: Seconds) -> Seconds:
        if self._zone.key == "UTC":
            return utc
        # Clocks change only on a quarter of an hour.
        quarters = pa.array(utc.clip(_EARLIEST, _LATEST) // 900)
        return utc + _map_distinct(quarters, lambda quarter: _offset(self._zone, quarter * 900))

    def _from_text(self, text: pa.Array, place: Callable[[int], str]) -> Seconds:
        text = pc.utf8_trim_whitespace(text.fill_null(""))
        numeric = pc.match_substring_regex(text, r"^(\d{5}|\d{9,19})([.,]\d+)?$")
        is_number = numeric.to_numpy(zero_copy_only=False)
        seconds = np.empty(len(text), np.int64)
        digits = pc.replace_substring(text.filter(numeric), ",", ".")
        seconds[is_number] = self._from_numbers(digits.cast(pa.float64()).to_numpy())

        rows = np.flatnonzero(~is_number)
        parts = pc.extract_regex(text.take(rows), _PARTS)
        days = parts.field("day")

        def day_start(text: str) -> int:
            day = self._day(text, lambda: place(int(rows[pc.index(days, text).as_py()])))
            return (day - date(1970, 1, 1)).days * _DAY if day else UNREADABLE

        def clock(text: str) -> tuple[int, int]:
            since_midnight, offset = _parse_clock(text, self._zone_names) or (UNREADABLE, None)
            return since_midnight - (offset or 0), offset is not None

        clocks = pc.binary_join_element_wise(parts.field("clock"), parts.field("rest"), " ")
        of_day, is_utc = _map_distinct(pc.utf8_trim_whitespace(clocks), clock).reshape(-1, 2).T
        moments = _map_distinct(days, day_start) + of_day
        moments += _map_distinct(parts.field("second"), lambda second: min(int(second or 0), 59))
        seconds[rows] = np.where(is_utc, self._local(moments), moments)
        return seconds

    def _from_numbers(self, numbers: NDArray[np.float64]) -> Seconds:
        """Reads Excel's days, or Unix time in any unit. In this century, size tells them apart."""
        unit = np.select([numbers > 1e17, numbers > 1e14, numbers > 1e11], [1e9, 1e6, 1e3], 1)
        unix = self._local((numbers / unit).astype(np.int64))
        excel = np.rint((np.minimum(numbers, 1e5) - _EXCEL_1970) * _DAY).astype(np.int64)
        return np.where(numbers < 1e5, excel, unix)

    def _day(self, text: str, place: Callable[[], str]) -> date | None:
        days = _readings(text)
        if None in days or not days:
            return days.get(None)
        if len(days) == 2 and len(set(days.values())) == 1:
            return days["day_first"]
        if self._order is None and not self._settle_order([text]):
            texts = (day for column in self._rescan() for day in _day_texts(column))
            if not self._settle_order(texts):
                raise InputError(
                    f"{text!r} may be {days['day_first']:%d %B} or {days['month_first']:%d %B}, "
                    "and no other date settles it.",
                    f"Set {self._setting} to day_first or month_first.",
                    place(),
                )
        if self._order not in days:
            order = str(next(iter(days))).replace("_", " ")
            cause = f"{text!r} is {order}, but {self._why_order}."
            fix = f"Write all dates in one order, and name it in {self._setting}."
            raise InputError(cause, fix, place())
        return days[self._order]

    def _settle_order(self, texts: Iterable[str]) -> bool:
        """Takes the order from the first date that has only one. Returns whether there was one."""
        for text in texts:
            orders = [order for order in _readings(text) if order]
            if len(orders) == 1:
                [order] = orders
                self._order, self._why_order = order, f"{text!r} is {order.replace('_', ' ')}"
                return True
        return False


def _is_unix(column: pa.Array) -> bool:
    """Whether the column holds Unix times. A smaller integer may be a date, such as 20261213."""
    return bool(pa.types.is_integer(column.type) and (pc.min(column).as_py() or 0) > 10**8)


def _as_iso_timestamps(text: pa.Array) -> pa.Array | None:
    """Returns the column as timestamps, if all are ISO 8601 and all or none have an offset."""
    blank = pc.equal(text, "")
    if pc.any(blank).as_py():
        text = pc.if_else(blank, None, text)
    for kind in (pa.timestamp("ns", "UTC"), pa.timestamp("ns")):
        try:
            text[:8].cast(kind)  # a cast that fails is slow on a long column
            return text.cast(kind)
        except pa.ArrowInvalid:
            continue
    return None


def _day_texts(column: pa.Array) -> list[str]:
    text = pc.utf8_trim_whitespace(column.cast(pa.string()).fill_null(""))
    return list(pc.extract_regex(text, _PARTS).field("day").unique().to_pylist())


def _map_distinct(column: pa.Array, convert: Callable[[Any], object]) -> Seconds:
    """Converts a column, with one call for each distinct value."""
    coded = column.dictionary_encode()
    values = np.array([convert(value) for value in coded.dictionary.to_pylist()], np.int64)
    converted: Seconds = values[coded.indices.to_numpy()]
    return converted


@lru_cache(maxsize=65_536)
def _offset(zone: ZoneInfo, utc: int) -> int:
    offset = datetime.fromtimestamp(utc, zone).utcoffset()
    return int(offset.total_seconds()) if offset else 0


@lru_cache(maxsize=16_384)
def _readings(text: str) -> dict[Order | None, date]:
    """Returns the days that the text may mean: under None if the spelling has only one order.

    `03/04/2026` has two readings. `13/04/2026` has one, and so shows the order of its file.
    """
    text = _WEEKDAY.sub("", _normalized(text)).removesuffix(" at")
    options: dict[Order | None, tuple[str | int, ...]] = {}
    year_first, year_last = _YEAR_FIRST.fullmatch(text), _YEAR_LAST.fullmatch(text)
    parts = re.findall(r"[a-z]+|[0-9]+", re.sub(r"(?<=\d)(st|nd|rd|th)", "", text))
    if year_first and (year_first[2] or len(text) == 8):
        options = {None: (year_first[1], year_first[3], year_first[4])}
    elif year_last:
        first, mark, second, year = year_last.groups()
        if mark == ".":  # no country puts the month first with dots
            options = {None: (year, second, first)}
        else:
            options = {"day_first": (year, second, first), "month_first": (year, first, second)}
    elif len(parts) == 3:
        months = [
            number
            for number, name in enumerate(_MONTHS.split(), 1)
            if any(len(part) >= 3 and name.startswith(part) for part in parts)
        ]
        numbers = [part for part in parts if part.isdigit()]
        if len(numbers) == 2 and months:
            day, year = numbers[::-1] if len(numbers[0]) == 4 else numbers
            options = {None: (year, months[0], day)}
    days = {order: _valid_date(*numbers) for order, numbers in options.items()}
    return {order: day for order, day in days.items() if day}


@lru_cache(maxsize=16_384)
def _parse_clock(text: str, local_zones: frozenset[str]) -> tuple[int, int | None] | None:
    """Returns seconds since midnight, and the offset from UTC in seconds if the text gives one.

    An abbreviation such as CST names several zones, so only those in `local_zones` are read.
    """
    if not text:
        return 0, None
    match = _CLOCK.fullmatch(_normalized(text).replace("−", "-"))
    if not match:
        return None
    hour, minute = int(match[1]), int(match[2])
    half, zone, sign = match[3], match[4], match[5]
    last_hour = 12 if half else 23
    if minute > 59 or hour > last_hour:
        return None
    if half:
        hour %= 12
    if half == "p":
        hour += 12
    seconds = hour * 3600 + minute * 60
    if sign:
        offset = int(match[6]) * 3600 + int(match[7] or 0) * 60
        return seconds, -offset if sign == "-" else offset
    if zone in ("z", "utc", "gmt"):
        return seconds, 0
    if zone and zone not in local_zones:
        return None
    return seconds, None


def _normalized(text: str) -> str:
    return unicodedata.normalize("NFKC", text[:100]).strip().lower()


def _valid_date(year: str | int, month: str | int, day: str | int) -> date | None:
    try:
        century = 2000 if len(str(year)) == 2 else 0
        return date(century + int(year), int(month), int(day))
    except (ValueError, OverflowError):
        return None
