"""EASE's scores X B, where B = I − P / diag(P) and P = (XᵀX + λI)⁻¹, by whichever route is cheapest.

X P equals (XXᵀ + λI)⁻¹ X, so the matrix to invert may be that of the places or that of the users.
"""

import copy

import numpy as np
from scipy.linalg.lapack import spotrf, spotri
from scipy.sparse import csr_array, vstack
from threadpoolctl import threadpool_limits

from factorloom._recommend.query.ranking import Ranking
from factorloom._recommend.query.sparse import (
    Rows,
    add_product,
    from_lists,
    largest_products,
    rows_of,
    unit_rows,
)
from factorloom._runtime.kernel import bare_kernel, inline
from factorloom._runtime.memory import require_memory
from factorloom._runtime.threads import thread_count
from factorloom.errors import TrainingError

_BLOCK = 256
_MOST_VISITORS = (
    500  # The sparse form looks for similar users among this many of a place's visitors.
)


def _inverse_gram(rows: csr_array, l2: float) -> np.ndarray:
    """(rows rowsᵀ + l2 I)⁻¹, worked out in place."""
    size = rows.shape[0]
    require_memory(4 * size * size, f"ease's matrix of {size:,} × {size:,}", "lower dense_limit")
    gram = add_product(np.zeros((size, size), np.float32), rows, np.arange(size), rows.T.tocsr())
    gram.flat[:: size + 1] += l2
    factor, failed = spotrf(gram.T, overwrite_a=True)
    if failed:
        raise TrainingError("ease's matrix cannot be inverted; raise `l2`")
    inverse = spotri(factor, overwrite_c=True)[0].T  # Only the lower triangle is filled.
    for start in range(0, size, _BLOCK):
        part, below = slice(start, start + _BLOCK), slice(start + _BLOCK, size)
        inverse[part, below] = inverse[below, part].T
        inverse[part, part] += np.tril(inverse[part, part], -1).T
    return inverse


class ByPlaces:
    """Exact, for fewer places than users."""

    def __init__(self, visited: csr_array, l2: float) -> None:
        self._visited, self._weights = visited, _inverse_gram(visited.T.tocsr(), l2)
        self._weights /= -self._weights.diagonal()
        np.fill_diagonal(self._weights, 0)

    def scores(self, users: np.ndarray) -> np.ndarray:
        return self.newcomer_scores(self._visited[users])

    def newcomer_scores(self, visited: csr_array) -> np.ndarray:
        """The scores for rows that were not in training."""
        return visited @ self._weights


class ByUsers:
    """Exact, for fewer users than places."""

    def __init__(self, visited: csr_array, l2: float) -> None:
        active = (
            np.diff(visited.indptr) > 0
        )  # A hold-out leaves many users empty. One such row stands for them all.
        kept = np.append(np.flatnonzero(active), np.flatnonzero(~active)[:1])
        self._row, visited = np.where(active, np.cumsum(active) - 1, len(kept) - 1), visited[kept]
        self._visited, self._visitors, self._inverse = (
            visited,
            visited.T.tocsr(),
            _inverse_gram(visited, l2),
        )
        self._l2, explained = np.float32(l2), np.zeros(visited.shape[1])
        _quadratic_forms(rows_of(self._visitors), self._inverse, explained)
        self._scale = (-l2 / np.maximum(1 - explained, 1e-6)).astype(np.float32)  # −1 / diag(P)

    def scores(self, users: np.ndarray) -> np.ndarray:
        users = self._row[users]
        scores = np.multiply((self._visitors @ self._inverse[users].T).T, self._scale, order="C")
        own = self._visited[users].tocoo()
        scores[own.row, own.col] += own.data
        return scores

    def newcomer_scores(self, visited: csr_array) -> np.ndarray:
        own, explained = visited.toarray(), visited @ self._visitors @ self._inverse @ self._visited
        return own + (own - explained) * self._scale / self._l2


class ByNeighbours:
    """Approximate, and sparse: each user's row is regressed on those of their most similar users, when asked for."""

    def __init__(self, visited: csr_array, l2: float, neighbours: int) -> None:
        self._visited, self._l2, self._neighbours = visited, l2, neighbours
        self._unit = unit_rows(visited)
        self._visitors = _thinned(self._unit.T.tocsr())

    def sparse_scores(self, users: np.ndarray) -> csr_array:
        similar = largest_products(self._unit, users, self._visitors, self._neighbours).items
        found, count = np.count_nonzero(similar >= 0, axis=1), similar.shape[1]
        weights, own = np.zeros(similar.shape, np.float32), self._visited.indptr
        most = int(np.where(similar >= 0, np.diff(own)[similar], 0).sum(axis=1).max(initial=0))
        chains = np.full(self._visited.shape[1], -1, np.int32), np.zeros((most, 2), np.int32)
        system = np.zeros((count, count)), np.zeros(count)
        _regress(
            rows_of(self._visited),
            users.astype(np.int64),
            similar,
            found,
            self._l2,
            *chains,
            *system,
            weights,
        )
        return from_lists(Ranking(similar, weights), self._visited.shape[0]) @ self._visited

    def scores(self, users: np.ndarray) -> np.ndarray:
        return self.sparse_scores(users).toarray()

    def newcomer_scores(self, visited: csr_array) -> np.ndarray:
        grown = copy.copy(self)
        grown._visited, grown._unit = (
            vstack([self._visited, visited]),
            vstack([self._unit, unit_rows(visited)]),
        )
        return grown.scores(self._visited.shape[0] + np.arange(visited.shape[0]))


Form = ByPlaces | ByUsers | ByNeighbours


def form_for(
    visited: csr_array, l2: float, dense_limit: int, neighbours: int, threads: int | None
) -> Form:
    """Exact while the users or the places number at most `dense_limit`; beyond that, sparse."""
    if min(visited.shape) > dense_limit:
        return ByNeighbours(visited, l2, neighbours)
    with threadpool_limits(thread_count(threads)):
        return (ByUsers if visited.shape[0] < visited.shape[1] else ByPlaces)(visited, l2)


def _thinned(visitors: csr_array) -> csr_array:
    """A sample of each crowded place's visitors, so that the work for a user does not grow with the data."""
    sizes = np.diff(visitors.indptr)
    visitors.data[
        np.random.default_rng(0).random(visitors.nnz) * np.repeat(sizes, sizes) > _MOST_VISITORS
    ] = 0
    visitors.eliminate_zeros()
    return visitors


@bare_kernel
def _quadratic_forms(rows: Rows, matrix: np.ndarray, out: np.ndarray) -> None:
    """xᵀ matrix x, for each row x of ones and zeros."""
    starts, columns, _ = rows
    for row in range(len(out)):
        members = columns[starts[row] : starts[row + 1]]
        for first in members:
            for second in members:
                out[row] += matrix[first, second]


@bare_kernel
def _regress(
    visited: Rows,
    users: np.ndarray,
    similar: np.ndarray,
    found: np.ndarray,
    l2: float,
    heads: np.ndarray,
    links: np.ndarray,
    gram: np.ndarray,
    target: np.ndarray,
    weights: np.ndarray,
) -> None:
    """Ridge weights for each user's similar users. `heads` and `links` chain together those who share a place."""
    starts, places, _ = visited
    for row in range(len(users)):
        count, used = found[row], 0
        for member in range(count):
            other = similar[row, member]
            gram[member, :member], target[member] = 0, 0
            gram[member, member] = starts[other + 1] - starts[other] + l2
            for place in places[starts[other] : starts[other + 1]]:
                _count_chain(heads[place], links, gram[member])
                links[used, 0], links[used, 1] = member, heads[place]
                heads[place] = used
                used += 1
        for place in places[starts[users[row]] : starts[users[row] + 1]]:
            _count_chain(heads[place], links, target)
        _solve(gram, target, count)
        for member in range(count):
            other, weights[row, member] = similar[row, member], target[member]
            for place in places[starts[other] : starts[other + 1]]:
                heads[place] = -1


@inline
def _count_chain(link: int, links: np.ndarray, counts: np.ndarray) -> None:
    while link >= 0:
        counts[links[link, 0]] += 1
        link = links[link, 1]


@inline
def _solve(lower: np.ndarray, values: np.ndarray, size: int) -> None:
    """Cholesky's method, in place, on the lower triangle of a positive definite matrix."""
    for row in range(size):
        for column in range(row + 1):
            rest = lower[row, column] - _dot(lower[row], lower[column], column)
            lower[row, column] = np.sqrt(rest) if column == row else rest / lower[column, column]
        values[row] = (values[row] - _dot(lower[row], values, row)) / lower[row, row]
    for row in range(size - 1, -1, -1):
        values[row] /= lower[row, row]
        for column in range(row):
            values[column] -= lower[row, column] * values[row]


@inline
def _dot(first: np.ndarray, second: np.ndarray, size: int) -> float:
    total = 0.0
    for index in range(np.uint32(size)):
        total += first[index] * second[index]
    return total
