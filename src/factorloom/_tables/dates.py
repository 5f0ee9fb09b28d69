"""Parsing the date and the time of day that are written in a text."""

import datetime
import math
import re
from collections.abc import Iterable

from factorloom._runtime.wording import Message
from factorloom.errors import InputError

WEEKDAYS = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"]
_MONTHS = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
]
_FILLER_WORDS = ("st", "nd", "rd", "th", "年", "月", "日")
_EPOCH = datetime.date(1970, 1, 1)
_SECONDS_PER_DAY = 86_400

_YEAR_LAST = re.compile(
    r"(?P<first>\d{1,2})(?P<mark>[-/.]) ?(?P<second>\d{1,2})(?P=mark) ?(?P<year>\d{4}|\d{2})"
)
_CLOCK = re.compile(
    r"(?P<hour>\d{1,2})(?::(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d|60)(?:\.\d+)?)?)?"
    r"\s*(?:(?P<am_pm>[AP])\.?M\.?)?",
    re.IGNORECASE,
)


def clock_seconds(clock: str) -> float:
    """Return the seconds since midnight of a text such as `19:30` or `7 pm`, or NaN."""
    parts = _CLOCK.fullmatch(clock)
    if not parts:
        return math.nan
    hour = int(parts["hour"])
    minute = int(parts["minute"] or 0)
    second = min(int(parts["second"] or 0), 59)  # A leap second stays in its minute.
    am_pm = parts["am_pm"]
    if hour > (12 if am_pm else 23):
        return math.nan
    if am_pm:
        hour %= 12
        if am_pm.upper() == "P":
            hour += 12
    return 3600 * hour + 60 * minute + second


def infer_date_order(dates: Iterable[str], source: str, fallback: str | None = None) -> str | None:
    """Return `dmy` or `mdy` if dates like 13/04/2024 show which it is, or else `fallback`.

    This raises if the dates contradict each other, or if the order matters and nothing gives it.
    """
    matches = list(filter(None, map(_YEAR_LAST.fullmatch, dates)))
    if fallback == "ymd" and all(len(match["year"]) == 2 for match in matches):
        return fallback
    day_first = next((match[0] for match in matches if int(match["first"]) > 12), None)
    month_first = next((match[0] for match in matches if int(match["second"]) > 12), None)
    if day_first and month_first:
        raise InputError(
            f"{source}: {day_first!r} has the day first, but {month_first!r} the month; "
            "use one order"
        )
    if day_first:
        return "dmy"
    if month_first:
        return "mdy"
    if fallback:
        return fallback
    for match in matches:
        # Dates with points are written with the day first everywhere.
        if match["mark"] != "." and int(match["first"]) != int(match["second"]):
            problem = f"{source}: does the day or the month come first in {match[0]!r}? "
            raise InputError(problem + Message("Pass `date_order='dmy'` or mdy"))
    return None


def date_seconds(date: str, order: str | None) -> float:
    """Return the seconds from 1970 to the start of a date, or NaN if the text is not one.

    The month may be a number or an English name. `order` applies where it is a number.
    """
    words = [word for word in re.findall(r"[^\W\d_]+", date.lower()) if _is_significant(word)]
    numbers = re.findall(r"\d+", date)
    if len(words) > 1 or len(words) + len(numbers) != 3:
        return math.nan
    is_year_first = len(numbers[0]) == 4 or (order == "ymd" and len(numbers[-1]) != 4)
    year = numbers.pop(0 if is_year_first else -1)

    if words:
        month = _month_number(words[0])
        day = numbers[0]
    elif is_year_first:
        month, day = numbers
    elif order == "ymd" or not _YEAR_LAST.fullmatch(date):
        return math.nan
    elif order == "mdy":
        month, day = numbers
    else:
        day, month = numbers

    if month is None or len(year) not in (2, 4):
        return math.nan
    try:
        parsed = datetime.date(_full_year(year), int(month), int(day))
    except (ValueError, OverflowError):
        return math.nan
    return (parsed - _EPOCH).days * _SECONDS_PER_DAY


def _is_significant(word: str) -> bool:
    """Whether a word in a date is neither filler nor the day of the week."""
    is_weekday = len(word) >= 3 and any(day.startswith(word) for day in WEEKDAYS)
    return not is_weekday and word not in _FILLER_WORDS


def _month_number(word: str) -> int | None:
    """Return the number of the month whose name starts with a word of three letters or more."""
    for number, name in enumerate(_MONTHS, 1):
        if len(word) >= 3 and name.startswith(word):
            return number
    return None


def _full_year(year: str) -> int:
    """Read a year of two digits as one from 1969 to 2068, as `strptime` does."""
    if len(year) == 4:
        return int(year)
    return int(year) + (2000 if int(year) < 69 else 1900)
