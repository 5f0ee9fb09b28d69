"""Distances on the globe. Coordinates are (lat, lon) in degrees, along an array's last axis."""

import numpy as np

from factorloom._runtime.threads import thread_count

EARTH_RADIUS_KM = 6371.0088
_JITTER_KM = 1e-7


def distance_km(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return great-circle distances by the haversine formula, which is exact at short range."""
    first = np.radians(first)
    second = np.radians(second)
    squared_sines = np.sin((first - second) / 2) ** 2
    cosines = np.cos(first[..., 0]) * np.cos(second[..., 0])
    haversine = squared_sines[..., 0] + cosines * squared_sines[..., 1]
    return 2 * EARTH_RADIUS_KM * np.arcsin(np.sqrt(np.minimum(haversine, 1)))


def points_km(coordinates: np.ndarray) -> np.ndarray:
    """Return points in space, in km from the Earth's centre.

    Straight distances between them rank in the same order as great-circle distances.
    """
    lat, lon = np.moveaxis(np.radians(coordinates), -1, 0)
    axes = [np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)]
    return EARTH_RADIUS_KM * np.stack(axes, axis=-1)


def nearest_places(
    coordinates: np.ndarray, count: int, threads: int | None
) -> tuple[np.ndarray, ...]:
    """Pair each place that has a position with its `count` nearest others.

    Return three flat arrays: the place, its neighbour, and their distance in km.
    """
    from scipy.spatial import cKDTree

    located = np.flatnonzero(~np.isnan(coordinates).any(axis=1)).astype(np.int32)
    count = min(count, len(located) - 1)
    if count < 1:
        return located[:0], located[:0], np.zeros(0)
    points = points_km(coordinates[located])
    # A tree cannot split equal points, and would search them all, so they are moved apart a little.
    points += np.random.default_rng(0).uniform(-_JITTER_KM, _JITTER_KM, points.shape)
    tree = cKDTree(points, balanced_tree=False)
    chords, found = tree.query(points[tree.indices], count + 1, workers=thread_count(threads))

    # Each point's first match is itself.
    half_angles = np.arcsin(np.minimum(chords[:, 1:] / (2 * EARTH_RADIUS_KM), 1))
    places = np.repeat(located[tree.indices], count)
    neighbours = located[found[:, 1:]].ravel()
    return places, neighbours, (2 * EARTH_RADIUS_KM * half_angles).ravel()
