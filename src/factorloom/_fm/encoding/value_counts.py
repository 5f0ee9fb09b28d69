"""From the counts of a whole column's cells to its role and its field."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from factorloom._fm.data.counting import CellCounter
from factorloom._fm.data.outliers import find_outliers, max_outliers
from factorloom._fm.data.target import is_id_name
from factorloom._fm.encoding.fields import (
    COARSE,
    Binning,
    CategoryField,
    Field,
    NumberField,
    WordField,
)
from factorloom._fm.encoding.vocabulary import Vocabulary
from factorloom._runtime.wording import Message
from factorloom._tables import Batch, is_missing, to_numbers, to_text, try_numbers
from factorloom._tables.words import WORDS
from factorloom.errors import InputError

_MIN_ROWS_TO_DETECT_IDS = 20
_MIN_ROWS_TO_DETECT_SCATTERED_IDS = 2000  # With fewer, a quantity may well have no repeats.
_LOOKS_LIKE_A_CODE = r"^\s*(0[0-9]|[0-9]{16,}\s*$)"  # It has a leading zero, or too many digits.
# A column is surely text if over a quarter of its first distinct cells are not numbers.
_QUICK_CHECK_CELLS = 200
# Among decimals, words are typing errors if they are at most these shares.
_MAX_TYPO_SHARE_OF_ROWS = 0.05
_MAX_TYPO_SHARE_OF_VALUES = 0.1


@dataclass(frozen=True)
class ValueCounts:
    """A column's role, and its distinct values in sorted order with their counts."""

    column: str
    role: str  # "category", "integer", "number", or "id" if each row has its own value
    values: pl.Series  # normalised texts, or numbers
    counts: np.ndarray
    separator: str | None = None

    @property
    def field_name(self) -> str:
        return WordField(self.column).name if self.separator == WORDS else self.column

    @classmethod
    def of(
        cls, counter: CellCounter, role: str | None = None, separator: str | None = None
    ) -> Self:
        """Merge the counted cells that spell the same value. Without `role`, it is inferred."""
        cells = counter.values()
        counts = counter.counts.totals
        is_inferred = role is None
        if role is None:
            role = _infer_role(cells, counts, counter.n_cells)
        if role in ("number", "integer"):
            numbers = _read_numbers(cells, is_inferred)
            values = pl.Series(numbers, nan_to_null=True) + 0.0  # This turns -0.0 into 0.0.
        elif separator == WORDS:
            values = cells.cells.to_series()
        else:
            values = to_text(cells.cells.to_series(), cells.decimal)
        pairs = pl.DataFrame({"value": values, "count": counts}).drop_nulls()
        merged = pairs.group_by("value").sum().sort("value")
        return cls(counter.column, role, merged["value"], merged["count"].to_numpy(), separator)

    def to_field(self, min_count: float, binning: Binning = COARSE) -> Field:
        """Return a field in which values seen fewer than `min_count` times are pooled."""
        if self.role != "category":
            field = NumberField(self.column, is_decimal=self.role == "number")
            return field.fit(self.values.to_numpy(), self.counts, min_count, binning)
        is_kept = self.counts >= min_count
        rare_share = self.counts[~is_kept].sum() / max(self.counts.sum(), 1)
        field_type = WordField if self.separator == WORDS else CategoryField
        return field_type(
            column=self.column,
            values=Vocabulary(self.values.filter(is_kept)),
            separator=self.separator,
            rare_share=round(float(rare_share), 4),
        )


def _read_numbers(cells: Batch, role_is_inferred: bool) -> np.ndarray:
    try:
        return to_numbers(cells, cells.cells.columns[0])
    except InputError as error:
        if not role_is_inferred:
            raise
        template = "{error}, unlike the rest; mend it, or name the column in `categorical`"
        raise InputError(Message(template, error=error)) from None


def _infer_role(cells: Batch, counts: np.ndarray, n_rows: int) -> str:
    """Infer a role from a column's distinct cells. A few odd rows do not change the answer."""
    series = cells.cells.to_series()
    n_tolerated = max_outliers(n_rows)
    is_unique = n_rows >= _MIN_ROWS_TO_DETECT_IDS and series.count() >= n_rows - n_tolerated
    text_role = "id" if is_unique else "category"

    numbers = _numbers_if_numeric(cells, counts, n_tolerated)
    if numbers is None:
        return text_role
    has_fractions = counts[numbers % 1 > 0].sum() > n_tolerated
    if has_fractions:
        return "number"
    if is_id_name(series.name):
        return text_role
    if is_unique and (n_rows >= _MIN_ROWS_TO_DETECT_SCATTERED_IDS or _is_counter(numbers, n_rows)):
        return "id"
    return "integer"


def _is_counter(integers: np.ndarray, n_rows: int) -> bool:
    """Whether distinct integers lie about as close together as row numbers do."""
    integers = integers[~np.isnan(integers)]
    return bool(np.ptp(integers[~find_outliers(integers)]) < 2 * n_rows)


def _numbers_if_numeric(cells: Batch, counts: np.ndarray, n_tolerated: int) -> np.ndarray | None:
    """Return the cells as numbers, with NaN for any word. Return None for a column of text."""
    series = cells.cells.to_series()
    if series.dtype.is_float():
        return try_numbers(series).to_numpy()
    if not (series.dtype.is_numeric() or series.dtype == pl.String):
        return None
    if len(series) > _QUICK_CHECK_CELLS:
        first_numbers = try_numbers(series[:_QUICK_CHECK_CELLS], cells.decimal)
        if first_numbers.null_count() > _QUICK_CHECK_CELLS / 4:
            return None
    is_code = series.cast(pl.String).str.contains(_LOOKS_LIKE_A_CODE).fill_null(False)
    if counts[is_code.to_numpy()].sum() > n_tolerated:
        return None

    numbers = try_numbers(series, cells.decimal)
    if not numbers.count():
        return None
    is_word = (numbers.is_null() & ~is_missing(series)).to_numpy()
    n_word_rows = counts[is_word].sum()
    # A few words among decimals are typing errors, which are refused by line later. Among integers
    # they may be ids like the others.
    are_typos = (
        n_word_rows <= _MAX_TYPO_SHARE_OF_ROWS * counts.sum()
        and is_word.sum() <= _MAX_TYPO_SHARE_OF_VALUES * numbers.count()
        and (numbers != numbers.floor()).any()
    )
    return numbers.to_numpy() if n_word_rows <= n_tolerated or are_typos else None
