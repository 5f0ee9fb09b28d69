"""Sums over a user's own places, for a few candidates each. Query i has the candidates `starts[i]:starts[i + 1]`."""

import numpy as np
from scipy.sparse import csr_array

from factorloom._recommend.query.sparse import Rows, rows_of
from factorloom._runtime.kernel import bare_kernel, inline

NEXT_DOOR_KM, NEAR_KM, DISTRICT_KM, REGION_KM = 0.05, 0.3, 2.0, 16.0
DENSITIES = (
    *("near_haunts", "near_any", "district_any", "region_any"),
    *("district_lately", "next_door_at_hour", "near_at_hour", "district_at_hour"),
)
_ONE = np.float32(1)
_SHARPNESS = tuple(np.float32(km**-2) for km in (NEXT_DOOR_KM, NEAR_KM, DISTRICT_KM, REGION_KM))


def sampled_product(
    left: csr_array, rows: np.ndarray, right: csr_array, starts: np.ndarray, columns: np.ndarray
) -> np.ndarray:
    """For query i, the cells of `left[rows[i]] @ right` in its candidates' columns."""
    found = np.empty(len(columns), np.float32)
    _sample(
        rows_of(left),
        rows,
        rows_of(right),
        starts,
        columns,
        np.zeros(right.shape[1], np.float32),
        found,
    )
    return found


@bare_kernel
def _sample(
    left: Rows,
    rows: np.ndarray,
    right: Rows,
    starts: np.ndarray,
    wanted: np.ndarray,
    sums: np.ndarray,
    out: np.ndarray,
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


def densities(
    own: np.ndarray, own_starts: np.ndarray, targets: np.ndarray, starts: np.ndarray
) -> np.ndarray:
    """For each target, sums of weight / (1 + (distance / scale)²)² over its query's own places, as in DENSITIES.

    The rows of `own` are x, y and z, then the weights for haunts, for any place, for lately and for the hour.
    """
    found = np.empty((len(DENSITIES), len(targets)), np.float32)
    _densities(np.ascontiguousarray(own, np.float32), own_starts, targets, starts, found)
    return found


@bare_kernel
def _densities(
    own: np.ndarray,
    own_starts: np.ndarray,
    targets: np.ndarray,
    starts: np.ndarray,
    out: np.ndarray,
) -> None:
    for query in range(len(starts) - 1):
        for pair in range(starts[query], starts[query + 1]):
            x, y, z = targets[pair, 0], targets[pair, 1], targets[pair, 2]
            near_haunts = near_any = district_any = region_any = district_lately = np.float32(0)
            next_door_at_hour = near_at_hour = district_at_hour = np.float32(0)
            for place in range(np.uint64(own_starts[query]), np.uint64(own_starts[query + 1])):
                square = (
                    (own[0, place] - x) ** 2 + (own[1, place] - y) ** 2 + (own[2, place] - z) ** 2
                )
                near, district = (
                    _closeness(square, _SHARPNESS[1]),
                    _closeness(square, _SHARPNESS[2]),
                )
                near_haunts += own[3, place] * near
                near_any += own[4, place] * near
                district_any += own[4, place] * district
                region_any += own[4, place] * _closeness(square, _SHARPNESS[3])
                district_lately += own[5, place] * district
                next_door_at_hour += own[6, place] * _closeness(square, _SHARPNESS[0])
                near_at_hour += own[6, place] * near
                district_at_hour += own[6, place] * district
            out[0, pair], out[1, pair], out[2, pair], out[3, pair] = (
                near_haunts,
                near_any,
                district_any,
                region_any,
            )
            out[4, pair], out[5, pair] = district_lately, next_door_at_hour
            out[6, pair], out[7, pair] = near_at_hour, district_at_hour


@inline
def _closeness(square: float, sharpness: float) -> float:
    spread = _ONE + square * sharpness
    return _ONE / (spread * spread)
