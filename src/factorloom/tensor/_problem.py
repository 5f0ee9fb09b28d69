"""The objective, and the factors that a solver improves."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from factorloom._runtime.memory import aligned_zeros
from factorloom._runtime.threads import Workers
from factorloom._runtime.vectors import padded
from factorloom.tensor._graph import Graph, pull_rows
from factorloom.tensor._rows import CG_STEPS, Design, RowSystems, stored_loss
from factorloom.tensor._sparse import SparseTensor, Unfolding

_CHUNK_WORK = 12_000_000  # The multiplications that are worth waking a thread for.
_MAX_CHUNKS = 256


def _split_rows(starts: np.ndarray, row_cost: int, cell_cost: int) -> list[tuple[int, int]]:
    """Split rows into chunks of about equal work.

    The chunks do not depend on the number of threads, so neither does the result of a fit.
    """
    work = starts * cell_cost + np.arange(len(starts)) * row_cost
    n_pairs = min(int(work[-1]) // (2 * _CHUNK_WORK), _MAX_CHUNKS // 2)
    n_chunks = max(2 * n_pairs, 1)
    cuts = np.unique(np.searchsorted(work, np.linspace(0, work[-1], n_chunks + 1)))
    return list(pairwise(cuts.tolist()))


class Mode:
    """One mode's cells, graph and padded factor F.

    It also keeps two products of the factor: `gram` is Fᵀ F, and `pull` is A F, where A is the
    graph's adjacency matrix. `Problem.update` renews the first, and `Problem.measure` the second.
    """

    def __init__(self, unfolding: Unfolding, graph: Graph | None, start: np.ndarray) -> None:
        self.unfolding = unfolding
        self.graph = graph
        self.rank = start.shape[1]
        self.factor = padded(start)
        n_rows, width = self.factor.shape

        n_passes = CG_STEPS + 1 if len(unfolding.cells.extra) else 1
        cell_cost = n_passes * width
        self.chunks = _split_rows(unfolding.cells.starts, cell_cost * self.rank, cell_cost)
        self.gram: Any = sum(self.partial_gram(*chunk) for chunk in self.chunks)

        if graph is None:
            self.degrees = np.zeros(n_rows, np.float32)
            self.pull = aligned_zeros(0, width)
        else:
            self.degrees = graph.degrees
            self.pull = aligned_zeros(n_rows, width)
            self._graph_chunks = _split_rows(graph.starts, width, width)

    def partial_gram(self, start: int, stop: int) -> np.ndarray:
        rows = self.factor[start:stop]
        return (rows.T @ rows)[: self.rank, : self.rank].astype(np.float64)

    def pull_tasks(self, factor: np.ndarray, out: np.ndarray) -> list[Callable[[], float]]:
        """Return tasks that write A × factor. Their results add up to tr(factorᵀ L factor)."""
        if self.graph is None:
            return []
        return [
            partial(pull_rows, self.graph, factor, start, stop, out)
            for start, stop in self._graph_chunks
        ]


class Problem:
    """The objective of `fit_cp`, at the present factors of all modes."""

    def __init__(
        self,
        tensor: SparseTensor,
        graphs: Mapping[int, Any],
        l2: float,
        start: Sequence[np.ndarray],
        workers: Workers,
    ) -> None:
        self.l2 = l2
        self.workers = workers
        # The part of the loss that needs the stored cells, if it is known for the present factors.
        self._stored_loss: float | None = None

        def make_mode(mode: int) -> Mode:
            graph = Graph.of(graphs[mode], tensor.shape[mode]) if mode in graphs else None
            return Mode(Unfolding.of(tensor, mode), graph, start[mode])

        self.modes = workers.map(make_mode, range(len(tensor.shape)))
        squares = np.square(tensor.values, dtype=np.float64)
        weighted = squares.sum() if tensor.confidence is None else squares @ tensor.confidence
        self.loss_at_zero = 0.5 * float(weighted)

    def design(self, mode: Mode) -> Design:
        left, right = mode.unfolding.tables([other.factor for other in self.modes])
        return Design(mode.unfolding.cells, left, right)

    def systems(self, mode: Mode, pull: np.ndarray) -> RowSystems:
        """Return the linear systems of a mode's rows, with this pull from their neighbours."""
        shift = mode.degrees + np.float32(self.l2)
        return RowSystems(self.design(mode), self.gram_without(mode), shift, pull)

    def gram_without(self, mode: Mode) -> np.ndarray:
        """Return the element-wise product of the other modes' Gram matrices."""
        return np.prod([other.gram for other in self.modes if other is not mode], axis=0)

    def solve_rows(self, mode: Mode, pull: np.ndarray) -> None:
        """Move each of a mode's rows to the solution of its system."""
        self.update(mode, partial(self.systems(mode, pull).solve, mode.factor))

    def update(self, mode: Mode, change: Callable[[int, int], float | None]) -> None:
        """Call `change(start, stop)` on every chunk of a factor's rows, and renew its Gram matrix.

        `change` may return the new stored loss of its rows, which saves `measure` a pass.
        """

        def update_chunk(chunk: tuple[int, int]) -> tuple[float | None, np.ndarray]:
            return change(*chunk), mode.partial_gram(*chunk)

        losses, grams = zip(*self.workers.map(update_chunk, mode.chunks), strict=True)
        mode.gram = sum(grams)
        self._stored_loss = None if None in losses else sum(losses)

    def run(self, tasks: list[Callable[[], Any]]) -> list[Any]:
        return self.workers.map(lambda task: task(), tasks)

    def measure(self) -> float:
        """Return the objective. The same pass over each graph also renews its mode's pull."""
        if self._stored_loss is None:
            self._stored_loss = self._compute_stored_loss()
        roughness = 0.0
        for mode in self.modes:
            roughness += sum(self.run(mode.pull_tasks(mode.factor, mode.pull)))
        grams = [mode.gram for mode in self.modes]
        squared_predictions = np.prod(grams, axis=0).sum()
        squared_factors = sum(np.trace(gram) for gram in grams)
        squares = squared_predictions + self.l2 * squared_factors + roughness
        return float(self.loss_at_zero + self._stored_loss + squares / 2)

    def _compute_stored_loss(self) -> float:
        mode = self.modes[0]
        design = self.design(mode)
        losses = self.workers.map(
            lambda chunk: stored_loss(design, mode.factor, *chunk), mode.chunks
        )
        return sum(losses)
