"""Relative dates: a value that is `+6 weeks`, or `<today +6 weeks>` inside a text."""

import calendar
import re
from datetime import date, datetime, timedelta
from typing import Any

from cleargate.credentials import Environment
from cleargate.errors import InputError

VARIABLE = "CLEARGATE_TODAY"

_STEP = r"([+-]) ?([0-9]{1,6}) (day|week|month|year)s?"
_WHOLE = re.compile(rf"{_STEP}(?: {_STEP})*")
_INSIDE = re.compile(r"<today((?: ?[+-][^<>:]*)?)(?:: ?([^<>]+))?>")


def local_date() -> date:
    """By this machine's time zone, as an application on it would see it."""
    return datetime.now().astimezone().date()


def today(environment: Environment) -> date:
    if (given := environment.get(VARIABLE)) is None:
        return local_date()
    try:
        return date.fromisoformat(given)
    except ValueError:
        raise InputError(f"{VARIABLE} is {given!r}.", "Write a date, such as 2027-01-31.") from None


def dated(value: Any, today: date) -> Any:
    """The value with its relative dates worked out; the very same object if it has none."""
    if isinstance(value, str):
        if _WHOLE.fullmatch(value):
            return _moved(today, value).isoformat()
        if "<today" not in value or not _INSIDE.search(value):
            return value
        return _INSIDE.sub(lambda m: _moved(today, m[1].strip()).strftime(m[2] or "%F"), value)
    if isinstance(value, dict):
        fields = {key: dated(one, today) for key, one in value.items()}
        return value if all(fields[key] is one for key, one in value.items()) else fields
    if isinstance(value, list | tuple):
        items = [dated(one, today) for one in value]
        return value if all(new is old for new, old in zip(items, value, strict=True)) else items
    return value


def _moved(day: date, steps: str) -> date:
    if steps and not _WHOLE.fullmatch(steps):
        fix = "Write it as <today +6 weeks>, in days, weeks, months or years."
        raise InputError(f"<today {steps}> is not a relative date.", fix)
    try:
        for sign, digits, unit in re.findall(_STEP, steps):
            count = int(sign + digits)
            if unit in ("day", "week"):
                day += timedelta(days=count * (7 if unit == "week" else 1))
            else:
                months = day.year * 12 + day.month - 1 + count * (12 if unit == "year" else 1)
                year, month = months // 12, months % 12 + 1
                day = date(year, month, min(day.day, calendar.monthrange(year, month)[1]))
    except (OverflowError, ValueError):
        raise InputError(f"the date {steps} is off the calendar.", "Choose a nearer one.") from None
    return day
