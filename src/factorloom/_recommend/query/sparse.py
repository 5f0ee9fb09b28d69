"""Operations on sparse rows, for the neighbourhood models.

Products are taken a row at a time, so that no whole matrix of similarities is ever in memory.
"""

import numpy as np
from scipy.sparse import csr_array

from factorloom._recommend.query.ranking import Eligible, Ranking
from factorloom._recommend.query.topk import FilterArrays, filters, offer, sort_heap
from factorloom._runtime.kernel import bare_kernel, inline

# A CSR matrix as kernels take it: the row starts, the columns and the values.
CsrArrays = tuple[np.ndarray, np.ndarray, np.ndarray]

_ROWS_PER_CALL = 4096
_TINY = 1e-30  # Keeps an empty row from dividing by zero.


def csr_arrays(matrix: csr_array) -> CsrArrays:
    """Return a matrix's arrays in the types that kernels take."""
    starts = np.require(matrix.indptr, np.int32, ["C", "W"])
    columns = np.require(matrix.indices, np.int32, ["C", "W"])
    values = np.require(matrix.data, np.float32, ["C", "W"])
    return starts, columns, values


def with_values(matrix: csr_array, values: np.ndarray) -> csr_array:
    """Return a matrix that holds other values in the same cells."""
    return csr_array((values.astype(np.float32), matrix.indices, matrix.indptr), shape=matrix.shape)


def scaled_rows(matrix: csr_array, scales: np.ndarray) -> csr_array:
    """Multiply each row by its scale."""
    return with_values(matrix, matrix.data * np.repeat(scales, np.diff(matrix.indptr)))


def unit_rows(matrix: csr_array) -> csr_array:
    """Divide each row by its length, so that inner products are cosines."""
    squared_lengths = with_values(matrix, matrix.data**2).sum(axis=1)
    return scaled_rows(matrix, 1 / np.sqrt(np.maximum(squared_lengths, _TINY)))


def shares_of_rows(matrix: csr_array) -> csr_array:
    """Divide each row by its sum."""
    return scaled_rows(matrix, 1 / np.maximum(matrix.sum(axis=1), _TINY))


def from_lists(ranking: Ranking, width: int) -> csr_array:
    """Return a matrix with a row for each list, which holds the scores of its items."""
    listed = ranking.items >= 0
    starts = np.concatenate([[0], np.cumsum(listed.sum(axis=1))]).astype(np.int32)
    arrays = ranking.scores[listed], ranking.items[listed], starts
    return csr_array(arrays, shape=(len(listed), width))


def add_product(out: np.ndarray, left: csr_array, rows: np.ndarray, right: csr_array) -> np.ndarray:
    """Add `left[rows] @ right` to `out`, and return it."""
    _add_product(csr_arrays(left), rows.astype(np.int64), csr_arrays(right), out)
    return out


def largest_products(left: csr_array, rows: np.ndarray, right: csr_array, count: int) -> Ranking:
    """Return the largest cells in these rows of the square `left @ right`, bar its diagonal.

    No value of either matrix may be negative.
    """
    width = right.shape[1]
    ranking = Ranking.empty(len(rows), max(1, min(count, width)))
    no_filter = filters(rows[:1], Eligible(), width)
    factors = csr_arrays(left), csr_arrays(right)
    sums = np.zeros(width, np.float32)
    touched = np.zeros(width + 1, np.int32)
    for start in range(0, len(rows), _ROWS_PER_CALL):
        part = slice(start, start + _ROWS_PER_CALL)
        part_rows = rows[part].astype(np.int64)
        _largest(*factors, part_rows, no_filter, sums, touched, *ranking.take(part))
    return ranking


def top_of_rows(scores: csr_array, users: np.ndarray, k: int, eligible: Eligible) -> Ranking:
    """Return the best k eligible items among the positive cells of each row."""
    ranking = Ranking.empty(len(users), k)
    rules = filters(users, eligible, scores.shape[1])
    _select(csr_arrays(scores), rules, ranking.items, ranking.scores)
    return ranking


# In the kernels, indices are cast to uint32 so that Numba does not check them for a minus sign.


@bare_kernel
def _add_product(left: CsrArrays, rows: np.ndarray, right: CsrArrays, out: np.ndarray) -> None:
    left_starts, left_columns, left_values = left
    starts, columns, values = right
    for position in range(len(rows)):
        target = out[position]
        for left_cell in range(left_starts[rows[position]], left_starts[rows[position] + 1]):
            inner, weight = left_columns[left_cell], left_values[left_cell]
            for cell in range(np.uint32(starts[inner]), np.uint32(starts[inner + 1])):
                target[np.uint32(columns[cell])] += weight * values[cell]


@inline
def sum_row(
    left: CsrArrays, row: int, right: CsrArrays, sums: np.ndarray, touched: np.ndarray
) -> int:
    """Add one row of `left @ right` to `sums`, which must be zero.

    The columns that are no longer zero are written to `touched`. Return how many there are.
    """
    left_starts, left_columns, left_values = left
    starts, columns, values = right
    count = 0
    for left_cell in range(left_starts[row], left_starts[row + 1]):
        inner, weight = left_columns[left_cell], left_values[left_cell]
        for cell in range(np.uint32(starts[inner]), np.uint32(starts[inner + 1])):
            column = np.uint32(columns[cell])
            before = sums[column]
            sums[column] = after = before + weight * values[cell]
            # To avoid a branch, every column is written, and only a new one advances the count.
            touched[min(count, len(sums))] = column
            count += (before == 0) & (after != 0)
    return min(count, len(sums))


@bare_kernel
def _largest(
    left: CsrArrays,
    right: CsrArrays,
    rows: np.ndarray,
    rules: FilterArrays,
    sums: np.ndarray,
    touched: np.ndarray,
    best_columns: np.ndarray,
    best_sums: np.ndarray,
) -> None:
    for position in range(len(rows)):
        columns, values = best_columns[position], best_sums[position]
        n_touched = sum_row(left, rows[position], right, sums, touched)
        for column in touched[:n_touched]:
            if column != rows[position] and sums[column] >= values[0]:
                offer(columns, values, column, sums[column], 0, rules)
            sums[column] = 0
        sort_heap(columns, values)


@bare_kernel
def _select(
    all_scores: CsrArrays, rules: FilterArrays, best_items: np.ndarray, best_scores: np.ndarray
) -> None:
    starts, columns, values = all_scores
    for query in range(len(best_items)):
        items, scores = best_items[query], best_scores[query]
        for cell in range(starts[query], starts[query + 1]):
            if values[cell] > 0 and values[cell] >= scores[0]:
                offer(items, scores, columns[cell], values[cell], query, rules)
        sort_heap(items, scores)
