"""EASE (Steck 2019) in a sparse form: each item is regressed on the items most like it, with no negative weight.

An item's profile is its users and its features. An item with no user is regressed on features alone.
"""

import math
import time
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.sparse import csr_array, hstack

from factorloom._items.data.dataset import ItemData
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
_SWEEPS = np.array(
    [0.6, 1.0], np.float32
)  # The first is damped, or the nearest neighbour would take all the weight.
_BUSY_USER_POWER, _RARITY_POWER = -0.3, 1.5
_COLD_L2 = 4.0
_SEARCHED, _FEWEST_SEARCHED = (
    300_000,
    200,
)  # Of a user's or feature's items; the first × neighbours / items.
_BLOCK = 256


def feature_profiles(data: ItemData) -> csr_array:
    """CsrArrays of about unit length, somewhat longer for an item with many features."""
    features = data.items.features
    weighted = with_values(
        features, features.data * data.items.coder.rarity[features.indices] ** _RARITY_POWER
    )
    lengths = np.sqrt(with_values(weighted, weighted.data**2).sum(axis=1))
    return scaled_rows(
        weighted,
        1 / np.sqrt(np.maximum(lengths * lengths.sum() / max(np.count_nonzero(lengths), 1), 1e-20)),
    )


def profiles(data: ItemData, feature_weight: float) -> csr_array:
    """Items × users and features. A user with many items says less of each."""
    likes = data.log.likes
    sizes = np.diff(likes.starts)
    weights = np.maximum(sizes, 1) ** _BUSY_USER_POWER
    weights /= np.sqrt(max(float(weights**2 @ sizes), 1e-20) / max(len(likes.items), 1))
    liked = csr_array((likes.strengths, likes.items, likes.starts.astype(np.int32)), data.log.shape)
    parts = [scaled_rows(liked, weights).T.tocsr()] + [
        feature_weight * feature_profiles(data)
    ] * bool(feature_weight)
    return hstack(parts, "csr", np.float32)


def regress(
    data: ItemData,
    targets: np.ndarray,
    settings: Mapping[str, Any],
    workers: Workers,
    deadline: float = math.inf,
) -> tuple[csr_array, int]:
    """Items × items: the weight of each item in each target's regression. And the targets that time ran out for."""
    popularity, size = data.log.popularity, len(data.items)
    targets = targets[np.argsort(-popularity[targets], kind="stable")]
    warm, cold = targets[popularity[targets] > 0], targets[popularity[targets] == 0]
    cold = cold[np.diff(data.items.features.indptr)[cold] > 0]
    count = max(1, min(settings["neighbours"], MOST_LINKS // size, size))
    found, left = Ranking.empty(size, count), 0
    if len(warm):
        now = time.perf_counter()
        due = now + (deadline - now) * max(len(warm) / (len(warm) + len(cold)), 0.7)
        rows = profiles(data, settings["feature_weight"])
        left += _fill(found, rows, warm, popularity > 0, settings["ease_l2"], workers, due)
    if len(cold):
        left += _fill(
            found, feature_profiles(data), cold, popularity > 0, _COLD_L2, workers, deadline
        )
    found.items[found.scores <= 0] = -1
    return from_lists(found, size).T.tocsr(), left


def shaped(weights: csr_array, popularity: np.ndarray, settings: Mapping[str, Any]) -> csr_array:
    """The links that score: weights brought closer together, and lowered for popular items."""
    damping = (np.maximum(popularity, 1) ** -settings["damping"]).astype(np.float32)
    return with_values(
        weights, weights.data ** np.float32(settings["link_power"]) * damping[weights.indices]
    )


def _fill(
    found: Ranking,
    rows: csr_array,
    targets: np.ndarray,
    sources: np.ndarray,
    l2: float,
    workers: Workers,
    due: float,
) -> int:
    unit, arrays = unit_rows(rows), csr_arrays(rows)
    most = max(_SEARCHED * found.items.shape[1] // rows.shape[0], _FEWEST_SEARCHED)
    holders = _thinned(scaled_rows(unit, sources).T.tocsr(), most)
    unit, holders = (csr_array(csr_arrays(each)[::-1], each.shape) for each in (unit, holders))
    squares = np.asarray(with_values(rows, rows.data**2).sum(axis=1), np.float32)

    def work(start: int) -> int:
        block = targets[start : start + _BLOCK].astype(np.int64)
        if start and time.perf_counter() > due:
            return len(block)
        similar = largest_products(unit, block, holders, found.items.shape[1]).items
        weights, residual = np.zeros(similar.shape, np.float32), np.zeros(rows.shape[1], np.float32)
        descend_coordinates(arrays, squares, block, similar, float(l2), _SWEEPS, residual, weights)
        found.put(block, Ranking(similar, weights))
        return 0

    return sum(workers.map(work, range(0, len(targets), _BLOCK)))


def _thinned(holders: csr_array, most: int) -> csr_array:
    """A sample of each crowded row, so that the search for an item's neighbours does not grow with the data."""
    holders.eliminate_zeros()
    sizes = np.diff(holders.indptr)
    holders.data[
        np.random.default_rng(0).random(holders.nnz, np.float32) * np.repeat(sizes, sizes) > most
    ] = 0
    holders.eliminate_zeros()
    return holders


@bare_kernel
def descend_coordinates(
    rows: CsrArrays,
    squares: np.ndarray,
    targets: np.ndarray,
    similar: np.ndarray,
    l2: float,
    sweeps: np.ndarray,
    residual: np.ndarray,
    weights: np.ndarray,
) -> None:
    """Non-negative ridge weights for each target's similar rows. Each of `sweeps` is the share of a step to take."""
    for position in range(len(targets)):
        own, others, count = weights[position], similar[position], 0
        while count < len(others) and others[count] >= 0:
            count += 1
        _add_row(rows, targets[position], np.float32(1), residual)
        for share in sweeps:
            for member in range(count):
                slope = _row_dot(rows, others[member], residual) - l2 * own[member]
                step = np.float32(max(share * slope / (squares[others[member]] + l2), -own[member]))
                if step != 0:
                    own[member] += step
                    _add_row(rows, others[member], -step, residual)
        _clear_row(rows, targets[position], residual)
        for member in range(count):
            _clear_row(rows, others[member], residual)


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
