"""From the counts of a column's distinct cells to its role and its field."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from factorloom._fm.data.outliers import find_outliers, max_outliers
from factorloom._fm.data.target import is_id_name
from factorloom._fm.encoding.fields import CategoryField, Field, NumberField
from factorloom._fm.encoding.vocabulary import Vocabulary
from factorloom._tables import Batch, is_missing, to_numbers, to_text, try_numbers
from factorloom.errors import InputError

BINS = 16
# How often a number must occur to get a feature of its own. A quantity is well served by its bin; an id is not.
MIN_COUNT_FOR_ID, _FREQUENT_QUANTITY = 10, 100
_SMOOTH = 0.7  # A quantity's neighbouring values are about equally frequent: their log counts correlate this well.
_LEAST_IN_A_BIN = 10
_MOST_UNBINNED = 500  # With no bin to fall back on, a value can never be evicted.
_ROWS_TO_SPOT_AN_ID = 20
_ROWS_TO_SPOT_A_NUMERIC_ID = 2000
_NOT_A_QUANTITY = r"^\s*(0[0-9]|[0-9]{16,}\s*$)"


@dataclass(frozen=True)
class ValueCounts:
    """A column's role, and its distinct values (texts, or numbers) in rising order with their counts."""

    column: str
    role: str  # category, integer, number, or id: unique for each row
    values: pl.Series
    counts: np.ndarray
    separator: str | None = None

    @classmethod
    def of(
        cls,
        cells: Batch,
        counts: np.ndarray,
        rows: int,
        role: str | None = None,
        separator: str | None = None,
    ) -> "ValueCounts":
        """`cells` has one column, of cells as they are spelled. Without a `role`, the cells decide it."""
        series = cells.cells.to_series()
        role, inferred = role or _infer_role(cells, counts, rows), not role
        if role in ("number", "integer"):
            values = pl.Series(_numbers_in(cells, inferred), nan_to_null=True) + 0.0
        else:
            values = to_text(series, cells.decimal)
        merged = (
            pl.DataFrame({"value": values, "count": counts})
            .drop_nulls()
            .group_by("value")
            .sum()
            .sort("value")
        )
        return cls(series.name, role, merged["value"], merged["count"].to_numpy(), separator)

    def to_field(self, min_count: float) -> Field:
        if self.role == "category":
            kept = self.counts >= min_count
            return CategoryField(
                self.column,
                Vocabulary(self.values.filter(kept)),
                self.separator,
                0,
                self._share(~kept),
            )
        numbers, kept = self.values.to_numpy(), self._frequent(min_count)
        ordered = self._is_quantity()
        binned = not (ordered and kept.any() and self.counts[~kept].sum() < _LEAST_IN_A_BIN)
        edges = (
            _bin_edges(numbers[~kept], self.counts[~kept])
            if binned and not kept.all()
            else np.zeros(0)
        )
        return NumberField(
            self.column,
            edges,
            numbers[kept],
            self.role == "number",
            self._share(~kept),
            ordered,
            binned,
        )

    def _frequent(self, min_count: float) -> np.ndarray:
        return self.counts >= _least_count(len(self.counts) <= BINS, self._is_quantity(), min_count)

    def _is_quantity(self) -> bool:
        if self.role == "number" or len(self.counts) < 3:
            return self.role == "number"
        numbers = self.values.to_numpy()
        logs = np.log(self.counts[~find_outliers(numbers) & (numbers % 1 == 0)])
        logs -= logs.mean()
        return bool(logs[1:] @ logs[:-1] > _SMOOTH * (logs @ logs))

    def _share(self, chosen: np.ndarray) -> float:
        return round(float(self.counts[chosen].sum() / max(self.counts.sum(), 1)), 4)


def _least_count(few: bool, quantity: bool, min_count: float) -> float:
    return (
        min_count if few else max(min_count, _FREQUENT_QUANTITY if quantity else MIN_COUNT_FOR_ID)
    )


def count_to_join(field: Field, min_count: int) -> float | None:
    """How often a new value must be seen to get a feature of its own. None if the field takes no more."""
    if isinstance(field, CategoryField):
        return None if field.buckets else min_count
    if (
        not isinstance(field, NumberField)
        or field.is_decimal
        or not (field.binned or len(field.frequent) < _MOST_UNBINNED)
    ):
        return None
    return _least_count(len(field.frequent) + len(field.edges) < BINS, field.is_quantity, min_count)


def _bin_edges(numbers: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Edges that share the counts evenly, each halfway to the next value so that rounding cannot cross it."""
    reached = np.cumsum(counts)
    bins = int(np.clip(reached[-1] // _LEAST_IN_A_BIN, 2, BINS))
    lasts = np.unique(np.searchsorted(reached, reached[-1] * np.arange(1, bins) / bins))
    lasts = lasts[lasts < len(numbers) - 1]
    return numbers[lasts] / 2 + numbers[lasts + 1] / 2


def _numbers_in(cells: Batch, inferred: bool) -> np.ndarray:
    try:
        return to_numbers(cells, cells.cells.columns[0])
    except InputError as error:
        if not inferred:
            raise
        raise InputError(
            f"{error}, unlike the rest; mend it, or name the column in `categorical`"
        ) from None


def _infer_role(cells: Batch, counts: np.ndarray, rows: int) -> str:
    """A few stray rows settle nothing."""
    series, strays = cells.cells.to_series(), max_outliers(rows)
    unique = series.count() >= rows - strays and rows >= _ROWS_TO_SPOT_AN_ID
    numbers = _as_numbers(cells, counts, strays)
    whole = numbers is not None and counts[numbers % 1 > 0].sum() <= strays
    if numbers is None or (whole and is_id_name(series.name)):
        return "id" if unique else "category"
    if not whole:
        return "number"
    if not unique:
        return "integer"
    numbers = numbers[~np.isnan(numbers)]
    return (
        "id"
        if rows >= _ROWS_TO_SPOT_A_NUMERIC_ID or np.ptp(numbers[~find_outliers(numbers)]) < 2 * rows
        else "integer"
    )


def _as_numbers(cells: Batch, counts: np.ndarray, strays: int) -> np.ndarray | None:
    """The cells as numbers or NaN, if the column is one of numbers."""
    series = cells.cells.to_series()
    if series.dtype.is_float():
        return try_numbers(series).to_numpy()
    if not (series.dtype.is_numeric() or series.dtype == pl.String):
        return None
    if len(series) > 200 and try_numbers(series[:200], cells.decimal).null_count() > 50:
        return None
    if (
        counts[
            series.cast(pl.String).str.contains(_NOT_A_QUANTITY).fill_null(False).to_numpy()
        ].sum()
        > strays
    ):
        return None
    numbers = try_numbers(series, cells.decimal)
    words = (numbers.is_null() & ~is_missing(series)).to_numpy()
    # Some words among decimals are slips, to be refused by line. Among integers they may be ids like the others.
    slips = counts[words].sum() <= 0.05 * counts.sum() and words.sum() <= 0.1 * numbers.count()
    fits = counts[words].sum() <= strays or (slips and (numbers != numbers.floor()).any())
    return numbers.to_numpy() if fits and numbers.count() else None


from factorloom._fm.encoding.fields import DateField

CategoryField.min_count_for_new_value = NumberField.min_count_for_new_value = (
    DateField.min_count_for_new_value
) = count_to_join
