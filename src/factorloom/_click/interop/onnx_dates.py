"""Parsing a date column in an ONNX graph, from text to hours since 1970.

The time is taken as it is written: a zone or an offset is not applied. All the arithmetic is on
integers, so `/` rounds down.
"""

import functools
import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from factorloom._click.interop.onnx_text import concat, matches, partition, strip
from factorloom._fm.encoding.fields import DateField
from factorloom._fm.encoding.fields.calendar_parts import DAYS_BEFORE_1970
from factorloom._fm.models.graph import Node
from factorloom._tables.numbers import MISSING_WORDS

_MONTH = "(0[1-9]|1[0-2])"
_DAY = "(0[1-9]|[12][0-9]|3[01])"
_HOUR = "([01][0-9]|2[0-3])"
_UNDER_60 = "[0-5][0-9]"
_DATE_PARTS = {
    "m": f"([1-9]|{_MONTH})",
    "d": f"([1-9]|{_DAY})",
    "Y": "[0-9]{4}",
    "y": "([0-9]{2})?[0-9]{2}",
}
_AFTER_HOUR = f":{_UNDER_60}(:({_UNDER_60}|60))?([.,][0-9]+)?"
_TIME = rf"(([0-9]|{_HOUR}){_AFTER_HOUR}|(0?[0-9]|1[0-2]){_AFTER_HOUR} ?(?i:[AP]\.?M\.?))"
_ZONE = f" ?(Z|UTC|GMT|(UTC|GMT)?[+-][01]?[0-9](:?{_UNDER_60})?)"
_AFTERNOON = r"(?i).*P\.?M.*"
_MORNING = r"(?i).*A\.?M.*"

# Dates without separators, such as 20240331T193000Z, or 2024033119.0 from a column of floats.
_DIGITS_SECONDS = rf"{_UNDER_60}([0-9]{{3}}|\.[0-9]+)?"
_DIGITS_TIME = rf"[T _]?{_HOUR}({_UNDER_60}({_DIGITS_SECONDS})?)?(Z|[+-][0-9]{{4}})?"
_FLOAT_TIME = rf"({_HOUR}({_UNDER_60})?)?(\.0+)?"
_DIGITS = f"(19|20)[0-9]{{2}}{_MONTH}{_DAY}(({_DIGITS_TIME})|{_FLOAT_TIME})"
_SHORT_DIGITS = rf"[0-9]{{2}}{_MONTH}{_DAY}{_HOUR}(\.0+)?"
# Unix times from 1979 to 2030. In that range none of them looks like YYYYMMDDHH.
_UNIX_TIME = r"([3-9]|1[0-8])[0-9]{8}([0-9]{3}){0,3}(\.[0-9]+)?"
_MISSING = f"(?i:{'|'.join(map(re.escape, MISSING_WORDS))})"

# Days are counted from 1 March, so that a leap day comes last. January is at index 1.
_DAYS_BEFORE_MONTH = (0, 306, 337, 0, 31, 61, 92, 122, 153, 184, 214, 245, 275)


class _DateFormat(NamedTuple):
    pattern: str
    placeholder: str  # Cells that do not match are replaced by this, so that parsing cannot fail.
    parse: Callable[[Node], Node]


class Dates(NamedTuple):
    hours: Node  # since 1970
    is_present: Node
    is_unreadable: Node


def can_read(field: DateField, cell: str) -> bool:
    """Return whether the graph would read this cell as a date, or as a missing one."""
    patterns = [date_format.pattern for date_format in _date_formats(field)]
    return any(re.fullmatch(pattern, cell.strip(" ")) for pattern in [_MISSING, *patterns])


def read_dates(field: DateField, cells: Node) -> Dates:
    """Parse the cells in each format in turn. If a cell matches two, the later format wins."""
    cells = strip(cells)
    hours = cells.graph.node(0)
    is_present = cells.graph.node(False)
    for date_format in _date_formats(field):
        is_match = matches(cells, date_format.pattern)
        parsed = date_format.parse(is_match.choose(cells, date_format.placeholder))
        hours = is_match.choose(parsed, hours)
        is_present = is_present | is_match
    return Dates(hours, is_present, is_unreadable=~(is_present | matches(cells, _MISSING)))


def _date_formats(field: DateField) -> list[_DateFormat]:
    formats = [_separated_format("Ymd", "-/.")]
    if field.date_order:
        formats.append(_separated_format(field.date_order, "-/."))
    else:  # Dates with full stops are written day first everywhere.
        formats.append(_separated_format("dmy", "."))
    formats.append(_DateFormat(_UNIX_TIME, "0", _parse_unix_time))
    formats.append(_DateFormat(_DIGITS, "19700101", _parse_digits))
    if field.compact:
        formats.append(_DateFormat(_SHORT_DIGITS, "00010100", _parse_short_digits))
    return formats


def _separated_format(order: str, separators: str) -> _DateFormat:
    """Return the format of dates such as 2024/03/31 7:30 PM."""
    parts = [_DATE_PARTS[part] for part in order]
    date = "|".join(re.escape(separator).join(parts) for separator in separators)
    return _DateFormat(
        pattern=f"({date})([T _]{_TIME}({_ZONE})?)?",
        placeholder=separators[0].join("111"),
        parse=functools.partial(_parse_separated, order=order.lower(), separators=separators),
    )


def _parse_separated(cells: Node, order: str, separators: str) -> Node:
    date_and_hour, _ = partition(cells, ":")
    date, hour_text = partition(date_and_hour, "T _")
    hour = hour_text.equals("").choose("0", hour_text).cast(np.int64)
    hour = matches(cells, _MORNING).choose(hour % 12, hour)
    hour = matches(cells, _AFTERNOON).choose(hour % 12 + 12, hour)

    first, rest = partition(date, separators)
    second, third = partition(rest, separators)
    texts = dict(zip(order, (first, second, third), strict=True))
    year, month, day = (texts[part].cast(np.int64) for part in "ymd")
    century = (year < 69).choose(2000, 1900)
    has_two_digits = matches(texts["y"], "..")
    year = has_two_digits.choose(year + century, year)
    return _hours_since_1970(year, month, day, hour)


def _parse_digits(cells: Node) -> Node:
    """Parse dates such as 20240331 or 20240331T193000Z."""
    for suffix_start in "Z+-.":
        cells, _ = partition(cells, suffix_start)
    date, time = partition(cells, "T _")
    digits = concat(date, time).cast(np.int64)
    digits = (digits < 10**8).choose(digits * 100, digits)  # A date alone gets the hour 00.
    # Drop the milliseconds, the seconds and the minutes.
    for n_digits, divisor in ((17, 1000), (14, 100), (12, 100)):
        digits = (digits > 10 ** (n_digits - 1)).choose(digits / divisor, digits)
    return _parse_yyyymmddhh(digits)


def _parse_short_digits(cells: Node) -> Node:
    """Parse YYMMDDHH, in which years count from 2000."""
    return _parse_yyyymmddhh(cells.cast(np.float64).cast(np.int64) + 2000 * 10**6)


def _parse_unix_time(cells: Node) -> Node:
    integer_part, _ = partition(cells, ".")
    ticks = integer_part.cast(np.int64)
    for _unit in ("nanoseconds", "microseconds", "milliseconds"):
        ticks = (ticks > 10**10).choose(ticks / 1000, ticks)
    return ticks / 3600


def _parse_yyyymmddhh(digits: Node) -> Node:
    return _hours_since_1970(
        year=digits / 10**6, month=digits / 10**4 % 100, day=digits / 100 % 100, hour=digits % 100
    )


def _hours_since_1970(year: Node, month: Node, day: Node, hour: Node) -> Node:
    year = year - (month < 3).cast(np.int64)
    leap_days = year / 4 - year / 100 + year / 400
    days_before_month = year * 365 + leap_days + month.look_up(_DAYS_BEFORE_MONTH)
    days = days_before_month + day - (1 + DAYS_BEFORE_1970)
    return days * 24 + hour
