"""Sums over a user's visited places, for a few candidates of each query.

Query i has the candidates `starts[i]:starts[i + 1]`. A pair is one candidate of one query.
"""

import numpy as np
from scipy.sparse import csr_array

from factorloom._recommend.query.sparse import CsrArrays, csr_arrays
from factorloom._runtime.kernel import bare_kernel, inline

NEXT_DOOR_KM = 0.05
NEAR_KM = 0.3
DISTRICT_KM = 2.0
REGION_KM = 16.0

# The signals that `densities` returns, in order. Each name gives a scale and then a weighting.
DENSITIES = (
    "near_haunts",
    "near_any",
    "district_any",
    "region_any",
    "district_lately",
    "next_door_at_hour",
    "near_at_hour",
    "district_at_hour",
)

_ONE = np.float32(1)
# The inverse square of each scale.
_NEXT_DOOR = np.float32(NEXT_DOOR_KM**-2)
_NEAR = np.float32(NEAR_KM**-2)
_DISTRICT = np.float32(DISTRICT_KM**-2)
_REGION = np.float32(REGION_KM**-2)
# The rows of `visited` that follow x, y and z.
_BY_FREQUENCY, _EQUALLY, _BY_RECENCY, _BY_HOUR = range(3, 7)


def sampled_product(
    left: csr_array, rows: np.ndarray, right: csr_array, starts: np.ndarray, columns: np.ndarray
) -> np.ndarray:
    """Return, for each query i, the cells of `left[rows[i]] @ right` at its candidates' columns."""
    products = np.empty(len(columns), np.float32)
    scratch = np.zeros(right.shape[1], np.float32)
    _sampled_product(csr_arrays(left), rows, csr_arrays(right), starts, columns, scratch, products)
    return products


@bare_kernel
def _sampled_product(
    left: CsrArrays,
    rows: np.ndarray,
    right: CsrArrays,
    starts: np.ndarray,
    wanted: np.ndarray,
    sums: np.ndarray,
    out: np.ndarray,
) -> None:
    left_starts, left_columns, left_values = left
    right_starts, right_columns, right_values = right
    for query in range(len(rows)):
        for pair in range(starts[query], starts[query + 1]):
            sums[wanted[pair]] = 0
        for link in range(left_starts[rows[query]], left_starts[rows[query] + 1]):
            middle, weight = left_columns[link], left_values[link]
            for cell in range(np.uint32(right_starts[middle]), np.uint32(right_starts[middle + 1])):
                sums[np.uint32(right_columns[cell])] += weight * right_values[cell]
        for pair in range(starts[query], starts[query + 1]):
            out[pair] = sums[wanted[pair]]


def densities(
    visited: np.ndarray, visited_starts: np.ndarray, targets: np.ndarray, starts: np.ndarray
) -> np.ndarray:
    """Measure how densely the user's places surround each target. The result is DENSITIES × pairs.

    A density is the sum of weight / (1 + (distance / scale)²)² over the places that the query's
    user has visited. `visited` has a column for each of those. Its rows are x, y and z, and then
    four weights: by frequency, equal, by recency, and by closeness to the query's hour.
    """
    result = np.empty((len(DENSITIES), len(targets)), np.float32)
    _densities(np.ascontiguousarray(visited, np.float32), visited_starts, targets, starts, result)
    return result


@bare_kernel
def _densities(
    visited: np.ndarray,
    visited_starts: np.ndarray,
    targets: np.ndarray,
    starts: np.ndarray,
    out: np.ndarray,
) -> None:
    for query in range(len(starts) - 1):
        first, stop = np.uint64(visited_starts[query]), np.uint64(visited_starts[query + 1])
        for pair in range(starts[query], starts[query + 1]):
            x, y, z = targets[pair, 0], targets[pair, 1], targets[pair, 2]
            near_haunts = near_any = district_any = region_any = district_lately = np.float32(0)
            next_door_at_hour = near_at_hour = district_at_hour = np.float32(0)
            for place in range(first, stop):
                dx, dy, dz = visited[0, place] - x, visited[1, place] - y, visited[2, place] - z
                square = dx**2 + dy**2 + dz**2
                near = _closeness(square, _NEAR)
                district = _closeness(square, _DISTRICT)
                near_haunts += visited[_BY_FREQUENCY, place] * near
                near_any += visited[_EQUALLY, place] * near
                district_any += visited[_EQUALLY, place] * district
                region_any += visited[_EQUALLY, place] * _closeness(square, _REGION)
                district_lately += visited[_BY_RECENCY, place] * district
                next_door_at_hour += visited[_BY_HOUR, place] * _closeness(square, _NEXT_DOOR)
                near_at_hour += visited[_BY_HOUR, place] * near
                district_at_hour += visited[_BY_HOUR, place] * district
            out[0, pair] = near_haunts
            out[1, pair] = near_any
            out[2, pair] = district_any
            out[3, pair] = region_any
            out[4, pair] = district_lately
            out[5, pair] = next_door_at_hour
            out[6, pair] = near_at_hour
            out[7, pair] = district_at_hour


@inline
def _closeness(squared_distance: float, inverse_squared_scale: float) -> float:
    spread = _ONE + squared_distance * inverse_squared_scale
    return _ONE / (spread * spread)
