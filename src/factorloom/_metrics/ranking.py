"""Metrics of ranked lists. A list is a row of item codes, best first, filled out with -1."""

import numpy as np

CUTOFFS = (5, 10, 15, 20)
METRICS = ("precision", "recall", "ndcg", "coverage")
MAIN = "recall@10"


def find_hits(lists: np.ndarray, true_query: np.ndarray, true_item: np.ndarray) -> np.ndarray:
    """Whether each listed item is true for its query, given the true (query, item) pairs."""
    span = int(max(lists.max(initial=0), true_item.max(initial=0))) + 1
    listed = np.arange(len(lists))[:, None] * span + lists
    return (lists >= 0) & np.isin(listed, true_query.astype(np.int64) * span + true_item)


def precision(hits: np.ndarray, k: int) -> np.ndarray:
    """For each query, the share of the first k ranks that are hits. A short list gains nothing by it."""
    return hits[:, :k].sum(axis=1) / k


def recall(hits: np.ndarray, n_true: np.ndarray, k: int) -> np.ndarray:
    """For each query, the share of its true items among the first k."""
    return hits[:, :k].sum(axis=1) / n_true


def ndcg(hits: np.ndarray, n_true: np.ndarray, k: int) -> np.ndarray:
    """For each query, the gain of the first k, discounted by log2(1 + rank), over that of a perfect list."""
    discounts = 1 / np.log2(np.arange(k) + 2)
    return (
        hits[:, :k] @ discounts[: hits.shape[1]] / np.cumsum(discounts)[np.minimum(n_true, k) - 1]
    )


def coverage(lists: np.ndarray, n_items: int, k: int) -> float:
    """The share of all items that are among the first k of some list."""
    first = lists[:, :k]
    return len(np.unique(first[first >= 0])) / n_items


def group_means(values: np.ndarray, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The groups that occur, in order, and the mean value of each."""
    names, group, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    return names, np.bincount(group, values) / sizes


def mean_over_groups(values: np.ndarray, groups: np.ndarray) -> float:
    """The mean within each group, then over the groups."""
    return float(group_means(values, groups)[1].mean())
