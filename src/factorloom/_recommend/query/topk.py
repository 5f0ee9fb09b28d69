"""The best k items of each query, by a heap that holds the worst of them first. Ties go to the lower code."""

import numpy as np

from factorloom._recommend.query.ranking import Eligible, Ranking
from factorloom._runtime.kernel import bare_kernel, inline

_STRETCH = (
    64  # Scores compared at once with the worst in the heap; most stretches hold nothing better.
)
_UNSEEN, _SEEN = (
    1,
    2,
)  # An item's flags: it may be listed to those who have not seen it, and to those who have.

FilterArrays = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]


def top_of_scores(scores: np.ndarray, users: np.ndarray, k: int, eligible: Eligible) -> Ranking:
    """The best k eligible items in each row of `scores`, whose users are `users`."""
    ranking = Ranking.empty(len(scores), k)
    scores = np.require(scores, np.float32, ["C", "W"])
    _select(scores, filters(users, eligible, scores.shape[1]), *ranking)
    return ranking


def filters(users: np.ndarray, eligible: Eligible, n_items: int) -> FilterArrays:
    """For kernels: where each query's seen items start and stop, those items, and flags for all, or none."""
    if any(
        mask is not None and mask.shape != (n_items,) for mask in (eligible.allowed, eligible.again)
    ):
        raise ValueError("the mask of allowed items has the wrong length")
    allowed = np.require(
        [] if eligible.allowed is None else eligible.allowed, bool, ["C", "W"]
    ).view(np.uint8)
    if eligible.again is not None:
        allowed = (allowed if len(allowed) else np.uint8(_UNSEEN)) + eligible.again * np.uint8(
            _SEEN
        )
    if (seen := eligible.seen) is None:
        nowhere = np.zeros(len(users), np.int64)
        return nowhere, nowhere, np.zeros(0, np.int32), allowed
    starts, stops = (seen.indptr[rows].astype(np.int64) for rows in (users, users + 1))
    return starts, stops, np.require(seen.indices, np.int32, ["C", "W"]), allowed


@inline
def offer(
    items: np.ndarray, scores: np.ndarray, item: int, score: float, query: int, rules: FilterArrays
) -> None:
    """Put an item in a query's heap, if it is eligible and beats the worst there."""
    starts, stops, seen, allowed = rules
    if not _worse(scores[0], items[0], score, item) or (len(allowed) and not allowed[item]):
        return
    low, high = starts[query], stops[query]
    while low < high:
        middle = (low + high) >> 1
        if seen[middle] < item:
            low = middle + 1
        else:
            high = middle
    if (allowed[item] if len(allowed) else _UNSEEN) & (
        _SEEN if low < stops[query] and seen[low] == item else _UNSEEN
    ):
        _sink(items, scores, len(items), item, score)


@inline
def sort_heap(items: np.ndarray, scores: np.ndarray) -> None:
    """Turn a heap into a list, best first."""
    for last in range(len(items) - 1, 0, -1):
        item, score = items[last], scores[last]
        items[last], scores[last] = items[0], scores[0]
        _sink(items, scores, last, item, score)


@inline
def _worse(score: float, item: int, other_score: float, other_item: int) -> bool:
    return (score < other_score) | ((score == other_score) & (item > other_item))


@inline
def _sink(items: np.ndarray, scores: np.ndarray, size: int, item: int, score: float) -> None:
    """Replace the root, and let it sink."""
    node, child = 0, 1
    while child < size:
        sibling = min(child + 1, size - 1)
        child += _worse(scores[sibling], items[sibling], scores[child], items[child])
        if not _worse(scores[child], items[child], score, item):
            break
        items[node], scores[node] = items[child], scores[child]
        node, child = child, 2 * child + 1
    items[node], scores[node] = item, score


@bare_kernel
def _select(
    all_scores: np.ndarray, rules: FilterArrays, best_items: np.ndarray, best_scores: np.ndarray
) -> None:
    for query in range(len(all_scores)):
        items, scores = best_items[query], best_scores[query]
        for start in range(0, all_scores.shape[1], _STRETCH):
            stretch, worst, better = all_scores[query, start : start + _STRETCH], scores[0], False
            for offset in range(len(stretch)):
                better |= stretch[offset] > worst
            if better:
                for offset in range(len(stretch)):
                    offer(items, scores, start + offset, stretch[offset], query, rules)
        sort_heap(items, scores)
