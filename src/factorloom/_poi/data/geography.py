"""Distances on the globe. Coordinates are (lat, lon) in degrees, along the last axis."""

import numpy as np

from factorloom._runtime.threads import thread_count

EARTH_RADIUS_KM = 6371.0088


def distance_km(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Great-circle distances by the haversine form, which stays exact at short range."""
    first, second = np.radians(first), np.radians(second)
    half = np.sin((first - second) / 2) ** 2
    haversine = half[..., 0] + np.cos(first[..., 0]) * np.cos(second[..., 0]) * half[..., 1]
    return 2 * EARTH_RADIUS_KM * np.arcsin(np.sqrt(np.minimum(haversine, 1)))


def points_km(coordinates: np.ndarray) -> np.ndarray:
    """Positions in space, in km from the Earth's centre. Straight distances rank as great-circle ones do."""
    lat, lon = np.moveaxis(np.radians(coordinates), -1, 0)
    return EARTH_RADIUS_KM * np.stack(
        [np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)], axis=-1
    )


def nearest_places(
    coordinates: np.ndarray, count: int, threads: int | None
) -> tuple[np.ndarray, ...]:
    """Each located place, its `count` nearest others, and the distances in km: three flat arrays."""
    from scipy.spatial import cKDTree

    located = np.flatnonzero(~np.isnan(coordinates).any(axis=1)).astype(np.int32)
    if (count := min(count, len(located) - 1)) < 1:
        return located[:0], located[:0], np.zeros(0)
    points = points_km(coordinates[located])
    # A tree cannot split equal points, and would search them all: part them by under a millimetre.
    points += np.random.default_rng(0).uniform(-1e-7, 1e-7, points.shape)
    tree = cKDTree(points, balanced_tree=False)
    chords, found = tree.query(points[tree.indices], count + 1, workers=thread_count(threads))
    arcs = 2 * EARTH_RADIUS_KM * np.arcsin(np.minimum(chords[:, 1:] / (2 * EARTH_RADIUS_KM), 1))
    return np.repeat(located[tree.indices], count), located[found[:, 1:]].ravel(), arcs.ravel()
