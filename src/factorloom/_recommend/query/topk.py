"""Selecting the best k eligible items of each query.

A query's list is built as a heap whose root is the worst item so far. Of two items with equal
scores, the one with the lower code wins.
"""

from collections.abc import Sequence

import numpy as np

from factorloom._recommend.query.ranking import Eligible, Ranking
from factorloom._runtime.arrays import starts_of
from factorloom._runtime.kernel import bare_kernel, inline

# This many scores are compared with the root at once. Most chunks hold nothing better.
_CHUNK = 64

# The bits of an item's flags.
_IF_UNSEEN = 1  # It may be listed to a user who has not seen it.
_IF_SEEN = 2  # It may be listed to a user who has.

# `Eligible` for kernels: where each query's seen items start and stop, the seen items, and each
# item's flags. With no flags, every item counts as _IF_UNSEEN.
FilterArrays = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]


def top_of_scores(scores: np.ndarray, users: np.ndarray, k: int, eligible: Eligible) -> Ranking:
    """Return the best k eligible items in each row of `scores`, whose users are `users`."""
    ranking = Ranking.empty(len(scores), k)
    scores = np.require(scores, np.float32, ["C", "W"])
    _select(scores, filters(users, eligible, scores.shape[1]), ranking.items, ranking.scores)
    return ranking


def filters(users: np.ndarray, eligible: Eligible, n_items: int) -> FilterArrays:
    """Convert `eligible` to the arrays that kernels take, for queries by these users."""
    flags = _item_flags(eligible, n_items)
    seen = eligible.seen
    if seen is None:
        zeros = np.zeros(len(users), np.int64)
        return zeros, zeros, np.zeros(0, np.int32), flags
    starts = seen.indptr[users].astype(np.int64)
    stops = seen.indptr[users + 1].astype(np.int64)
    return starts, stops, np.require(seen.indices, np.int32, ["C", "W"]), flags


def filters_of_lists(seen: Sequence[np.ndarray], eligible: Eligible, n_items: int) -> FilterArrays:
    """Like `filters`, given each query's sorted seen items in place of `eligible.seen`."""
    starts = starts_of(np.array([len(items) for items in seen], np.int64))
    items = np.concatenate(seen, dtype=np.int32)
    return starts[:-1], starts[1:], items, _item_flags(eligible, n_items)


def _item_flags(eligible: Eligible, n_items: int) -> np.ndarray:
    for mask in (eligible.allowed, eligible.allowed_if_seen):
        if mask is not None and mask.shape != (n_items,):
            raise ValueError("the mask of allowed items has the wrong length")
    if eligible.allowed is not None:
        flags = np.require(eligible.allowed, bool, ["C", "W"]).view(np.uint8)
    elif eligible.allowed_if_seen is not None:
        flags = np.full(n_items, _IF_UNSEEN, np.uint8)
    else:
        flags = np.zeros(0, np.uint8)
    if eligible.allowed_if_seen is None:
        return flags
    return flags + eligible.allowed_if_seen * np.uint8(_IF_SEEN)


@inline
def offer(
    items: np.ndarray, scores: np.ndarray, item: int, score: float, query: int, rules: FilterArrays
) -> None:
    """Put an item in a query's heap, if it is eligible and beats the worst item there."""
    starts, stops, seen, flags = rules
    if not _is_worse(scores[0], items[0], score, item) or (len(flags) and not flags[item]):
        return
    # A binary search for the item among those that the user has seen.
    low, high = starts[query], stops[query]
    while low < high:
        middle = (low + high) >> 1
        if seen[middle] < item:
            low = middle + 1
        else:
            high = middle
    needed_flag = _IF_SEEN if low < stops[query] and seen[low] == item else _IF_UNSEEN
    if (flags[item] if len(flags) else _IF_UNSEEN) & needed_flag:
        _replace_root(items, scores, len(items), item, score)


@inline
def sort_heap(items: np.ndarray, scores: np.ndarray) -> None:
    """Turn a heap into a list, best first."""
    for last in range(len(items) - 1, 0, -1):
        item, score = items[last], scores[last]
        items[last], scores[last] = items[0], scores[0]
        _replace_root(items, scores, last, item, score)


@inline
def _is_worse(score: float, item: int, other_score: float, other_item: int) -> bool:
    return (score < other_score) | ((score == other_score) & (item > other_item))


@inline
def _replace_root(
    items: np.ndarray, scores: np.ndarray, size: int, item: int, score: float
) -> None:
    """Replace the root of a heap, and sift the new item down to its place."""
    node, child = 0, 1
    while child < size:
        sibling = min(child + 1, size - 1)
        child += _is_worse(scores[sibling], items[sibling], scores[child], items[child])
        if not _is_worse(scores[child], items[child], score, item):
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
        for start in range(0, all_scores.shape[1], _CHUNK):
            chunk = all_scores[query, start : start + _CHUNK]
            worst = scores[0]
            has_better = False
            for offset in range(len(chunk)):
                has_better |= chunk[offset] > worst
            if has_better:
                for offset in range(len(chunk)):
                    offer(items, scores, start + offset, chunk[offset], query, rules)
        sort_heap(items, scores)
