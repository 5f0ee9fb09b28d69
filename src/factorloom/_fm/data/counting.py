"""Counting a column's values as its batches go by."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from factorloom._runtime.factorize import Interner, hash_cells
from factorloom._runtime.kernel import bare_kernel
from factorloom._tables import Batch
from factorloom._tables.table import Origin

_SAMPLE_SIZE = 100_000
_ONCE_EACH = np.empty(0, np.float64)


def origin_of(batch: Batch, rows: np.ndarray) -> Origin:
    """Where these rows of a batch came from."""
    numbers = batch.where.numbers
    lines = rows + numbers.start if isinstance(numbers, range) else numbers[rows]
    return Origin(batch.where.name, batch.where.unit, lines)


def rows_of(batch: Batch, column: str, rows: np.ndarray) -> Batch:
    """Some rows of one column, which can still be refused by line."""
    cells = batch.cells.get_column(column).gather(rows).to_frame()
    return Batch(cells, origin_of(batch, rows), batch.table)


class Counts:
    """How often each code has been seen, in an array that grows."""

    def __init__(self) -> None:
        self._totals, self._size = np.zeros(0), 0

    def add(self, codes: np.ndarray, size: int, amounts: np.ndarray | None = None) -> None:
        """Count codes below `size`, each once or by its amount."""
        if size > len(self._totals):
            self._totals = np.concatenate([self._totals, np.zeros(size)])
        self._size = size
        _count(
            self._totals,
            codes,
            _ONCE_EACH if amounts is None else np.require(amounts, np.float64, ["C", "W"]),
        )

    @property
    def totals(self) -> np.ndarray:
        return self._totals[: self._size]


class CellCounter:
    """The distinct cells of a column, as they are spelled, with their counts and first lines."""

    def __init__(self, column: str) -> None:
        self.column, self.cells, self.counts = column, 0, Counts()
        self._interner = Interner()
        self._parts: list[Batch] = []

    def add(self, batch: Batch, repeats: np.ndarray | None) -> np.ndarray:
        codes, firsts = self._interner.add(hash_cells(batch.cells.get_column(self.column)))
        if firsts.size or not self._parts:
            part = rows_of(batch, self.column, firsts)
            series = part.cells.to_series()
            if (
                series.dtype == pl.String
            ):  # A copy, or the few texts kept would hold on to the whole batch.
                part = Batch((series + "").to_frame(), part.where, part.table)
            self._parts.append(part)
        self.cells += len(codes)
        self.counts.add(codes, self._interner.size, repeats)
        return codes

    def values(self) -> Batch:
        """Row i is the cell with code i."""
        if len(self._parts) > 1:
            first, lines = (
                self._parts[0],
                np.concatenate([part.where.numbers for part in self._parts]),
            )
            cells = pl.concat((part.cells for part in self._parts), rechunk=True)
            self._parts = [
                Batch(cells, Origin(first.where.name, first.where.unit, lines), first.table)
            ]
        return self._parts[0]


class Sample:
    """Evenly spaced items of a stream of numbers, in bounded memory."""

    def __init__(self) -> None:
        self.numbers, self.seen, self._stride = np.zeros(0), 0, 1

    def add(self, numbers: np.ndarray) -> None:
        self.numbers = np.concatenate(
            [self.numbers, numbers[-self.seen % self._stride :: self._stride]]
        )
        self.seen += len(numbers)
        while len(self.numbers) > 2 * _SAMPLE_SIZE:
            self.numbers, self._stride = self.numbers[::2], 2 * self._stride


def count_threshold(
    counts: Sequence[np.ndarray], min_count: int, max_features: int | None
) -> float:
    """The least count, from `min_count` up, that at most `max_features` values reach."""
    if max_features is None or sum(map(len, counts)) <= max_features:
        return min_count
    return max(
        min_count, np.partition(np.concatenate(counts), -max_features - 1)[-max_features - 1] + 0.5
    )


@bare_kernel
def _count(totals: np.ndarray, codes: np.ndarray, amounts: np.ndarray) -> None:
    for position in range(len(codes)):
        totals[codes[position]] += amounts[position] if len(amounts) else 1.0
