"""An item split as matrices, and its metrics. Every contender is scored by this code."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from scipy.sparse import csr_matrix, load_npz

Scorer = Callable[[np.ndarray], np.ndarray]  # From some users to their scores for every item.

K = 10
_USERS_PER_BLOCK = 500


@dataclass(frozen=True)
class ItemTask:
    train: csr_matrix  # users × items
    truth: csr_matrix
    features: csr_matrix  # items × features, of ones
    allowed: np.ndarray  # whether each item may be listed

    @classmethod
    def load(cls, folder: str, part: str) -> "ItemTask":
        """`part` is test, or valid, which is cut from the training file."""

        def matrix(name: str) -> csr_matrix:
            return csr_matrix(load_npz(Path(folder, f"{name}.npz")))

        allowed = np.load(Path(folder, f"{part}_allowed.npy"))
        return cls(matrix(f"{part}_train"), matrix(f"{part}_truth"), matrix("features"), allowed)

    @property
    def users(self) -> np.ndarray:
        """The users who have held-out items."""
        return np.flatnonzero(np.diff(self.truth.indptr))

    @property
    def has_events(self) -> np.ndarray:
        """Whether each item has any training events."""
        return self.train.getnnz(axis=0) > 0

    def measure(self, scorer: Scorer) -> dict[str, float]:
        lists = []
        for users in np.array_split(self.users, 1 + len(self.users) // _USERS_PER_BLOCK):
            is_eligible = self.allowed & (self.train[users].toarray() == 0)
            scores = np.where(is_eligible, scorer(users), -np.inf)
            best = np.argpartition(-scores, K, axis=1)[:, :K]
            order = np.argsort(-np.take_along_axis(scores, best, axis=1), axis=1)
            lists.append(np.take_along_axis(best, order, axis=1))
        return self.measure_lists(np.vstack(lists))

    def measure_lists(self, lists: np.ndarray) -> dict[str, float]:
        """Return the mean recall and NDCG of lists of K items, one for each of `users`."""
        truth = self.truth[self.users]
        n_relevant = np.diff(truth.indptr)
        hits = truth[np.arange(len(lists))[:, None], lists].toarray() > 0
        discounts = 1 / np.log2(np.arange(K) + 2)
        ideal_gains = np.cumsum(discounts)[np.minimum(n_relevant, K) - 1]
        recall = hits.sum(axis=1) / n_relevant
        ndcg = hits @ discounts / ideal_gains
        return {"recall": float(recall.mean()), "ndcg": float(ndcg.mean())}


def combinations(grid: dict[str, list[Any]]) -> Iterator[dict[str, Any]]:
    return (dict(zip(grid, values, strict=True)) for values in product(*grid.values()))


def tuned(folder: str, grid: dict[str, list[Any]], fit: Callable[..., Scorer]) -> dict[str, Any]:
    """Return the settings with the best NDCG on valid, and their test figures."""
    valid = ItemTask.load(folder, "valid")
    test = ItemTask.load(folder, "test")

    def validation_ndcg(settings: dict[str, Any]) -> float:
        return valid.measure(fit(valid, **settings))["ndcg"]

    best = max(combinations(grid), key=validation_ndcg)
    return {"settings": best, **test.measure(fit(test, **best))}
