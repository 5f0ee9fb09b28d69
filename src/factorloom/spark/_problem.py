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

_MOST_BLOCK_CELLS = 5_000_000


class SparkProblem(Problem):
    """The cells stay on the executors in blocks of rows. A step sends out the factors, and brings one of them back.

    A graph reaches a row only as its degree and its neighbours' pull, so the executors need no graph.
    """

    def __init__(self, context: SparkContext, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._blocks = {mode: _blocks(context, mode.unfolding.cells) for mode in self.modes}

    def solve_rows(self, mode: Mode, pull: np.ndarray) -> None:
        blocks, gram = self._blocks[mode], self.gram_without(mode)
        shipped = blocks.context.broadcast(
            (*self.design(mode)[1:], mode.factor, mode.degrees + np.float32(self.l2), pull)
        )

        def solve(owned: Iterable[tuple[slice, SortedCells]]) -> Iterator[tuple[slice, np.ndarray]]:
            left, right, factor, shift, pulls = shipped.value
            left, right = padded(left), padded(right)
            for rows, cells in owned:
                solved, systems = (
                    padded(factor[rows]),
                    RowSystems(Design(cells, left, right), gram, shift[rows], padded(pulls[rows])),
                )
                systems.solve(solved, 0, len(solved))
                yield rows, solved

        for rows, solved in blocks.mapPartitions(solve).collect():
            mode.factor[rows] = solved
        shipped.destroy()
        self.update(mode, lambda start, stop: None)

    def close(self) -> None:
        for blocks in self._blocks.values():
            blocks.unpersist()


def _blocks(context: SparkContext, cells: SortedCells) -> RDD:
    """Ranges of rows with like numbers of cells, each with its cells."""
    count = max(context.defaultParallelism, len(cells.left) // _MOST_BLOCK_CELLS)
    work = cells.starts + np.arange(len(cells.starts))
    blocks = []
    for start, stop in pairwise(
        np.unique(np.searchsorted(work, np.linspace(0, work[-1], count + 1))).tolist()
    ):
        first, last = cells.starts[start], cells.starts[stop]
        own = SortedCells(
            cells.starts[start : stop + 1] - first, *(array[first:last] for array in cells[1:])
        )
        blocks.append((slice(start, stop), own))
    # The shuffle keeps the cells out of every later task's description.
    numbered = context.parallelize(list(enumerate(blocks)), len(blocks)).partitionBy(
        len(blocks), int
    )
    return numbered.values().persist(StorageLevel.MEMORY_AND_DISK)
