"""Graphs over users, places and time slots. Each is symmetric float32, with no self-links."""

import numpy as np
from scipy.sparse import csr_array

from factorloom._poi.data.geography import nearest_places
from factorloom._poi.data.slots import Slots
from factorloom._poi.data.visits import Visits
from factorloom._runtime.kernel import bare_kernel

NEAREST_KM = 0.05  # Places closer than this all get the full weight.


def social_graph(visits: Visits, friend_share: float = 0.5) -> csr_array:
    """Link friends, weighted by the Jaccard overlaps of their friends and of their places.

    The overlap of friends counts for `friend_share`, and that of places for the rest.
    """
    first, second = np.ascontiguousarray(visits.friends.T)
    friends = _symmetric(first, second, np.ones(len(first)), visits.n_users)
    friend_overlap = _jaccard(friends, first, second)
    place_overlap = _jaccard(visits.counts, first, second)
    weights = friend_share * friend_overlap + (1 - friend_share) * place_overlap
    return _symmetric(first, second, weights, visits.n_users)


def spatial_graph(
    coordinates: np.ndarray, neighbours: int = 10, radius_km: float = 0, threads: int | None = None
) -> csr_array:
    """Link each place to its nearest neighbours, weighted by 50 m / max(distance, 50 m).

    Places further apart than `radius_km` are not linked, unless it is 0.
    """
    place, other, distance = nearest_places(coordinates, neighbours, threads)
    is_in_reach = distance <= (radius_km or np.inf)
    weights = NEAREST_KM / np.maximum(distance, NEAREST_KM) * is_in_reach
    return _symmetric(place, other, weights, len(coordinates))


def temporal_graph(slots: Slots) -> csr_array:
    """Link adjacent slots in a ring. If they cover a week, also link a slot across the days."""
    slot = np.arange(slots.count)
    steps = sorted({1, *range(slots.per_day, slots.count, slots.per_day)})
    others = np.concatenate([(slot + step) % slots.count for step in steps])
    return _symmetric(np.tile(slot, len(steps)), others, np.ones(len(others)), slots.count)


def _symmetric(rows: np.ndarray, columns: np.ndarray, weights: np.ndarray, size: int) -> csr_array:
    kept = (weights > 0) & (rows != columns)
    cells = (rows[kept].astype(np.int32), columns[kept].astype(np.int32))
    graph = csr_array((weights[kept].astype(np.float32), cells), shape=(size, size))
    return graph.maximum(graph.T)


def _jaccard(sets: csr_array, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the size of the intersection over that of the union, for each pair of rows."""
    shared = np.zeros(len(first), np.int64)
    _count_shared(sets.indptr, sets.indices, first, second, shared)
    sizes = np.diff(sets.indptr)
    return shared / np.maximum(sizes[first] + sizes[second] - shared, 1)


@bare_kernel
def _count_shared(
    starts: np.ndarray, items: np.ndarray, first: np.ndarray, second: np.ndarray, shared: np.ndarray
) -> None:
    """Write the size of the intersection of each pair of sorted rows into `shared`."""
    for pair in range(len(first)):
        left, left_stop = starts[first[pair]], starts[first[pair] + 1]
        right, right_stop = starts[second[pair]], starts[second[pair] + 1]
        count = 0
        while left < left_stop and right < right_stop:
            left_item, right_item = items[left], items[right]
            count += left_item == right_item
            left += left_item <= right_item
            right += right_item <= left_item
        shared[pair] = count
