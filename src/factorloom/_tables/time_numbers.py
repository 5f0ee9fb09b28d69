"""Times that are written as bare numbers.

There are three kinds: compact dates such as 2024033119, epoch times, and the serial dates of
spreadsheets. Each function for a column has a twin for one cell, which a query can call cheaply.
"""

import math
import re

import numpy as np
import polars as pl

from factorloom._tables.numbers import try_numbers
from factorloom.errors import InputError

_YEAR = "(?:19|20)[0-9]{2}"
_MONTH = "(?:0[1-9]|1[0-2])"
_DAY = "(?:0[1-9]|[12][0-9]|3[01])"
_HOUR = "(?:[01][0-9]|2[0-3])"
_UNDER_60 = "[0-5][0-9]"
_COMPACT = (
    rf"^(?P<year>{_YEAR})(?P<month>{_MONTH})(?P<day>{_DAY})"
    rf"(?:[T _]?(?P<hour>{_HOUR})"
    rf"(?:(?P<minute>{_UNDER_60})(?:(?P<second>{_UNDER_60})(?:[0-9]{{3}}|\.[0-9]+)?)?)?"
    r"(?P<zone>Z|[+-][0-9]{4})?)?$"
)
# As epoch times, these would be seconds in 2030 to 2036, or milliseconds in 1976.
_COMPACT_OR_EPOCH = rf"^{_YEAR}(?:[0-9]{{6}}|[0-9]{{8}})$"
# Compact dates that we refuse, since they cannot be told from epoch times.
_AMBIGUOUS_LAYOUTS = {
    "YYMMDDHHMM": rf"^[0-3][0-9]{_MONTH}{_DAY}{_HOUR}{_UNDER_60}(?:{_UNDER_60})?$",
    "DDMMYYYYHH": rf"^{_DAY}{_MONTH}{_YEAR}{_HOUR}(?:{_UNDER_60})?$",
    "MMDDYYYYHH": rf"^{_MONTH}{_DAY}{_YEAR}{_HOUR}(?:{_UNDER_60})?$",
}

# Epoch times are accepted from 1973 to 2200, so that a number's size shows its unit.
_MIN_EPOCH_SECONDS = 1e8
_MAX_EPOCH_SECONDS = 7.3e9
_UNITS_PER_SECOND = (1, 1e3, 1e6, 1e9)
_RECENT_EPOCH = "^1[0-9]{9}$"

# A serial date counts days from 30 December 1899.
_SERIAL_1970 = 25_569
_SERIAL_2100 = 73_051
_SECONDS_PER_DAY = 86_400


def expand_compact_dates(text: pl.Series, source: str) -> pl.Series:
    """Return the cells, with compact dates rewritten as ISO 8601.

    In a column of compact dates, a mistyped one becomes null, so it cannot pass for an epoch time.
    """
    is_compact = text.str.contains(_COMPACT).fill_null(False)
    may_be_epoch = text.str.contains(_COMPACT_OR_EPOCH).fill_null(False)
    if not is_compact.all():
        _refuse_ambiguous_layouts(text.drop_nulls(), source)
    if may_be_epoch.any():
        # Of true epoch times, about one in a hundred happens to spell a date.
        valid_dates = text.filter(may_be_epoch & is_compact).unique().sort()
        share_valid = len(valid_dates) / text.filter(may_be_epoch).n_unique()
        if share_valid > 0.5:
            is_mistyped = may_be_epoch & ~is_compact
            text = text.clone().scatter(is_mistyped.arg_true(), None)
        elif share_valid > 0.1 and len(valid_dates) > 1:
            raise _ambiguity_error(source, valid_dates[0], "YYYYMMDDHH")
        else:
            is_compact &= ~may_be_epoch
    if not is_compact.any():
        return text

    parts = text.str.extract_groups(_COMPACT).struct.unnest()
    date = parts["year"] + "-" + parts["month"] + "-" + parts["day"]
    clock = parts.select("hour", "minute", "second").fill_null("00")
    time = clock["hour"] + ":" + clock["minute"] + ":" + clock["second"]
    expanded = date + " " + time + parts["zone"].fill_null("")
    return expanded.zip_with(is_compact, text)


def expand_compact_date(text: str, source: str) -> str:
    """Do as `expand_compact_dates` does, for one cell."""
    parts = re.match(_COMPACT, text)
    if parts:
        time = ":".join(parts[unit] or "00" for unit in ("hour", "minute", "second"))
        return f"{parts['year']}-{parts['month']}-{parts['day']} {time}{parts['zone'] or ''}"
    if text.isdecimal() and not re.match(_RECENT_EPOCH, text):
        for layout, pattern in _AMBIGUOUS_LAYOUTS.items():
            if re.match(pattern, text):
                raise _ambiguity_error(source, text, layout)
    return text


def parse_numeric_times(text: pl.Series, serials: bool) -> tuple[np.ndarray, np.ndarray]:
    """Return the wall clock and the UTC offset of epoch times and, with `serials`, serial dates.

    An epoch time is in UTC, and a serial date has no zone. Any other cell gives NaN.
    """
    numbers = try_numbers(text.str.replace(",", ".", literal=True)).to_numpy()
    wall = np.full(len(text), np.nan)
    offset = np.full(len(text), np.nan)
    for units in _UNITS_PER_SECOND:
        in_range = (numbers >= _MIN_EPOCH_SECONDS * units) & (numbers < _MAX_EPOCH_SECONDS * units)
        wall[in_range] = np.floor(numbers[in_range] / units)
        offset[in_range] = 0
    if serials:
        in_range = (numbers >= _SERIAL_1970) & (numbers < _SERIAL_2100)
        wall[in_range] = np.rint((numbers[in_range] - _SERIAL_1970) * _SECONDS_PER_DAY)
    return wall, offset


def parse_numeric_time(text: str) -> tuple[float, float]:
    """Do as `parse_numeric_times` does, for one cell, which may be a serial date."""
    try:
        number = float(text.replace(",", ".", 1))
    except ValueError:
        return math.nan, math.nan
    if _SERIAL_1970 <= number < _SERIAL_2100:
        return float(round((number - _SERIAL_1970) * _SECONDS_PER_DAY)), math.nan
    for units in _UNITS_PER_SECOND:
        if _MIN_EPOCH_SECONDS * units <= number < _MAX_EPOCH_SECONDS * units:
            return float(math.floor(number / units)), 0.0
    return math.nan, math.nan


def _refuse_ambiguous_layouts(text: pl.Series, source: str) -> None:
    """Refuse a column whose cells all spell dates in one of the ambiguous layouts."""
    if text.is_empty():
        return
    for layout, pattern in _AMBIGUOUS_LAYOUTS.items():
        if re.match(pattern, text[0]) and text.str.contains(pattern).all():
            # Epoch times that lie close together may all spell dates by chance.
            are_recent_epochs = text.str.contains(_RECENT_EPOCH).all()
            are_close = text.str.head(6).n_unique() < 10
            if not (are_recent_epochs and are_close):
                raise _ambiguity_error(source, text[0], layout)


def _ambiguity_error(source: str, cell: str, layout: str) -> InputError:
    return InputError(
        f"{source}: is {cell!r} an epoch time, or a date as {layout}? "
        "Write it like 2024-03-31 19:30"
    )
