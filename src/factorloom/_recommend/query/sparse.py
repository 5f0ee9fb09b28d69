"""Sparse products for the neighbourhood models. None of them holds a whole matrix of similarities."""

import numpy as np
from scipy.sparse import csr_array

from factorloom._recommend.query.ranking import Eligible, Ranking
from factorloom._recommend.query.topk import FilterArrays, filters, offer, sort_heap
from factorloom._runtime.kernel import bare_kernel, inline

Rows = tuple[
    np.ndarray, np.ndarray, np.ndarray
]  # A sparse matrix for kernels: row starts, columns and values.

_ROWS_A_CALL = 4096


def rows_of(matrix: csr_array) -> Rows:
    starts, columns = (
        np.require(part, np.int32, ["C", "W"]) for part in (matrix.indptr, matrix.indices)
    )
    return starts, columns, np.require(matrix.data, np.float32, ["C", "W"])


def with_values(matrix: csr_array, values: np.ndarray) -> csr_array:
    """The same cells, holding other values."""
    return csr_array((values.astype(np.float32), matrix.indices, matrix.indptr), shape=matrix.shape)


def scaled_rows(matrix: csr_array, scales: np.ndarray) -> csr_array:
    return with_values(matrix, matrix.data * np.repeat(scales, np.diff(matrix.indptr)))


def unit_rows(matrix: csr_array) -> csr_array:
    """Each row over its length, so that inner products are cosines."""
    return scaled_rows(
        matrix, 1 / np.sqrt(np.maximum(with_values(matrix, matrix.data**2).sum(axis=1), 1e-30))
    )


def shares_of_rows(matrix: csr_array) -> csr_array:
    """Each row over its sum."""
    return scaled_rows(matrix, 1 / np.maximum(matrix.sum(axis=1), 1e-30))


def from_lists(ranking: Ranking, width: int) -> csr_array:
    """The lists as the rows of a matrix."""
    listed = ranking.items >= 0
    starts = np.concatenate([[0], np.cumsum(listed.sum(axis=1))]).astype(np.int32)
    return csr_array(
        (ranking.scores[listed], ranking.items[listed], starts), shape=(len(listed), width)
    )


def add_product(out: np.ndarray, left: csr_array, rows: np.ndarray, right: csr_array) -> np.ndarray:
    """Add `left[rows] @ right` to `out`, and return it."""
    _add_product(rows_of(left), rows.astype(np.int64), rows_of(right), out)
    return out


def largest_products(left: csr_array, rows: np.ndarray, right: csr_array, count: int) -> Ranking:
    """The largest cells in these rows of the square `left @ right`, off its diagonal. No value may be negative."""
    width = right.shape[1]
    ranking = Ranking.empty(len(rows), max(1, min(count, width)))
    rules = filters(rows[:1], Eligible(), width)
    sides, scratch = (
        (rows_of(left), rows_of(right)),
        (np.zeros(width, np.float32), np.zeros(width + 1, np.int32)),
    )
    for start in range(0, len(rows), _ROWS_A_CALL):
        part = slice(start, start + _ROWS_A_CALL)
        _largest(
            *sides,
            rows[part].astype(np.int64),
            rules,
            *scratch,
            ranking.items[part],
            ranking.scores[part],
        )
    return ranking


def top_of_rows(scores: csr_array, users: np.ndarray, k: int, eligible: Eligible) -> Ranking:
    """The best k eligible items among the positive cells of each row."""
    ranking = Ranking.empty(len(users), k)
    _select(rows_of(scores), filters(users, eligible, scores.shape[1]), *ranking)
    return ranking


@bare_kernel
def _add_product(left: Rows, rows: np.ndarray, right: Rows, out: np.ndarray) -> None:
    starts, columns, values = right
    for position in range(len(rows)):
        target = out[position]
        for link in range(left[0][rows[position]], left[0][rows[position] + 1]):
            middle, weight = left[1][link], left[2][link]
            for cell in range(np.uint32(starts[middle]), np.uint32(starts[middle + 1])):
                target[np.uint32(columns[cell])] += weight * values[cell]


@inline
def sum_row(left: Rows, row: int, right: Rows, sums: np.ndarray, touched: np.ndarray) -> int:
    """Add one row of the product to zeros, list the columns that it touched, and count them."""
    starts, columns, values = right
    count = 0
    for link in range(left[0][row], left[0][row + 1]):
        middle, weight = left[1][link], left[2][link]
        for cell in range(np.uint32(starts[middle]), np.uint32(starts[middle + 1])):
            column = np.uint32(columns[cell])
            before = sums[column]
            sums[column] = after = before + weight * values[cell]
            touched[min(count, len(sums))] = column
            count += (before == 0) & (after != 0)
    return min(count, len(sums))


@bare_kernel
def _largest(
    left: Rows,
    right: Rows,
    rows: np.ndarray,
    rules: FilterArrays,
    sums: np.ndarray,
    touched: np.ndarray,
    best_columns: np.ndarray,
    best_sums: np.ndarray,
) -> None:
    for position in range(len(rows)):
        columns, values = best_columns[position], best_sums[position]
        for column in touched[: sum_row(left, rows[position], right, sums, touched)]:
            if column != rows[position] and sums[column] >= values[0]:
                offer(columns, values, column, sums[column], 0, rules)
            sums[column] = 0
        sort_heap(columns, values)


@bare_kernel
def _select(
    scores: Rows, rules: FilterArrays, best_items: np.ndarray, best_scores: np.ndarray
) -> None:
    starts, items, values = scores
    for query in range(len(best_items)):
        for cell in range(starts[query], starts[query + 1]):
            if values[cell] > 0 and values[cell] >= best_scores[query, 0]:
                offer(
                    best_items[query], best_scores[query], items[cell], values[cell], query, rules
                )
        sort_heap(best_items[query], best_scores[query])
