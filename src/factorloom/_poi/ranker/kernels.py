"""Sums over a user's own places, for a few candidates each. Query i has the candidates `starts[i]:starts[i + 1]`."""

import numpy as np
from scipy.sparse import csr_array

from factorloom._poi.baselines.sparse import Rows, rows_of
from factorloom._runtime.kernel import bare_kernel

NEXT_DOOR_KM, NEAR_KM, DISTRICT_KM = 0.05, 0.3, 2.0
_ONE = np.float32(1)
_SHARPNESS = tuple(np.float32(km**-2) for km in (NEXT_DOOR_KM, NEAR_KM, DISTRICT_KM))


def sampled_product(
    left: csr_array, rows: np.ndarray, right: csr_array, starts: np.ndarray, columns: np.ndarray
) -> np.ndarray:
    """For query i, the cells of `left[rows[i]] @ right` in its candidates' columns."""
    found = np.empty(len(columns), np.float32)
    _sample(rows_of(left), rows, rows_of(right), starts, columns, np.zeros(right.shape[1], np.float32), found)
    return found


@bare_kernel
def _sample(
    left: Rows, rows: np.ndarray, right: Rows, starts: np.ndarray, wanted: np.ndarray, sums: np.ndarray, out: np.ndarray
) -> None:
    right_starts, columns, values = right
    for query in range(len(rows)):
        for pair in range(starts[query], starts[query + 1]):
            sums[wanted[pair]] = 0
        for link in range(left[0][rows[query]], left[0][rows[query] + 1]):
            middle, weight = left[1][link], left[2][link]
            for cell in range(np.uint32(right_starts[middle]), np.uint32(right_starts[middle + 1])):
                sums[np.uint32(columns[cell])] += weight * values[cell]
        for pair in range(starts[query], starts[query + 1]):
            out[pair] = sums[wanted[pair]]


def densities(own: np.ndarray, own_starts: np.ndarray, targets: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Six sums for each target, of weight / (1 + (distance / scale)²)² over its query's own places.

    The rows of `own` are x, y, z and four weights. The first two weights are summed at the near scale, the third at
    the district's, and the fourth at all three scales.
    """
    found = np.empty((6, len(targets)), np.float32)
    _densities(np.ascontiguousarray(own, np.float32), own_starts, targets, starts, found)
    return found


@bare_kernel
def _densities(
    own: np.ndarray, own_starts: np.ndarray, targets: np.ndarray, starts: np.ndarray, out: np.ndarray
) -> None:
    for query in range(len(starts) - 1):
        for pair in range(starts[query], starts[query + 1]):
            x, y, z = targets[pair, 0], targets[pair, 1], targets[pair, 2]
            first = second = third = next_door_sum = near_sum = district_sum = np.float32(0)
            for place in range(np.uint64(own_starts[query]), np.uint64(own_starts[query + 1])):
                square = (own[0, place] - x) ** 2 + (own[1, place] - y) ** 2 + (own[2, place] - z) ** 2
                next_door = _ONE / (_ONE + square * _SHARPNESS[0]) ** 2
                near = _ONE / (_ONE + square * _SHARPNESS[1]) ** 2
                district = _ONE / (_ONE + square * _SHARPNESS[2]) ** 2
                first += own[3, place] * near
                second += own[4, place] * near
                third += own[5, place] * district
                next_door_sum += own[6, place] * next_door
                near_sum += own[6, place] * near
                district_sum += own[6, place] * district
            out[0, pair], out[1, pair], out[2, pair] = first, second, third
            out[3, pair], out[4, pair], out[5, pair] = next_door_sum, near_sum, district_sum
