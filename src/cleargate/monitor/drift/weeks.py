"""ISO weeks, named like `2026-W50`. The names sort by time."""

import re
from datetime import date, datetime, timedelta
from zoneinfo import ZoneInfo

from cleargate.errors import InputError

HOUR = 3600
DAY = 86_400
WEEK = 7 * DAY
REFERENCE_WEEKS = 4
FIRST_MONDAY = date(1969, 12, 29)
"""Weeks are numbered from here, and times are seconds on the suite's wall clock since 1970."""


def parse_week(text: str) -> str:
    match = re.fullmatch(r"(2\d{3})-?W(\d{1,2})", text.strip().upper(), re.ASCII)
    if not match:
        raise InputError(f"{text!r} is not an ISO week.", "Write it like 2026-W50.")
    year, number = int(match[1]), int(match[2])
    last = date(year, 12, 28).isocalendar().week
    if not 1 <= number <= last:
        raise InputError(f"{year} has no week {number}.", f"Choose a week from 1 to {last}.")
    return f"{year}-W{number:02}"


def week_of(day: date) -> str:
    year, number, _ = day.isocalendar()
    return f"{year:04}-W{number:02}"


def monday(week: str) -> date:
    return date.fromisoformat(f"{week}-1")


def shift(week: str, weeks: int) -> str:
    return week_of(monday(week) + timedelta(weeks=weeks))


def start(week: str, zone: ZoneInfo) -> datetime:
    return datetime.combine(monday(week), datetime.min.time(), zone)


def last_complete(now: datetime, zone: ZoneInfo) -> str:
    return week_of(now.astimezone(zone).date() - timedelta(weeks=1))


def number_of(week: str) -> int:
    return (monday(week) - FIRST_MONDAY).days // 7


def numbered(number: int) -> str:
    return week_of(FIRST_MONDAY + timedelta(weeks=number))


def span(weeks: list[str] | tuple[str, ...]) -> str:
    return weeks[0] if len(weeks) == 1 else f"{weeks[0]} to {weeks[-1]}"
