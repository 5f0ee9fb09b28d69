"""Sparse tensors, and their cells arranged by the rows of one mode."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import coo_array

from factorloom._runtime.memory import aligned_zeros
from factorloom.errors import InputError

_MAX_ROWS = 2**31 - 1
_MAX_VALUE = 1e12  # Squares and their sums must stay within float32.


class SparseTensor:
    """A tensor that is zero outside its stored cells.

    `indices` has a row for each cell and a column for each mode. `confidence` weighs each cell's
    squared error, and is positive. Every cell that is not stored has a weight of 1.
    """

    def __init__(
        self,
        indices: ArrayLike,
        values: ArrayLike,
        shape: Sequence[int] | None = None,
        confidence: ArrayLike | None = None,
    ) -> None:
        self._indices, self._shape = checked_indices(indices, shape)
        self._values = _checked_numbers(values, len(self._indices), "values")
        self._confidence = None
        if confidence is not None:
            self._confidence = _checked_numbers(confidence, len(self._indices), "confidence")
            if (self._confidence <= 0).any():
                raise InputError("confidence must be positive")
        sorted_keys = np.sort(cell_keys(self._indices, self._shape))
        if (np.diff(sorted_keys) == 0).any():
            raise InputError(
                "a cell is listed twice; add up its values first, or count events with from_events"
            )

    @classmethod
    def from_events(cls, indices: ArrayLike, shape: Sequence[int] | None = None) -> "SparseTensor":
        """Make the tensor that counts how often each row of `indices` occurs."""
        indices, shape = checked_indices(indices, shape)
        keys = cell_keys(indices, shape)
        _, first, counts = np.unique(keys, return_index=True, return_counts=True)
        return cls(indices[first], counts, shape)

    @property
    def shape(self) -> tuple[int, ...]:
        return self._shape

    @property
    def indices(self) -> np.ndarray:
        return self._indices

    @property
    def values(self) -> np.ndarray:
        return self._values

    @property
    def confidence(self) -> np.ndarray | None:
        return self._confidence

    def __repr__(self) -> str:
        shape = " × ".join(f"{size:,}" for size in self.shape)
        return f"<SparseTensor: {len(self.values):,} cells in {shape}>"


def checked_indices(
    indices: ArrayLike, shape: Sequence[int] | None
) -> tuple[np.ndarray, tuple[int, ...]]:
    """Check indices. Return a read-only int32 copy, and the shape: by default the smallest."""
    indices = np.asarray(indices)
    if indices.ndim != 2 or indices.shape[1] < 2 or indices.dtype.kind not in "iu":
        raise InputError(
            "indices must be whole numbers, "
            "with a row for each cell and a column for each of 2+ modes"
        )
    min_sizes = [int(column.max(initial=0)) + 1 for column in indices.T]
    sizes = tuple(min_sizes if shape is None else map(int, shape))
    fits = len(sizes) == len(min_sizes) and all(
        min_size <= size <= _MAX_ROWS for min_size, size in zip(min_sizes, sizes, strict=True)
    )
    if not fits or indices.min(initial=0) < 0:
        raise InputError(
            f"the indices do not lie in the shape {sizes}, or a mode has over {_MAX_ROWS:,} rows"
        )
    indices = np.array(indices, np.int32, order="F")
    indices.flags.writeable = False
    return indices, sizes


def _checked_numbers(numbers: ArrayLike, count: int, name: str) -> np.ndarray:
    numbers = np.asarray(numbers)
    is_one_per_cell = numbers.shape == (count,) and numbers.dtype.kind in "biuf"
    if not is_one_per_cell or not (abs(numbers) <= _MAX_VALUE).all():
        raise InputError(
            f"{name} must hold one number for each of the {count:,} cells, within ±{_MAX_VALUE:g}"
        )
    numbers = numbers.astype(np.float32)
    numbers.flags.writeable = False
    return numbers


def cell_keys(indices: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    """Return one integer for each row of `indices`, which sort as the rows do."""
    keys = np.zeros(len(indices), np.int64)
    n_keys = 1
    for column, size in zip(indices.T, shape, strict=True):
        if n_keys * size >= 2**63:  # Replace the keys by their ranks, to avoid overflow.
            _, keys = np.unique(keys, return_inverse=True)
            n_keys = len(keys)
        keys = keys * size + column
        n_keys *= size
    return keys


class SortedCells(NamedTuple):
    """The stored cells, sorted by the rows of one mode.

    A cell's design vector z is a row of a left table times a row of a right table.
    """

    starts: np.ndarray  # int64: where each row's cells start, and where the last stop.
    left: np.ndarray  # int32
    right: np.ndarray  # int32
    target: np.ndarray  # float32: confidence × value.
    extra: np.ndarray  # float32: confidence - 1; empty if every confidence is 1.


@dataclass(frozen=True)
class Unfolding:
    """The tensor as one mode sees it.

    The factor of the largest other mode is the left table. The right table holds the products of
    the remaining modes' rows, for the combinations of them that occur.
    """

    cells: SortedCells
    left_mode: int
    right_modes: list[int]
    # The rows of `right_modes` behind each row of the right table. None if there is one such mode.
    combinations: np.ndarray | None

    @classmethod
    def of(cls, tensor: SparseTensor, mode: int) -> "Unfolding":
        indices, shape = tensor.indices, tensor.shape
        other_modes = [other for other in range(len(shape)) if other != mode]
        left_mode, *right_modes = sorted(other_modes, key=lambda other: -shape[other])
        if len(right_modes) == 1:
            right = indices[:, right_modes[0]]
            combinations = None
        else:
            keys = cell_keys(indices[:, right_modes], [shape[other] for other in right_modes])
            _, first, right = np.unique(keys, return_index=True, return_inverse=True)
            combinations = indices[first][:, right_modes]

        starts, order = _sort_by_row(indices[:, mode], shape[mode])
        target = tensor.values[order]
        extra = np.zeros(0, np.float32)
        if tensor.confidence is not None:
            target = target * tensor.confidence[order]
            extra = tensor.confidence[order] - 1
        cells = SortedCells(
            starts=starts,
            left=indices[order, left_mode],
            right=right[order].astype(np.int32),
            target=target,
            extra=extra,
        )
        return cls(cells, left_mode, right_modes, combinations)

    def tables(self, factors: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """Return the left and right tables, given the padded factors of all modes."""
        if self.combinations is None:
            return factors[self.left_mode], factors[self.right_modes[0]]
        right = aligned_zeros(len(self.combinations), factors[0].shape[1])
        right.fill(1)
        for mode, rows in zip(self.right_modes, self.combinations.T, strict=True):
            right *= factors[mode][rows]
        return factors[self.left_mode], right


def _sort_by_row(rows: np.ndarray, n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Return where each row's cells start, and their order. Conversion to CSR is a linear sort."""
    n_cells = len(rows)
    cells = (rows, np.arange(n_cells))
    by_row = coo_array((np.ones(n_cells, bool), cells), (n_rows, n_cells)).tocsr()
    return by_row.indptr.astype(np.int64), by_row.indices
