"""Dates in an ONNX graph: from text to hours since 1970, by the clock as it is written."""

import functools
import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from factorloom._click.interop.onnx_text import cut, joined, matches, stripped
from factorloom._fm.encoding.fields import Clock
from factorloom._fm.models.graph import Node
from factorloom._tables.numbers import MISSING_WORDS

_MONTH, _DAY, _HOUR, _SIXTY = (
    "(0[1-9]|1[0-2])",
    "(0[1-9]|[12][0-9]|3[01])",
    "([01][0-9]|2[0-3])",
    "[0-5][0-9]",
)
_PARTS = {
    "m": f"([1-9]|{_MONTH})",
    "d": f"([1-9]|{_DAY})",
    "Y": "[0-9]{4}",
    "y": "([0-9]{2})?[0-9]{2}",
}
_MINUTES = f":{_SIXTY}(:({_SIXTY}|60))?([.,][0-9]+)?"
_TIME = rf"(([0-9]|{_HOUR}){_MINUTES}|(0?[0-9]|1[0-2]){_MINUTES} ?(?i:[AP]\.?M\.?))"
_ZONE = f" ?(Z|UTC|GMT|(UTC|GMT)?[+-][01]?[0-9](:?{_SIXTY})?)"
_AFTERNOON = r"(?i).*P\.?M.*"
_MORNING = r"(?i).*A\.?M.*"
_DIGITS = (
    f"(19|20)[0-9]{{2}}{_MONTH}{_DAY}"
    rf"(([T _]?{_HOUR}({_SIXTY}({_SIXTY}([0-9]{{3}}|\.[0-9]+)?)?)?(Z|[+-][0-9]{{4}})?)|({_HOUR}({_SIXTY})?)?(\.0+)?)"
)
# From 1979 to 2030, when no epoch time looks like YYYYMMDDHH.
_EPOCH = r"([3-9]|1[0-8])[0-9]{8}([0-9]{3}){0,3}(\.[0-9]+)?"
_MISSING = f"(?i:{'|'.join(map(re.escape, MISSING_WORDS))})"
# From 1 March, so that a leap day comes last. Months count from 1.
_DAYS_BEFORE_MONTH = (0, 306, 337, 0, 31, 61, 92, 122, 153, 184, 214, 245, 275)
_DAYS_BEFORE_1970 = 719_468  # from 1 March of the year 0


class _Layout(NamedTuple):
    pattern: str
    example: str  # It is parsed in place of the cells that do not match.
    parse: Callable[[Node], Node]


class Dates(NamedTuple):
    hours: Node
    present: Node
    unread: Node


def can_read(field: Clock, cell: str) -> bool:
    patterns = [_MISSING, *(layout.pattern for layout in _layouts(field))]
    return any(re.fullmatch(pattern, cell.strip(" ")) for pattern in patterns)


def read_dates(field: Clock, cells: Node) -> Dates:
    cells = stripped(cells)
    hours = cells.graph.node(0)
    present = cells.graph.node(False)
    for layout in _layouts(field):
        fits = matches(cells, layout.pattern)
        hours = fits.choose(layout.parse(fits.choose(cells, layout.example)), hours)
        present = present | fits
    return Dates(hours, present, ~(present | matches(cells, _MISSING)))


def _layouts(field: Clock) -> list[_Layout]:
    """Where two match a cell, the later one counts."""
    layouts = [
        _separated("Ymd", "-/."),
        # Dates with points are written day first everywhere.
        _separated(field.date_order, "-/.") if field.date_order else _separated("dmy", "."),
        _Layout(_EPOCH, "0", _parse_epoch),
        _Layout(_DIGITS, "19700101", _parse_digits),
    ]
    if field.compact:
        layouts.append(
            _Layout(rf"[0-9]{{2}}{_MONTH}{_DAY}{_HOUR}(\.0+)?", "00010100", _parse_short_digits)
        )
    return layouts


def _separated(order: str, marks: str) -> _Layout:
    """Such as 2024/03/31 7:30 PM."""
    dates = "|".join(re.escape(mark).join(_PARTS[part] for part in order) for mark in marks)
    parse = functools.partial(_parse_separated, order=order.lower(), marks=marks)
    return _Layout(f"({dates})([T _]{_TIME}({_ZONE})?)?", marks[0].join("111"), parse)


def _parse_separated(cells: Node, order: str, marks: str) -> Node:
    up_to_hour, _ = cut(cells, ":")
    date, hour_text = cut(up_to_hour, "T _")
    hour = hour_text.equals("").choose("0", hour_text).cast(np.int64)
    hour = matches(cells, _MORNING).choose(hour % 12, hour)
    hour = matches(cells, _AFTERNOON).choose(hour % 12 + 12, hour)
    first, rest = cut(date, marks)
    texts = dict(zip(order, (first, *cut(rest, marks)), strict=True))
    year, month, day = (texts[part].cast(np.int64) for part in "ymd")
    century = (year < 69).choose(2000, 1900)
    year = matches(texts["y"], "..").choose(year + century, year)
    return _hours(year, month, day, hour)


def _parse_digits(cells: Node) -> Node:
    """Such as 20240331, or 20240331T193000Z."""
    for ending in "Z+-.":
        cells, _ = cut(cells, ending)
    digits = joined(*cut(cells, "T _")).cast(np.int64)
    digits = (digits < 10**8).choose(digits * 100, digits)
    for length, finer in (
        (17, 1000),
        (14, 100),
        (12, 100),
    ):  # Drop the milliseconds, the seconds and the minutes.
        digits = (digits > 10 ** (length - 1)).choose(digits / finer, digits)
    return _hours_of_digits(digits)


def _parse_short_digits(cells: Node) -> Node:
    """YYMMDDHH, from the year 2000."""
    return _hours_of_digits(cells.cast(np.float64).cast(np.int64) + 2000 * 10**6)


def _parse_epoch(cells: Node) -> Node:
    ticks = cut(cells, ".")[0].cast(np.int64)
    for _ in ("nanoseconds", "microseconds", "milliseconds"):
        ticks = (ticks > 10**10).choose(ticks / 1000, ticks)
    return ticks / 3600


def _hours_of_digits(digits: Node) -> Node:
    """YYYYMMDDHH."""
    return _hours(digits / 10**6, digits / 10**4 % 100, digits / 100 % 100, digits % 100)


def _hours(year: Node, month: Node, day: Node, hour: Node) -> Node:
    year = year - (month < 3).cast(np.int64)
    leap_days = year / 4 - year / 100 + year / 400
    days = (
        year * 365 + leap_days + month.look_up(_DAYS_BEFORE_MONTH) + day - (1 + _DAYS_BEFORE_1970)
    )
    return days * 24 + hour
