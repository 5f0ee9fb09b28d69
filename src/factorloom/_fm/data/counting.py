"""Count or sample a column's values, one batch at a time."""

import dataclasses
from collections.abc import Sequence

import numpy as np
import polars as pl

from factorloom._runtime.factorize import Interner, hash_cells
from factorloom._runtime.kernel import bare_kernel
from factorloom._tables import Batch

_MIN_SAMPLE_SIZE = 100_000
_ONCE_EACH = np.empty(0, np.float64)


class CodeCounts:
    """How often each of the codes 0, 1, 2 and so on has been seen."""

    def __init__(self, n_codes: int = 0) -> None:
        self._totals = np.zeros(n_codes)
        self._n_codes = n_codes

    def add(self, codes: np.ndarray, n_codes: int, amounts: np.ndarray | None = None) -> None:
        """Count codes, which are all below `n_codes`. Each counts once, or else by its amount."""
        if n_codes > len(self._totals):
            self._totals = np.concatenate([self._totals, np.zeros(n_codes)])
        self._n_codes = n_codes
        amounts = _ONCE_EACH if amounts is None else np.require(amounts, np.float64, ["C", "W"])
        _count(self._totals, codes, amounts)

    @property
    def totals(self) -> np.ndarray:
        return self._totals[: self._n_codes]


class CellCounter:
    """Gives a code to each distinct cell of a column, exactly as it is written, and counts it."""

    def __init__(self, column: str) -> None:
        self.column = column
        self.n_cells = 0
        self.counts = CodeCounts()
        self._interner = Interner()
        self._new_cells: list[Batch] = []  # From each batch, the cells not seen before it.

    def add(self, batch: Batch, repeats: np.ndarray | None) -> np.ndarray:
        """Count a batch and return its cells' codes. Each row counts `repeats` times, or once."""
        codes, first_rows = self._interner.add(hash_cells(batch.cells.get_column(self.column)))
        if first_rows.size or not self._new_cells:
            self._new_cells.append(_detached(take_cells(batch, self.column, first_rows)))
        self.n_cells += len(codes)
        self.counts.add(codes, self._interner.size, repeats)
        return codes

    def values(self) -> Batch:
        """Return the distinct cells, each with its first line. Row i is the cell with code i."""
        parts = self._new_cells
        if len(parts) > 1:
            cells = pl.concat((part.cells for part in parts), rechunk=True)
            lines = np.concatenate([part.where.numbers for part in parts])
            origin = dataclasses.replace(parts[0].where, numbers=lines)
            self._new_cells = [Batch(cells, origin, parts[0].table)]
        return self._new_cells[0]


class StreamSample:
    """Evenly spaced items from a stream of numbers, in bounded memory."""

    def __init__(self) -> None:
        self.numbers = np.zeros(0)
        self._n_seen = 0
        self._stride = 1

    def add(self, numbers: np.ndarray) -> None:
        first = -self._n_seen % self._stride
        self.numbers = np.concatenate([self.numbers, numbers[first :: self._stride]])
        self._n_seen += len(numbers)
        while len(self.numbers) > 2 * _MIN_SAMPLE_SIZE:
            self.numbers = self.numbers[::2]
            self._stride *= 2


def count_threshold(
    counts: Sequence[np.ndarray], min_count: int, max_features: int | None
) -> float:
    """Return the lowest count, from `min_count` up, that at most `max_features` values reach."""
    if max_features is None or sum(map(len, counts)) <= max_features:
        return min_count
    first_dropped = -max_features - 1
    largest_dropped_count = np.partition(np.concatenate(counts), first_dropped)[first_dropped]
    return max(min_count, largest_dropped_count + 0.5)


def take_cells(batch: Batch, column: str, rows: np.ndarray) -> Batch:
    """Return some rows of one column as a batch, so that an error can still name their lines."""
    cells = batch.cells.get_column(column).gather(rows).to_frame()
    return Batch(cells, batch.where.take(rows), batch.table)


def _detached(cells: Batch) -> Batch:
    """Copy a column of text. Otherwise Polars keeps alive the whole batch that it came from."""
    series = cells.cells.to_series()
    if series.dtype != pl.String:
        return cells
    return Batch((series + "").to_frame(), cells.where, cells.table)


@bare_kernel
def _count(totals: np.ndarray, codes: np.ndarray, amounts: np.ndarray) -> None:
    for position in range(len(codes)):
        totals[codes[position]] += amounts[position] if len(amounts) else 1.0
