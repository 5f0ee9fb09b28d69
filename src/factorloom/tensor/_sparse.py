"""Sparse tensors, and their cells arranged by the rows of one mode."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import coo_array

from factorloom._runtime.memory import aligned_zeros
from factorloom.errors import InputError

_LARGEST_MODE = 2**31 - 1
_LARGEST_VALUE = 1e12  # Squares and their sums must stay within float32.


class SparseTensor:
    """A tensor that is zero outside its stored cells.

    `indices` has a row for each cell and a column for each mode. `confidence` weighs each cell's squared error, and
    is positive; every cell that is not stored weighs 1.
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
        if (np.diff(np.sort(cell_keys(self._indices, self._shape))) == 0).any():
            raise InputError(
                "a cell is listed twice; add up its values first, or count events with from_events"
            )

    @classmethod
    def from_events(cls, indices: ArrayLike, shape: Sequence[int] | None = None) -> "SparseTensor":
        """The tensor that counts how often each row of `indices` occurs."""
        indices, shape = checked_indices(indices, shape)
        _, first, counts = np.unique(
            cell_keys(indices, shape), return_index=True, return_counts=True
        )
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
        return f"<SparseTensor: {len(self.values):,} cells in {' × '.join(f'{size:,}' for size in self.shape)}>"


def checked_indices(
    indices: ArrayLike, shape: Sequence[int] | None
) -> tuple[np.ndarray, tuple[int, ...]]:
    """A read-only int32 copy, and the shape that holds it."""
    indices = np.asarray(indices)
    if indices.ndim != 2 or indices.shape[1] < 2 or indices.dtype.kind not in "iu":
        raise InputError(
            "indices must be whole numbers, with a row for each cell and a column for each of 2+ modes"
        )
    least = [int(column.max(initial=0)) + 1 for column in indices.T]
    sizes = tuple(least if shape is None else map(int, shape))
    fits = len(sizes) == len(least) and all(
        a <= b <= _LARGEST_MODE for a, b in zip(least, sizes, strict=True)
    )
    if not fits or indices.min(initial=0) < 0:
        raise InputError(
            f"the indices do not lie in the shape {sizes}, or a mode has over {_LARGEST_MODE:,} rows"
        )
    indices = np.array(indices, np.int32, order="F")
    indices.flags.writeable = False
    return indices, sizes


def _checked_numbers(numbers: ArrayLike, count: int, name: str) -> np.ndarray:
    numbers = np.asarray(numbers)
    if (
        numbers.shape != (count,)
        or numbers.dtype.kind not in "biuf"
        or not (abs(numbers) <= _LARGEST_VALUE).all()
    ):
        raise InputError(
            f"{name} must hold one number for each of the {count:,} cells, within ±{_LARGEST_VALUE:g}"
        )
    numbers = numbers.astype(np.float32)
    numbers.flags.writeable = False
    return numbers


def cell_keys(indices: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    """Integers that sort as the rows of `indices` do."""
    keys, span = np.zeros(len(indices), np.int64), 1
    for column, size in zip(indices.T, shape, strict=True):
        if span * size >= 2**63:
            keys, span = np.unique(keys, return_inverse=True)[1], len(keys)
        keys, span = keys * size + column, span * size
    return keys


class SortedCells(NamedTuple):
    """Stored cells by row. A cell's design vector z is a row of a left table times a row of a right one."""

    starts: np.ndarray  # int64: where each row's cells start, and where the last stop.
    left: np.ndarray  # int32
    right: np.ndarray  # int32
    target: np.ndarray  # float32: confidence × value.
    extra: np.ndarray  # float32: confidence - 1; empty if every confidence is 1.


@dataclass(frozen=True)
class Unfolding:
    """The cells of one mode. The largest other mode is the left table; the rest are folded into the right one."""

    cells: SortedCells
    left_mode: int
    right_modes: list[int]
    combinations: (
        np.ndarray | None
    )  # The rows of `right_modes` behind each right row, unless there is just one mode.

    @classmethod
    def of(cls, tensor: SparseTensor, mode: int) -> "Unfolding":
        indices, shape, count = tensor.indices, tensor.shape, len(tensor.values)
        left, *rest = sorted(
            (other for other in range(len(shape)) if other != mode), key=lambda other: -shape[other]
        )
        if len(rest) == 1:
            right, combinations = indices[:, rest[0]], None
        else:
            keys = cell_keys(indices[:, rest], [shape[other] for other in rest])
            _, first, right = np.unique(keys, return_index=True, return_inverse=True)
            combinations = indices[first][:, rest]
        by_row = coo_array(
            (np.ones(count, bool), (indices[:, mode], np.arange(count))), (shape[mode], count)
        ).tocsr()
        order, target, extra = (
            by_row.indices,
            tensor.values[by_row.indices],
            np.zeros(0, np.float32),
        )
        if tensor.confidence is not None:
            target, extra = target * tensor.confidence[order], tensor.confidence[order] - 1
        cells = SortedCells(
            by_row.indptr.astype(np.int64),
            indices[order, left],
            right[order].astype(np.int32),
            target,
            extra,
        )
        return cls(cells, left, rest, combinations)

    def tables(self, factors: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """The left and right tables, from the padded factors of all modes."""
        if self.combinations is None:
            return factors[self.left_mode], factors[self.right_modes[0]]
        right = aligned_zeros(len(self.combinations), factors[0].shape[1])
        right.fill(1)
        for mode, rows in zip(self.right_modes, self.combinations.T, strict=True):
            right *= factors[mode][rows]
        return factors[self.left_mode], right
