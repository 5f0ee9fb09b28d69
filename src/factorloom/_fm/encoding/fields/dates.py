"""Dates and times. A column gives a field for each part of the calendar, and one for the date."""

import contextlib
import dataclasses
import functools
import math
import weakref
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Self

import numpy as np
import polars as pl

from factorloom._fm.data.counting import take_cells
from factorloom._fm.data.outliers import max_outliers
from factorloom._fm.encoding.fields.base import (
    CELLS_TO_INSPECT,
    RESERVED_LABELS,
    DeclaredRole,
    Field,
    FieldFeatures,
    Ordering,
    is_missing_value,
)
from factorloom._fm.encoding.fields.calendar_parts import CALENDAR_PARTS, date_label, day_number
from factorloom._fm.encoding.vocabulary import FIRST, MISSING
from factorloom._runtime.factorize import factorize
from factorloom._runtime.wording import message_of
from factorloom._storage import Contents
from factorloom._tables import (
    FEW_CELLS,
    Batch,
    ReadOptions,
    date_order_of,
    is_missing,
    name_key,
    text_of,
    time_of,
    to_text,
    to_times,
    try_numbers,
    try_times,
)
from factorloom._tables.times import is_time_name
from factorloom.errors import InputError

# YYMMDDHH, as in the Avazu click log.
_COMPACT_HOUR = r"^[0-9]{2}(0[1-9]|1[0-2])(0[1-9]|[12][0-9]|3[01])([01][0-9]|2[0-3])$"
# A clock, a spreadsheet's serial date with a fraction, or at least ten digits.
_HAS_TIME_OF_DAY = r":|^[0-9]{5}[.,][0-9]+$|^[0-9]{10}"
# A written date has three parts or a clock, and something that a version number lacks.
_DATE_OR_CLOCK = r"[0-9]{1,4}[-/. ]+([0-9]{1,2}|[A-Za-z]{3,9})[-/., ]+[0-9]{2,4}|[0-9]:[0-9]{2}"
_YEAR_SLASH_OR_COLON = r"[0-9]{4}|[0-9]/[0-9]|[0-9]:[0-9]"
_MIN_PARSED_SHARE = 0.95

ELAPSED = "elapsed"
# A part is used only if the training rows span this many days, so that it has something to learn.
_MIN_SPAN = {ELAPSED: 15, "day_of_month": 180, "day_of_year": 400}
_MAX_PERIODS = 1024
_MIN_ROWS_PER_PERIOD = 20

# All the fields of a column share one parse of a batch's cells.
_parsed_by_batch = weakref.WeakKeyDictionary[Batch, dict[tuple, np.ndarray]]()


@dataclass(frozen=True, eq=False)
class DateField(Field):
    """One part of a column's times, in local time as it is written.

    The part ELAPSED cuts the training dates into periods, which are single days if there are rows
    enough. Earlier dates share one more feature, and so do later ones.
    """

    saved_kind = "clock"

    column: str
    part: str  # ELAPSED, or one of `CALENDAR_PARTS`
    compact: bool = False  # The cells are written as YYMMDDHH.
    date_order: str | None = None
    rare_share: float = 0.0
    # For ELAPSED: the day before the first period, and then the last day of each.
    period_ends: tuple[int, ...] = ()

    @classmethod
    def detect(cls, batch: Batch, column: str, declared: DeclaredRole) -> Sequence[Field]:
        """Return the fields that any span of dates has. `fields_for_span` gives the others."""
        cells = batch.cells.get_column(column)
        is_declared = declared.role == "date"
        if not (is_declared or (declared.role is None and _holds_dates(cells))):
            return []
        texts = to_text(cells.drop_nulls()[:CELLS_TO_INSPECT])
        compact = _are_compact_hours(texts) and not texts.is_empty()
        shows_time = cells.dtype != pl.Date and texts.str.contains(_HAS_TIME_OF_DAY).any()
        parts = ["hour", "weekday"] if is_declared or compact or shows_time else ["weekday"]
        date_order = None if compact else date_order_of(batch, column)
        return [cls(column, part, compact, date_order) for part in parts]

    def fields_for_span(self, seconds: np.ndarray, n_rows: int) -> list[Field]:
        """Return the further fields that suit a sample of the column's times."""
        days = day_number(_whole_hours(seconds[~np.isnan(seconds)]))
        if not days.size:
            return []
        first, last = np.quantile(days, [0.01, 0.99])  # A placeholder such as 1900 does not count.
        parts = [part for part, span in _MIN_SPAN.items() if last - first >= span]
        return [
            dataclasses.replace(
                self, part=part, period_ends=_period_ends(days, n_rows) if part == ELAPSED else ()
            )
            for part in parts
        ]

    @property
    def name(self) -> str:
        return f"{self.column}.{self.part}"

    @property
    def role(self) -> str:
        return "date"

    @property
    def size(self) -> int:
        if self.part == ELAPSED:
            return FIRST + len(self.period_ends) + 1
        return FIRST + CALENDAR_PARTS[self.part].size

    def label_of(self, feature: int) -> str:
        if feature < FIRST:
            return RESERVED_LABELS[feature]
        value = feature - FIRST
        if self.part != ELAPSED:
            return CALENDAR_PARTS[self.part].label_of(value)
        ends = self.period_ends
        if value == 0:
            return f"before {date_label(ends[0] + 1)}"
        if value == len(ends):
            return f"after {date_label(ends[-1])}"
        first, last = date_label(ends[value - 1] + 1), date_label(ends[value])
        return last if first == last else f"{first} to {last}"

    def ordering(self) -> Ordering | None:
        features = np.arange(FIRST, self.size)
        if self.part == ELAPSED:
            return Ordering(features, np.array([*self.period_ends, self.period_ends[-1] + 1.0]))
        return Ordering(features, features.astype(float)) if self.part == "day_of_year" else None

    def encode_column(self, batch: Batch, column: str) -> FieldFeatures:
        return FieldFeatures(self.encode(batch, column))

    def encode(self, batch: Batch, column: str) -> np.ndarray:
        return self.encode_seconds(self.read_seconds(batch, column))

    def encode_seconds(self, seconds: np.ndarray) -> np.ndarray:
        is_missing = np.isnan(seconds)
        hours = _whole_hours(np.where(is_missing, 0, seconds))
        if self.part == ELAPSED:
            values = np.searchsorted(self.period_ends, day_number(hours))
        else:
            values = CALENDAR_PARTS[self.part].value_at(hours)
        return np.where(is_missing, MISSING, FIRST + values).astype(np.uint32)

    def encode_one(self, value: Any) -> int:
        try:
            seconds = self._seconds_of(value)
        except InputError as error:
            raise InputError(f"column {self.column!r}: " + message_of(error)) from None
        if math.isnan(seconds):
            return MISSING
        hours = int(seconds // 3600)
        if self.part == ELAPSED:
            return FIRST + bisect_left(self.period_ends, day_number(hours))
        return FIRST + CALENDAR_PARTS[self.part].value_at(hours)

    def read_seconds(self, batch: Batch, column: str) -> np.ndarray:
        """Return each cell's seconds since 1970, or NaN."""
        parsed = _parsed_by_batch.setdefault(batch, {})
        key = (column, self.compact, self.date_order)
        if key not in parsed:
            parsed[key] = self._parse_column(batch, column)
        return parsed[key]

    def _parse_column(self, batch: Batch, column: str) -> np.ndarray:
        cells = batch.cells.get_column(column)
        if len(cells) > FEW_CELLS:
            codes, first_rows = factorize(cells)
            return self._parse(take_cells(batch, column, first_rows), column)[codes]
        if self.compact and cells.dtype in (pl.String, pl.Int64):
            # A small batch of a log holds only a few hours, which are probably cached.
            values = cells.to_list()
            with contextlib.suppress(InputError):  # `_parse` names the row.
                seconds = {value: self._seconds_of(value) for value in set(values)}
                return np.fromiter(map(seconds.get, values), np.float64, len(values))
        return self._parse(batch, column)

    def _parse(self, batch: Batch, column: str) -> np.ndarray:
        if self.compact:
            batch = _with_full_hours(batch, column)
        return to_times(batch, column, self.date_order).wall

    def _seconds_of(self, value: Any) -> float:
        if isinstance(value, datetime) and not is_missing_value(value):
            return time_of(value)[0]
        return _parse_text(text_of(value), self.compact, self.date_order)

    def to_contents(self) -> Contents:
        return self._contents(
            {"period_ends": np.array(self.period_ends, np.int64)} if self.period_ends else {},
            part=self.part,
            compact=self.compact,
            date_order=self.date_order,
            rare_share=self.rare_share,
        )

    @classmethod
    def from_contents(cls, contents: Contents) -> Self:
        meta = contents.meta
        period_ends = []
        if meta["part"] == ELAPSED:
            period_ends = contents.array("period_ends", np.int64, None).tolist()
        return cls(
            column=str(meta["column"]),
            part=str(meta["part"]),
            compact=bool(meta["compact"]),
            date_order=ReadOptions(date_order=meta["date_order"]).date_order,  # This checks it.
            rare_share=float(meta["rare_share"]),
            period_ends=tuple(period_ends),
        )


def _whole_hours(seconds: np.ndarray) -> np.ndarray:
    return np.floor(seconds / 3600).astype(np.int64)


def _period_ends(days: np.ndarray, n_rows: int) -> tuple[int, ...]:
    """Cut the days into periods, each with about the same number of distinct days."""
    distinct = np.unique(days)
    n_periods = min(len(distinct), _MAX_PERIODS, max(2, n_rows // _MIN_ROWS_PER_PERIOD))
    last_days = distinct[len(distinct) * np.arange(1, n_periods + 1) // n_periods - 1]
    return (int(distinct[0]) - 1, *last_days.tolist())


@functools.lru_cache(4096)
def _parse_text(text: str | None, compact: bool, date_order: str | None) -> float:
    if text is None or is_missing_value(text):
        return math.nan
    if compact and len(text) == 8 and text.isdecimal():
        text = f"20{text[:2]}-{text[2:4]}-{text[4:6]} {text[6:]}:00"
    return time_of(text, date_order)[0]


def _with_full_hours(batch: Batch, column: str) -> Batch:
    """Rewrite YYMMDDHH as YYYYMMDDHHMM, which `to_times` reads."""
    texts = to_text(batch.cells.get_column(column))
    is_compact = texts.str.contains(_COMPACT_HOUR).fill_null(False)
    full = ("20" + texts + "00").zip_with(is_compact, texts)
    return Batch(full.alias(column).to_frame(), batch.where, batch.table)


def _holds_dates(cells: pl.Series) -> bool:
    """Guess from a column's type, name and first cells whether it holds dates."""
    if cells.dtype in (pl.Date, pl.Datetime):
        return True
    has_time_name = is_time_name(cells.name)
    if cells.dtype.is_float() and not has_time_name:
        return False
    texts = to_text(cells.drop_nulls()[:CELLS_TO_INSPECT])
    texts = texts.filter(~is_missing(texts))
    if texts.is_empty():
        return False
    if _are_compact_hours(texts) or (has_time_name and _are_numeric_dates(texts)):
        return True
    return _are_written_dates(texts)


def _are_compact_hours(texts: pl.Series) -> bool:
    return "hour" in name_key(texts.name) and _nearly_all(texts.str.contains(_COMPACT_HOUR))


def _are_numeric_dates(texts: pl.Series) -> bool:
    """Whether these are like 2024033119, or a spreadsheet's 45382.79. Epoch times do not count."""
    if not _nearly_all(try_numbers(texts).is_not_null()):
        return False
    wall_clock, utc_offset = try_times(texts)
    has_no_zone = np.isnan(utc_offset)  # An epoch time has one.
    return _nearly_all(pl.Series(np.isfinite(wall_clock) & has_no_zone))


def _are_written_dates(texts: pl.Series) -> bool:
    looks_like_date = texts.str.contains(_DATE_OR_CLOCK) & texts.str.contains(_YEAR_SLASH_OR_COLON)
    if not _nearly_all(looks_like_date):
        return False
    return any(
        np.isfinite(try_times(texts, order).wall).mean() >= _MIN_PARSED_SHARE
        for order in ("dmy", "mdy")
    )


def _nearly_all(matches: pl.Series) -> bool:
    """A few bad cells must not change a column's role. They are refused by line later."""
    return (~matches).sum() <= max_outliers(len(matches))
