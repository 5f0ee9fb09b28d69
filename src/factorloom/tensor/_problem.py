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

_PIECE_WORK = 12_000_000  # Multiplications worth waking a thread for: about a millisecond.
_MOST_PIECES = 256


def _pieces(starts: np.ndarray, row_cost: int, item_cost: int) -> list[tuple[int, int]]:
    """Ranges of rows with like work. They do not depend on the number of threads, so neither does the result."""
    work = starts * item_cost + np.arange(len(starts)) * row_cost
    count = 2 * min(int(work[-1]) // (2 * _PIECE_WORK), _MOST_PIECES // 2) or 1
    cuts = np.unique(np.searchsorted(work, np.linspace(0, work[-1], count + 1)))
    return list(pairwise(cuts.tolist()))


class Mode:
    """One mode's cells, graph and padded factor, with what is kept in step with that factor."""

    def __init__(self, unfolding: Unfolding, graph: Graph | None, start: np.ndarray) -> None:
        self.unfolding, self.graph, self.rank = unfolding, graph, start.shape[1]
        self.factor = padded(start)
        rows, width = self.factor.shape
        passes = CG_STEPS + 1 if len(unfolding.cells.extra) else 1
        self.pieces = _pieces(unfolding.cells.starts, passes * width * self.rank, passes * width)
        self.gram: Any = sum(self.partial_gram(*piece) for piece in self.pieces)
        self.degrees = np.zeros(rows, np.float32) if graph is None else graph.degrees
        self.pull = aligned_zeros(
            0 if graph is None else rows, width
        )  # A F, as of the last `Problem.measure`.
        self._graph_pieces = [] if graph is None else _pieces(graph.starts, width, width)

    def partial_gram(self, start: int, stop: int) -> np.ndarray:
        rows = self.factor[start:stop]
        return (rows.T @ rows)[: self.rank, : self.rank].astype(np.float64)

    def pull_tasks(self, factor: np.ndarray, out: np.ndarray) -> list[Callable[[], float]]:
        """Calls that together write A × factor; their results add up to tr(factorᵀ L factor)."""
        return [partial(pull_rows, self.graph, factor, *piece, out) for piece in self._graph_pieces]  # type: ignore[arg-type]


class Problem:
    """½ Σ c (R - R̂)² over all cells, + ½ tr(Fᵀ L F) + ½ l2 ‖F‖² for each mode's factor F and Laplacian L."""

    def __init__(
        self,
        tensor: SparseTensor,
        graphs: Mapping[int, Any],
        l2: float,
        start: Sequence[np.ndarray],
        workers: Workers,
    ) -> None:
        self.l2, self.workers = l2, workers
        self._stored_loss: float | None = None

        def prepare(mode: int) -> Mode:
            graph = Graph.of(graphs[mode], tensor.shape[mode]) if mode in graphs else None
            return Mode(Unfolding.of(tensor, mode), graph, start[mode])

        self.modes = workers.map(prepare, range(len(tensor.shape)))
        squares = np.square(tensor.values, dtype=np.float64)
        self.loss_at_zero = 0.5 * float(
            squares.sum() if tensor.confidence is None else squares @ tensor.confidence
        )

    def design(self, mode: Mode) -> Design:
        return Design(
            mode.unfolding.cells, *mode.unfolding.tables([each.factor for each in self.modes])
        )

    def systems(self, mode: Mode, pull: np.ndarray) -> RowSystems:
        """The systems of a mode's rows, each drawn by `pull` with the strength of its degree."""
        return RowSystems(
            self.design(mode), self.gram_without(mode), mode.degrees + np.float32(self.l2), pull
        )

    def gram_without(self, mode: Mode) -> np.ndarray:
        return np.prod([other.gram for other in self.modes if other is not mode], axis=0)

    def solve_rows(self, mode: Mode, pull: np.ndarray) -> None:
        """Move each of a mode's rows to the solution of its system."""
        self.update(mode, partial(self.systems(mode, pull).solve, mode.factor))

    def update(self, mode: Mode, change: Callable[[int, int], float | None]) -> None:
        """Call `change(start, stop)` on every range of the factor's rows. It may give their new stored loss."""
        results = self.workers.map(
            lambda piece: (change(*piece), mode.partial_gram(*piece)), mode.pieces
        )
        losses, grams = zip(*results, strict=True)
        mode.gram, self._stored_loss = sum(grams), None if None in losses else sum(losses)

    def run(self, tasks: list[Callable[[], Any]]) -> list[Any]:
        return self.workers.map(lambda task: task(), tasks)

    def measure(self) -> float:
        """The objective. This also renews each mode's pull, which comes from the same pass over its graph."""
        if self._stored_loss is None:
            first, design = self.modes[0], self.design(self.modes[0])
            self._stored_loss = sum(
                self.run(
                    [partial(stored_loss, design, first.factor, *rows) for rows in first.pieces]
                )
            )
        roughness = sum(
            sum(self.run(mode.pull_tasks(mode.factor, mode.pull))) for mode in self.modes
        )
        grams = [mode.gram for mode in self.modes]
        squares = np.prod(grams, axis=0).sum() + self.l2 * sum(map(np.trace, grams)) + roughness
        return float(self.loss_at_zero + self._stored_loss + squares / 2)
