"""When each event happened: its time, or its order's, or the rank of its order."""

import datetime
import math
import re
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from factorloom._recommend.reading.cells import CodedIds
from factorloom._recommend.reading.few_rows import FEW_ROWS, NOT_PLAIN, plain_time
from factorloom._runtime.wording import Message
from factorloom._tables import (
    Batch,
    number_of,
    time_of,
    to_numbers,
    to_times,
    try_numbers,
    try_times,
)
from factorloom.errors import InputError

_SAMPLE_ROWS = 1000
_LARGEST_SERIAL_DATE = 1e5
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_DIGITS = re.compile(r"([0-9]+)")
_TIME_OF_DAY = re.compile(r":|\dT\d|\d{9}")  # As in 19:30, 20240331T1930 or an epoch time.
_SECONDS_PER_DAY = 86_400


class TimeColumn(NamedTuple):
    """Seconds since 1970 if there is a calendar, or else positions. A missing time is NaN."""

    values: np.ndarray
    has_calendar: bool
    utc_offsets: np.ndarray | float = 0.0  # Added to the values, these give the local times.


def read_times(batch: Batch, column: str, fit_has_calendar: bool | None = None) -> TimeColumn:
    """Read a column of dates, epoch times or positions.

    For a later table, `fit_has_calendar` says which kind the fit's times were.
    """
    cells = batch.cells.get_column(column)
    if fit_has_calendar is False and (cells.dtype.is_numeric() or _are_numbers(cells, batch)):
        return TimeColumn(to_numbers(batch, column), has_calendar=False)
    if fit_has_calendar and len(cells) <= FEW_ROWS and not batch.table.options.date_order:
        try:
            seconds = [_plain_seconds(cell) for cell in cells.to_list()]
            return TimeColumn(np.array(seconds, np.float64), has_calendar=True)
        except NOT_PLAIN:
            pass
    if _are_numbers(cells, batch) and _are_positions(cells, batch):
        return TimeColumn(to_numbers(batch, column), has_calendar=False)
    times = to_times(batch, column)
    utc_offsets = np.nan_to_num(times.offset)
    return TimeColumn(times.wall - utc_offsets, has_calendar=True, utc_offsets=utc_offsets)


def are_after(times: TimeColumn, until: str, date_order: str | None) -> np.ndarray:
    """Return which times are later than the `until` option. A date includes its whole local day."""
    if not times.has_calendar:
        return times.values > _last_position(until)
    try:
        wall, offset = time_of(until, date_order)
    except InputError as error:
        raise InputError(Message("`until`: {error}", error=error)) from None
    is_whole_day = wall % _SECONDS_PER_DAY == 0 and not _TIME_OF_DAY.search(until)
    if is_whole_day:
        return times.values + times.utc_offsets >= wall + _SECONDS_PER_DAY
    return times.values > _utc_seconds(wall, offset)


def _last_position(text: str) -> float:
    position = number_of(text)
    if position is None:
        raise InputError(
            Message(
                "the times are positions and not dates, so `until` takes a number, not {text!r}",
                text=text,
            )
        )
    return position


def order_ranks(orders: CodedIds) -> np.ndarray:
    """Return the rank of each row's order, or NaN. The sort is natural: A9 comes before A10."""
    ids = orders.ids
    numbers = ids.cast(pl.Int64, strict=False)
    if numbers.null_count() == ids.null_count() and numbers.n_unique() == ids.n_unique():
        ranks = numbers.rank("dense").cast(pl.Float64).to_numpy()
    else:
        in_order = sorted(ids.drop_nulls().unique(), key=_natural_key)
        rank_of = {text: rank for rank, text in enumerate(in_order, 1)}
        ranks = np.array([rank_of.get(text, np.nan) for text in ids], np.float64)
    return ranks[orders.codes]


def basket_times(times: np.ndarray, users: CodedIds, orders: CodedIds) -> np.ndarray:
    """Give each event the earliest time among its user's events with the same order."""
    user_and_order = (orders.distinct_codes() << 32) + users.distinct_codes()
    _, basket = np.unique(user_and_order, return_inverse=True)
    earliest = np.full(len(times), np.nan)
    np.fmin.at(earliest, basket, times)
    return np.where(orders.is_missing(), times, earliest[basket])


def _plain_seconds(cell: Any) -> float:
    is_date = isinstance(cell, datetime.date) or (isinstance(cell, str) and _ISO_DATE.match(cell))
    wall, offset = time_of(cell) if is_date else plain_time(cell)
    return _utc_seconds(wall, offset)


def _utc_seconds(wall: float, offset: float) -> float:
    """A time with no zone is taken to be in UTC."""
    return wall if math.isnan(offset) else wall - offset


def _are_numbers(cells: pl.Series, batch: Batch) -> bool:
    sample = cells.drop_nulls()[:_SAMPLE_ROWS]
    if sample.is_empty() or sample.dtype.is_temporal():
        return False
    return not try_numbers(sample, batch.decimal).has_nulls()


def _are_positions(cells: pl.Series, batch: Batch) -> bool:
    """Return whether numbers are positions, and not epoch times or a spreadsheet's dates."""
    sample = cells.drop_nulls()[:_SAMPLE_ROWS]
    is_not_time = np.isnan(try_times(sample, serials=True).wall)
    if np.nanmedian(try_numbers(sample, batch.decimal).to_numpy()) < _LARGEST_SERIAL_DATE:
        return bool(is_not_time.any())  # Many positions would pass for a spreadsheet's dates.
    return bool(is_not_time.mean() > 0.5)


def _natural_key(text: str) -> tuple[list[str | tuple[int, str]], str]:
    """Runs of digits compare by their length and then as text, which is to say as numbers."""
    key: list[str | tuple[int, str]] = []
    for position, part in enumerate(_DIGITS.split(text)):
        digits = part.lstrip("0")
        key.append((len(digits), digits) if position % 2 else part)
    return key, text
