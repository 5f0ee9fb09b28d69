"""Dates and times. A column gives a weekday, and also an hour if it has a time of day."""

import calendar
import functools
import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Self

import numpy as np
import polars as pl

from factorloom._fm.data.outliers import max_outliers
from factorloom._fm.encoding.fields.base import (
    CELLS_TO_INSPECT,
    RESERVED_LABELS,
    DeclaredRole,
    Field,
    is_missing_value,
)
from factorloom._fm.encoding.vocabulary import FIRST, MISSING
from factorloom._runtime.wording import message_of
from factorloom._storage import Contents
from factorloom._tables import (
    FEW_CELLS,
    Batch,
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
_FIRST_WEEKDAY_OF_1970 = 3  # Thursday


@dataclass(frozen=True, eq=False)
class DateField(Field):
    """The hour or the weekday of a column, in local time as it is written."""

    saved_kind = "clock"

    column: str
    part: str  # "hour" or "weekday"
    compact: bool = False  # The cells are written as YYMMDDHH.
    date_order: str | None = None
    rare_share: float = 0.0

    @classmethod
    def detect(cls, batch: Batch, column: str, declared: DeclaredRole) -> Sequence[Field]:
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

    @property
    def name(self) -> str:
        return f"{self.column}.{self.part}"

    @property
    def role(self) -> str:
        return "date"

    @property
    def size(self) -> int:
        return FIRST + (24 if self.part == "hour" else 7)

    def label_of(self, feature: int) -> str:
        if feature < FIRST:
            return RESERVED_LABELS[feature]
        if self.part == "hour":
            return str(feature - FIRST)
        return calendar.day_abbr[feature - FIRST]

    def encode(self, batch: Batch, column: str) -> np.ndarray:
        series = batch.cells.get_column(column)
        if self.compact and len(series) <= FEW_CELLS and series.dtype in (pl.String, pl.Int64):
            # A small batch of a log holds only a few hours, whose features are probably cached.
            cells = series.to_list()
            features = {cell: _encode_compact_hour(self.part, cell) for cell in set(cells)}
            if None not in features.values():
                return np.fromiter(map(features.get, cells), np.uint32, len(cells))
        if self.compact:
            batch = _with_full_hours(batch, column)
        seconds = to_times(batch, column, self.date_order).wall
        return np.where(np.isnan(seconds), MISSING, self._feature_at(seconds)).astype(np.uint32)

    def encode_one(self, value: Any) -> int:
        if is_missing_value(value):
            return MISSING
        text = str(text_of(value))
        if self.compact and len(text) == 8 and text.isdecimal():
            text = f"20{text[:2]}-{text[2:4]}-{text[4:6]} {text[6:]}:00"
        try:
            seconds, _ = time_of(value if isinstance(value, datetime) else text, self.date_order)
        except InputError as error:
            raise InputError(f"column {self.column!r}: " + message_of(error)) from None
        return int(self._feature_at(seconds))

    def _feature_at(self, seconds: Any) -> Any:
        """Return the feature for seconds since 1970, given as a number or as an array."""
        if self.part == "hour":
            return FIRST + seconds // 3600 % 24
        return FIRST + (seconds // 86_400 + _FIRST_WEEKDAY_OF_1970) % 7

    def to_contents(self) -> Contents:
        return self._contents(
            {},
            part=self.part,
            compact=self.compact,
            date_order=self.date_order,
            rare_share=self.rare_share,
        )

    @classmethod
    def from_contents(cls, contents: Contents) -> Self:
        meta = contents.meta
        return cls(
            column=str(meta["column"]),
            part=str(meta["part"]),
            compact=bool(meta["compact"]),
            date_order=meta["date_order"],
            rare_share=float(meta["rare_share"]),
        )


@functools.lru_cache(4096)
def _encode_compact_hour(part: str, cell: str | int | None) -> int | None:
    """Return the feature of a cell written as YYMMDDHH, or None for any other cell."""
    if not re.fullmatch(_COMPACT_HOUR, str(cell)):
        return None
    try:
        return DateField("", part, compact=True).encode_one(cell)
    except InputError:
        return None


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
