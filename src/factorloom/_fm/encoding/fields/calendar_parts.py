"""The parts of the calendar that a time has.

The arithmetic is on whole numbers that are not negative, so it is the same for an integer, a NumPy
array and a node of an ONNX graph.
"""

import calendar
from collections.abc import Callable
from datetime import date, timedelta
from typing import Any, NamedTuple

DAYS_BEFORE_1970 = 719_468  # from 1 March of the year 0, which was a Wednesday
_WEDNESDAY = 2
_DAYS_IN_400_YEARS = 146_097
_DAYS_BEFORE_MARCH = 60  # in a leap year
_LEAP_YEAR = 2000


class CalendarPart(NamedTuple):
    size: int
    value_at: Callable[[Any], Any]  # from the hours since 1970 to a number below `size`
    label_of: Callable[[int], str]


def day_number(hours: Any) -> Any:
    """Return the days since 1 March of the year 0. Counted from March, a leap day comes last."""
    return (hours + 24 * DAYS_BEFORE_1970) // 24


def date_label(day: int) -> str:
    """Return a `day_number` as a date, or as the nearest one that Python has."""
    ordinal = day - DAYS_BEFORE_1970 + date(1970, 1, 1).toordinal()
    return date.fromordinal(min(max(ordinal, 1), date.max.toordinal())).isoformat()


def _days_since_march(hours: Any) -> Any:
    day = day_number(hours) % _DAYS_IN_400_YEARS
    year = (day - day // 1460 + day // 36_524 - day // 146_096) // 365
    return day - (year * 365 + year // 4 - year // 100)


def _day_of_month(hours: Any) -> Any:
    """From March on, every five months have 153 days."""
    day = _days_since_march(hours)
    month = (day * 5 + 2) // 153
    return day - (month * 153 + 2) // 5


def _day_of_year_label(day: int) -> str:
    moment = date(_LEAP_YEAR, 1, 1) + timedelta(day)
    return f"{moment.day} {calendar.month_abbr[moment.month]}"


CALENDAR_PARTS = {
    "hour": CalendarPart(24, lambda hours: hours % 24, str),
    "weekday": CalendarPart(
        7, lambda hours: (day_number(hours) + _WEDNESDAY) % 7, calendar.day_abbr.__getitem__
    ),
    "day_of_month": CalendarPart(31, _day_of_month, lambda day: str(day + 1)),
    "day_of_year": CalendarPart(
        366, lambda hours: (_days_since_march(hours) + _DAYS_BEFORE_MARCH) % 366, _day_of_year_label
    ),
}
