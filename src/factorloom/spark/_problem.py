"""The tensor engine's sweeps, with each mode's rows solved on the executors."""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Any

import numpy as np
from pyspark import RDD, SparkContext, StorageLevel

from factorloom._runtime.vectors import padded
from factorloom.tensor._problem import Mode, Problem
from factorloom.tensor._rows import Design, RowSystems
from factorloom.tensor._sparse import SortedCells

_MAX_BLOCK_CELLS = 5_000_000


class SparkProblem(Problem):
    """A tensor problem whose cells stay on the executors, in blocks of rows.

    Each step sends out the factors, and brings one of them back. A graph affects a row only
    through its degree and the pull of its neighbours, so the executors need no graph.
    """

    def __init__(self, context: SparkContext, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._blocks = {mode: _distribute(context, mode.unfolding.cells) for mode in self.modes}

    def solve_rows(self, mode: Mode, pull: np.ndarray) -> None:
        blocks = self._blocks[mode]
        gram = self.gram_without(mode)
        design = self.design(mode)
        shifts = mode.degrees + np.float32(self.l2)
        shared = blocks.context.broadcast((design.left, design.right, mode.factor, shifts, pull))

        def solve(part: Iterable[tuple[slice, SortedCells]]) -> Iterator[tuple[slice, np.ndarray]]:
            left, right, factor, shift, pulls = shared.value
            left = padded(left)
            right = padded(right)
            for rows, cells in part:
                solved = padded(factor[rows])
                block_design = Design(cells, left, right)
                systems = RowSystems(block_design, gram, shift[rows], padded(pulls[rows]))
                systems.solve(solved, 0, len(solved))
                yield rows, solved

        for rows, solved in blocks.mapPartitions(solve).collect():
            mode.factor[rows] = solved
        shared.destroy()
        self.update(mode, lambda start, stop: None)  # This recomputes the factor's Gram matrix.

    def close(self) -> None:
        for blocks in self._blocks.values():
            blocks.unpersist()


def _distribute(context: SparkContext, cells: SortedCells) -> RDD:
    """Return an RDD of ranges of rows, each with its cells. The ranges take similar work."""
    n_blocks = max(context.defaultParallelism, len(cells.left) // _MAX_BLOCK_CELLS)
    work_before_row = cells.starts + np.arange(len(cells.starts))
    even_shares = np.linspace(0, work_before_row[-1], n_blocks + 1)
    bounds = np.unique(np.searchsorted(work_before_row, even_shares)).tolist()
    blocks = []
    for start, stop in pairwise(bounds):
        first_cell = cells.starts[start]
        arrays = [array[first_cell : cells.starts[stop]] for array in cells[1:]]
        block_cells = SortedCells(cells.starts[start : stop + 1] - first_cell, *arrays)
        blocks.append((slice(start, stop), block_cells))
    numbered = context.parallelize(list(enumerate(blocks)), len(blocks))
    # Without this shuffle, the cells would be sent again with every later task.
    shuffled = numbered.partitionBy(len(blocks), int)
    return shuffled.values().persist(StorageLevel.MEMORY_AND_DISK)
