"""EASE (Steck 2019) in a sparse form, with no negative weights.

An item's profile is its users and its features. Each item's profile is regressed on those of the
items most like it, and a weight of that regression is a link from the other item to this one. An
item with no users is regressed on features alone.
"""

import math
import time
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, hstack

from factorloom._items.data.dataset import ItemData
from factorloom._items.settings import FirstStageSettings
from factorloom._recommend.query.ranking import Ranking
from factorloom._recommend.query.sparse import (
    CsrArrays,
    csr_arrays,
    from_lists,
    largest_products,
    scaled_rows,
    unit_rows,
    with_values,
)
from factorloom._runtime.kernel import bare_kernel, inline
from factorloom._runtime.threads import Workers

MOST_LINKS = 30_000_000
# The share of a full step that each sweep of coordinate descent takes. The first is damped, or
# the nearest neighbour would take all the weight.
SWEEPS = np.array([0.6, 1.0], np.float32)
_BUSY_USER_POWER = -0.3
_RARITY_POWER = 1.5
_COLD_L2 = 4.0
_LEAST_WARM_TIME_SHARE = 0.7
# The search for neighbours looks at a sample of each user's or feature's items. Its size is the
# first number × neighbours / items, and at least the second.
_SEARCH_SCALE = 300_000
_FEWEST_SEARCHED = 200
_BLOCK_ITEMS = 256


class Regressions(NamedTuple):
    weights: csr_array  # Items × items: the weight of each row's item in each column's regression.
    n_unfinished: int  # The targets that time ran out for.


def feature_profiles(data: ItemData) -> csr_array:
    """Return items × features. Rows have about unit length, or more if they have many features."""
    features = data.items.features
    rarity = data.items.coder.rarity[features.indices] ** _RARITY_POWER
    weighted = with_values(features, features.data * rarity)
    lengths = np.sqrt(with_values(weighted, weighted.data**2).sum(axis=1))
    mean_length = lengths.sum() / max(np.count_nonzero(lengths), 1)
    return scaled_rows(weighted, 1 / np.sqrt(np.maximum(lengths * mean_length, 1e-20)))


def profiles(data: ItemData, feature_weight: float) -> csr_array:
    """Return items × users and features. A user with many items says less about each."""
    likes = data.log.likes
    n_liked = np.diff(likes.starts)
    user_weights = np.maximum(n_liked, 1) ** _BUSY_USER_POWER
    mean_square = max(float(user_weights**2 @ n_liked), 1e-20) / max(len(likes.items), 1)
    user_weights /= np.sqrt(mean_square)
    liked = csr_array((likes.strengths, likes.items, likes.starts.astype(np.int32)), data.log.shape)
    parts = [scaled_rows(liked, user_weights).T.tocsr()]
    if feature_weight:
        parts.append(feature_weight * feature_profiles(data))
    return hstack(parts, "csr", np.float32)


def regress(
    data: ItemData,
    targets: np.ndarray,
    settings: FirstStageSettings,
    workers: Workers,
    deadline: float = math.inf,
) -> Regressions:
    """Regress each of the `targets` on its neighbours, the most popular first."""
    popularity = data.log.popularity
    n_items = len(data.items)
    is_warm = popularity > 0
    has_features = np.diff(data.items.features.indptr) > 0
    targets = targets[np.argsort(-popularity[targets], kind="stable")]
    warm_targets = targets[is_warm[targets]]
    cold_targets = targets[~is_warm[targets] & has_features[targets]]

    n_neighbours = max(1, min(settings.neighbours, MOST_LINKS // n_items, n_items))
    neighbours = Ranking.empty(n_items, n_neighbours)
    n_unfinished = 0
    if len(warm_targets):
        now = time.perf_counter()
        warm_share = len(warm_targets) / (len(warm_targets) + len(cold_targets))
        warm_deadline = now + (deadline - now) * max(warm_share, _LEAST_WARM_TIME_SHARE)
        problem = _Problem(profiles(data, settings.feature_weight), is_warm, settings.ease_l2)
        n_unfinished += _solve(problem, warm_targets, neighbours, workers, warm_deadline)
    if len(cold_targets):
        problem = _Problem(feature_profiles(data), is_warm, _COLD_L2)
        n_unfinished += _solve(problem, cold_targets, neighbours, workers, deadline)
    neighbours.items[neighbours.scores <= 0] = -1
    return Regressions(from_lists(neighbours, n_items).T.tocsr(), n_unfinished)


def shaped(weights: csr_array, popularity: np.ndarray, settings: FirstStageSettings) -> csr_array:
    """Turn weights into links: bring them closer together, and lower them for popular items."""
    damping = (np.maximum(popularity, 1) ** -float(settings.damping)).astype(np.float32)
    flattened = weights.data ** np.float32(settings.link_power)
    return with_values(weights, flattened * damping[weights.indices])


class _Problem(NamedTuple):
    profiles: csr_array
    is_source: np.ndarray  # Whether each item may be a neighbour.
    l2: float


def _solve(
    problem: _Problem, targets: np.ndarray, out: Ranking, workers: Workers, deadline: float
) -> int:
    """Put each target's neighbours and their weights in `out`. Return the number not reached."""
    n_items, n_columns = problem.profiles.shape
    n_neighbours = out.items.shape[1]
    unit_profiles = unit_rows(problem.profiles)
    sources_of_columns = scaled_rows(unit_profiles, problem.is_source).T.tocsr()
    n_searched = max(_SEARCH_SCALE * n_neighbours // n_items, _FEWEST_SEARCHED)
    sources_of_columns = _in_kernel_types(_thinned(sources_of_columns, n_searched))
    unit_profiles = _in_kernel_types(unit_profiles)
    rows = csr_arrays(problem.profiles)
    squares = with_values(problem.profiles, problem.profiles.data**2).sum(axis=1)
    squares = np.asarray(squares, np.float32)

    def solve_block(start: int) -> int:
        block = targets[start : start + _BLOCK_ITEMS].astype(np.int64)
        if start and time.perf_counter() > deadline:
            return len(block)
        similar = largest_products(unit_profiles, block, sources_of_columns, n_neighbours).items
        weights = np.zeros(similar.shape, np.float32)
        residual = np.zeros(n_columns, np.float32)
        l2 = float(problem.l2)
        descend_coordinates(rows, squares, block, similar, l2, SWEEPS, residual, weights)
        out.put(block, Ranking(similar, weights))
        return 0

    return sum(workers.map(solve_block, range(0, len(targets), _BLOCK_ITEMS)))


def _in_kernel_types(matrix: csr_array) -> csr_array:
    """Convert a matrix once, so that each block's call of a kernel need not."""
    starts, columns, values = csr_arrays(matrix)
    return csr_array((values, columns, starts), matrix.shape)


def _thinned(matrix: csr_array, most_cells: int) -> csr_array:
    """Sample the cells of each crowded row, so that a search does not grow with the data."""
    matrix.eliminate_zeros()
    sizes = np.diff(matrix.indptr)
    draws = np.random.default_rng(0).random(matrix.nnz, np.float32)
    matrix.data[draws * np.repeat(sizes, sizes) > most_cells] = 0
    matrix.eliminate_zeros()
    return matrix


@bare_kernel
def descend_coordinates(
    rows: CsrArrays,
    squares: np.ndarray,
    targets: np.ndarray,
    similar: np.ndarray,
    l2: float,
    sweeps: np.ndarray,
    residual: np.ndarray,
    all_weights: np.ndarray,
) -> None:
    """Find non-negative ridge weights of each target's `similar` rows, which end at a -1.

    `squares` holds each row's squared length, and `residual` is a buffer of zeros.
    """
    for position in range(len(targets)):
        weights = all_weights[position]
        neighbours = similar[position]
        count = 0
        while count < len(neighbours) and neighbours[count] >= 0:
            count += 1
        _add_row(rows, targets[position], np.float32(1), residual)
        for share in sweeps:
            for member in range(count):
                neighbour = neighbours[member]
                descent = _row_dot(rows, neighbour, residual) - l2 * weights[member]
                step = share * descent / (squares[neighbour] + l2)
                step = np.float32(max(step, -weights[member]))
                if step != 0:
                    weights[member] += step
                    _add_row(rows, neighbour, -np.float32(step), residual)
        _clear_row(rows, targets[position], residual)
        for member in range(count):
            _clear_row(rows, neighbours[member], residual)


@inline
def _clear_row(rows: CsrArrays, row: int, dense: np.ndarray) -> None:
    starts, columns, _ = rows
    for cell in range(np.uint32(starts[row]), np.uint32(starts[row + 1])):
        dense[np.uint32(columns[cell])] = 0


@inline
def _row_dot(rows: CsrArrays, row: int, dense: np.ndarray) -> float:
    starts, columns, values = rows
    product = np.float32(0)
    for cell in range(np.uint32(starts[row]), np.uint32(starts[row + 1])):
        product += dense[np.uint32(columns[cell])] * values[cell]
    return product


@inline
def _add_row(rows: CsrArrays, row: int, scale: float, dense: np.ndarray) -> None:
    starts, columns, values = rows
    for cell in range(np.uint32(starts[row]), np.uint32(starts[row + 1])):
        dense[np.uint32(columns[cell])] += scale * values[cell]
