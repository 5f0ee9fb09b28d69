"""Cells as times. A text is cut into date, clock and zone, and each distinct part is parsed once."""

import datetime
import math
import re
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from factorloom._tables.numbers import first_unread
from factorloom._tables.table import Batch
from factorloom._tables.text import text_of, to_text
from factorloom._tables.time_numbers import (
    number_time,
    number_times,
    spell_compact,
    spell_one_compact,
)
from factorloom._tables.zones import offset_at, offsets_at, zone_named, zone_seconds
from factorloom.errors import InputError

# `year` follows the zone in `Tue Apr 03 18:00:09 +0000 2012`.
_PARTS = (
    r"(?i)^(?P<date>[^:]*?)(?:(?:T|,? +|,? at |_)(?P<clock>[0-9]{1,2}:[0-9]{2}(?::[0-9]{2})?)(?:[.,][0-9]+)?"
    r"\s*(?P<half>[AP]\.?M\.?)? *(?P<zone>Z|UTC|GMT|(?:UTC|GMT)?[+-][01]?[0-9](?::?[0-5][0-9])?)?"
    r"(?P<year> [0-9]{4})?)?$"
)
_YEAR_LAST = re.compile(r"(\d{1,2})([-/.]) ?(\d{1,2})\2 ?(\d{4}|\d{2})")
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
WEEKDAYS = "monday tuesday wednesday thursday friday saturday sunday".split()  # noqa: SIM905
_DAY = 86_400
_LONGEST = 100  # Characters; matching a longer text could take quadratic time.
_EPOCH = datetime.date(1970, 1, 1)
_TIME_WORD = re.compile(
    r"\b(?:check ?in|click|created?|end|event|local|order|start|utc|visit)?(?:time|date|datetime|timestamp)\b"
    r"|\b(?:ts|dt|when|datetaken|created|updated)\b|ed ?(?:at|on)$|. at$"
)
_AMOUNT_WORD = re.compile(
    r"\b(?:avg|count|delta|diff|duration|dwell|elapsed|id|in|lead|life|load|mean|micros|millis|mins?|minutes|ms|num|per"
    r"|play|response|run|secs?|seconds|session|since|spent|sum|to|total|until|wait|watch|zone)\b|\b(?:of|on) ."
)


class Times(NamedTuple):
    """Whole seconds as float64: the wall clock since 1970 (NaN if missing), and its lead over UTC (NaN if no zone)."""

    wall: np.ndarray
    offset: np.ndarray


def is_time_name(name: str) -> bool:
    """Whether a column is named as a point in time, like `created_at` or `dateTaken`, and unlike `dwell_time`."""
    words = " ".join(re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)).lower()
    words = re.sub(r"\bcheck(ed)? in\b", "checkin", words)
    return bool(_TIME_WORD.search(words)) and not _AMOUNT_WORD.search(words)


def time_of(value: Any, date_order: str | None = None) -> tuple[float, float]:
    """The wall clock and offset of one time, as in `Times`."""
    text = text_of(value) or ""
    if text and isinstance(value, datetime.datetime) and (zone := zone_named(str(value.tzinfo))):
        offset = offset_at(instant := math.floor(value.timestamp()), zone)
        return instant + offset, offset
    wall, offset = (
        _time_in_text(text, date_order) if len(text) <= _LONGEST else (math.nan, math.nan)
    )
    if math.isnan(wall):
        raise InputError(
            f"{text[:60]!r} is not a date and time; write it like 2024-03-31T19:30 or 2024-03-31T19:30Z"
        )
    return wall, offset


def _time_in_text(text: str, date_order: str | None) -> tuple[float, float]:
    """What `try_times` gives for one cell, without the cost of a series."""
    text = spell_one_compact(text, "the time")
    wall, offset = number_time(text)
    parts = re.match(_PARTS, text)
    if parts is None or not math.isnan(wall):
        return wall, offset
    date = parts["date"] + (parts["year"] or "")
    wall = _date_seconds(date, date_order or _settle_order([date], "the time"))
    wall += clock_seconds((parts["clock"] or "0:00") + (parts["half"] or ""))
    return wall, zone_seconds(parts["zone"] or "")


def to_times(batch: Batch, column: str, date_order: str | None = None) -> Times:
    """A column as times. A cell that is neither missing nor a time is refused by line.

    `date_order` is used only if neither the table's options nor the cells settle it.
    """
    series = batch.cells.get_column(column)
    order = (
        date_order_of(batch, column, date_order) if date_order else batch.table.options.date_order
    )
    times = try_times(series, order, f"{batch.table.name}, column {column!r}", serials=True)
    if (row := first_unread(series, pl.Series(np.isnan(times.wall)))) is not None:
        raise batch.refuse(
            row, column, "is not a date and time, such as 2024-03-31 19:30, nor epoch seconds"
        )
    return times


def date_order_of(batch: Batch, column: str, fallback: str | None = None) -> str | None:
    """The order of dates like 03/04/2024: from the options, else the cells, else `fallback`. In doubt, it raises."""
    series = batch.cells.get_column(column)
    if batch.table.options.date_order or series.dtype.is_temporal() or series.dtype.is_numeric():
        return batch.table.options.date_order or fallback
    dates = to_text(series).str.extract(
        r"^([0-9]{1,2}[-/.] ?[0-9]{1,2}[-/.] ?(?:[0-9]{4}|[0-9]{2}))"
    )
    return _settle_order(
        dates.drop_nulls().unique().sort(), f"{batch.table.name}, column {column!r}", fallback
    )


def try_times(
    series: pl.Series, date_order: str | None = None, name: str = "the times", serials: bool = False
) -> Times:
    """Each cell's time, or NaN. The whole column settles whether day or month comes first; if it cannot, it raises.

    A number such as 45382.79 is a spreadsheet's serial date if the series is named as a time, or with `serials`.
    """
    if series.dtype.is_temporal() and series.dtype not in (pl.Time, pl.Duration):
        return _typed_times(series)
    text = series if series.dtype == pl.String else to_text(series)
    times = _iso_times(text)
    if (rows := np.flatnonzero(np.isnan(times.wall) & text.is_not_null().to_numpy())).size:
        serials = serials or is_time_name(series.name)
        times.wall[rows], times.offset[rows] = _other_times(
            text.gather(rows), date_order, name, serials
        )
    return times


def _seconds(moments: pl.Series) -> np.ndarray:
    return moments.dt.epoch("s").cast(pl.Float64).to_numpy(writable=True)


def _typed_times(series: pl.Series) -> Times:
    seconds, zone = _seconds(series), getattr(series.dtype, "time_zone", None)
    if zone is None:
        return Times(seconds, np.full(len(series), np.nan))
    offset = offsets_at(seconds, zone)
    return Times(seconds + offset, offset)


def _iso_times(text: pl.Series) -> Times:
    """The fast path: the cells that are spelled like the first, if that is ISO 8601 in UTC or with no zone."""
    first = re.fullmatch(
        r"\d{4}-\d\d-\d\d([T ])\d\d:\d\d:\d\d(Z|\+00:?00|)", str(text.drop_nulls().first())
    )
    if not first:
        return Times(np.full(len(text), np.nan), np.full(len(text), np.nan))
    wall = _seconds(
        text.str.to_datetime(f"%Y-%m-%d{first[1]}%H:%M:%S{first[2]}", strict=False, cache=False)
    )
    wall[wall < -2.3e9] = np.nan  # A two-digit year, which is not ISO.
    return Times(wall, np.full(len(text), 0.0 if first[2] else np.nan))


def _other_times(text: pl.Series, date_order: str | None, name: str, serials: bool) -> Times:
    text = text.str.strip_chars().str.replace(
        r"^([0-9]+)\.0+$", "${1}"
    )  # pandas writes 20240331.0 beside a gap.
    text = spell_compact(text, name)
    wall, offset = number_times(text, serials)
    if (rows := np.flatnonzero(np.isnan(wall))).size:
        parts = text.gather(rows).str.extract_groups(_PARTS).struct.unnest()
        dates = parts["date"] + parts["year"].fill_null("")
        order = date_order or _settle_order(dates.drop_nulls().unique().sort(), name)
        clocks = parts["clock"].fill_null("0:00") + parts["half"].fill_null("")
        wall[rows] = _each_distinct(dates, lambda date: _date_seconds(date, order))
        wall[rows] += _each_distinct(clocks, clock_seconds)
        offset[rows] = _each_distinct(parts["zone"], zone_seconds)
    return Times(wall, offset)


def _each_distinct(text: pl.Series, convert: Callable[[str], float]) -> np.ndarray:
    distinct = text.drop_nulls().unique()
    values = pl.Series([convert(cell) for cell in distinct], dtype=pl.Float64)
    return (
        text.replace_strict(distinct, values, default=None, return_dtype=pl.Float64)
        .cast(pl.Float64)
        .to_numpy()
    )


def clock_seconds(clock: str) -> float:
    """Seconds since midnight of a text such as `19:30` or `7 pm`, or NaN."""
    parts = re.fullmatch(
        r"(?i)(\d{1,2})(?::([0-5]\d)(?::([0-5]\d|60)(?:\.\d+)?)?)?\s*(?:([AP])\.?M\.?)?", clock
    )
    if not parts:
        return math.nan
    hour, minute, second = (int(part or 0) for part in parts.groups()[:3])
    if hour > (12 if parts[4] else 23):
        return math.nan
    if parts[4]:
        hour = hour % 12 + 12 * (parts[4].upper() == "P")
    return 3600 * hour + 60 * minute + min(second, 59)


def _settle_order(dates: Iterable[str], name: str, fallback: str | None = None) -> str | None:
    """Whether day or month comes first in dates like 03/04/2024."""
    found = [parts for date in dates if (parts := _YEAR_LAST.fullmatch(date))]
    if fallback == "ymd" and all(len(parts[4]) == 2 for parts in found):
        return fallback
    day_first = next((parts[0] for parts in found if int(parts[1]) > 12), None)
    month_first = next((parts[0] for parts in found if int(parts[3]) > 12), None)
    if day_first and month_first:
        raise InputError(
            f"{name}: {day_first!r} has the day first, but {month_first!r} the month; use one order"
        )
    if day_first or month_first:
        return "dmy" if day_first else "mdy"
    # Dates with points are written day first everywhere.
    doubtful = next(
        (parts[0] for parts in found if int(parts[1]) != int(parts[3]) and parts[2] != "."), None
    )
    if doubtful and not fallback:
        raise InputError(
            f"{name}: does the day or the month come first in {doubtful!r}? Pass `date_order='dmy'` or mdy"
        )
    return fallback


def _date_seconds(date: str, order: str | None) -> float:
    words = [
        word
        for word in re.findall(r"[^\W\d_]+", date.lower())
        if word not in ("st", "nd", "rd", "th", *"年月日")
    ]
    words = [
        word for word in words if len(word) < 3 or not any(day.startswith(word) for day in WEEKDAYS)
    ]
    months = [
        at
        for word in words
        for at, month in enumerate(_MONTHS, 1)
        if len(word) > 2 and month.startswith(word)
    ]
    numbers = re.findall(r"\d+", date)
    if len(words) != len(months) or len(months) > 1 or len(numbers) + len(months) != 3:
        return math.nan
    year_first = len(numbers[0]) == 4 or (order == "ymd" and len(numbers[-1]) != 4)
    year = numbers.pop(0 if year_first else -1)
    if not months and not year_first and (order == "ymd" or not _YEAR_LAST.fullmatch(date)):
        return math.nan
    try:
        rest = [int(number) for number in numbers]
        month, day = (*months, *rest) if months or year_first or order == "mdy" else reversed(rest)
        century = {4: 0, 2: 2000 if int(year) < 69 else 1900}[len(year)]
        return (datetime.date(century + int(year), month, day) - _EPOCH).days * _DAY
    except (ValueError, KeyError, OverflowError):
        return math.nan
