"""Three ways to compute EASE's scores, of which `form_for` picks the cheapest.

X is the users × places matrix of visits. The scores are X B, where B = I − P / diag(P) and
P = (XᵀX + λI)⁻¹. Since X P equals (XXᵀ + λI)⁻¹ X, the matrix to invert may be that of the places or
that of the users.
"""

import copy

import numpy as np
from scipy.linalg.lapack import spotrf, spotri
from scipy.sparse import csr_array, vstack
from threadpoolctl import threadpool_limits

from factorloom._recommend.query.ranking import Ranking
from factorloom._recommend.query.sparse import (
    CsrArrays,
    add_product,
    csr_arrays,
    from_lists,
    largest_products,
    unit_rows,
)
from factorloom._runtime.kernel import bare_kernel, inline
from factorloom._runtime.memory import require_memory
from factorloom._runtime.threads import thread_count
from factorloom._runtime.wording import Message
from factorloom.errors import TrainingError

_BLOCK = 256
_MAX_VISITORS = 500  # The sparse form looks for similar users among so many of a place's visitors.


class ByPlaces:
    """The exact form for fewer places than users."""

    def __init__(self, visited: csr_array, l2: float) -> None:
        self._visited = visited
        self._weights = _inverse_gram(visited.T.tocsr(), l2)
        self._weights /= -self._weights.diagonal()
        np.fill_diagonal(self._weights, 0)

    def scores(self, users: np.ndarray) -> np.ndarray:
        return self.newcomer_scores(self._visited[users])

    def newcomer_scores(self, visited: csr_array) -> np.ndarray:
        """Return the scores for rows that were not in the training data."""
        return visited @ self._weights


class ByUsers:
    """The exact form for fewer users than places."""

    def __init__(self, visited: csr_array, l2: float) -> None:
        # A hold-out leaves many users with no visits. One empty row stands for them all.
        is_active = np.diff(visited.indptr) > 0
        kept = np.append(np.flatnonzero(is_active), np.flatnonzero(~is_active)[:1])
        self._row_of_user = np.where(is_active, np.cumsum(is_active) - 1, len(kept) - 1)
        self._visited = visited[kept]
        self._visitors = self._visited.T.tocsr()
        self._inverse = _inverse_gram(self._visited, l2)
        self._l2 = np.float32(l2)

        explained = np.zeros(visited.shape[1])
        _quadratic_forms(csr_arrays(self._visitors), self._inverse, explained)
        self._scale = (-l2 / np.maximum(1 - explained, 1e-6)).astype(np.float32)  # −1 / diag(P)

    def scores(self, users: np.ndarray) -> np.ndarray:
        rows = self._row_of_user[users]
        scores = np.multiply((self._visitors @ self._inverse[rows].T).T, self._scale, order="C")
        visited = self._visited[rows].tocoo()
        scores[visited.row, visited.col] += visited.data
        return scores

    def newcomer_scores(self, visited: csr_array) -> np.ndarray:
        dense = visited.toarray()
        explained = visited @ self._visitors @ self._inverse @ self._visited
        return dense + (dense - explained) * self._scale / self._l2


class ByNeighbours:
    """An approximate, sparse form. A query regresses the user's row on those of similar users."""

    def __init__(self, visited: csr_array, l2: float, neighbours: int) -> None:
        self._visited = visited
        self._l2 = l2
        self._neighbours = neighbours
        self._unit_rows = unit_rows(visited)
        self._visitors = _sample_visitors(self._unit_rows.T.tocsr())

    def sparse_scores(self, users: np.ndarray) -> csr_array:
        n_users, n_places = self._visited.shape
        similar = largest_products(self._unit_rows, users, self._visitors, self._neighbours).items
        is_found = similar >= 0
        n_visits = np.where(is_found, np.diff(self._visited.indptr)[similar], 0).sum(axis=1)
        width = similar.shape[1]
        weights = np.zeros(similar.shape, np.float32)
        _regress(
            visited=csr_arrays(self._visited),
            users=users.astype(np.int64),
            similar=similar,
            n_similar=np.count_nonzero(is_found, axis=1),
            l2=self._l2,
            heads=np.full(n_places, -1, np.int32),
            links=np.zeros((int(n_visits.max(initial=0)), 2), np.int32),
            gram=np.zeros((width, width)),
            target=np.zeros(width),
            weights=weights,
        )
        return from_lists(Ranking(similar, weights), n_users) @ self._visited

    def scores(self, users: np.ndarray) -> np.ndarray:
        return self.sparse_scores(users).toarray()

    def newcomer_scores(self, visited: csr_array) -> np.ndarray:
        extended = copy.copy(self)
        extended._visited = vstack([self._visited, visited])
        extended._unit_rows = vstack([self._unit_rows, unit_rows(visited)])
        return extended.scores(self._visited.shape[0] + np.arange(visited.shape[0]))


Form = ByPlaces | ByUsers | ByNeighbours


def form_for(
    visited: csr_array, *, l2: float, dense_limit: int, neighbours: int, threads: int | None
) -> Form:
    """Fit an exact form if the users or the places are at most `dense_limit`, else a sparse one."""
    n_users, n_places = visited.shape
    if min(n_users, n_places) > dense_limit:
        return ByNeighbours(visited, l2, neighbours)
    with threadpool_limits(thread_count(threads)):
        return ByUsers(visited, l2) if n_users < n_places else ByPlaces(visited, l2)


def _inverse_gram(rows: csr_array, l2: float) -> np.ndarray:
    """Return (rows rowsᵀ + l2 I)⁻¹, holding only one dense matrix at a time."""
    size = rows.shape[0]
    require_memory(4 * size * size, f"ease's matrix of {size:,} × {size:,}", "lower dense_limit")
    gram = add_product(np.zeros((size, size), np.float32), rows, np.arange(size), rows.T.tocsr())
    gram.flat[:: size + 1] += l2
    cholesky, failed = spotrf(gram.T, overwrite_a=True)
    if failed:
        raise TrainingError(Message("ease's matrix cannot be inverted; raise `l2`"))
    inverse = spotri(cholesky, overwrite_c=True)[0].T

    # LAPACK fills only the lower triangle. Mirror it in blocks, to avoid a full copy.
    for start in range(0, size, _BLOCK):
        block = slice(start, start + _BLOCK)
        below = slice(start + _BLOCK, size)
        inverse[block, below] = inverse[below, block].T
        inverse[block, block] += np.tril(inverse[block, block], -1).T
    return inverse


def _sample_visitors(visitors: csr_array) -> csr_array:
    """Thin the rows of crowded places, so that a query's work does not grow with the data."""
    sizes = np.diff(visitors.indptr)
    draws = np.random.default_rng(0).random(visitors.nnz)
    visitors.data[draws * np.repeat(sizes, sizes) > _MAX_VISITORS] = 0
    visitors.eliminate_zeros()
    return visitors


@bare_kernel
def _quadratic_forms(rows: CsrArrays, matrix: np.ndarray, out: np.ndarray) -> None:
    """Add xᵀ matrix x to `out`, for each row x of ones and zeros."""
    starts, columns, _ = rows
    for row in range(len(out)):
        members = columns[starts[row] : starts[row + 1]]
        for first in members:
            for second in members:
                out[row] += matrix[first, second]


@bare_kernel
def _regress(
    visited: CsrArrays,
    users: np.ndarray,
    similar: np.ndarray,
    n_similar: np.ndarray,
    l2: float,
    heads: np.ndarray,
    links: np.ndarray,
    gram: np.ndarray,
    target: np.ndarray,
    weights: np.ndarray,
) -> None:
    """Write the ridge weights of each user's similar users into `weights`.

    The similar users who share a place form a linked list. `heads` has each place's first link,
    and a row of `links` holds a user's position among the similar ones and the next link.
    """
    starts, places, _ = visited
    for row in range(len(users)):
        count = n_similar[row]
        n_links = 0
        for member in range(count):
            other = similar[row, member]
            gram[member, :member] = 0
            gram[member, member] = starts[other + 1] - starts[other] + l2
            target[member] = 0
            for place in places[starts[other] : starts[other + 1]]:
                _count_linked(heads[place], links, gram[member])
                links[n_links, 0] = member
                links[n_links, 1] = heads[place]
                heads[place] = n_links
                n_links += 1
        for place in places[starts[users[row]] : starts[users[row] + 1]]:
            _count_linked(heads[place], links, target)
        _cholesky_solve(gram, target, count)
        for member in range(count):
            weights[row, member] = target[member]
            other = similar[row, member]
            for place in places[starts[other] : starts[other + 1]]:
                heads[place] = -1


@inline
def _count_linked(link: int, links: np.ndarray, counts: np.ndarray) -> None:
    while link >= 0:
        counts[links[link, 0]] += 1
        link = links[link, 1]


@inline
def _cholesky_solve(lower: np.ndarray, values: np.ndarray, size: int) -> None:
    """Solve a positive definite system in place, given the lower triangle of its matrix."""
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
