"""The best k places of each query, by a heap that holds the worst of them first. Ties go to the lower code."""

import numpy as np

from factorloom._poi.queries import Eligible, Ranking
from factorloom._runtime.kernel import bare_kernel, inline

_STRETCH = 64  # Scores compared at once with the worst in the heap; most stretches hold nothing better.

Filters = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]


def top_of_scores(scores: np.ndarray, users: np.ndarray, k: int, eligible: Eligible) -> Ranking:
    """The best k eligible places in each row of `scores`, whose users are `users`."""
    ranking = Ranking.empty(len(scores), k)
    scores = np.require(scores, np.float32, ["C", "W"])
    _select(scores, filters(users, eligible, scores.shape[1]), *ranking)
    return ranking


def filters(users: np.ndarray, eligible: Eligible, n_places: int) -> Filters:
    """For kernels: where each query's visited places start and stop, those places, and the mask, empty if all pass."""
    allowed = np.zeros(0, bool) if eligible.allowed is None else np.require(eligible.allowed, bool, ["C", "W"])
    if eligible.allowed is not None and allowed.shape != (n_places,):
        raise ValueError("the mask of allowed places has the wrong length")
    if (visited := eligible.visited) is None:
        nowhere = np.zeros(len(users), np.int64)
        return nowhere, nowhere, np.zeros(0, np.int32), allowed
    starts, stops = (visited.indptr[rows].astype(np.int64) for rows in (users, users + 1))
    return starts, stops, np.require(visited.indices, np.int32, ["C", "W"]), allowed


@inline
def offer(places: np.ndarray, scores: np.ndarray, place: int, score: float, query: int, rules: Filters) -> None:
    """Put a place in a query's heap, if it is eligible and beats the worst there."""
    starts, stops, visited, allowed = rules
    if not _worse(scores[0], places[0], score, place) or (len(allowed) and not allowed[place]):
        return
    low, high = starts[query], stops[query]
    while low < high:
        middle = (low + high) >> 1
        if visited[middle] < place:
            low = middle + 1
        else:
            high = middle
    if low == stops[query] or visited[low] != place:
        _sink(places, scores, len(places), place, score)


@inline
def sort_heap(places: np.ndarray, scores: np.ndarray) -> None:
    """Turn a heap into a list, best first."""
    for last in range(len(places) - 1, 0, -1):
        place, score = places[last], scores[last]
        places[last], scores[last] = places[0], scores[0]
        _sink(places, scores, last, place, score)


@inline
def _worse(score: float, place: int, other_score: float, other_place: int) -> bool:
    return (score < other_score) | ((score == other_score) & (place > other_place))


@inline
def _sink(places: np.ndarray, scores: np.ndarray, size: int, place: int, score: float) -> None:
    """Replace the root, and let it sink."""
    node, child = 0, 1
    while child < size:
        sibling = min(child + 1, size - 1)
        child += _worse(scores[sibling], places[sibling], scores[child], places[child])
        if not _worse(scores[child], places[child], score, place):
            break
        places[node], scores[node] = places[child], scores[child]
        node, child = child, 2 * child + 1
    places[node], scores[node] = place, score


@bare_kernel
def _select(all_scores: np.ndarray, rules: Filters, best_places: np.ndarray, best_scores: np.ndarray) -> None:
    for query in range(len(all_scores)):
        places, scores = best_places[query], best_scores[query]
        for start in range(0, all_scores.shape[1], _STRETCH):
            stretch, worst, better = all_scores[query, start : start + _STRETCH], scores[0], False
            for offset in range(len(stretch)):
                better |= stretch[offset] > worst
            if better:
                for offset in range(len(stretch)):
                    offer(places, scores, start + offset, stretch[offset], query, rules)
        sort_heap(places, scores)
