"""Relative dates: a value that is `+6 weeks`, or `<today +6 weeks>` inside a text."""

import calendar
import re
from datetime import date, datetime, timedelta
from typing import Any

from cleargate.credentials import Environment
from cleargate.errors import InputError

VARIABLE = "CLEARGATE_TODAY"

_DAYS = {"day": 1, "week": 7}
_MONTHS = {"month": 1, "year": 12}
_STEP = r"([+-]) ?([0-9]{1,6}) (day|week|month|year)s?"
_WHOLE = re.compile(rf"{_STEP}(?: {_STEP})*")
_INSIDE = re.compile(r"<today((?: ?[+-][^<>:]*)?)(?:: ?([^<>]+))?>")


def local_date() -> date:
    """Returns the date in this machine's time zone, as an application on it would see it."""
    return datetime.now().astimezone().date()


def today(environment: Environment) -> date:
    if (given := environment.get(VARIABLE)) is None:
        return local_date()
    try:
        return date.fromisoformat(given)
    except ValueError:
        raise InputError(f"{VARIABLE} is {given!r}.", "Write a date, such as 2027-01-31.") from None


def dated(value: Any, today: date) -> Any:
    """Returns the value with its relative dates worked out; the very same object if it has none."""
    if not _has_date(value):
        return value
    if isinstance(value, dict):
        return {key: dated(inner, today) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [dated(inner, today) for inner in value]
    if _WHOLE.fullmatch(value):
        return _moved(today, value).isoformat()
    return _INSIDE.sub(lambda match: _spelled(match, today), value)


def _has_date(value: Any) -> bool:
    if isinstance(value, str):
        may_have_one = value.startswith(("+", "-")) or "<today" in value
        return may_have_one and bool(_WHOLE.fullmatch(value) or _INSIDE.search(value))
    if isinstance(value, dict):
        return any(map(_has_date, value.values()))
    return isinstance(value, (list, tuple)) and any(map(_has_date, value))


def _spelled(match: re.Match[str], today: date) -> str:
    steps, format = match.groups()
    return _moved(today, steps.strip()).strftime(format or "%F")


def _moved(day: date, steps: str) -> date:
    if steps and not _WHOLE.fullmatch(steps):
        fix = "Write it as <today +6 weeks>, in days, weeks, months or years."
        raise InputError(f"<today {steps}> is not a relative date.", fix)
    try:
        for sign, digits, unit in re.findall(_STEP, steps):
            count = int(sign + digits)
            if unit in _DAYS:
                day += timedelta(days=count * _DAYS[unit])
            else:
                months = day.year * 12 + day.month - 1 + count * _MONTHS[unit]
                year, month = months // 12, months % 12 + 1
                day = date(year, month, min(day.day, calendar.monthrange(year, month)[1]))
    except (OverflowError, ValueError):
        raise InputError(f"the date {steps} is off the calendar.", "Choose a nearer one.") from None
    return day
