"""Numbers. Frequent values get a feature each, and the others fall into bins.

So a column of integers works whether it holds ids or a quantity.
"""

import dataclasses
import functools
import math
from bisect import bisect_left
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl

from factorloom._fm.data.outliers import find_outliers
from factorloom._fm.encoding.fields.base import (
    HIGH,
    RESERVED_LABELS,
    UNSEEN,
    Field,
    Ordering,
    is_missing_value,
)
from factorloom._fm.encoding.vocabulary import FIRST, MISSING, OTHER
from factorloom._runtime.kernel import bare_kernel, inline
from factorloom._storage import Contents
from factorloom._tables import Batch, number_of, text_of, to_numbers
from factorloom.errors import InputError

_FEW_VALUES = 16
# How often a number must occur to get its own feature. A bin serves a quantity well, but not an id.
MIN_COUNT_FOR_ID = 10
_MIN_COUNT_FOR_QUANTITY = 100
_MIN_ROWS_PER_BIN = 10
# Neighbouring values of a quantity are about equally frequent: their log counts correlate.
_QUANTITY_CORRELATION = 0.7
# With no bin to fall back on, a value can never be evicted. So such a field stops growing.
_MAX_UNBINNED_VALUES = 500
_FLOAT32_ROUNDING = 2.0**-23  # relative
_MAX_DICT_SIZE = 2**13


class Binning(NamedTuple):
    """How finely the numbers of a column are told apart."""

    bins: int = 16
    min_count_for_id: int = MIN_COUNT_FOR_ID


COARSE = Binning()


class SortedValues(NamedTuple):
    """What a binary search needs to find the frequent value that is nearest to a number."""

    order: np.ndarray  # the positions of the frequent values, from the lowest value up
    midpoints: np.ndarray  # between neighbours in that order


@dataclass(frozen=True, eq=False)
class NumberField(Field):
    """The features are MISSING, OTHER, the bins from low to high, and then the frequent values."""

    saved_kind = "numbers"

    column: str
    # Both arrays are float64. The edges rise, and a bin includes its upper edge.
    edges: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(0))
    frequent: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(0))
    # Decimals match a frequent value to float32 precision. Integers may be ids, so match exactly.
    is_decimal: bool = True
    rare_share: float = 1.0
    is_quantity: bool = False  # Its counts looked like those of a quantity, and not of ids.
    binned: bool = True  # If not, a number takes the feature of the nearest frequent value.

    def fit(
        self, numbers: np.ndarray, counts: np.ndarray, min_count: float, binning: Binning = COARSE
    ) -> Self:
        """Return the field with bins and frequent values. `numbers` are distinct and sorted."""
        is_quantity = self.is_decimal or _has_smooth_counts(numbers, counts)
        has_few_values = len(counts) <= _FEW_VALUES
        is_frequent = counts >= _count_needed(has_few_values, is_quantity, min_count, binning)
        n_rare = counts[~is_frequent].sum()
        binned = not (is_quantity and is_frequent.any() and n_rare < _MIN_ROWS_PER_BIN)
        edges = np.zeros(0)
        if binned and not is_frequent.all():
            edges = _quantile_edges(numbers[~is_frequent], counts[~is_frequent], binning.bins)
        return dataclasses.replace(
            self,
            edges=edges,
            frequent=numbers[is_frequent],
            rare_share=round(float(n_rare / max(counts.sum(), 1)), 4),
            is_quantity=is_quantity,
            binned=binned,
        )

    @property
    def role(self) -> str:
        return "number" if self.is_decimal else "integer"

    @property
    def first_frequent(self) -> int:
        """The feature of the first frequent value."""
        return FIRST + len(self.edges) + 1

    @property
    def size(self) -> int:
        return self.first_frequent + len(self.frequent)

    @property
    def tolerance(self) -> float:
        """The relative distance within which a number counts as a frequent value."""
        if not self.binned:
            return math.inf
        return _FLOAT32_ROUNDING if self.is_decimal else 0.0

    @functools.cached_property
    def sorted_frequent(self) -> SortedValues:
        order = np.argsort(self.frequent)
        return SortedValues(order, _midpoints(self.frequent[order[:-1]], self.frequent[order[1:]]))

    def label_of(self, feature: int) -> str:
        if feature < FIRST:
            return RESERVED_LABELS[feature]
        if feature >= self.first_frequent:
            return str(text_of(self.frequent.item(feature - self.first_frequent)))
        ends = [-math.inf, *self.edges, math.inf]
        bin_number = feature - FIRST
        return f"({ends[bin_number]:.8g}, {ends[bin_number + 1]:.8g}]"

    def ordering(self) -> Ordering:
        edges = self.edges
        features = np.arange(self.first_frequent, self.size)
        positions = self.frequent
        if edges.size:
            # An outer bin is placed at its edge, since all values beyond that may be frequent ones.
            bins = np.concatenate([edges[:1], _midpoints(edges[:-1], edges[1:]), edges[-1:]])
            features = np.arange(FIRST, self.size)
            positions = np.concatenate([bins, positions])
        order = np.argsort(positions, kind="stable")
        return Ordering(features[order], positions[order])

    def read_numbers(self, batch: Batch, column: str) -> np.ndarray:
        return to_numbers(batch, column)

    def encode(self, batch: Batch, column: str) -> np.ndarray:
        return self.encode_numbers(self.read_numbers(batch, column))

    def encode_numbers(self, numbers: np.ndarray) -> np.ndarray:
        numbers = np.require(numbers, np.float64, ["C", "W"])
        features = np.empty(len(numbers), np.uint32)
        order, midpoints = self.sorted_frequent
        _encode(numbers, self.edges, self.frequent, order, midpoints, self.tolerance, features)
        return features

    def encode_one(self, value: Any) -> int:
        value_type = type(value)
        if value is None or (value_type is str and not value):
            return MISSING
        # `float` is much faster than `number_of`, so it reads the values that are surely finite.
        if value_type is str:
            is_simple = value.isdecimal() and len(value) < 99
        else:
            is_simple = value_type in (int, float) and abs(value) < 1e300
        number = float(value) if is_simple else number_of(value)
        if number is None:
            if is_missing_value(value):
                return MISSING
            raise InputError(
                f"{str(value)[:60]!r} in column {self.column!r} is not a finite number"
            )

        edges, exact_features, midpoints = self._python_tables
        feature = exact_features.get(number)
        if feature:
            return feature
        # Search if a near match counts, or if the dict may not hold all the frequent values.
        if exact_features and (
            self.is_decimal or not self.binned or len(exact_features) == _MAX_DICT_SIZE
        ):
            nearest = self.sorted_frequent.order.item(bisect_left(midpoints, number))
            known = self.frequent.item(nearest)
            is_far = abs(known - number) > self.tolerance * abs(known)
            if not is_far:
                return self.first_frequent + nearest
        return FIRST + bisect_left(edges, number)

    @functools.cached_property
    def _python_tables(self) -> tuple[list[float], dict[float, int], Any]:
        """The edges, the first frequent values and the midpoints, in forms quick to search once."""
        values = self.frequent[:_MAX_DICT_SIZE].tolist()
        features = {value: feature for feature, value in enumerate(values, self.first_frequent)}
        return self.edges.tolist(), features, self.sorted_frequent.midpoints.data

    def __getstate__(self) -> dict[str, Any]:
        """Leave out the cached tables, since a memoryview cannot be pickled."""
        return {name: value for name, value in vars(self).items() if name != "_python_tables"}

    def _encodes_directly(self, cells: pl.Series) -> bool:
        return cells.dtype.is_numeric()

    def count_unknown(self, features: np.ndarray) -> int:
        if self.is_decimal:
            return 0
        is_in_bin = (features != MISSING) & (features < self.first_frequent)
        return int(np.count_nonzero(is_in_bin))

    def feature_states(self) -> np.ndarray:
        states = super().feature_states()
        holds_ids = not self.is_quantity and self.rare_share < 0.5
        if holds_ids:
            states[OTHER : self.first_frequent] = UNSEEN
            return states
        landmarks = self.edges if self.edges.size else self.frequent
        median = np.median(landmarks) if landmarks.size else np.inf
        upper_ends = np.concatenate([self.edges, [np.inf], self.frequent])
        states[FIRST:][upper_ends > median] = HIGH
        return states

    def min_count_for_new_value(self, min_count: int) -> float | None:
        is_full = not self.binned and len(self.frequent) >= _MAX_UNBINNED_VALUES
        if self.is_decimal or is_full:
            return None
        has_few_values = len(self.frequent) + len(self.edges) < _FEW_VALUES
        return _count_needed(has_few_values, self.is_quantity, min_count, COARSE)

    def fallback_features(self) -> np.ndarray:
        fallbacks = np.arange(self.size)
        if self.binned:
            fallbacks[self.first_frequent :] = FIRST + np.searchsorted(self.edges, self.frequent)
        return fallbacks

    def keep_features(self, is_kept: np.ndarray) -> Self:
        return dataclasses.replace(self, frequent=self.frequent[is_kept[self.first_frequent :]])

    def to_contents(self) -> Contents:
        return self._contents(
            {"edges": self.edges, "frequent": self.frequent},
            strict=self.is_decimal,
            rare_share=self.rare_share,
            ordered=self.is_quantity,
            binned=self.binned,
        )

    @classmethod
    def from_contents(cls, contents: Contents) -> Self:
        meta = contents.meta
        return cls(
            column=str(meta["column"]),
            edges=contents.array("edges", np.float64, None).copy(),
            frequent=contents.array("frequent", np.float64, None).copy(),
            is_decimal=bool(meta["strict"]),
            rare_share=float(meta["rare_share"]),
            is_quantity=bool(meta["ordered"]),
            binned=bool(meta["binned"]),
        )


def _count_needed(
    has_few_values: bool, is_quantity: bool, min_count: float, binning: Binning
) -> float:
    """Return how often a number must occur to get its own feature."""
    if has_few_values:
        return min_count
    return max(min_count, _MIN_COUNT_FOR_QUANTITY if is_quantity else binning.min_count_for_id)


def _has_smooth_counts(integers: np.ndarray, counts: np.ndarray) -> bool:
    """Whether neighbouring integers are about equally frequent, as they are for a quantity."""
    if len(counts) < 3:
        return False
    is_ordinary = ~find_outliers(integers) & (integers % 1 == 0)
    logs = np.log(counts[is_ordinary])
    logs -= logs.mean()
    return bool(logs[1:] @ logs[:-1] > _QUANTITY_CORRELATION * (logs @ logs))


def _quantile_edges(numbers: np.ndarray, counts: np.ndarray, max_bins: int) -> np.ndarray:
    """Return bin edges that share out the counts evenly.

    Each edge lies halfway between two values, so that rounding cannot move a value across it.
    """
    cumulative = np.cumsum(counts)
    total = cumulative[-1]
    n_bins = int(np.clip(total // _MIN_ROWS_PER_BIN, 2, max_bins))
    last_in_bin = np.unique(np.searchsorted(cumulative, total * np.arange(1, n_bins) / n_bins))
    last_in_bin = last_in_bin[last_in_bin < len(numbers) - 1]
    return _midpoints(numbers[last_in_bin], numbers[last_in_bin + 1])


def _midpoints(lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
    return lower / 2 + upper / 2  # Halving first cannot overflow.


@bare_kernel
def _encode(
    numbers: np.ndarray,
    edges: np.ndarray,
    frequent: np.ndarray,
    order: np.ndarray,
    midpoints: np.ndarray,
    tolerance: float,
    features: np.ndarray,
) -> None:
    for cell in range(len(numbers)):
        number = numbers[cell]
        features[cell] = MISSING if np.isnan(number) else FIRST + _count_below(edges, number)
        if len(frequent) and not np.isnan(number):
            nearest = order[_count_below(midpoints, number)]
            # This uses `not >`, so that infinity × 0, which is NaN, counts as a match.
            if not abs(frequent[nearest] - number) > tolerance * abs(frequent[nearest]):
                features[cell] = FIRST + len(edges) + 1 + nearest


@inline
def _count_below(ascending: np.ndarray, number: float) -> int:
    """Return how many entries are below the number, by a binary search with no branches."""
    below = 0
    remaining = len(ascending)
    while remaining > 1:
        half = remaining >> 1
        below += half * (ascending[np.uint64(below + half - 1)] < number)
        remaining -= half
    return below + (remaining == 1 and ascending[below] < number)
