"""Times written as bare numbers: 2024033119, epoch times and spreadsheets' serial dates."""

import math
import re

import numpy as np
import polars as pl

from factorloom._tables.numbers import try_numbers
from factorloom.errors import InputError

_YEAR, _MONTH, _DAY = "(?:19|20)[0-9]{2}", "(?:0[1-9]|1[0-2])", "(?:0[1-9]|[12][0-9]|3[01])"
_HOUR, _SIXTY = "(?:[01][0-9]|2[0-3])", "[0-5][0-9]"
_COMPACT = (
    rf"^(?P<year>{_YEAR})(?P<month>{_MONTH})(?P<day>{_DAY})(?:[T _]?(?P<hour>{_HOUR})"
    rf"(?:(?P<minute>{_SIXTY})(?:(?P<second>{_SIXTY})(?:[0-9]{{3}}|\.[0-9]+)?)?)?(?P<zone>Z|[+-][0-9]{{4}})?)?$"
)
# As epoch times, these would be seconds in 2030 to 2036, or milliseconds in 1976.
_COMPACT_OR_EPOCH = rf"^{_YEAR}(?:[0-9]{{6}}|[0-9]{{8}})$"
_OTHER_LAYOUTS = {
    "YYMMDDHHMM": rf"^[0-3][0-9]{_MONTH}{_DAY}{_HOUR}{_SIXTY}(?:{_SIXTY})?$",
    "DDMMYYYYHH": rf"^{_DAY}{_MONTH}{_YEAR}{_HOUR}(?:{_SIXTY})?$",
    "MMDDYYYYHH": rf"^{_MONTH}{_DAY}{_YEAR}{_HOUR}(?:{_SIXTY})?$",
}
# Epoch times run from 1973 to 2200, so that their size tells seconds from milli-, micro- and nanoseconds.
_EARLIEST, _LATEST = 1e8, 7.3e9
_UNITS_PER_SECOND = (1, 1e3, 1e6, 1e9)
_RECENT_EPOCH = "^1[0-9]{9}$"
_SERIAL_1970, _SERIAL_2100 = 25_569, 73_051  # Days since 30 December 1899.


def spell_compact(text: pl.Series, name: str) -> pl.Series:
    """The cells with 2024033119 and its kin as ISO 8601. Beside those, a mistyped one is no epoch time but null."""
    compact, either = (
        text.str.contains(form).fill_null(False) for form in (_COMPACT, _COMPACT_OR_EPOCH)
    )
    if not compact.all():
        _refuse_other_layouts(text.drop_nulls(), name)
    if either.any():
        fitting = text.filter(either & compact).unique().sort()
        share = (
            len(fitting) / text.filter(either).n_unique()
        )  # Of true epoch times, one in a hundred fits.
        if 0.1 < share <= 0.5 and len(fitting) > 1:
            raise _doubt(name, fitting[0], "YYYYMMDDHH")
        if share > 0.5:
            text = text.clone().scatter((either & ~compact).arg_true(), None)
        else:
            compact &= ~either
    if not compact.any():
        return text
    year, month, day, *clock, zone = text.str.extract_groups(_COMPACT).struct.unnest()
    hour, minute, second = (part.fill_null("00") for part in clock)
    spelled = (
        year
        + "-"
        + month
        + "-"
        + day
        + " "
        + hour
        + ":"
        + minute
        + ":"
        + second
        + zone.fill_null("")
    )
    return spelled.zip_with(compact, text)


def number_times(text: pl.Series, serials: bool) -> tuple[np.ndarray, np.ndarray]:
    """The wall clock and offset of each epoch time, which is in UTC, and serial date, which has no zone; or NaN."""
    numbers = try_numbers(text.str.replace(",", ".", literal=True)).to_numpy()
    wall, offset = np.full(len(text), np.nan), np.full(len(text), np.nan)
    for per_second in _UNITS_PER_SECOND:
        fits = (numbers >= _EARLIEST * per_second) & (numbers < _LATEST * per_second)
        wall[fits], offset[fits] = np.floor(numbers[fits] / per_second), 0
    if serials:
        fits = (numbers >= _SERIAL_1970) & (numbers < _SERIAL_2100)
        wall[fits] = np.rint((numbers[fits] - _SERIAL_1970) * 86_400)
    return wall, offset


def spell_one_compact(text: str, name: str) -> str:
    """`spell_compact` for a single cell."""
    parts = re.match(_COMPACT, text)
    if parts:
        clock = ":".join(parts[unit] or "00" for unit in ("hour", "minute", "second"))
        return f"{parts['year']}-{parts['month']}-{parts['day']} {clock}{parts['zone'] or ''}"
    if text.isdecimal() and not re.match(_RECENT_EPOCH, text):
        for layout, form in _OTHER_LAYOUTS.items():
            if re.match(form, text):
                raise _doubt(name, text, layout)
    return text


def number_time(text: str) -> tuple[float, float]:
    """`number_times` for a single cell, which may be a serial date."""
    try:
        number = float(text.replace(",", ".", 1))
    except ValueError:
        return math.nan, math.nan
    if _SERIAL_1970 <= number < _SERIAL_2100:
        return float(round((number - _SERIAL_1970) * 86_400)), math.nan
    for per_second in _UNITS_PER_SECOND:
        if _EARLIEST * per_second <= number < _LATEST * per_second:
            return number / per_second // 1, 0.0
    return math.nan, math.nan


def _refuse_other_layouts(text: pl.Series, name: str) -> None:
    """Refuse digits that all spell dates in some other order, unless they may well be epoch times that do by chance."""
    for layout, form in _OTHER_LAYOUTS.items():
        if len(text) and re.match(form, text[0]) and text.str.contains(form).all():
            recent_epoch = text.str.contains(_RECENT_EPOCH).all()
            if not recent_epoch or text.str.head(6).n_unique() >= 10:
                raise _doubt(name, text[0], layout)


def _doubt(name: str, cell: str, layout: str) -> InputError:
    return InputError(
        f"{name}: is {cell!r} an epoch time, or a date as {layout}? Write it like 2024-03-31 19:30"
    )
