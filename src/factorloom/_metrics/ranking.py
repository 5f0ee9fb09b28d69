"""Metrics of ranked lists.

`lists` has a row of item codes for each query, best first and padded with -1. `hits` has the same
shape, and says which of those items are relevant. `n_true` counts each query's relevant items.
"""

import numpy as np


def find_hits(lists: np.ndarray, true_query: np.ndarray, true_item: np.ndarray) -> np.ndarray:
    """Say whether each listed item is relevant, given the relevant (query, item) pairs."""
    n_codes = int(max(lists.max(initial=0), true_item.max(initial=0))) + 1
    listed_pairs = np.arange(len(lists))[:, None] * n_codes + lists
    true_pairs = true_query.astype(np.int64) * n_codes + true_item
    return (lists >= 0) & np.isin(listed_pairs, true_pairs)


def precision(hits: np.ndarray, k: int) -> np.ndarray:
    """For each query, the hits among the first k divided by k, however short the list is."""
    return hits[:, :k].sum(axis=1) / k


def recall(hits: np.ndarray, n_true: np.ndarray, k: int) -> np.ndarray:
    """For each query, the share of its relevant items that are among the first k."""
    return hits[:, :k].sum(axis=1) / n_true


def ndcg(hits: np.ndarray, n_true: np.ndarray, k: int) -> np.ndarray:
    """For each query, the discounted gain of the first k, divided by that of a perfect list."""
    discounts = 1 / np.log2(np.arange(k) + 2)
    gain = hits[:, :k] @ discounts[: hits.shape[1]]
    ideal_gain = np.cumsum(discounts)[np.minimum(n_true, k) - 1]
    return gain / ideal_gain


def first_hit_ranks(hits: np.ndarray) -> np.ndarray:
    """For each query, the rank of its first hit, counting from 1, or infinity if it has none."""
    return np.where(hits.any(axis=1), hits.argmax(axis=1) + 1, np.inf)


def coverage(lists: np.ndarray, n_items: int, k: int) -> float:
    """The share of all items that are among the first k of some list."""
    listed = lists[:, :k]
    return len(np.unique(listed[listed >= 0])) / n_items


def mean_over_groups(values: np.ndarray, groups: np.ndarray) -> float:
    """Average the values within each group, and then average the groups."""
    _, group, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    return float((np.bincount(group, values) / sizes).mean())
