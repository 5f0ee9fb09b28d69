"""An item split as matrices, and its metrics. All contenders are scored here, by no code of the library."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from scipy.sparse import csr_matrix, load_npz

Scorer = Callable[[np.ndarray], np.ndarray]  # From some users to their scores for every item.


@dataclass(frozen=True)
class ItemTask:
    train: csr_matrix  # users × items
    truth: csr_matrix
    features: csr_matrix  # items × features, of ones
    allowed: np.ndarray

    @classmethod
    def load(cls, folder: str, part: str) -> "ItemTask":
        """`part` is valid, which is cut from the training file, or test."""
        matrices = (
            load_npz(Path(folder, f"{name}.npz"))
            for name in (f"{part}_train", f"{part}_truth", "features")
        )
        return cls(*map(csr_matrix, matrices), np.load(Path(folder, f"{part}_allowed.npy")))

    @property
    def users(self) -> np.ndarray:
        return np.flatnonzero(np.diff(self.truth.indptr))

    def measure(self, scorer: Scorer) -> dict[str, float]:
        lists = []
        for users in np.array_split(self.users, 1 + len(self.users) // 500):
            scores = np.where(
                self.allowed & (self.train[users].toarray() == 0), scorer(users), -np.inf
            )
            best = np.argpartition(-scores, 10, axis=1)[:, :10]
            lists.append(
                np.take_along_axis(
                    best, np.argsort(-np.take_along_axis(scores, best, 1), axis=1), 1
                )
            )
        return self.measure_lists(np.vstack(lists))

    def measure_lists(self, lists: np.ndarray) -> dict[str, float]:
        """Recall@10 and NDCG@10 of a list for each of `users`."""
        truth, discounts = self.truth[self.users], 1 / np.log2(np.arange(10) + 2)
        hits, sizes = (
            truth[np.arange(len(lists))[:, None], lists].toarray() > 0,
            np.diff(truth.indptr),
        )
        gains = hits @ discounts / np.cumsum(discounts)[np.minimum(sizes, 10) - 1]
        return {"recall": float((hits.sum(axis=1) / sizes).mean()), "ndcg": float(gains.mean())}


def combinations(grid: dict[str, list[Any]]) -> Iterable[dict[str, Any]]:
    return (dict(zip(grid, values, strict=True)) for values in product(*grid.values()))


def tuned(folder: str, grid: dict[str, list[Any]], fit: Callable[..., Scorer]) -> dict[str, Any]:
    """The test figures of the settings with the best NDCG on valid."""
    valid, test = ItemTask.load(folder, "valid"), ItemTask.load(folder, "test")
    best = max(
        combinations(grid), key=lambda settings: valid.measure(fit(valid, **settings))["ndcg"]
    )
    return {"settings": best, **test.measure(fit(test, **best))}
