"""A weighted graph over the rows of a factor.

Legend: A is the adjacency matrix, L the Laplacian and F the factor. A row's pull is its row of A F.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from factorloom._runtime.kernel import bare_kernel, inline
from factorloom._runtime.simd import as_written, at, load, splat, store, total
from factorloom.errors import InputError


class Graph(NamedTuple):
    """The CSR arrays of a symmetric matrix A, and the sum of each of its rows."""

    starts: np.ndarray  # int64
    others: np.ndarray  # int32
    weights: np.ndarray  # float32
    degrees: np.ndarray  # float32

    @classmethod
    def of(cls, matrix: Any, size: int) -> "Graph":
        """Check a dense or sparse matrix. Self-links add nothing to the loss, so drop them."""
        links = csr_array(matrix, dtype=np.float32, copy=True)
        if links.shape != (size, size):
            raise InputError(
                f"the graph of a mode with {size:,} rows must be {size:,} × {size:,}, "
                f"not {links.shape}"
            )
        links.check_format()
        if not (np.isfinite(links.data) & (links.data >= 0)).all():
            raise InputError("a graph's weights must be finite and not negative")
        if abs(links - links.T).max() > 1e-6 * links.data.max(initial=0):
            raise InputError("a graph must be symmetric; use graph.maximum(graph.T)")
        rows = np.repeat(np.arange(size), np.diff(links.indptr))
        links.data[links.indices == rows] = 0
        links.eliminate_zeros()
        return cls(
            starts=links.indptr.astype(np.int64),
            others=links.indices.astype(np.int32),
            weights=links.data,
            degrees=links.sum(axis=1),
        )


@inline
def _pull_span(
    graph: Graph, factor: np.ndarray, row: int, out: int, column: int, lanes: int
) -> None:
    """Write Σ weight × (neighbour − row) for `lanes` columns of one row."""
    first, last = graph.starts[row], graph.starts[row + 1]
    others, weights = graph.others[first:last], graph.weights[first:last]
    centre = load(at(factor, row), column, lanes)
    partial = splat(0, lanes)
    for link in range(len(others)):
        as_written()
        partial += (load(at(factor, others[link]), column, lanes) - centre) * weights[link]
    store(out, column, partial)


@bare_kernel
def pull_rows(graph: Graph, factor: np.ndarray, start: int, stop: int, pull: np.ndarray) -> float:
    """Write these rows of A F, and return their part of tr(Fᵀ L F).

    It sums the differences between neighbours. Otherwise rounding would swamp the trace of a
    smooth factor.
    """
    width = factor.shape[1]
    roughness = 0.0
    for row in range(start, stop):
        out = at(pull, row)
        partial = splat(0, 16)
        for column in range(0, width - 63, 64):
            _pull_span(graph, factor, row, out, column, 64)
        if width & 32:
            _pull_span(graph, factor, row, out, width & -64, 32)
        if width & 16:
            _pull_span(graph, factor, row, out, width - 16, 16)
        for column in range(0, width, 16):
            centre = load(at(factor, row), column, 16)
            difference = load(out, column, 16)
            partial += centre * difference
            store(out, column, difference + centre * graph.degrees[row])
        roughness -= total(partial)
    return roughness
