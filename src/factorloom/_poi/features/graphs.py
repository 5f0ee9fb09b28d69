"""The graphs over users, places and slots: symmetric, float32, with no self-links."""

import numpy as np
from scipy.sparse import csr_array

from factorloom._poi.data.geography import nearest_places
from factorloom._poi.data.slots import Slots
from factorloom._poi.data.visits import Visits
from factorloom._runtime.kernel import bare_kernel

NEAREST_KM = 0.05  # Places closer than this are tied no more tightly.


def social_graph(visits: Visits, friend_share: float = 0.5) -> csr_array:
    """Friends, weighted by the Jaccard overlap of their friends (this share) and of their places (the rest)."""
    first, second = np.ascontiguousarray(visits.friends.T)
    friends = _symmetric(first, second, np.ones(len(first)), visits.n_users)
    of_friends, of_places = (_jaccard(sets, first, second) for sets in (friends, visits.counts))
    return _symmetric(
        first, second, friend_share * of_friends + (1 - friend_share) * of_places, visits.n_users
    )


def spatial_graph(
    coordinates: np.ndarray, neighbours: int = 10, radius_km: float = 0, threads: int | None = None
) -> csr_array:
    """Each place and its nearest few, within a radius unless that is 0, weighted 50 m / max(distance, 50 m)."""
    place, other, distance = nearest_places(coordinates, neighbours, threads)
    weights = NEAREST_KM / np.maximum(distance, NEAREST_KM) * (distance <= (radius_km or np.inf))
    return _symmetric(place, other, weights, len(coordinates))


def temporal_graph(slots: Slots) -> csr_array:
    """Adjacent slots in a ring; and, where slots cover a week, the same slot on different days."""
    slot = np.arange(slots.count)
    steps = sorted({1, *range(slots.a_day, slots.count, slots.a_day)})
    others = np.concatenate([(slot + step) % slots.count for step in steps])
    return _symmetric(np.tile(slot, len(steps)), others, np.ones(len(others)), slots.count)


def _symmetric(rows: np.ndarray, columns: np.ndarray, weights: np.ndarray, size: int) -> csr_array:
    kept = (weights > 0) & (rows != columns)
    ends = rows[kept].astype(np.int32), columns[kept].astype(np.int32)
    graph = csr_array((weights[kept].astype(np.float32), ends), shape=(size, size))
    return graph.maximum(graph.T)


def _jaccard(sets: csr_array, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    shared, sizes = np.zeros(len(first), np.int64), np.diff(sets.indptr)
    _count_shared(sets.indptr, sets.indices, first, second, shared)
    return shared / np.maximum(sizes[first] + sizes[second] - shared, 1)


@bare_kernel
def _count_shared(
    starts: np.ndarray, items: np.ndarray, first: np.ndarray, second: np.ndarray, shared: np.ndarray
) -> None:
    """The size of the intersection of each pair of sorted rows."""
    for pair in range(len(first)):
        left, left_stop = starts[first[pair]], starts[first[pair] + 1]
        right, right_stop = starts[second[pair]], starts[second[pair] + 1]
        count = 0
        while left < left_stop and right < right_stop:
            mine, theirs = items[left], items[right]
            count += mine == theirs
            left += mine <= theirs
            right += theirs <= mine
        shared[pair] = count
