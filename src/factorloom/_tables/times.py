"""Reading cells as times.

A text is cut into its date, its time of day and its zone, and each distinct part is parsed once.
"""

import datetime
import math
import re
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from factorloom._tables.dates import clock_seconds, date_seconds, infer_date_order
from factorloom._tables.numbers import first_invalid_row
from factorloom._tables.table import Batch, name_words
from factorloom._tables.text import text_of, to_text
from factorloom._tables.time_numbers import (
    expand_compact_date,
    expand_compact_dates,
    parse_numeric_time,
    parse_numeric_times,
)
from factorloom._tables.zones import offset_at, offsets_at, zone_named, zone_seconds
from factorloom.errors import InputError

# The last group is for `Tue Apr 03 18:00:09 +0000 2012`, in which the year follows the zone.
_TIME_PARTS = (
    r"(?i)^(?P<date>[^:]*?)"
    r"(?:(?:T|,? +|,? at |_)(?P<clock>[0-9]{1,2}:[0-9]{2}(?::[0-9]{2})?)(?:[.,][0-9]+)?"
    r"\s*(?P<am_pm>[AP]\.?M\.?)?"
    r" *(?P<zone>Z|UTC|GMT|(?:UTC|GMT)?[+-][01]?[0-9](?::?[0-5][0-9])?)?"
    r"(?P<year> [0-9]{4})?)?$"
)
_MAX_TEXT_LENGTH = 100  # Matching a longer text could take quadratic time.
_ISO_TIME = re.compile(r"\d{4}-\d\d-\d\d(?P<separator>[T ])\d\d:\d\d:\d\d(?P<zone>Z|\+00:?00|)")
_YEAR_LAST_DATE = r"^([0-9]{1,2}[-/.] ?[0-9]{1,2}[-/.] ?(?:[0-9]{4}|[0-9]{2}))"
_SECONDS_AT_1897 = -2.3e9

# Words in the names of columns: those that suggest a point in time, and those for an amount.
_TIME_WORD = re.compile(
    r"\b(?:check ?in|click|created?|end|event|local|order|start|utc|visit)?"
    r"(?:time|date|datetime|timestamp)\b"
    r"|\b(?:ts|dt|when|datetaken|created|updated)\b|ed ?(?:at|on)$|. at$"
)
_AMOUNT_WORD = re.compile(
    r"\b(?:avg|count|delta|diff|duration|dwell|elapsed|id|in|lead|life|load|mean|micros|millis"
    r"|mins?|minutes|ms|num|per|play|response|run|secs?|seconds|session|since|spent|sum|to|total"
    r"|until|wait|watch|zone)\b|\b(?:of|on) ."
)


class Times(NamedTuple):
    """A column of times, in whole seconds as float64."""

    wall: np.ndarray  # What the local clock showed, counted from 1970. NaN for a missing time.
    offset: np.ndarray  # How far that clock was ahead of UTC. NaN for a time with no zone.


def is_time_name(name: str) -> bool:
    """Whether a column is named as a point in time, like `created_at` and unlike `dwell_time`."""
    words = " ".join(name_words(name))
    words = re.sub(r"\bcheck(ed)? in\b", "checkin", words)
    return bool(_TIME_WORD.search(words)) and not _AMOUNT_WORD.search(words)


def time_of(value: Any, date_order: str | None = None) -> tuple[float, float]:
    """Return the wall clock and the offset of one time, as in `Times`. Raise if it is not one."""
    text = text_of(value) or ""
    if text and isinstance(value, datetime.datetime):
        zone = zone_named(str(value.tzinfo))
        if zone:
            instant = math.floor(value.timestamp())
            offset = offset_at(instant, zone)
            return instant + offset, offset
    wall, offset = _parse_time(text, date_order)
    if math.isnan(wall):
        raise InputError(
            f"{text[:60]!r} is not a date and time; "
            "write it like 2024-03-31T19:30 or 2024-03-31T19:30Z"
        )
    return wall, offset


def _parse_time(text: str, date_order: str | None) -> tuple[float, float]:
    """Return what `try_times` gives for one cell, without the cost of a series."""
    if len(text) > _MAX_TEXT_LENGTH:
        return math.nan, math.nan
    text = expand_compact_date(text, "the time")
    wall, offset = parse_numeric_time(text)
    parts = re.match(_TIME_PARTS, text)
    if parts is None or not math.isnan(wall):
        return wall, offset
    date = parts["date"] + (parts["year"] or "")
    clock = (parts["clock"] or "0:00") + (parts["am_pm"] or "")
    order = date_order or infer_date_order([date], "the time")
    return date_seconds(date, order) + clock_seconds(clock), zone_seconds(parts["zone"] or "")


def to_times(batch: Batch, column: str, date_order: str | None = None) -> Times:
    """Return a column as times. A cell that is neither missing nor a time is refused by line.

    `date_order` is used only if neither the table's options nor the cells give the order.
    """
    series = batch.cells.get_column(column)
    order = batch.table.options.date_order
    if date_order:
        order = date_order_of(batch, column, date_order)
    times = try_times(series, order, _describe_column(batch, column), serials=True)
    row = first_invalid_row(series, pl.Series(np.isnan(times.wall)))
    if row is not None:
        reason = "is not a date and time, such as 2024-03-31 19:30, nor epoch seconds"
        raise batch.refuse(row, column, reason)
    return times


def date_order_of(batch: Batch, column: str, fallback: str | None = None) -> str | None:
    """Return the order of dates like 03/04/2024: from the options, the cells or else `fallback`.

    This raises if the order matters and none of those gives it.
    """
    series = batch.cells.get_column(column)
    if batch.table.options.date_order:
        return batch.table.options.date_order
    if series.dtype.is_temporal() or series.dtype.is_numeric():
        return fallback
    dates = to_text(series).str.extract(_YEAR_LAST_DATE)
    return infer_date_order(_distinct(dates), _describe_column(batch, column), fallback)


def try_times(
    series: pl.Series, date_order: str | None = None, name: str = "the times", serials: bool = False
) -> Times:
    """Return each cell's time, or NaN.

    Without `date_order`, the whole column must show whether the day or the month comes first, or
    this raises an error that starts with `name`. A number such as 45382.79 is read as a
    spreadsheet's serial date with `serials`, or if the series is named as a time.
    """
    if series.dtype.is_temporal() and series.dtype not in (pl.Time, pl.Duration):
        return _typed_times(series)
    text = series if series.dtype == pl.String else to_text(series)
    times = _iso_times(text)
    unread = np.flatnonzero(np.isnan(times.wall) & text.is_not_null().to_numpy())
    if unread.size:
        serials = serials or is_time_name(series.name)
        others = _other_times(text.gather(unread), date_order, name, serials)
        times.wall[unread] = others.wall
        times.offset[unread] = others.offset
    return times


def _describe_column(batch: Batch, column: str) -> str:
    return f"{batch.table.name}, column {column!r}"


def _distinct(texts: pl.Series) -> pl.Series:
    return texts.drop_nulls().unique().sort()


def _epoch_seconds(datetimes: pl.Series) -> np.ndarray:
    return datetimes.dt.epoch("s").cast(pl.Float64).to_numpy(writable=True)


def _typed_times(series: pl.Series) -> Times:
    seconds = _epoch_seconds(series)
    zone = getattr(series.dtype, "time_zone", None)
    if zone is None:
        return Times(seconds, np.full(len(series), np.nan))
    offset = offsets_at(seconds, zone)
    return Times(seconds + offset, offset)


def _iso_times(text: pl.Series) -> Times:
    """Read quickly the cells that are like the first, if that is ISO 8601 in UTC or no zone."""
    first = _ISO_TIME.fullmatch(str(text.drop_nulls().first()))
    if not first:
        return Times(np.full(len(text), np.nan), np.full(len(text), np.nan))
    layout = f"%Y-%m-%d{first['separator']}%H:%M:%S{first['zone']}"
    wall = _epoch_seconds(text.str.to_datetime(layout, strict=False, cache=False))
    wall[wall < _SECONDS_AT_1897] = np.nan  # Polars took a year of two digits literally.
    offset = 0.0 if first["zone"] else np.nan
    return Times(wall, np.full(len(text), offset))


def _other_times(text: pl.Series, date_order: str | None, name: str, serials: bool) -> Times:
    # pandas writes 20240331 as 20240331.0 if its column has a missing value.
    text = text.str.strip_chars().str.replace(r"^([0-9]+)\.0+$", "${1}")
    text = expand_compact_dates(text, name)
    wall, offset = parse_numeric_times(text, serials)
    unread = np.flatnonzero(np.isnan(wall))
    if unread.size:
        parts = text.gather(unread).str.extract_groups(_TIME_PARTS).struct.unnest()
        dates = parts["date"] + parts["year"].fill_null("")
        clocks = parts["clock"].fill_null("0:00") + parts["am_pm"].fill_null("")
        order = date_order or infer_date_order(_distinct(dates), name)
        wall[unread] = _map_distinct(dates, lambda date: date_seconds(date, order))
        wall[unread] += _map_distinct(clocks, clock_seconds)
        offset[unread] = _map_distinct(parts["zone"], zone_seconds)
    return Times(wall, offset)


def _map_distinct(text: pl.Series, convert: Callable[[str], float]) -> np.ndarray:
    """Convert each cell, calling `convert` once for each distinct one. A null gives NaN."""
    distinct = text.drop_nulls().unique()
    values = pl.Series([convert(cell) for cell in distinct], dtype=pl.Float64)
    converted = text.replace_strict(distinct, values, default=None, return_dtype=pl.Float64)
    return converted.cast(pl.Float64).to_numpy()
